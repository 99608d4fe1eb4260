//! The plots, as SVG that takes its colours from the style sheet.

use hdrhistogram::Histogram;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::report::summary::{Class, Timeline};
use crate::report::words::{counted, local, nanoseconds, number};

/// A column of stacked parts, and what to write under it.
struct Column {
    parts: Vec<(&'static str, u64)>,
    hint: String,
    label: Option<String>,
}

pub(super) fn timeline(timeline: &Timeline) -> Markup {
    let Some((_, last)) = timeline.range() else {
        return super::panels::nothing("No records yet.");
    };
    let format = match timeline.width {
        ..60 => "%H:%M:%S",
        60..3600 => "%H:%M",
        3600..86_400 => "%b %d %H:%M",
        _ => "%Y-%m-%d",
    };
    let column = |start: i64| {
        let time = Timestamp::from_second(start * timeline.width)
            .map(|time| local(time, format))
            .unwrap_or_default();
        let counts =
            Class::ALL.into_iter().zip(timeline.buckets.get(&start).copied().unwrap_or_default());
        let counts = counts.filter(|(_, count)| *count > 0);
        let words: Vec<_> = counts
            .clone()
            .map(|(class, count)| format!("{} {}", number(count), class.label()))
            .collect();
        Column {
            parts: counts.map(|(class, count)| (style(class), count)).collect(),
            hint: format!("{time}: {}", words.join(", ")),
            label: (start % 10 == 0).then_some(time),
        }
    };
    html! {
        (plot("Verdicts over time", 760.0, &(last + 1 - Timeline::BUCKETS..=last).map(column).collect::<Vec<_>>()))
        p.legend { @for class in Class::ALL { span class=(style(class)) { (class.label()) } } }
    }
}

/// How many calls took how long, four columns to each power of ten.
pub(super) fn latency(times: &Histogram<u64>) -> Markup {
    if times.is_empty() {
        return super::panels::nothing("No calls yet.");
    }
    let step_of = |time: u64| ((time.max(1) as f64).log10() * 4.0) as i32;
    let edge = |step: i32| 10_f64.powf(f64::from(step) / 4.0).round() as u64;
    let (first, last) =
        (step_of(times.min()).min(12) / 4 * 4, step_of(times.max()).max(24) / 4 * 4 + 3);
    let column = |step: i32| {
        let values = times
            .iter_recorded()
            .filter(|value| step_of(times.lowest_equivalent(value.value_iterated_to())) == step);
        let count = values.map(|value| value.count_at_value()).sum();
        Column {
            parts: vec![("accent", count)],
            hint: format!(
                "{} to {}: {}",
                nanoseconds(edge(step)),
                nanoseconds(edge(step + 1)),
                counted(count, "call")
            ),
            label: (step % 4 == 0).then(|| nanoseconds(edge(step))),
        }
    };
    html! {
        (plot("Time spent judging a call", 372.0, &(first..=last).map(column).collect::<Vec<_>>()))
        p.quantiles {
            @for (name, quantile) in [("median", 0.5), ("99th percentile", 0.99), ("slowest", 1.0)] {
                span { (name) " " b { (nanoseconds(times.value_at_quantile(quantile))) } }
            }
        }
    }
}

fn plot(title: &str, width: f64, columns: &[Column]) -> Markup {
    const LEFT: f64 = 44.0;
    const FLOOR: f64 = 158.0;
    const HEIGHT: f64 = 148.0;
    let total = |column: &Column| {
        column.parts.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count))
    };
    let top = round_up(columns.iter().map(total).max().unwrap_or(0));
    let pitch = (width - LEFT - 12.0) / columns.len() as f64;
    let stack = |x: f64, column: &Column| {
        let mut y = FLOOR;
        html! {
            @for (class, count) in column.parts.iter().filter(|(_, count)| *count > 0) {
                // One blocked call among thousands must still show.
                @let height = (*count as f64 / top as f64 * HEIGHT).max(2.0);
                @let () = y -= height;
                rect class=(class) x=(units(x)) y=(units(y)) width=(units(pitch - 2.5)) height=(units(height)) rx="1.5" {}
            }
        }
    };
    html! {
        svg.plot viewBox={ "0 0 " (width) " 180" } role="img" aria-label=(title) {
            @for (value, y) in [(0, FLOOR), (top / 2, FLOOR - HEIGHT / 2.0), (top, FLOOR - HEIGHT)] {
                line x1=(LEFT) x2=(width - 12.0) y1=(y) y2=(y) {}
                text x=(LEFT - 8.0) y=(y + 4.0) text-anchor="end" { (short(value)) }
            }
            @for (index, column) in columns.iter().enumerate() {
                @let x = LEFT + index as f64 * pitch;
                g { title { (column.hint) } (stack(x, column)) }
                @if let Some(label) = &column.label { text x=(units(x)) y="175" text-anchor="middle" { (label) } }
            }
        }
    }
}

pub(super) fn style(class: Class) -> &'static str {
    if class == Class::WouldBlock { "would-block" } else { class.label() }
}

/// An even number for the top of an axis, with one significant digit.
fn round_up(value: u64) -> u64 {
    let step = 10_u64.pow(value.max(1).ilog10()).max(2);
    value.max(1).div_ceil(step).saturating_mul(step)
}

fn short(value: u64) -> String {
    match value {
        ..10_000 => number(value),
        10_000..1_000_000 => format!("{}k", value / 1000),
        _ => format!("{}M", value as f64 / 1e6),
    }
}

fn units(value: f64) -> String {
    format!("{value:.1}")
}
