//! `ravelin login` and the gateways that use its token, against a mock authorization server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::thread;

use url::Url;

use crate::support::http::request;
use crate::support::{Client, Era, Mock, Process, Scratch, Value, eventually, json, text};

/// Stands in front of a mock, which it opens only to the last token that it issued.
struct Authority {
    url: String,
    grants: Arc<Mutex<Grants>>,
}

#[derive(Default)]
struct Grants {
    issued: Vec<String>,
    expired: bool,
}

impl Authority {
    fn before(mock: &Mock) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (origin, grants) =
            (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Grants>>::default());
        let authority = Self { url: format!("{origin}/mcp"), grants: grants.clone() };
        let behind = mock.url().to_owned();
        thread::spawn(move || {
            listener
                .incoming()
                .for_each(|stream| answer(stream.unwrap(), &origin, &behind, &grants))
        });
        authority
    }
}

fn answer(mut stream: TcpStream, origin: &str, behind: &str, grants: &Mutex<Grants>) {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header =
        |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let body = std::io::read_to_string(
        reader.take(header("content-length").map_or(0, |it| it.parse().unwrap())),
    )
    .unwrap();
    let mut grants = grants.lock().unwrap();
    let is_admitted = !grants.expired
        && header("authorization") == Some(&format!("Bearer access-{}", grants.issued.len()));
    let (status, reply) = match head
        .first()
        .and_then(|line| line.strip_suffix(" HTTP/1.1"))
        .unwrap_or_default()
    {
        "POST /mcp" if is_admitted => {
            let mut response = request("POST", behind, &[("accept", "*/*")], body);
            (response.status, response.text())
        }
        "POST /mcp" => (401, String::new()),
        "GET /.well-known/oauth-protected-resource/mcp" => {
            (200, json!({ "resource": origin, "authorization_servers": [origin] }).to_string())
        }
        "GET /.well-known/oauth-authorization-server" => {
            let endpoints = ["authorization", "token", "registration"]
                .map(|name| (format!("{name}_endpoint"), json!(format!("{origin}/{name}"))));
            let mut metadata =
                json!({ "issuer": origin, "code_challenge_methods_supported": ["S256"] });
            metadata.as_object_mut().unwrap().extend(endpoints);
            (200, metadata.to_string())
        }
        "POST /registration" => (201, json!({ "client_id": "c" }).to_string()),
        "POST /token" => {
            grants.issued.push(body.split('&').next().unwrap().to_owned());
            grants.expired = false;
            (200, json!({ "access_token": format!("access-{}", grants.issued.len()), "refresh_token": "again", "token_type": "bearer" }).to_string())
        }
        _ => (405, String::new()),
    };
    let head = format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {}",
        reply.len()
    );
    let _ = stream.write_all(format!("{head}\r\n\r\n{reply}").as_bytes());
}

/// Where the authorization server would send the browser, once `login` has shown its address.
fn redirect(login: &Process) -> String {
    let shown = eventually("the address", || {
        Url::parse(login.stderr().split_once("\n\n  ")?.1.split_once('\n')?.0).ok()
    });
    let parameter = |name| shown.query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned();
    format!("{}?code=x&state={}", parameter("redirect_uri"), parameter("state"))
}

#[test]
fn one_login_serves_several_gateways_and_they_renew_it_once() {
    let scratch = Scratch::new();
    let mock = scratch.mock("m", json!({ "http": "stateless", "json": true, "era": "legacy" }));
    let (authority, policy) = (Authority::before(&mock), scratch.policy(""));
    let wrapper = || {
        Client::spawn(&mut scratch.ravelin(&[
            "stdio",
            "--policy",
            &policy,
            "--upstream",
            &authority.url,
        ]))
    };
    let refused = wrapper()
        .request("initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": {} }));
    assert!(refused.to_string().contains("ravelin login"), "{refused}");

    let mut login =
        Process::spawn(&mut scratch.ravelin(&["login", "--no-browser", &authority.url]));
    assert_eq!(request("GET", &redirect(&login), &[("accept", "*/*")], "").status, 200);
    assert_eq!(login.wait(), Some(0));
    let saved = scratch
        .state_files()
        .into_iter()
        .filter(|file| std::fs::read(file).unwrap().windows(8).any(|it| it == b"access-1"));
    assert_eq!(
        saved.map(|file| file.metadata().unwrap().permissions().mode() & 0o777).collect::<Vec<_>>(),
        [0o600]
    );

    let mut clients = [(); 3].map(|()| wrapper().open(Era::Legacy));
    clients.iter_mut().for_each(|client| drop(client.tools()));
    authority.grants.lock().unwrap().expired = true;
    let ids: Vec<Value> =
        (0..21).map(|n| clients[n % 3].start_call("get_text", json!({ "bytes": 5 }))).collect();
    assert!(ids.iter().enumerate().all(|(n, id)| text(&clients[n % 3].reply(id)) == "plain"));
    assert_eq!(
        authority.grants.lock().unwrap().issued,
        ["grant_type=authorization_code", "grant_type=refresh_token"]
    );

    assert!(
        scratch.run(&["login", "--forget", &authority.url]).expect(0).stdout.contains("deleted")
    );
}

#[test]
fn a_headless_login_by_name_ends_with_a_pasted_address() {
    let scratch = Scratch::new();
    let open = scratch.mock("open", json!({ "http": "stateless", "json": true }));
    let authority = Authority::before(&open);
    let config = scratch.config(
        json!({ "servers": { "guarded": { "url": authority.url }, "open": open.entry() } }),
    );
    let mut login = Process::spawn(&mut scratch.ravelin(&[
        "login",
        "--no-browser",
        "--config",
        &config,
        "guarded",
    ]));
    writeln!(login.child.stdin.as_ref().unwrap(), "something else\r\n{}\r", redirect(&login))
        .unwrap();
    assert_eq!(login.wait(), Some(0));
    assert!(login.stderr().contains("not the address of this login"));

    assert!(
        scratch
            .run(&["login", "--config", &config, "open"])
            .expect(0)
            .stdout
            .contains("does not ask for a login")
    );
    scratch.run(&["login", "--config", &config, "absent"]).expect(2);
}
