use std::time::Duration;

use super::{Scratch, race};
use crate::engine::ledger::{
    Answer, AnswerError, Approval, Caller, Claim, Digest, Ledger, Reason, Remember, Request, Span,
    answer,
};
use crate::frame::{OwnedFrame, Surrogates};
use crate::store::Store;

const RULE: &str = "capability_grant";

fn reason(rule: &str) -> Reason {
    Reason {
        rule: rule.into(),
        why: "it writes".into(),
        field: "".into(),
        evidence: "".into(),
        grantable: rule == RULE,
    }
}

fn call() -> Request {
    Request {
        lifetime_s: 600,
        client: "ann".into(),
        run: "monday".into(),
        server: "github".into(),
        identity: "github#1".into(),
        tool: "create_issue".into(),
        definition: Some(Digest::of("first")),
        arguments: r#"{"repo":"app","title":"Fix"}"#.into(),
        fingerprint: "same call".into(),
        reasons: vec![reason(RULE)],
        ..Request::default()
    }
}

fn caller() -> Caller<'static> {
    let (identity, definition) = (Some("github#1"), Some(Digest::of("first")));
    Caller {
        server: "github",
        identity,
        tool: "create_issue",
        definition,
        client: "ann",
        run: "monday",
        arguments: None,
    }
}

#[track_caller]
fn held(store: &Store, call: Request) -> String {
    match store.claim(call).unwrap() {
        Claim::Pending(request) => request.id,
        other => panic!("not held: {other:?}"),
    }
}

fn answered(given: &Answer) -> (Store, String) {
    let mut store = Store::in_memory().unwrap();
    let id = held(&store, call());
    answer(&store, &id, given, "operator").unwrap();
    assert!(store.refresh());
    (store, id)
}

fn remember(span: Span, same: &[&str]) -> Answer {
    Answer::Remember(Remember {
        span,
        same: same.iter().map(|&name| name.into()).collect(),
        all_clients: false,
    })
}

fn is_granted(store: &Store, caller: Caller<'_>) -> bool {
    store.snapshot().grants.allowing(&caller, RULE).is_some()
}

#[test]
fn retries_join_one_request_and_only_one_of_them_spends_the_answer() {
    let scratch = Scratch::new();
    let ids = race(|| held(&scratch.store(), call()));
    assert!(ids.iter().all(|id| *id == ids[0]));
    answer(&scratch.store(), &ids[0], &Answer::Once, "operator").unwrap();
    let claims = race(|| scratch.store().claim(call()).unwrap());
    assert_eq!(claims.iter().filter(|claim| matches!(claim, Claim::Allowed { .. })).count(), 1);
    assert_eq!(scratch.store().approval(&ids[0]).unwrap(), Approval::Gone);
}

#[test]
fn an_answer_does_not_cover_another_call_or_a_question_that_was_not_asked() {
    let (store, id) = answered(&Answer::Once);
    assert_ne!(held(&store, Request { fingerprint: "another call".into(), ..call() }), id);
    assert_ne!(
        held(&store, Request { reasons: vec![reason(RULE), reason("flow_guard")], ..call() }),
        id
    );
    assert!(
        matches!(store.claim(call()).unwrap(), Claim::Allowed { approver } if approver == "operator")
    );
}

#[test]
fn requests_and_answers_expire() {
    let (mut store, allowed) = answered(&Answer::Once);
    let pending = held(&store, Request { fingerprint: "another call".into(), ..call() });
    store.skew = Duration::from_secs(601);
    assert!(matches!(
        answer(&store, &pending, &Answer::Once, "operator"),
        Err(AnswerError::NotPending(_))
    ));
    assert_ne!(held(&store, call()), allowed);
}

#[test]
fn a_denial_refuses_one_call_and_then_it_may_ask_again() {
    let (store, id) = answered(&Answer::Deny);
    assert_eq!(store.approval(&id).unwrap(), Approval::Denied { approver: "operator".into() });
    assert!(answer(&store, &id, &Answer::Once, "operator").is_err());
    assert!(matches!(store.claim(call()).unwrap(), Claim::Denied { .. }));
    assert_ne!(held(&store, call()), id);
}

#[test]
fn a_session_answer_stays_in_its_session() {
    let (mut store, _) = answered(&remember(Span::Session, &[]));
    assert!(is_granted(&store, caller()));
    assert!(!is_granted(&store, Caller { run: "tuesday", ..caller() }));
    held(&store, Request { run: "tuesday".into(), ..call() });
    store.skew = Duration::from_hours(25);
    assert!(store.grants().unwrap().is_empty());
}

#[test]
fn a_permanent_answer_is_for_one_client_server_definition_and_rule() {
    let (mut store, id) = answered(&remember(Span::Always, &[]));
    assert!(is_granted(&store, Caller { run: "tuesday", ..caller() }));
    assert!(!is_granted(&store, Caller { client: "bob", ..caller() }));
    assert!(!is_granted(&store, Caller { identity: Some("github#2"), ..caller() }));
    assert!(!is_granted(&store, Caller { definition: Some(Digest::of("second")), ..caller() }));
    assert!(store.snapshot().grants.allowing(&caller(), "flow_guard").is_none());
    assert_eq!(store.revoke(&[&id]).unwrap(), 1);
    assert!(store.refresh() && !is_granted(&store, caller()));
    held(&store, call());
}

#[test]
fn an_answer_can_be_tied_to_an_arguments_value() {
    let (store, _) = answered(&remember(Span::Always, &["repo"]));
    for (arguments, granted) in [
        (r#"{"repo":"app","title":"Other"}"#, true),
        (r#"{"repo":"site"}"#, false),
        (r#"{"repo":["app"]}"#, false),
        ("{}", false),
    ] {
        let frame = OwnedFrame::scan(arguments.into(), Surrogates::Refuse).unwrap();
        assert_eq!(
            is_granted(&store, Caller { arguments: Some(frame.root()), ..caller() }),
            granted,
            "{arguments}"
        );
    }
    let id = held(&store, Request { fingerprint: "another call".into(), ..call() });
    assert!(matches!(
        answer(&store, &id, &remember(Span::Always, &["owner"]), "operator"),
        Err(AnswerError::NoSuchArgument(_))
    ));
}

#[test]
fn a_flood_of_requests_pushes_out_only_its_own_clients() {
    let store = Store::in_memory().unwrap();
    let kept = held(&store, call());
    for n in 0..120 {
        held(&store, Request { client: "loud".into(), fingerprint: n.to_string(), ..call() });
    }
    assert_eq!(store.pending().unwrap().len(), 101);
    assert_eq!(store.approval(&kept).unwrap(), Approval::Pending);
}
