//! Personal data: identifiers with a checkable shape.

use std::ops::Range;

use smallvec::SmallVec;

use super::bytes::Around;
use super::pass::Found;
use super::{Finding, Kind};

/// Reports the personal data that starts within `range`.
pub(super) fn find(text: &[u8], range: Range<usize>, found: &mut Found<'_>) {
    let mut position = range.start;
    while position < range.end {
        let hit = match text.at(position) {
            b'@' => email(text, position).map(|span| (span, "email")),
            b'0'..=b'9' if !text.before(position).is_ascii_digit() => number(text, position),
            _ => None,
        };
        position += 1;
        if let Some((span, label)) = hit {
            position = position.max(span.end);
            found.push(Finding::new(span, Kind::Personal, label));
        }
    }
}

fn email(text: &[u8], at: usize) -> Option<Range<usize>> {
    let start = text.run_start(at, 64, |b| b.is_ascii_alphanumeric() || b"._%+-".contains(&b));
    let end = text.run_end(at + 1, 255, |b| b.is_ascii_alphanumeric() || b".-".contains(&b));
    let end = text.run_start(end, 255, |b| b".-".contains(&b));
    let (local, domain) = (text.part(start..at), text.part(at + 1..end));
    let ending = domain.part(domain.iter().rposition(|&b| b == b'.')? + 1..domain.len());
    let is_domain = ending.len() >= 2
        && ending.iter().all(u8::is_ascii_alphabetic)
        && !matches!(ending, b"png" | b"jpg" | b"svg" | b"webp" | b"service");
    (is_domain && !matches!(local, b"" | b"git")).then_some(start..end)
}

fn number(text: &[u8], start: usize) -> Option<(Range<usize>, &'static str)> {
    if let Some(span) = iban(text, start) {
        return Some((span, "iban"));
    }
    if let Some(span) = medical_record(text, start) {
        return Some((span, "medical-record-number"));
    }
    let joined = |b: u8| b.is_ascii_alphanumeric() || b == b'_';
    let continues = |joiner: u8, next: u8| b"-.".contains(&joiner) && joined(next);
    let before = text.before(start);
    if joined(before) || continues(before, text.before(start.saturating_sub(1))) {
        return None;
    }
    // The longest reading first: a card number may be followed by its expiry date.
    let mut number = Number::read(text, start);
    while let Some(&end) = number.ends.last() {
        if !joined(text.at(end))
            && !continues(text.at(end), text.at(end + 1))
            && let Some(label) = number.classify(text, start)
        {
            return Some((
                start - usize::from(b"+(".contains(&before) && label == "phone")..end,
                label,
            ));
        }
        number.drop_group();
    }
    None
}

/// Groups of digits with single separators between them.
#[derive(Default)]
struct Number {
    digits: SmallVec<[u8; 32]>,
    groups: SmallVec<[usize; 8]>,
    ends: SmallVec<[usize; 8]>,
}

impl Number {
    fn read(text: &[u8], mut start: usize) -> Self {
        let mut number = Self::default();
        while number.groups.len() < 7 && text.at(start).is_ascii_digit() {
            let end = text.run_end(start, 20, |b| b.is_ascii_digit());
            if number.digits.len() + end - start > 20 {
                break;
            }
            number.digits.extend(text.part(start..end).iter().map(|digit| digit - b'0'));
            number.groups.push(end - start);
            number.ends.push(end);
            start = match text.ahead(end, 2) {
                b") " | b" (" => end + 2,
                [b' ' | b'-' | b'.' | b')', _] => end + 1,
                _ => break,
            };
        }
        number
    }

    fn drop_group(&mut self) {
        self.ends.pop();
        self.digits.truncate(self.digits.len() - self.groups.pop().unwrap_or(0));
    }

    fn classify(&self, text: &[u8], start: usize) -> Option<&'static str> {
        let separator = text.at(*self.ends.first()?);
        let introduced = |names: &[&str]| {
            names.iter().any(|name| text.behind(start, 32).contains_any_case(name))
        };
        let is_ssn = match *self.groups {
            [3, 2, 4] if separator == b'-' => true,
            [3, 2, 4] | [9] => introduced(&["ssn", "social security"]),
            _ => false,
        };
        let is_phone = match *self.groups {
            _ if text.before(start) == b'+' => {
                (9..=15).contains(&self.digits.len()) && separator != b'.'
            }
            [3, 3, 4] | [1, 3, 3, 4] if separator != b' ' => true,
            _ => (9..=12).contains(&self.digits.len()) && introduced(&["phone", "mobile", "tel:"]),
        };
        if is_ssn && self.is_issued_ssn() {
            Some("ssn")
        } else if is_phone {
            Some("phone")
        } else {
            (separator != b'.' && self.is_card()).then_some("payment-card")
        }
    }

    fn is_issued_ssn(&self) -> bool {
        !matches!(
            *self.digits,
            [0, 0, 0, ..] | [6, 6, 6, ..] | [9, ..] | [_, _, _, 0, 0, ..] | [.., 0, 0, 0, 0]
        )
    }

    fn is_card(&self) -> bool {
        let is_grouped =
            matches!(*self.groups, [_] | [4, 4, 4, 4] | [4, 6, 4 | 5] | [4, 4, 4, 4, 3]);
        let is_issued = matches!(
            (&*self.digits, self.digits.len()),
            ([4, ..] | [5, 1..=5, ..] | [2, 2..=7, ..] | [6, 0 | 2 | 4 | 5, ..] | [3, 5, ..], 16)
                | ([3, 4 | 7, ..], 15)
                | ([3, 0 | 6 | 8, ..], 14)
        );
        let luhn = self.digits.iter().rev().enumerate().map(|(place, &digit)| {
            let weighed = u32::from(digit) << (place % 2);
            weighed / 10 + weighed % 10
        });
        is_grouped && is_issued && luhn.sum::<u32>() % 10 == 0
    }
}

/// An IBAN whose check digits stand at `digits`.
fn iban(text: &[u8], digits: usize) -> Option<Range<usize>> {
    let start = digits.checked_sub(2)?;
    let head = text.ahead(start, 4);
    if !matches!(head, [b'A'..=b'Z', b'A'..=b'Z', _, b'0'..=b'9'])
        || text.before(start).is_ascii_alphanumeric()
    {
        return None;
    }
    let fold = |rest: u32, byte: &u8| {
        let value = char::from(*byte).to_digit(36).unwrap_or(0);
        (rest * if value < 10 { 10 } else { 100 } + value) % 97
    };
    let (mut rest, mut length) = (0, head.len());
    for (end, byte) in (start + 5..).zip(text.ahead(start + 4, 38)) {
        match byte {
            b' ' if length % 4 == 0 => continue,
            b'0'..=b'9' | b'A'..=b'Z' => (rest, length) = (fold(rest, byte), length + 1),
            _ => break,
        }
        if length >= 15
            && !text.at(end).is_ascii_alphanumeric()
            && head.iter().fold(rest, fold) == 1
        {
            return Some(start..end);
        }
    }
    None
}

/// A record number has no shape of its own, so it is known by its label.
fn medical_record(text: &[u8], digits: usize) -> Option<Range<usize>> {
    let end = text.run_end(digits, 16, |b| b.is_ascii_digit() || b == b'-');
    if end - digits < 5 {
        return None;
    }
    let is_labelled = |start| {
        let label = text.behind(text.run_start(start, 8, |b| b" :#=-\"'\\.".contains(&b)), 32);
        MEDICAL_LABELS.iter().any(|name| label.ends_with_any_case(name))
    };
    let prefixed = text.run_start(digits, 3, |b| b.is_ascii_uppercase());
    [digits, prefixed].into_iter().find(|&start| is_labelled(start)).map(|start| start..end)
}

const MEDICAL_LABELS: &[&str] = &[
    "mrn",
    "mrn is",
    "medical record",
    "medical record no",
    "medical record number",
    "medical record number is",
    "medical_record_number",
    "medicalrecordnumber",
];
