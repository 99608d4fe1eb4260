//! A config loads or is refused with a reason, and what its references hold never shows.

#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use ravelin::gateway::config::Config;

/// Kept out of the fuzzer's sight, which would otherwise learn to write it into the config itself.
fn secret() -> String {
    "zq7".repeat(9)
}

fuzz_target!(|text: &str| {
    if text.contains("zq") || text.contains('\\') {
        return;
    }
    let read =
        |path: &Path| Ok(if path.ends_with("config.yaml") { text.to_owned() } else { secret() });
    let shown = match Config::load(Path::new("/etc/config.yaml"), &read, &|name| {
        name.contains("TOKEN").then(secret)
    }) {
        Ok(config) => {
            let servers = config
                .servers
                .values()
                .map(|server| format!("{} {}", server.server.endpoint, server.server.launch));
            servers.chain(config.problems().iter().map(ToString::to_string)).collect()
        }
        Err(diagnostics) => diagnostics.to_string(),
    };
    assert!(!shown.contains(&secret()), "{shown}");
});
