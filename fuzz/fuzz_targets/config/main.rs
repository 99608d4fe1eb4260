//! A config loads or is refused with a reason, and what its references hold never shows.

#![no_main]

mod wrapping;

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use ravelin::gateway::config::{Config, Endpoint, ServerConfig};
use ravelin::policy::Diagnostics;

fuzz_target!(|text: &str| {
    wrapping::check(text);
    let loaded = load(text);
    if let Ok(config) = &loaded
        && !text.contains(['\r', '\u{feff}'])
    {
        let on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(load(&on_windows).as_ref().ok(), Some(config), "a BOM and CRLF changed it");
    }
    let shown = match loaded {
        Ok(config) => {
            let servers = config.servers.values().map(|server| shown_of(server));
            servers.chain(config.problems().iter().map(ToString::to_string)).collect()
        }
        Err(diagnostics) => diagnostics.to_string(),
    };
    // The fuzzer may learn to write it into the config itself.
    let may_spell_it = text.contains("zq") || text.contains('\\');
    assert!(may_spell_it || !shown.contains(&secret()), "a secret shows in {shown}");
});

/// A host is no secret wherever it came from: it says which server this is, and DNS sees it too.
fn shown_of(config: &ServerConfig) -> String {
    let shown = format!("{} {}", config.server.endpoint, config.server.launch);
    match &config.endpoint {
        Ok(Endpoint::Remote(remote)) => {
            shown.replace(remote.url.host_str().unwrap_or_default(), "")
        }
        _ => shown,
    }
}

fn load(text: &str) -> Result<Config, Diagnostics> {
    let path = Path::new("/etc/config.yaml");
    let read = |file: &Path| Ok(if file == path { text.to_owned() } else { secret() });
    Config::load(path, &read, &|name| name.contains("TOKEN").then(secret))
}

fn secret() -> String {
    "zq7".repeat(9)
}
