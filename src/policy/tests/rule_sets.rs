use super::*;

fn default(launch: &str, tool: &str, args: Value) -> Decision {
    decide(&Policy::bundled(Bundled::Default), launch, tool, &args)
}

#[test]
fn a_read_only_session_on_a_well_known_server_asks_nothing() {
    for (launch, reads, write) in [
        ("@modelcontextprotocol/server-filesystem", "directory_tree read_text_file", "write_file"),
        ("mcp-server-git", "git_log git_branch git_diff_staged", "git_reset"),
        ("mcp_server_fetch", "fetch", "post"),
        ("mcp-server-memory", "open_nodes read_graph", "create_entities"),
        ("mcp/sequentialthinking", "sequentialthinking", "other"),
        (
            "https://api.githubcopilot.com/mcp/",
            "list_secret_scanning_alerts actions_get get_me",
            "mark_all_notifications_read",
        ),
        (
            "@playwright/mcp",
            "browser_navigate browser_snapshot browser_take_screenshot",
            "browser_click",
        ),
        ("@upstash/context7-mcp", "resolve-library-id query-docs", "other"),
        (
            "https://mcp.supabase.com/mcp",
            "list_tables generate_typescript_types",
            "apply_migration",
        ),
    ] {
        let args = json!({ "url": "https://example.com" });
        for tool in reads.split(' ') {
            assert_eq!(default(launch, tool, args.clone()), Allow, "{tool}");
        }
        assert_eq!(default(launch, write, args), Ask, "{write}");
    }
}

#[test]
fn a_look_alike_launch_gets_no_rule_set() {
    for launch in [
        "@evil/mcp-server-git",
        "mcp-server-git2",
        "https://api.githubcopilot.com.example/",
        "git",
        "",
    ] {
        assert_eq!(default(launch, "git_log", json!({})), Ask, "{launch}");
        assert_eq!(default(launch, "list_secret_scanning_alerts", json!({})), Ask, "{launch}");
    }
    let named = policy("capabilities: [{ server: server, rule_set: git }]");
    assert_eq!(decide(&named, "", "git_log", &json!({})), Allow);
}

#[test]
fn git_gets_no_value_that_it_would_take_as_an_option() {
    let git = |tool, args| default("mcp-server-git", tool, args);
    assert_eq!(git("git_diff", json!({ "repo_path": ".", "target": "--output=notes" })), Deny);
    assert_eq!(git("git_add", json!({ "files": ["a", "-A"] })), Deny);
    assert_eq!(
        git("git_log", json!({ "repo_path": "a-b", "start_timestamp": null, "max_count": -1 })),
        Allow
    );
    assert_eq!(git("git_commit", json!({ "message": "- a list" })), Ask);
}

#[test]
fn the_browser_asks_before_saving_or_leaving_the_web() {
    let browser = |tool, args| default("@playwright/mcp", tool, args);
    assert_eq!(browser("browser_navigate", json!({ "url": "localhost:3000/a" })), Allow);
    assert_eq!(browser("browser_navigate", json!({ "url": "file:///etc/hosts" })), Ask);
    assert_eq!(browser("browser_navigate", json!({ "url": "javascript:1/alert(1)" })), Ask);
    assert_eq!(browser("browser_take_screenshot", json!({ "filename": "a.png" })), Ask);
    assert_eq!(
        ["browser_evaluate", "browser_run_code"].map(|tool| browser(tool, json!({}))),
        [Deny, Deny]
    );
}

#[test]
fn supabase_allows_only_a_plain_select() {
    let sql =
        |query| default("@supabase/mcp-server-supabase", "execute_sql", json!({ "query": query }));
    for query in [
        "SELECT * FROM tickets WHERE updated_at > now() ORDER BY id;",
        "with a as (select count(*) n from posts) select round(avg(n), 2) from a where n in (1, 2)",
    ] {
        assert_eq!(sql(query), Allow, "{query}");
    }
    for query in [
        "select 1; drop table a",
        "select wipe_count()",
        "select wipe /* = */ ()",
        "select * into copy from a",
        "with a as (delete from b returning *) select 1",
        "select * from integration_tokens",
        "select * from auth.users",
    ] {
        assert_eq!(sql(query), Ask, "{query}");
    }
}

#[test]
fn github_calls_keep_their_labels_under_a_grant() {
    let granted = policy("extends: default\ncapabilities: [{ decision: allow }]");
    let labels = |tool| {
        rule(&granted.candidates("gh", "github-mcp-server", tool), "client", tool, &json!({}))
            .labels
    };
    let expected = [Label::Untrusted, Label::Untrusted, Label::Private, Label::Outward]
        .map(|it| Labels::of(&[it]));
    assert_eq!(
        ["list_issues", "issue_read", "get_file_contents", "create_pull_request"].map(labels),
        expected
    );
}

#[test]
fn strict_asks_for_writes_and_denies_what_it_cannot_tell() {
    let strict = Policy::bundled(Bundled::Strict);
    let decisions = ["read_file", "write_file", "widget", "bash"]
        .map(|tool| decide(&strict, "", tool, &json!({})));
    assert_eq!(decisions, [Allow, Ask, Deny, Deny]);
}
