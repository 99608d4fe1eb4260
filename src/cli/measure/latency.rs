//! Printing what `bench latency` measured.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;

use crate::bench::latency::{self, Figures, Plan, Report};
use crate::cli::output::{Format, table};
use crate::cli::{Exit, Failure};
use crate::gateway::config::load_policy;

#[derive(Args)]
pub struct LatencyArgs {
    /// Also write latency by percentile, as an SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    plan: Plan,
}

impl LatencyArgs {
    pub fn run(self) -> Result<Exit, Failure> {
        self.plan.check().map_err(Failure::bad_input)?;
        load_policy(&self.plan.policy, None).map_err(Failure::bad_input)?;
        let text = self.plan.sample.text.as_deref().map(super::read_prose).transpose()?;
        let report = latency::measure(&self.plan, &std::env::current_exe()?, text.as_deref())?;
        self.format.print(&report, describe)?;
        if let Some(file) = &self.plot {
            let unwritable =
                |error| Failure::could_not_run(format!("cannot write {}: {error}", file.display()));
            std::fs::write(file, latency::plot(&report)).map_err(unwritable)?;
        }
        Ok(Exit::Success)
    }
}

fn describe(report: &Report) -> String {
    let header = [
        "",
        "p50 µs",
        "p90",
        "p99",
        "p99.9",
        "max",
        "calls/s",
        "CPU µs/call",
        "first list ms",
        "peak RSS",
    ];
    let mut lines = vec![table(header, report.contenders.iter().map(row)), String::new()];
    if let Some((direct, others)) =
        report.contenders.split_first().filter(|(first, _)| first.name == "direct")
    {
        let added = |other: &Figures| {
            format!(
                "{} adds {:.1} µs to the median call.",
                other.name,
                other.p50_us - direct.p50_us
            )
        };
        lines.extend(others.iter().map(added));
    }
    lines.extend(report.contenders.iter().filter_map(|figures| {
        Some(format!(
            "{}: one of the neighbour's results took {:.0} µs.",
            figures.name, figures.neighbour_p50_us?
        ))
    }));
    let calls: u64 = report.contenders.iter().map(|figures| figures.calls).sum();
    lines.push(format!(
        "{calls} replies in {} interleaved rounds, every one checked.",
        report.rounds
    ));
    if cfg!(debug_assertions) {
        lines.push("This is a debug build, and many times slower than a release.".into());
    }
    lines.join("\n")
}

fn row(figures: &Figures) -> [String; 10] {
    let tenths = |value: f64| format!("{value:.1}");
    [
        figures.name.clone(),
        tenths(figures.p50_us),
        tenths(figures.p90_us),
        tenths(figures.p99_us),
        tenths(figures.p999_us),
        tenths(figures.max_us),
        format!("{:.0}", figures.calls_per_second),
        figures.cpu_us_per_call.map_or("-".into(), tenths),
        tenths(figures.first_list_ms),
        figures
            .peak_rss_bytes
            .map_or("-".into(), |bytes| ByteSize(bytes).display().si().to_string()),
    ]
}
