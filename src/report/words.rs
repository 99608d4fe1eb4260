//! Numbers, times and states as people read them.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

pub(super) fn local_time(time: Timestamp) -> String {
    local(time, "%Y-%m-%d %H:%M:%S %Z")
}

pub(super) fn local(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// The name that a unit variant has in JSON, with spaces between its words.
pub(super) fn name_of(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().replace('_', " ")
}

/// `1,234,567`.
pub(super) fn number(value: u64) -> String {
    match value / 1000 {
        0 => value.to_string(),
        thousands => format!("{},{:03}", number(thousands), value % 1000),
    }
}

/// `1 call`, `2 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// `850 ns`, `2.1 µs`, `34 ms`.
pub(super) fn nanoseconds(value: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| value as f64 >= *size).unwrap_or((1.0, "ns"));
    let scaled = value as f64 / size;
    format!("{scaled:.*} {unit}", usize::from(scaled < 10.0 && scaled.fract() >= 0.05))
}
