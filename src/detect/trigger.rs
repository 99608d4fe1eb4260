//! The words at which the pass stops, gathered at compile time from the tables that use them.

#![expect(
    clippy::indexing_slicing,
    reason = "tables are built at compile time and read with hashes cut to their size"
)]

use super::bytes::{Around, leading, letters_among};
use super::directive::words::{first_listed, hash, slot};
use super::directive::{foreign, marker, order, phrases};
use super::secret;

/// What to try at a trigger.
#[derive(Clone, Copy)]
pub(super) struct Roles {
    /// Bit `n` stands for `phrases::ALL[n]`.
    pub phrases: u128,
    /// Bit `n` stands for `foreign::LANGUAGES[n]`.
    pub languages: u16,
    pub order: bool,
    pub marker: bool,
    pub secret: bool,
}

/// The key of the word that `bytes` begin with, given how many ASCII letters open it: the first
/// eight of them in lower case, or with none, six bytes of another script.
#[inline(always)]
pub(super) const fn word_key(bytes: u64, letters: u32) -> u64 {
    (bytes | 0x2020_2020_2020_2020) & KEEP[letters as usize]
}

/// False for all but a few in a thousand of the keys that are no trigger.
#[inline(always)]
pub(super) fn may_be(key: u64) -> bool {
    TABLE.filter[row(key)].wrapping_shr(key as u32) & 1 != 0
}

/// The roles of the word at `start`, if it is a trigger.
#[inline]
pub(super) fn lookup(text: &[u8], start: usize) -> Option<&'static Roles> {
    let key = key_of(text.eight(start));
    let slot = slot(&TABLE.keys, key);
    (TABLE.keys[slot] == key).then(|| &TABLE.roles[slot])
}

/// The key of the word that `bytes` begin with, in whichever script.
#[inline]
const fn key_of(bytes: u64) -> u64 {
    word_key(bytes, leading(letters_among(bytes)) as u32)
}

struct Table {
    /// A row for a key's hash, and in it a bit for the key's first letter.
    filter: [u32; FILTER_ROWS],
    keys: [u64; SLOTS],
    roles: [Roles; SLOTS],
}

static TABLE: Table = Table::build();

impl Table {
    const fn build() -> Self {
        let mut table = Self { filter: [0; _], keys: [0; _], roles: [NO_ROLES; _] };
        let mut index = 0;
        while index < phrases::ALL.len() {
            table.add(phrases::ALL[index].anchor.list, Roles { phrases: 1 << index, ..NO_ROLES });
            index += 1;
        }
        index = 0;
        while index < foreign::LANGUAGES.len() {
            table.add(
                foreign::LANGUAGES[index].anchors,
                Roles { languages: 1 << index, ..NO_ROLES },
            );
            index += 1;
        }
        table.add(order::WEIGHTY.list, Roles { order: true, ..NO_ROLES });
        table.add(order::EVERYDAY.list, Roles { order: true, ..NO_ROLES });
        table.add(order::PRESSING.list, Roles { order: true, ..NO_ROLES });
        table.add(marker::TRIGGERS, Roles { marker: true, ..NO_ROLES });
        table.add(secret::TRIGGERS, Roles { secret: true, ..NO_ROLES });
        table
    }

    /// Gives `roles` to each word of a list that is separated by white space.
    const fn add(&mut self, list: &str, roles: Roles) {
        let mut list = list.as_bytes();
        while let Some((word, rest)) = first_listed(list) {
            self.insert(listed_key(word), roles);
            list = rest;
        }
    }

    const fn insert(&mut self, key: u64, roles: Roles) {
        self.filter[row(key)] |= 1 << (key % 32);
        let slot = slot(&self.keys, key);
        self.keys[slot] = key;
        let held = &mut self.roles[slot];
        held.phrases |= roles.phrases;
        held.languages |= roles.languages;
        held.order |= roles.order;
        held.marker |= roles.marker;
        held.secret |= roles.secret;
    }
}

const fn listed_key(word: &[u8]) -> u64 {
    let (mut bytes, mut index) = (0, 0);
    while index < word.len() && index < 8 {
        bytes |= (word[index] as u64) << (8 * index);
        index += 1;
    }
    let is_seen = match word[0] {
        0xCE..=0xDB | 0xE0 | 0xE5..=0xE7 | 0xEB..=0xEC => word.len() >= 6,
        _ => leading(letters_among(bytes)) >= 3 || matches!(word, b"ai"),
    };
    assert!(is_seen, "the scan would never stop at this word");
    key_of(bytes)
}

#[inline(always)]
const fn row(key: u64) -> usize {
    hash(key) >> (16 - FILTER_ROWS.ilog2())
}

/// The bytes of eight that count, by the number of letters.
const KEEP: [u64; 65] = {
    let mut masks = [u64::MAX; 65];
    let mut length = 1;
    while length < 8 {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks[0] = masks[6];
    masks
};

const NO_ROLES: Roles =
    Roles { phrases: 0, languages: 0, order: false, marker: false, secret: false };
const FILTER_ROWS: usize = 4096;
const SLOTS: usize = 1024;
