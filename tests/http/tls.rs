//! TLS on both sides, and the proxy that the environment names.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;

use crate::support::{Client, Era, Scratch, TOKEN, json, on_both_backends, text};
use crate::{ALLOW_ALL, Served};

/// A name that only the mock proxy can reach.
const NAME: &str = "gateway.invalid";

fn serve_tls(scratch: &Scratch) -> (Served, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into(), NAME.into()]).unwrap();
    // The key is as a Windows editor would save it.
    let (cert, key) = (
        scratch.write("cert.pem", made.cert.pem()),
        scratch.write(
            "key.pem",
            format!("\u{feff}{}", made.signing_key.serialize_pem().replace('\n', "\r\n")),
        ),
    );
    let flags = ["--tls-cert", &cert, "--tls-key", &key, "--allow-host", NAME];
    (Served::one(scratch, &scratch.mock("m", json!({})), &flags), cert)
}

fn wrapper(scratch: &Scratch, url: &str, variables: &[(&str, &str)]) -> Client {
    let mut command = scratch.ravelin(&[
        "stdio",
        "--policy",
        &scratch.policy(ALLOW_ALL),
        "--bearer-env",
        "KEY",
        "--upstream",
        url,
    ]);
    Client::spawn(command.env("KEY", TOKEN).envs(variables.iter().copied()))
}

#[test]
fn https_works_only_with_a_trusted_certificate() {
    on_both_backends(|scratch| {
        let (served, cert) = serve_tls(scratch);
        for (era, variable) in Era::BOTH.into_iter().zip(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"]) {
            let mut client = wrapper(scratch, &served.at("/mcp"), &[(variable, &cert)]).open(era);
            let ids = [(); 4].map(|()| client.start_call("get_text", json!({ "bytes": 300_000 })));
            assert!(ids.iter().all(|id| text(&client.reply(id)).len() == 300_000));
        }
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {} });
        let refused = wrapper(scratch, &served.at("/mcp"), &[]).request("initialize", hello);
        assert!(refused.to_string().contains("SSL_CERT_FILE"), "{refused}");
    });
}

#[test]
fn https_goes_through_the_proxys_tunnel() {
    let scratch = Scratch::new();
    let (served, cert) = serve_tls(&scratch);
    let (proxy, (seen, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (proxy_url, gateway) = (
        format!("http://me:word@{}", proxy.local_addr().unwrap()),
        served.url.replace("https://", ""),
    );
    thread::spawn(move || {
        for mut client in proxy.incoming().map(Result::unwrap) {
            let head = BufReader::new(&client)
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty());
            seen.send(head.collect::<Vec<_>>()).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&gateway).unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    let variables = [("SSL_CERT_FILE", &*cert), ("https_proxy", &proxy_url)];
    let mut client =
        wrapper(&scratch, &format!("https://{NAME}/mcp"), &variables).open(Era::Legacy);
    assert_eq!(text(&client.call("get_count", json!({}))), "1");
    let head = heads.recv().unwrap();
    assert_eq!(head[0], format!("CONNECT {NAME}:443 HTTP/1.1"));
    assert!(head.contains(&"proxy-authorization: Basic bWU6d29yZA==".into()), "{head:?}");
}
