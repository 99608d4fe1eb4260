use super::*;

fn say(mailbox: &Mailbox, claim: Claim, delivery: Delivery, text: &str) {
    mailbox.deliver(Stream(claim.stream), delivery, text.as_bytes());
}

fn answer(mailbox: &Mailbox, claim: Claim) -> Poll<Answer> {
    mailbox.poll_answer(claim, &mut Context::from_waker(Waker::noop()))
}

/// What a reader gets now: each event as `id data`, and `end` if the stream is over.
fn read(mailbox: &Mailbox, claim: Claim) -> Vec<String> {
    let mut got = Vec::new();
    while let Poll::Ready(event) =
        mailbox.poll_event(claim, &mut Context::from_waker(Waker::noop()))
    {
        let Some(event) = event else { return [got, vec!["end".into()]].concat() };
        let values = str::from_utf8(&event)
            .unwrap()
            .lines()
            .skip(1)
            .filter_map(|line| line.split_once(": "));
        got.push(values.map(|(_, value)| value).collect::<Vec<_>>().join(" "));
    }
    got
}

#[test]
fn a_response_that_comes_first_is_plain_json() {
    let mailbox = Mailbox::new(true);
    let claim = mailbox.open(Manner::Call);
    assert_eq!(answer(&mailbox, claim), Poll::Pending);
    say(&mailbox, claim, Delivery::Reply(Status::Ok), "done");
    assert_eq!(answer(&mailbox, claim), Poll::Ready(Answer::Json(Status::Ok, "done".into())));
    assert!(mailbox.release(claim));
    assert_eq!(mailbox.open_calls(), 0);
}

#[test]
fn a_slow_call_becomes_a_stream_that_is_kept_alive() {
    let mailbox = Mailbox::new(false);
    let claim = mailbox.open(Manner::Call);
    (0..PATIENCE_S).for_each(|_| mailbox.tick(3));
    assert_eq!(answer(&mailbox, claim), Poll::Ready(Answer::Events));
    (0..3).for_each(|_| mailbox.tick(3));
    assert_eq!(read(&mailbox, claim), [""]);
    say(&mailbox, claim, Delivery::Reply(Status::Ok), "done");
    assert_eq!(read(&mailbox, claim), ["done", "end"]);
}

#[test]
fn resuming_replays_only_what_that_stream_missed() {
    let mailbox = Mailbox::new(true);
    let (claim, other) = (mailbox.open(Manner::Call), mailbox.open(Manner::Call));
    for (on, text) in [(claim, "a"), (other, "x"), (claim, "b")] {
        say(&mailbox, on, Delivery::Message, text);
    }
    assert_eq!(read(&mailbox, claim), ["1-3 a", "1-5 b"]);
    mailbox.release(claim);
    mailbox.release(other);
    say(&mailbox, claim, Delivery::Reply(Status::Ok), "done");
    let resumed = mailbox.resume(EventId::parse("1-3")).unwrap();
    assert_eq!(read(&mailbox, resumed), ["1-5 b", "1-6 done", "end"]);
    mailbox.release(resumed);
    (0..200).for_each(|_| mailbox.tick(5));
    assert!(mailbox.resume(EventId::parse("1-3")).is_none());
}

#[test]
fn messages_with_no_stream_of_their_own_wait_for_the_sessions() {
    let mailbox = Mailbox::new(true);
    say(&mailbox, mailbox.open(Manner::JsonOnly), Delivery::Message, "ask");
    let first = mailbox.resume(None).unwrap();
    assert_eq!(read(&mailbox, first), ["0-2 ask"]);
    let second = mailbox.resume(None).unwrap();
    assert_eq!(read(&mailbox, first), ["end"]);
    assert!(read(&mailbox, second).is_empty());
}

#[test]
fn a_slow_reader_first_holds_its_servers_back_and_then_is_cut() {
    let mailbox = Mailbox::new(false);
    let (claim, piece) = (mailbox.open(Manner::Call), "x".repeat(BACKLOG_BYTES));
    say(&mailbox, claim, Delivery::Message, &piece);
    assert!(mailbox.backlog().is_some());
    (0..MAX_UNSENT_BYTES / BACKLOG_BYTES)
        .for_each(|_| say(&mailbox, claim, Delivery::Message, &piece));
    assert!(mailbox.backlog().is_none());
    assert_eq!(read(&mailbox, claim), ["end"]);
    assert!(!mailbox.release(claim));
}
