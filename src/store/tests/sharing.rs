use std::fs;
use std::time::{Duration, SystemTime};

use super::Scratch;
use crate::engine::ledger::{Ledger, Mark, Stop};
use crate::store::{Backing, Presence, Role, Store};

/// A refresh at which the files are looked at too.
fn refresh_thoroughly(store: &mut Store) -> bool {
    if let Backing::Folder(folder) = &mut store.backing {
        folder.tripwire.make_due();
    }
    store.refresh()
}

fn mark(key: impl ToString) -> Mark {
    let expires = SystemTime::UNIX_EPOCH + Duration::from_hours(1_000_000);
    Mark {
        key: key.to_string(),
        source: "mail/read".into(),
        passage: "send it there".into(),
        expires,
    }
}

#[test]
fn a_stop_reaches_other_connections_at_their_next_refresh() {
    let scratch = Scratch::new();
    let (mut gateway, operator) = (scratch.store(), scratch.store());
    assert!(!gateway.refresh());
    operator.stop(&Stop::default(), Some("drill")).unwrap();
    assert!(gateway.refresh());
    assert_eq!(gateway.snapshot().stops, [Stop::default()]);
    assert!(!gateway.refresh());
    operator.resume([&Stop::default()]).unwrap();
    assert!(gateway.refresh() && gateway.snapshot().stops.is_empty());
}

#[test]
fn state_that_is_removed_under_a_gateway_is_a_fault() {
    let scratch = Scratch::new();
    let mut gateway = scratch.store();
    fs::remove_dir_all(scratch.home.path()).unwrap();
    assert!(refresh_thoroughly(&mut gateway));
    assert!(!gateway.refresh());
    assert!(gateway.snapshot().fault.as_ref().unwrap().0.contains("removed or replaced"));
}

#[test]
fn an_emptied_change_file_is_a_fault() {
    let scratch = Scratch::new();
    let mut gateway = scratch.store();
    fs::write(scratch.home.path().join("changes"), "").unwrap();
    assert!(refresh_thoroughly(&mut gateway));
    assert!(gateway.snapshot().fault.as_ref().unwrap().0.contains("removed or replaced"));
}

#[test]
fn state_that_is_overwritten_is_a_fault_until_it_is_restored() {
    let scratch = Scratch::new();
    let mut gateway = scratch.store();
    let intact = fs::read(scratch.database()).unwrap();
    fs::write(scratch.database(), [7; 5000]).unwrap();
    assert!(refresh_thoroughly(&mut gateway));
    assert!(gateway.snapshot().fault.as_ref().unwrap().0.contains("damaged"));
    fs::write(scratch.database(), intact).unwrap();
    assert!(refresh_thoroughly(&mut gateway));
    assert_eq!(gateway.snapshot().fault, None);
}

#[test]
fn marks_reach_the_same_run_without_counting_as_a_change() {
    let scratch = Scratch::new();
    let (mut reader, writer) = (scratch.store(), scratch.store());
    writer.add_marks("run", &[mark("a"), mark("b")]).unwrap();
    writer.add_marks("run", &[mark("a")]).unwrap();
    assert!(!reader.refresh());
    assert_eq!((reader.latest_mark(), writer.latest_mark()), (3, 3));
    assert_eq!(reader.marks_after("run", 0).unwrap(), [mark("b"), mark("a")]);
    assert_eq!(reader.marks_after("run", 2).unwrap(), [mark("a")]);
    assert_eq!(reader.marks_after("another run", 0).unwrap(), []);
}

#[test]
fn a_flood_of_marks_pushes_out_only_its_own_runs_oldest() {
    let store = Store::in_memory().unwrap();
    store.add_marks("quiet", &[mark("kept")]).unwrap();
    store.add_marks("loud", &(0..1100).map(mark).collect::<Vec<_>>()).unwrap();
    let loud = store.marks_after("loud", 0).unwrap();
    assert_eq!((loud.len(), loud.last()), (1024, Some(&mark(1099))));
    assert_eq!(store.marks_after("quiet", 0).unwrap(), [mark("kept")]);
}

#[test]
fn a_counter_starts_again_after_its_window() {
    let (mut store, window) = (Store::in_memory().unwrap(), Duration::from_secs(600));
    assert_eq!([2, 3].map(|amount| store.count("calls", amount, window).unwrap()), [2, 5]);
    store.skew = window;
    assert_eq!(store.count("calls", 1, window).unwrap(), 1);
}

#[test]
fn presence_ends_with_its_process() {
    let scratch = Scratch::new();
    let gateway = Presence::announce(&scratch.home, Role::Gateway).unwrap();
    gateway.publish(&"healthy").unwrap();
    let killed = scratch.home.path().join("gateways/1-dead.lock");
    fs::write(&killed, "").unwrap();
    fs::write(killed.with_extension("json"), "\"stale\"").unwrap();
    assert_eq!(Presence::published::<String>(&scratch.home, Role::Gateway), ["healthy"]);
    assert!(!killed.exists() && !scratch.store().is_watched());
    drop(gateway);
    assert!(!Presence::any(&scratch.home, Role::Gateway));
}
