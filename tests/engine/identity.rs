use std::path::Path;

use ravelin::engine::Server;

use crate::rig::github_token;

fn launched(line: &str, cwd: &str) -> Server {
    let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
    Server::command(None, &words[0], &words[1..], Path::new(cwd))
}

#[test]
fn a_server_is_named_after_its_package() {
    for (line, name, launch) in [
        (
            "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /srv",
            "filesystem",
            "@modelcontextprotocol/server-filesystem",
        ),
        ("/usr/bin/npx @playwright/mcp@latest", "playwright", "@playwright/mcp"),
        (
            "node /a/node_modules/@modelcontextprotocol/server-memory/dist/index.js",
            "memory",
            "@modelcontextprotocol/server-memory",
        ),
        ("uvx --python 3.12 mcp-server-git==2026.10.19 --repository .", "git", "mcp-server-git"),
        ("python3.12 -m mcp_server_fetch", "fetch", "mcp_server_fetch"),
        (
            "docker run -i --rm -e TOKEN ghcr.io/github/github-mcp-server:v1",
            "github",
            "ghcr.io/github/github-mcp-server",
        ),
        ("/opt/bin/github-mcp-server stdio", "github", "github-mcp-server"),
        ("node /work/weather/dist/index.js", "weather", "/work/weather/dist/index.js"),
    ] {
        let server = launched(line, "/");
        assert_eq!((&*server.name, &*server.launch), (name, launch), "{line}");
    }
}

#[test]
fn identity_survives_a_new_version_or_secret_and_nothing_else() {
    let identity = |line: &str| launched(line, "/a").identity;
    assert_eq!(identity("npx pg@1.0 --api-key one"), identity("npx pg@2.0 --api-key two"));
    assert_eq!(
        identity("pg postgres://u:Hunter2one@db/app"),
        identity("pg postgres://u:Hunter2two@db/app")
    );
    assert_ne!(identity("pg postgres://db/app"), identity("pg postgres://db/other"));
    assert_ne!(identity("npx pg /a"), identity("npx pg /b"));
    assert_eq!(identity("npx pg /a"), launched("npx pg /a", "/elsewhere").identity);
    assert_ne!(identity("python server.py"), launched("python server.py", "/elsewhere").identity);

    let token = github_token();
    let remote = Server::url(
        None,
        &format!("https://ann:{token}@mcp.example.com/v1?team=a&api_key=abc").parse().unwrap(),
    );
    assert_eq!(
        (&*remote.name, &*remote.endpoint),
        ("mcp.example.com", "https://mcp.example.com/v1?team=a&api_key=***")
    );
    assert!(!format!("{:?}", launched(&format!("srv {token}"), "/")).contains(&token));
}
