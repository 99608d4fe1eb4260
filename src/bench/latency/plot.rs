//! Latency by percentile as an SVG, with the tail stretched and a logarithmic time axis.

use maud::html;

use super::{Figures, Report};

const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 420.0;
const MARGIN: f64 = 60.0;

/// Each step along the axis leaves a tenth of the calls that the one before it left.
const PERCENTILES: [&str; 5] = ["0", "90", "99", "99.9", "99.99"];
const NINES: f64 = (PERCENTILES.len() - 1) as f64;
const POINTS: u32 = 160;

/// Okabe and Ito's colours, which stay distinct with colour blindness.
const COLOURS: [&str; 6] = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"];

pub fn plot(report: &Report) -> String {
    let curves: Vec<_> = report.contenders.iter().map(curve).collect();
    let decades = curves.iter().flatten().map(|&(_, decade)| decade);
    let lowest = decades.clone().fold(f64::MAX, f64::min).floor();
    let highest = decades.fold(lowest + 1.0, f64::max).ceil();
    let x = |nines: f64| (MARGIN + (WIDTH - 2.0 * MARGIN) * nines / NINES).round();
    let y = |decade: f64| {
        (HEIGHT - MARGIN - (HEIGHT - 2.0 * MARGIN) * (decade - lowest) / (highest - lowest)).round()
    };

    html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={"0 0 " (WIDTH) " " (HEIGHT)} font-family="sans-serif" font-size="13" {
            title { "Round-trip time by percentile" }
            rect width="100%" height="100%" fill="white" {}
            @for (step, label) in (0..).map(f64::from).zip(PERCENTILES) {
                line x1=(x(step)) x2=(x(step)) y1=(y(lowest)) y2=(y(highest)) stroke="#ddd" {}
                text x=(x(step)) y=(y(lowest) + 20.0) text-anchor="middle" { (label) "%" }
            }
            @for decade in (lowest as u32..=highest as u32).map(f64::from) {
                line x1=(x(0.0)) x2=(x(NINES)) y1=(y(decade)) y2=(y(decade)) stroke="#ddd" {}
                text x=(MARGIN - 6.0) y=(y(decade) + 4.0) text-anchor="end" {
                    (format!("{:?}", std::time::Duration::from_nanos(10_f64.powf(decade).round() as u64)))
                }
            }
            @for (place, ((figures, curve), colour)) in (1..).zip(report.contenders.iter().zip(&curves).zip(COLOURS.iter().cycle())) {
                polyline fill="none" stroke=(colour) stroke-width="2" points={ @for &(nines, decade) in curve { (x(nines)) "," (y(decade)) " " } } {}
                text x=(MARGIN + 12.0) y=(MARGIN + 18.0 * f64::from(place)) fill=(colour) { (figures.name) }
            }
        }
    }
    .into_string()
}

/// Nines against the logarithm of nanoseconds, as far into the tail as there were calls.
fn curve(figures: &Figures) -> Vec<(f64, f64)> {
    (0..=POINTS)
        .map(|point| NINES * f64::from(point) / f64::from(POINTS))
        .take_while(|&nines| nines <= (figures.calls as f64).log10())
        .map(|nines| {
            (
                nines,
                (figures.latencies.value_at_quantile(1.0 - 0.1_f64.powf(nines)).max(1) as f64)
                    .log10(),
            )
        })
        .collect()
}
