//! `demo` and `bench`, and the sample server that they start.

mod corpus;
mod demo;
mod latency;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use super::{Exit, Failure};
use crate::bench::latency::EraName;
use crate::bench::sample::{Catalog, Payload, Payloads, Sample};
use crate::runtime::{self, Backend, Choice};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Watch the gateway allow, redact, refuse and record, against a built-in server
    Demo(demo::DemoArgs),
    /// Measure speed or detection
    #[command(subcommand)]
    Bench(Bench),
    /// The built-in server of `demo` and `bench latency`
    #[command(hide = true)]
    SampleServer(SampleArgs),
}

#[derive(Subcommand)]
pub enum Bench {
    /// Measure the latency that the gateway adds, and its throughput
    Latency(Box<latency::LatencyArgs>),
    /// Measure precision, recall and F1 on labelled cases
    Corpus(corpus::CorpusArgs),
}

#[derive(Args)]
pub struct SampleArgs {
    /// Serve HTTP here, in place of stdio
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    #[arg(long, default_value = "modern")]
    era: EraName,
    #[arg(long, default_value = "mixed")]
    payload: Payload,
    /// Take prose from this file
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// Tools in the catalog
    #[arg(long, value_name = "N", default_value = "1")]
    tools: usize,
    /// Offer the demo's tools
    #[arg(long, conflicts_with = "tools")]
    notebook: bool,
}

impl Command {
    pub fn run(self) -> Result<Exit, Failure> {
        match self {
            Self::Demo(args) => args.run(),
            Self::Bench(Bench::Latency(args)) => args.run(),
            Self::Bench(Bench::Corpus(args)) => args.run(),
            Self::SampleServer(args) => args.run(),
        }
    }
}

impl SampleArgs {
    fn run(self) -> Result<Exit, Failure> {
        let sample = Sample {
            payloads: Payloads::new(
                self.payload,
                self.text.as_deref().map(read_prose).transpose()?,
            ),
            catalog: if self.notebook { Catalog::Notebook } else { Catalog::Samples(self.tools) },
            era: self.era.into(),
        };
        match self.listen {
            None => sample.serve_stdio()?,
            Some(address) => {
                runtime::raise_descriptor_limit();
                sample
                    .serve_http(Backend::select(Choice::Auto)?.backend, runtime::bind(address)?)?;
            }
        }
        Ok(Exit::Success)
    }
}

fn read_prose(file: &Path) -> Result<String, Failure> {
    crate::gateway::config::read_text(file)
        .map_err(|error| Failure::bad_input(format!("--text {}: {error}", file.display())))
}
