//! A capture replays or is refused with a reason, and reads the same however its file was saved.

#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use ravelin::audit::capture::Reader;
use ravelin::policy::{Bundled, Policy};
use ravelin::report::replay;

fuzz_target!(|text: &str| {
    let open = |text| Reader::new(text, Path::new("capture"));
    let Ok(lines) = open(text.as_bytes()) else { return };
    if let Err(error) = replay::run(lines, Policy::bundled(Bundled::Default)) {
        assert!(error.to_string().contains("line "), "no line is named in: {error}");
    }
    if !text.contains(['\r', '\u{feff}']) {
        let on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let readable = |text| open(text).map(|lines| lines.take_while(Result::is_ok).count()).ok();
        assert_eq!(
            readable(on_windows.as_bytes()),
            readable(text.as_bytes()),
            "a BOM and CRLF changed it"
        );
    }
});
