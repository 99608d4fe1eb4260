use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use super::{Scratch, race};
use crate::engine::ledger::{Ledger, Stop};
use crate::store::{Home, Store, StoreError};

#[test]
fn simultaneous_first_starts_share_one_database_and_one_key() {
    let scratch = Scratch::new();
    let mut seen = race(|| {
        let count = scratch.store().count("calls", 1, Duration::from_secs(600)).unwrap();
        (count, scratch.home.key("keys/signing").unwrap())
    });
    seen.sort();
    assert_eq!(seen, (1..=8).map(|count| (count, seen[0].1)).collect::<Vec<_>>());
}

#[test]
fn everything_in_the_folder_is_private() {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.home.path(), fs::Permissions::from_mode(0o775)).unwrap();
    let home = Home::at(scratch.home.path()).unwrap();
    let _store = scratch.store();
    home.listener_token().unwrap();
    home.new_admin_token().unwrap();
    let inside = fs::read_dir(home.path()).unwrap().map(|entry| entry.unwrap().path());
    for path in inside.chain([home.path().to_owned()]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_folder_shared_by_all_users_is_refused() {
    let scratch = Scratch::new();
    fs::set_permissions(scratch.home.path(), fs::Permissions::from_mode(0o1777)).unwrap();
    assert!(matches!(Home::at(scratch.home.path()), Err(StoreError::Shared(_))));
}

#[test]
fn a_damaged_database_is_reported_and_left_alone() {
    for damage in [&b""[..], b"not a database", &[7; 8192]] {
        let scratch = Scratch::new();
        scratch.store().stop(&Stop::default(), None).unwrap();
        fs::write(scratch.database(), damage).unwrap();
        assert!(matches!(Store::open(&scratch.home), Err(StoreError::Damaged { .. })));
        assert_eq!(fs::read(scratch.database()).unwrap(), damage);
    }
}

#[test]
fn a_database_moved_aside_leaves_nothing_in_the_next() {
    let scratch = Scratch::new();
    scratch.store().stop(&Stop::default(), None).unwrap();
    fs::remove_file(scratch.database()).unwrap();
    let store = scratch.store();
    assert!(store.stops().unwrap().is_empty());
    store.check_integrity().unwrap();
}

#[test]
fn a_newer_database_is_reported_and_left_alone() {
    let scratch = Scratch::new();
    drop(scratch.store());
    rusqlite::Connection::open(scratch.database())
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = fs::read(scratch.database()).unwrap();
    assert!(matches!(Store::open(&scratch.home), Err(StoreError::Newer { found: 99, .. })));
    assert_eq!(fs::read(scratch.database()).unwrap(), before);
}

#[test]
fn short_lived_processes_do_not_grow_the_log_for_ever() {
    let scratch = Scratch::new();
    for expected in 1..=300 {
        assert_eq!(scratch.store().count("calls", 1, Duration::from_secs(600)).unwrap(), expected);
    }
    let log = fs::metadata(scratch.home.path().join("state.db-wal")).map_or(0, |log| log.len());
    assert!(log < 600 << 10, "{log}");
}

#[test]
fn only_the_latest_admin_token_is_accepted_and_it_is_not_stored() {
    let scratch = Scratch::new();
    let home = &scratch.home;
    assert!(!home.is_admin_token("").unwrap());
    let (first, second) = (home.new_admin_token().unwrap(), home.new_admin_token().unwrap());
    assert!(home.is_admin_token(&second).unwrap());
    let stored = String::from_utf8(home.read("admin-token.sha256").unwrap().unwrap()).unwrap();
    assert!(!stored.contains(&second));
    for other in [first, stored, home.listener_token().unwrap()] {
        assert!(!home.is_admin_token(&other).unwrap());
    }
}
