use ravelin::engine::journal::Discard;
use ravelin::engine::{Clock, Verdict};
use ravelin::frame::{Scanner, Surrogates};
use ravelin::mcp::Message;
use serde_json::json;

use crate::rig::{Rig, frame, text, tool};

#[test]
fn once_warm_an_ordinary_call_and_its_result_allocate_nothing() {
    let policy = "rules: { resource_guard: { confine: true }, rate_limit: { per_session: 1000 } }\n\
        capabilities: [{ tool: read_file, args: { path: { under: $ROOT/project } }, decision: allow }]";
    let mut rig = Rig::with_journal(policy, |_| Box::new(Discard::default()));
    let properties = json!({
        "path": { "type": "string", "minLength": 1 }, "lines": { "type": "integer", "minimum": 1 },
        "encoding": { "enum": ["utf8", "latin1"] }, "tags": { "type": "array", "uniqueItems": true },
        "note": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
    });
    rig.list([tool(
        "read_file",
        json!({ "type": "object", "properties": properties, "required": ["path"] }),
    )]);
    let arguments = json!({
        "path": rig.path("project/docs/notes.md"), "lines": 40, "encoding": "utf8", "tags": ["a", "b"],
        "note": "the minutes of the meeting on Tuesday",
    });
    let call = frame(
        json!({ "id": 1, "method": "tools/call", "params": { "name": "read_file", "arguments": arguments } }),
    );
    let minutes = "The team agreed to move the release to March. The budget review follows in April, \
        and the venue for the summer meeting is still open. Commit 3f9c2ab fixed the build.";
    let reply = frame(json!({ "id": 1, "result": text(minutes) }));

    let (mut scanner, mut out) = (Scanner::default(), Vec::with_capacity(1024));
    let mut round = || {
        let scope = rig.parties.scope(rig.time.now());
        out.clear();
        let scanned = scanner.scan(call.bytes(), Surrogates::Replace).unwrap();
        let verdict = rig.engine.client_request(
            &scope,
            &rig.catalog,
            Message::parse(scanned.root()).unwrap(),
            None,
        );
        let Verdict::Allow(cleared, ticket) = verdict else { panic!("the call was not allowed") };
        cleared.write_to(&mut out);
        drop(cleared);
        drop(scanned);
        let scanned = scanner.scan(reply.bytes(), Surrogates::Replace).unwrap();
        let verdict = rig.engine.server_reply(
            &scope,
            &mut rig.catalog,
            &ticket,
            Message::parse(scanned.root()).unwrap(),
        );
        assert!(matches!(verdict, Verdict::Allow(..)));
        rig.engine.commit().unwrap();
    };
    assert!(allocation_counter::measure(|| (0..3).for_each(|_| round())).count_total > 0);
    assert_eq!(allocation_counter::measure(|| (0..100).for_each(|_| round())).count_total, 0);
}
