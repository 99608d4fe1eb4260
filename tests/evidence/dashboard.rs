//! Who the dashboard answers. What it shows is tested in a browser, among the interop tests.

use std::io::{BufRead, BufReader};

use super::*;

#[test]
fn the_dashboard_wants_its_token_and_only_reads() {
    let scratch = Scratch::new();
    session(&scratch, &["--policy", &scratch.policy("")], &mixed_calls());
    let mut process = Process::spawn(&mut scratch.ravelin(&["dashboard"]));
    let url =
        BufReader::new(process.child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let (base, token) = url.split_once("/?token=").unwrap();
    let ask = |method, path: &str, header: (&'static str, &str)| {
        http::request(method, &format!("{base}{path}"), &[(header.0, header.1.to_owned())], "")
    };
    let bearer = ("authorization", &*format!("Bearer {token}"));

    for path in ["/", "/overview", "/records", "/verification", "/?token=wrong"] {
        assert_eq!(ask("GET", path, ("accept", "*/*")).status, 401, "{path}");
    }
    assert_eq!(
        ask("GET", &format!("/?token={token}"), ("origin", "http://other.example")).status,
        403
    );
    assert_eq!(ask("POST", "/", bearer).status, 405);
    assert_eq!(ask("GET", "/records?rule=none", bearer).status, 400);
    let denied = ask("GET", "/records?verdict=deny", bearer).text();
    assert!(denied.contains("files/run_shell") && !denied.contains("files/write_file"));
    assert!(ask("GET", "/verification", bearer).text().contains("verified"));
}
