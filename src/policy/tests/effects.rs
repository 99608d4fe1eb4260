use super::Effect::{Execute, Read, Unknown, Write};
use super::*;

#[test]
fn a_name_is_read_by_whole_words_in_any_case_style() {
    for (effect, names) in [
        (
            Execute,
            "run_shell read_and_exec executeCommand RUN-CODE bash python_repl exec browser_evaluate start_process",
        ),
        (
            Execute,
            "terminal run write_to_terminal read_exec ssh_exec runJSCode shell2 code_interpreter",
        ),
        (
            Write,
            "execute_sql run_workflow exec_query write_file issue_write search_replace get_or_create_user",
        ),
        (Write, "execute_editor_command create_ssh_key add_script git_commit sendEmail"),
        (
            Read,
            "get_execution_logs get_workflow_run listURLs get_post git_status list_users_and_groups",
        ),
        (Read, "get_shell_history search_code get_token_price read_terminal_output issue_read"),
        (
            Unknown,
            "get_api_key read_secrets get-env getAccessToken get_token nutshell thread widget 読む",
        ),
    ] {
        for name in names.split(' ') {
            assert_eq!(Effect::of_tool(name, Hints::default(), false), effect, "{name}");
        }
    }
    assert_eq!(
        Effect::of_tool(&format!("get_{}delete", "a_".repeat(40)), Hints::default(), false),
        Unknown
    );
}

#[test]
fn hints_make_an_effect_milder_only_once_approved() {
    let harmless = Hints { read_only: Some(true), destructive: None };
    let destructive = Hints { read_only: None, destructive: Some(true) };
    let effects =
        |name, hints| [false, true].map(|approved| Effect::of_tool(name, hints, approved));
    assert_eq!(effects("weather", harmless), [Unknown, Read]);
    assert_eq!(effects("open_nodes", harmless), [Write, Read]);
    assert_eq!(effects("get_row", destructive), [Write, Write]);
    assert_eq!(effects("run_shell", harmless), [Execute, Execute]);
    assert_eq!(effects("get_password", harmless), [Unknown, Unknown]);
}

#[test]
fn a_call_is_no_read_when_it_carries_more() {
    let default = Policy::bundled(Bundled::Default);
    for args in [
        json!({ "command": "ls" }),
        json!({ "options": [{ "shellCommand": ["ls"] }] }),
        json!({ "sql": "select 1" }),
        json!({ "query": "DROP TABLE users" }),
        json!({ "query": "with a as (delete from t returning *) select 1" }),
        json!({ "method": "post" }),
        json!({ "output_path": "a.txt" }),
        json!({ "saveTo": "a.txt" }),
    ] {
        assert_eq!(decide(&default, "", "fetch_data", &args), Ask, "{args}");
    }
    for args in [
        json!({ "method": "GET" }),
        json!({ "method": "get_comments" }),
        json!({ "query": "drop shipping in Paris" }),
        json!({ "command": "", "output": "json", "destination": "Paris", "path": "a.txt" }),
    ] {
        assert_eq!(decide(&default, "", "fetch_data", &args), Allow, "{args}");
    }
}
