//! `bench latency`: the same calls made directly, through a bare relay, and through the gateway.

mod calls;
mod plan;
mod plot;
mod round;
mod stage;

use std::path::Path;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

pub use self::plan::{EraName, Plan, Transport};
pub use self::plot::plot;
use self::round::{Load, Round};
use self::stage::{Contender, Stage};
use super::Error;

#[derive(Serialize)]
pub struct Report {
    pub transport: Transport,
    pub server_transport: Transport,
    pub rounds: usize,
    pub contenders: Vec<Figures>,
}

/// Percentiles are over all calls, and the rest are medians of the rounds.
#[derive(Serialize)]
pub struct Figures {
    pub name: String,
    /// Each of which was checked.
    pub calls: u64,
    pub p50_us: f64,
    pub p90_us: f64,
    pub p99_us: f64,
    pub p999_us: f64,
    pub max_us: f64,
    pub calls_per_second: f64,
    /// From starting the process to the end of its first tool list.
    pub first_list_ms: f64,
    /// These two are a gateway's own, without its servers', and only Linux tells them.
    pub cpu_us_per_call: Option<f64>,
    pub peak_rss_bytes: Option<u64>,
    pub neighbour_p50_us: Option<f64>,
    #[serde(skip)]
    latencies: Histogram<u64>,
}

/// Measures every contender in turn, round after round, so that a noisy moment falls on all alike.
/// `program` is the `ravelin` executable, and `text` the content of the plan's `--text` file.
pub fn measure(plan: &Plan, program: &Path, text: Option<&str>) -> Result<Report, Error> {
    crate::runtime::raise_descriptor_limit();
    let (stage, load) = (Stage::set(plan, program)?, Load { plan, text });
    let mut turns: Vec<_> =
        Contender::all(plan).into_iter().map(|contender| (contender, Vec::new())).collect();
    for _ in 0..plan.rounds.get() {
        for (contender, rounds) in &mut turns {
            rounds.push(load.measure(&stage, contender)?);
        }
    }
    Ok(Report {
        transport: plan.transport,
        server_transport: plan.server_transport(),
        rounds: plan.rounds.get(),
        contenders: turns
            .iter()
            .map(|(contender, rounds)| Figures::of(contender, rounds))
            .collect::<Result<_, _>>()?,
    })
}

impl Figures {
    fn of(contender: &Contender, rounds: &[Round]) -> Result<Self, Error> {
        let mut latencies = calls::histogram()?;
        rounds
            .iter()
            .try_for_each(|round| latencies.add(&round.latencies))
            .map_err(std::io::Error::other)?;
        let at = |quantile| latencies.value_at_quantile(quantile) as f64 / 1e3;
        let median = |figure: fn(&Round) -> Option<f64>| {
            let mut values: Vec<_> = rounds.iter().filter_map(figure).collect();
            values.sort_by(f64::total_cmp);
            values.get(values.len() / 2).copied()
        };
        let own = contender.is_gateway();
        Ok(Self {
            name: contender.name(),
            calls: latencies.len(),
            p50_us: at(0.5),
            p90_us: at(0.9),
            p99_us: at(0.99),
            p999_us: at(0.999),
            max_us: at(1.0),
            calls_per_second: median(|round| {
                Some(round.latencies.len() as f64 / round.took.as_secs_f64())
            })
            .unwrap_or_default(),
            first_list_ms: median(|round| Some(micros(round.to_first_list) / 1e3))
                .unwrap_or_default(),
            cpu_us_per_call: median(|round| {
                Some(micros(round.cpu?) / round.latencies.len() as f64)
            })
            .filter(|_| own),
            peak_rss_bytes: rounds
                .iter()
                .filter_map(|round| round.peak_rss_bytes)
                .max()
                .filter(|_| own),
            neighbour_p50_us: median(|round| round.neighbour_median.map(micros)),
            latencies,
        })
    }
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
