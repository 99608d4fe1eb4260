//! The words at which the pass stops, gathered at compile time from the tables that use them.

#![expect(
    clippy::indexing_slicing,
    reason = "tables are built at compile time and read with hashes cut to their size"
)]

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

/// The key of an ASCII word: its first eight letters in lower case.
#[inline(always)]
pub(super) const fn word_key(bytes: u64, length: u32) -> u64 {
    (bytes | 0x2020_2020_2020_2020) & KEEP[length as usize]
}

/// The key of text in another script: its first six bytes.
#[inline(always)]
pub(super) const fn foreign_key(bytes: u64) -> u64 {
    bytes & KEEP[6]
}

/// False for all but a few in a thousand of the keys that are no trigger.
#[inline(always)]
pub(super) fn may_be(key: u64) -> bool {
    let bit = hash(key);
    TABLE.filter[bit / 64] >> (bit % 64) & 1 != 0
}

#[inline]
pub(super) fn lookup(key: u64) -> Option<&'static Roles> {
    let slot = slot(&TABLE.keys, key);
    (TABLE.keys[slot] == key).then(|| &TABLE.roles[slot])
}

struct Table {
    filter: [u64; FILTER_BITS / 64],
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
            self.insert(key_of(word), roles);
            list = rest;
        }
    }

    const fn insert(&mut self, key: u64, roles: Roles) {
        self.filter[hash(key) / 64] |= 1 << (hash(key) % 64);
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

/// The key that the scan will compute where `word` stands in a text.
const fn key_of(word: &[u8]) -> u64 {
    let (mut bytes, mut letters, mut index) = (0, 0, 0);
    while index < word.len() && index < 8 {
        bytes |= (word[index] as u64) << (8 * index);
        if letters == index && word[index].is_ascii_alphabetic() {
            letters += 1;
        }
        index += 1;
    }
    if word[0].is_ascii() {
        assert!(letters >= 3, "the scan skips words of fewer than three letters");
        word_key(bytes, letters as u32)
    } else {
        assert!(word.len() >= 6, "a trigger in another script needs six bytes");
        foreign_key(bytes)
    }
}

/// `KEEP[n]` keeps the first `n` bytes of eight.
const KEEP: [u64; 65] = {
    let mut masks = [u64::MAX; 65];
    let mut length = 0;
    while length < 8 {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

const NO_ROLES: Roles =
    Roles { phrases: 0, languages: 0, order: false, marker: false, secret: false };
const FILTER_BITS: usize = 1 << 16;
const SLOTS: usize = 1024;
