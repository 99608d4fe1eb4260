//! The writer, the readers and the verifier together, on real files.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use sha2::{Digest as _, Sha256};
use tempfile::TempDir;

use super::segment::Link;
use super::*;
use crate::engine::journal::{Arguments, Entry, Journal, Kind, Outcome, RecordId};
use crate::engine::{Action, Client, Finding, Scope, Server};
use crate::policy::{Decision, Policy, Rule};
use crate::store::{Home, Store};

struct Desk {
    folder: TempDir,
    recorder: Recorder,
    policy: Arc<Policy>,
}

impl Desk {
    fn new(policy: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let recorder = Recorder::open(&Home::at(folder.path()).unwrap()).unwrap();
        Self { folder, recorder, policy: Arc::new(Policy::parse(policy).unwrap()) }
    }

    fn append(&self, writer: &mut Writer, session: &str, entry: &Entry<'_>) -> RecordId {
        let (client, server) = (&Client::named("ann", "run"), &Server::named("files"));
        let (policy, received) = (&self.policy, Instant::now());
        writer.append(
            &Scope {
                policy,
                client,
                server,
                session,
                job: None,
                roots: &[],
                received,
                sweep: None,
            },
            entry,
        )
    }

    /// A call and its result, committed.
    fn call(&self, writer: &mut Writer, session: &str) -> RecordId {
        let arguments = Some(Arguments { masked: br#"{"path":"notes.txt"}"#, digest: [7; 32] });
        let call = Entry {
            tool: Some("read"),
            arguments,
            ..Entry::new(Kind::Call, "tools/call", Outcome::Forwarded)
        };
        let id = self.append(writer, session, &call);
        let result = Entry {
            request: Some(id),
            ..Entry::new(Kind::Result, "tools/call", Outcome::Succeeded)
        };
        self.append(writer, session, &result);
        writer.commit().unwrap();
        id
    }

    /// A closed chain of this many calls.
    fn chain(&self, calls: usize) {
        let mut writer = self.recorder.writer();
        (0..calls).for_each(|_| _ = self.call(&mut writer, "s"));
    }

    fn trail(&self) -> &Trail {
        self.recorder.trail()
    }

    fn verify(&self) -> Verification {
        self.trail().verify(self.recorder.public_key(), None).unwrap()
    }

    fn segments(&self) -> Vec<PathBuf> {
        self.trail()
            .chains()
            .unwrap()
            .into_values()
            .flatten()
            .map(|id| self.trail().segment_path(id))
            .collect()
    }

    fn edit(&self, change: impl FnOnce(&mut Vec<String>)) {
        let path = &self.segments()[0];
        let mut lines = fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect();
        change(&mut lines);
        fs::write(path, lines.join("\n") + "\n").unwrap();
    }

    fn records(&self, order: Order) -> Vec<Record> {
        self.trail().records(order, None).unwrap().map(|record| *record.unwrap()).collect()
    }
}

fn first_problem(found: &Verification) -> (Fault, Option<u64>) {
    assert!(!found.ok);
    (found.problems[0].kind, found.problems[0].record.map(|id| id.number))
}

const PLAIN: &str = "name: test";
const SMALL_SEGMENTS: &str = "audit: { max_bytes: 64KiB }";

#[test]
fn each_kind_of_tampering_is_named_with_its_first_record() {
    type Change = fn(&mut Vec<String>);
    let changes: [(Change, _, _); 7] = [
        (|lines| lines[3] = lines[3].replace("notes", "other"), Fault::Edited, 3),
        (|lines| lines[3] = "{}".into(), Fault::Edited, 3),
        (|lines| lines.swap(3, 4), Fault::OutOfOrder, 3),
        (|lines| _ = lines.remove(5), Fault::OutOfOrder, 5),
        (|lines| lines.insert(5, lines[4].clone()), Fault::OutOfOrder, 5),
        (|lines| lines.truncate(8), Fault::Truncated, 8),
        (|lines| _ = lines.remove(0), Fault::Edited, 1),
    ];
    for (change, fault, number) in changes {
        let desk = Desk::new(PLAIN);
        desk.chain(5);
        assert_eq!(
            (desk.verify().ok, desk.verify().records, desk.verify().unsigned),
            (true, 10, 0)
        );
        desk.edit(change);
        assert_eq!(first_problem(&desk.verify()), (fault, Some(number)));
    }
}

#[test]
fn no_byte_of_a_record_can_change_unnoticed() {
    let desk = Desk::new(PLAIN);
    desk.chain(1);
    let path = &desk.segments()[0];
    let original = fs::read(path).unwrap();
    for at in (0..original.len()).step_by(3) {
        let mut changed = original.clone();
        changed[at] ^= 1;
        fs::write(path, changed).unwrap();
        assert!(
            !desk.trail().verify(desk.recorder.public_key(), None).is_ok_and(|found| found.ok),
            "byte {at}"
        );
    }
}

#[test]
fn recomputing_the_hashes_does_not_hide_an_edit() {
    let desk = Desk::new(PLAIN);
    desk.chain(3);
    desk.edit(|lines| {
        let mut last = Link::of(lines[2].as_bytes()).unwrap().0;
        for line in &mut lines[3..] {
            let forged = line.replace("notes", "other");
            let (link, covered) = Link::of(forged.as_bytes()).unwrap();
            last = Link { id: link.id, hash: last.next_hash(Sha256::new_with_prefix(covered)) };
            *line = forged.replace(&const_hex::encode(link.hash), &const_hex::encode(last.hash));
        }
    });
    assert_eq!(first_problem(&desk.verify()).0, Fault::Rewritten);
}

#[test]
fn any_removed_segment_or_head_is_found() {
    let desk = Desk::new(SMALL_SEGMENTS);
    desk.chain(25);
    let (segments, aside) = (desk.segments(), desk.folder.path().join("aside"));
    assert!(segments.len() >= 3);
    let head = desk.trail().head_path(desk.trail().chains_with_heads().unwrap()[0]);
    let removals = [
        (&segments[0], Fault::SegmentMissing),
        (&segments[1], Fault::SegmentMissing),
        (segments.last().unwrap(), Fault::Truncated),
        (&head, Fault::HeadMissing),
    ];
    for (path, fault) in removals {
        fs::rename(path, &aside).unwrap();
        assert_eq!(first_problem(&desk.verify()).0, fault);
        fs::rename(&aside, path).unwrap();
        assert!(desk.verify().ok);
    }
}

#[test]
fn a_write_cut_short_at_any_byte_is_no_alarm() {
    let desk = Desk::new(PLAIN);
    desk.call(&mut desk.recorder.shared_writer(), "s");
    let (segment, head) =
        (&desk.segments()[0], desk.trail().head_path(desk.trail().chains_with_heads().unwrap()[0]));
    let (signed, earlier_head) = (fs::read(segment).unwrap().len(), fs::read(&head).unwrap());
    desk.call(&mut desk.recorder.shared_writer(), "s");
    let whole = fs::read(segment).unwrap();
    fs::write(&head, earlier_head).unwrap();
    for end in (signed..whole.len()).step_by(7) {
        fs::write(segment, &whole[..end]).unwrap();
        assert!(desk.verify().ok, "cut at {end}");
    }
    // The next process leaves that chain as it is.
    desk.call(&mut desk.recorder.shared_writer(), "s");
    assert_eq!((desk.verify().ok, desk.verify().chains), (true, 2));
}

#[test]
fn short_lived_writers_share_one_chain_and_sign_no_tampering() {
    let desk = Desk::new(PLAIN);
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                (0..5).for_each(|_| _ = desk.call(&mut desk.recorder.shared_writer(), "s"))
            });
        }
    });
    assert_eq!((desk.verify().ok, desk.verify().records, desk.verify().unsigned), (true, 40, 0));
    let desk = Desk::new(PLAIN);
    (0..2).for_each(|_| _ = desk.call(&mut desk.recorder.shared_writer(), "s"));
    assert_eq!(desk.verify().chains, 1);
    desk.edit(|lines| lines.truncate(3));
    desk.call(&mut desk.recorder.shared_writer(), "s");
    assert_eq!(first_problem(&desk.verify()), (Fault::Truncated, Some(3)));
    assert_eq!(desk.trail().overview().unwrap().suspect.len(), 1);
}

#[test]
fn a_checkpoint_finds_a_chain_that_was_removed_with_its_head() {
    let desk = Desk::new(PLAIN);
    desk.chain(2);
    let checkpoint = desk.recorder.checkpoint().unwrap();
    fs::remove_dir_all(desk.trail().segments_folder()).unwrap();
    fs::remove_dir_all(desk.trail().heads_folder()).unwrap();
    assert!(desk.verify().ok);
    let found = desk.trail().verify(desk.recorder.public_key(), Some(&checkpoint)).unwrap();
    assert_eq!(first_problem(&found), (Fault::SegmentMissing, Some(1)));
}

#[test]
fn retention_by_size_deletes_and_the_rest_verifies() {
    let desk = Desk::new(SMALL_SEGMENTS);
    desk.chain(2);
    let checkpoint = desk.recorder.checkpoint().unwrap();
    desk.chain(300);
    assert!(desk.trail().overview().unwrap().bytes <= 64 << 10);
    let found = desk.trail().verify(desk.recorder.public_key(), Some(&checkpoint)).unwrap();
    assert!(found.ok && found.records > 50, "{found:?}");
    assert!(matches!(found.notes[..], [Note::RemovedBySize { .. }, Note::RemovedBySize { .. }]));
    assert_eq!(desk.trail().chains_with_heads().unwrap().len(), 1);

    // Without the signature, a marker excuses nothing.
    let markers = desk.trail().heads_folder().join("removed.jsonl");
    fs::write(&markers, fs::read_to_string(&markers).unwrap().replace("by_size", "by_age"))
        .unwrap();
    assert_eq!(first_problem(&desk.verify()).0, Fault::SegmentMissing);
}

#[test]
fn retention_by_age_spares_a_segment_in_use() {
    let desk = Desk::new("audit: { retention_days: 2 }");
    desk.chain(1);
    let mut running = desk.recorder.writer();
    let kept = desk.call(&mut running, "s");
    for path in desk.segments() {
        File::open(path)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_hours(72))
            .unwrap();
    }
    desk.recorder.apply_retention(retention::Retention::of(&desk.policy));
    assert_eq!(
        desk.records(Order::OldestFirst).iter().map(|record| record.id).collect::<Vec<_>>(),
        [kept]
    );
    assert!(desk.verify().ok && matches!(desk.verify().notes[..], [Note::RemovedByAge { .. }]));
}

#[test]
fn records_that_cannot_be_written_become_a_gap() {
    let desk = Desk::new(PLAIN);
    let mut writer = desk.recorder.writer();
    fs::write(desk.trail().segments_folder(), "in the way").unwrap();
    let call = Entry::new(Kind::Call, "tools/call", Outcome::Forwarded);
    let lost =
        [(); 3].map(|()| (desk.append(&mut writer, "s", &call), writer.commit().unwrap_err()).0);
    fs::remove_file(desk.trail().segments_folder()).unwrap();
    assert!(desk.call(&mut writer, "s") > lost[2]);
    drop(writer);
    assert!(desk.verify().ok && matches!(desk.verify().notes[..], [Note::Gap { count: 3, .. }]));
    assert_eq!(
        desk.trail().overview().unwrap().tally,
        Tally { ran: 1, lost: 3, ..Tally::default() }
    );
}

#[test]
fn a_flood_of_refusals_is_counted_and_hides_no_other() {
    let desk = Desk::new(PLAIN);
    let mut writer = desk.recorder.writer();
    let findings = &[Finding::new(Rule::ResourceGuard, Action::Deny, "outside")];
    let refusal = Entry {
        verdict: Decision::Deny,
        findings,
        ..Entry::new(Kind::Call, "tools/call", Outcome::Refused)
    };
    let mut last = RecordId::default();
    for _ in 0..5000 {
        last = desk.append(&mut writer, "s", &Entry { tool: Some("read"), ..refusal });
        writer.commit().unwrap();
    }
    let other = desk.append(&mut writer, "s", &Entry { tool: Some("write"), ..refusal });
    (0..5000).for_each(|n| {
        _ = desk.append(&mut writer, "s", &Entry { tool: Some(&format!("t{n}")), ..refusal })
    });
    drop(writer);
    assert!(desk.verify().ok && desk.verify().records < 300);
    assert_eq!(desk.trail().overview().unwrap().tally.blocked, 10_001);
    assert_eq!(desk.trail().find(last).unwrap().unwrap().tool.unwrap(), "read");
    assert_eq!(desk.trail().find(other).unwrap().unwrap().tool.unwrap(), "write");
}

#[test]
fn a_flood_of_notices_hides_no_request_and_no_other_notice() {
    let desk = Desk::new(PLAIN);
    let mut writer = desk.recorder.writer();
    let message = |method| Entry::new(Kind::ServerMessage, method, Outcome::Forwarded);
    let arguments = Some(Arguments { masked: b"{}", digest: [0; 32] });
    let request = Entry { arguments, ..message("sampling/createMessage") };
    let mut distinct = |entry| {
        let ids = (0..300).map(|_| desk.append(&mut writer, "s", &entry));
        ids.collect::<std::collections::BTreeSet<_>>()
    };
    let logs = distinct(message("notifications/message"));
    assert_eq!((logs.len(), distinct(request).len()), (200, 300));
    assert!(distinct(message("notifications/progress")).is_disjoint(&logs));
}

#[test]
fn chains_merge_in_order_of_time_with_results_joined() {
    let desk = Desk::new("audit: { max_bytes: 256KiB }");
    let mut writers = [desk.recorder.writer(), desk.recorder.writer()];
    let mut ids: Vec<_> = (0..100).map(|n| desk.call(&mut writers[n % 2], "s")).collect();
    for order in [Order::OldestFirst, Order::NewestFirst] {
        let records = desk.records(order);
        assert_eq!(records.iter().map(|record| record.id).collect::<Vec<_>>(), ids);
        assert!(
            records
                .iter()
                .all(|record| record.outcome == Outcome::Succeeded && record.arguments.is_some())
        );
        ids.reverse();
    }
    let result = RecordId { number: ids[70].number + 1, ..ids[70] };
    assert_eq!(desk.trail().find(result).unwrap().unwrap().id, ids[70]);

    drop(writers);
    let mut follower = Follower::new(desk.recorder.clone());
    let batches =
        std::iter::repeat_with(|| follower.take(30).unwrap().len()).take_while(|&count| count > 0);
    assert_eq!(batches.sum::<usize>(), 200);
}

#[test]
fn a_pack_holds_one_session_and_shows_any_change() {
    let desk = Desk::new(PLAIN);
    let mut writer = desk.recorder.writer();
    ["mine", "private", "mine"].into_iter().for_each(|session| _ = desk.call(&mut writer, session));
    let (path, key) = (desk.folder.path().join("pack.tar"), Some(desk.recorder.public_key()));
    let selection = Selection { session: Some("mine".into()), ..Selection::default() };
    let packed =
        desk.recorder.pack(&Store::in_memory().unwrap(), &selection, &path).unwrap().unwrap();
    assert_eq!((packed.records, packed.files.len()), (4, 3));
    assert_eq!(
        (verify_pack(&path, key).unwrap().ok, verify_pack(&path, key).unwrap().records),
        (true, 4)
    );

    let stranger = Some(Desk::new(PLAIN).recorder.public_key());
    assert_eq!(first_problem(&verify_pack(&path, stranger).unwrap()).0, Fault::BadSignature);
    let text = fs::read_to_string(&path).unwrap();
    assert!(!text.contains("private"));
    for (from, to, number) in [("notes", "other", Some(1)), ("name: test", "name: best", None)] {
        fs::write(&path, text.replace(from, to)).unwrap();
        assert_eq!(first_problem(&verify_pack(&path, key).unwrap()), (Fault::Edited, number));
    }
}

#[test]
fn a_lost_signing_key_leaves_its_public_key_behind() {
    let desk = Desk::new(PLAIN);
    desk.chain(1);
    fs::remove_file(desk.folder.path().join("audit-signing.key")).unwrap();
    let new = Recorder::open(&Home::at(desk.folder.path()).unwrap()).unwrap().public_key();
    assert_eq!(PublicKey::read(&desk.trail().public_key_path()).unwrap(), new);
    let kept = format!("audit-{:.8}.pub", desk.recorder.public_key().to_string());
    let earlier = PublicKey::read(&desk.folder.path().join(kept)).unwrap();
    assert!(desk.trail().verify(earlier, None).unwrap().ok);
}
