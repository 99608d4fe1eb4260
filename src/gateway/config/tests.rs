use std::io;

use super::*;
use crate::runtime::Launch;

fn load_with(text: &str, token: &str) -> Result<Config, Diagnostics> {
    let read = |path: &Path| match path.to_str().unwrap() {
        "/etc/gate/config.yaml" => Ok(text.to_owned()),
        "/etc/gate/ann" => Ok("\u{feff}anns-word\r\n".to_owned()),
        _ => Err(io::ErrorKind::NotFound.into()),
    };
    let variables = [
        ("API_TOKEN", token),
        ("FOLDER", "/srv"),
        ("EMPTY", ""),
        ("WORD", "plain"),
        ("NESTED", "${FOLDER}"),
    ];
    let environment =
        |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
    Config::load("/etc/gate/config.yaml".as_ref(), &read, &environment)
}

fn load(text: &str) -> Config {
    load_with(text, "hunter-two").unwrap()
}

fn launch(server: &ServerConfig) -> &Launch {
    let Ok(Endpoint::Child(launch)) = &server.endpoint else { panic!("{server:?}") };
    launch
}

fn remote(server: &ServerConfig) -> &Remote {
    let Ok(Endpoint::Remote(remote)) = &server.endpoint else { panic!("{server:?}") };
    remote
}

const TEAM: &str = r#"
listen: localhost:8900
policy: ./policy.yaml
tls: { cert: cert.pem, key: /keys/key.pem }
limits: { sessions: 5, session_idle_s: 2m }
servers:
  files:
    command: npx
    args: [-y, files, "${FOLDER}", "${API_TOKEN}", 8080]
    env: { LEVEL: 3 }
    share: true
    sandbox: { read: [docs], write: [], network: false }
  tracker:
    url: https://tracker.example/mcp/${API_TOKEN}
    headers: { Authorization: "Bearer ${API_TOKEN}", X-Team: blue }
clients:
  ci: { token: "${API_TOKEN}", servers: [files] }
  ann:
    token: "${file:ann}"
    may_approve: true
    credentials: { tracker: { headers: { authorization: Bearer hers } } }
"#;

#[test]
fn paths_start_at_the_configs_folder() {
    let config = load(TEAM);
    assert_eq!(config.policy.as_deref(), Some("/etc/gate/policy.yaml".as_ref()));
    assert_eq!(
        config.tls,
        Some(Tls { cert: "/etc/gate/cert.pem".into(), key: "/keys/key.pem".into() })
    );
    assert_eq!(
        launch(&config.servers["files"]).sandbox.as_ref().unwrap().read,
        [Path::new("/etc/gate/docs")]
    );
    assert_eq!(config.files, [Path::new("/etc/gate/config.yaml"), Path::new("/etc/gate/ann")]);
    assert_eq!(load("policy: strict").policy, Some("strict".into()));
}

#[test]
fn references_are_filled_in_once() {
    let config = load(
        r#"servers: { a: { command: x, args: ["${NO:-a}", "${EMPTY:-b}", "${EMPTY}", "$${X}", "${NESTED}", $X] } }"#,
    );
    assert_eq!(launch(&config.servers["a"]).args, ["a", "b", "", "${X}", "${FOLDER}", "$X"]);
    assert_eq!(load(TEAM).clients["ann"].token.as_ref().unwrap().expose(), "anns-word");
}

#[test]
fn a_missing_reference_stops_only_its_server_or_client() {
    let config = load(
        r#"
servers:
  fine: { command: x }
  unset: { command: x, env: { KEY: "${NOWHERE}" } }
  unread: { url: "https://a.example", headers: { Key: "${file:gone}" } }
clients: { blank: { token: "${EMPTY}" } }"#,
    );
    assert!(config.servers["fine"].endpoint.is_ok());
    let problems: Vec<_> = config.problems().iter().map(ToString::to_string).collect();
    assert!(
        problems[0].starts_with("server unread cannot start: cannot read /etc/gate/gone"),
        "{problems:?}"
    );
    assert!(problems[1].starts_with("server unset cannot start: the variable NOWHERE is not set"));
    assert_eq!(problems[2], "client blank cannot connect: its token is empty");
}

#[test]
fn a_client_reaches_its_own_servers_with_its_own_credentials() {
    let config = load(TEAM);
    let names = |client| config.servers_for(client).map(|it| it.name.as_str()).collect::<Vec<_>>();
    assert_eq!((names("ci"), names("ann")), (vec!["files"], vec!["files", "tracker"]));
    let headers = |client| {
        let headers = &remote(config.server_for(client, "tracker").unwrap()).headers;
        headers.iter().map(|(_, value)| value.expose()).collect::<Vec<_>>()
    };
    assert_eq!(headers("ann"), ["Bearer hers", "blue"]);
    assert_eq!(headers("local"), ["Bearer hunter-two", "blue"]);
}

#[test]
fn rotating_a_secret_restarts_a_server_but_keeps_its_identity() {
    let (old, new) = (load(TEAM), load_with(TEAM, "hunter-three").unwrap());
    assert_eq!(old, load(&format!("# A comment moves every line.\n{TEAM}")));
    for name in ["files", "tracker"] {
        assert_ne!(old.servers[name], new.servers[name]);
        assert_eq!(old.servers[name].server, new.servers[name].server);
    }
}

#[test]
fn secrets_stay_out_of_debug_output_and_errors() {
    let shown = format!("{:?}", load(TEAM));
    assert!(
        !shown.contains("hunter") && !shown.contains("anns-word") && !shown.contains("hers"),
        "{shown}"
    );
    for text in [
        "servers: { a: { url: 'ftp://me:hunter@host' } }",
        "servers: { a: { url: 'https://host', headers: Bearer hunter } }",
        "servers: { a: { url: 'https://host', headers: 'a, expected hunter' } }",
        "clients: { a: hunter }",
        "clients: { a: { token: hunter }, b: { token: hunter } }",
    ] {
        let error = load_with(text, "").unwrap_err().to_string();
        assert!(!error.contains("hunter"), "{error}");
    }
}

#[test]
fn a_variable_that_could_be_a_secret_stays_out_of_a_servers_identity() {
    let config = load(
        r#"servers:
  a: { command: x, args: ["${FOLDER}", "${WORD}"] }
  b: { url: "https://${WORD}.example:${NO:-81}/${WORD}" }"#,
    );
    assert!(config.servers["a"].server.endpoint.ends_with("/srv WORD"));
    assert_eq!(&*config.servers["b"].server.endpoint, "https://plain.example:81/WORD");
}

#[test]
fn a_guard_in_a_clients_file_is_never_ignored() {
    assert!(load_with(r#"{ "mcpServers": {}, "policy": "strict" }"#, "").is_err());
    let config = load(r#"{ "mcpServers": { "a": { "command": "x", "sandbox": {} } } }"#);
    assert!(config.servers["a"].endpoint.is_err());
}

#[test]
fn mistakes_name_their_line_and_a_fix() {
    for (text, line, expected) in [
        ("servers:\n  a:\n    comand: x", 3, "did you mean `command`?"),
        ("servers:\n  a: { command: x }\n  a: { command: y }", 3, "duplicate key `a`"),
        ("servers:\n  a:\n    args: [x]", 2, "either `command` or `url`"),
        (
            "servers:\n  a:\n    url: http://a.example\n    sandbox: {}",
            4,
            "`sandbox` is for a server with a `command`",
        ),
        (
            "servers: { files: { command: x } }\nclients:\n  a: { token: t, servers: [file] }",
            3,
            "did you mean `files`?",
        ),
        (
            "servers: { a: { command: x, share: true } }\nclients:\n  c: { token: t, credentials: { a: {} } }",
            3,
            "is shared",
        ),
        ("\nlisten: everywhere", 2, "127.0.0.1:8900"),
        ("\npolicy:\nservers: {}", 2, "policy: wrong type: nothing"),
        ("\ntls:", 2, "missing key `cert`"),
        ("servers:\n  a:\n    command: npx -y @acme/files", 3, "a whole command line"),
        ("servers:\n  a:\n    command:  ''", 3, "`command` is blank"),
        ("limits:\n  sessions: 0", 2, "above zero"),
        ("{\n \"mcpServers\": {\n  \"a\": [}\n}", 3, "not valid JSON"),
    ] {
        let error = load_with(text, "").unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("/etc/gate/config.yaml:{line}: "))
                && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn a_clients_own_file_is_taken_as_it_is() {
    let text = "\u{feff}{\r\n\t// mine\r\n\t\"theme\": 1, \"mcpServers\": {
        \"files\": { \"type\": \"stdio\", \"command\": \"npx\", \"args\": [\"${env:FOLDER}\", \"${workspaceFolder}\"], \"alwaysAllow\": [], },
        \"web\": { \"type\": \"http\", \"url\": \"https://a.example/mcp\", \"oauth\": { \"clientId\": \"me\" } },
        \"socket\": { \"type\": \"ws\", \"url\": \"wss://a.example\" },
        \"off\": { \"command\": \"x\", \"disabled\": true } } }";
    let config = load(text);
    assert!(
        Config::recognises(text)
            && Config::recognises(TEAM)
            && !Config::recognises("extends: default")
    );
    assert_eq!(config.servers.keys().collect::<Vec<_>>(), ["files", "socket", "web"]);
    assert_eq!(launch(&config.servers["files"]).args, ["/srv", "/etc/gate"]);
    assert_eq!(remote(&config.servers["web"]).oauth.client_id.as_deref(), Some("me"));
    assert!(config.servers["socket"].endpoint.is_err());
}

#[test]
fn a_config_reads_the_same_however_it_was_saved() {
    let text = "servers:\n  café: { command: /opt/my tools/serveur, args: [à b] }\n";
    let saved = load(&format!("\u{feff}# Mine.\n{text}clients:\n").replace('\n', "\r\n"));
    let launch = launch(&saved.servers["café"]);
    assert!(launch.command == "/opt/my tools/serveur" && launch.args == ["à b"]);
    assert_eq!(saved, load(text));
}

#[test]
fn an_entry_that_runs_the_gateway_on_its_own_file_does_not_start() {
    let config = load(
        "servers:
  own: { command: ravelin, args: [stdio, --config, ./config.yaml], cwd: . }
  other: { command: ravelin, args: [stdio, --config, /etc/gate/other.yaml] }",
    );
    let problems: Vec<_> = config.problems().iter().map(ToString::to_string).collect();
    assert!(matches!(&*problems, [own] if own.contains("own cannot start: it runs the gateway")));
}
