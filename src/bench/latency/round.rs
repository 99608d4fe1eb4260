//! One contender's turn: start it, connect, warm it up, and measure.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use tokio::task::JoinSet;
use url::Url;

use super::calls::{Caller, Pace, Work, histogram};
use super::plan::Plan;
use super::stage::{Contender, Running, Stage};
use crate::bench::Error;
use crate::bench::client::{Client, FIRST_FREE_ID, Process, Remote};
use crate::bench::sample::{Payload, Payloads, READ_SAMPLE};
use crate::runtime::{Backend, block_on};

/// The share of a round that runs first, unmeasured.
const WARM_UP_SHARE: u32 = 5;
/// However slow they are: the warm-up must meet each kind of payload, whose first use is costly.
const LEAST_CALLS: usize = 3;
/// Each connection has ids, and so payloads, of its own.
const IDS_FOR_EACH: u64 = 100_000_000;

pub(super) struct Round {
    pub latencies: Histogram<u64>,
    pub took: Duration,
    pub to_first_list: Duration,
    pub cpu: Option<Duration>,
    pub peak_rss_bytes: Option<u64>,
    pub neighbour_median: Option<Duration>,
}

pub(super) struct Load<'a> {
    pub plan: &'a Plan,
    pub text: Option<&'a str>,
}

impl Load<'_> {
    pub fn measure(&self, stage: &Stage<'_>, contender: &Contender) -> Result<Round, Error> {
        let (name, started) = (contender.name(), Instant::now());
        let mut running = stage.start(contender).map_err(|error| error.within(&name, None))?;
        let round = block_on(Backend::Poll, self.drive(&mut running, started))?;
        round.map_err(|error| error.within(&name, running.process.as_mut()))
    }

    async fn drive(&self, running: &mut Running, started: Instant) -> Result<Round, Error> {
        let (era, work) = (self.plan.era.into(), self.work(self.plan.sample.size.0));
        let mut first = self.connect(running).await?;
        let listed = first.tool_names().await?;
        let to_first_list = started.elapsed();
        let tool = self.find_tool(listed)?;
        let mut callers = vec![Caller::new(first, era, &tool, Rc::clone(&work), FIRST_FREE_ID)];
        for number in 1..self.plan.connections.get() as u64 {
            callers.push(Caller::new(
                self.connect(running).await?,
                era,
                &tool,
                Rc::clone(&work),
                number * IDS_FOR_EACH,
            ));
        }
        let length = Duration::from_secs_f64(self.plan.seconds);
        let (callers, _) = self.call_for(callers, length / WARM_UP_SHARE).await?;

        let cpu_time = || running.process.as_ref().and_then(Process::cpu_time);
        let measured = async {
            let (cpu_before, began) = (cpu_time(), Instant::now());
            let (callers, latencies) = self.call_for(callers, length).await?;
            let (took, cpu) = (
                began.elapsed(),
                cpu_time().zip(cpu_before).map(|(after, before)| after.saturating_sub(before)),
            );
            let peak_rss_bytes = running.process.as_ref().and_then(Process::peak_rss_bytes);
            drop(callers);
            Ok(Round {
                latencies,
                took,
                to_first_list,
                cpu,
                peak_rss_bytes,
                neighbour_median: None,
            })
        };
        let (Some(size), Some(url)) = (self.plan.neighbour, &running.url) else {
            return measured.await;
        };

        // On a thread of its own, so that checking its large results delays no small call.
        let (plan, url, token, done) = (
            self.plan.clone(),
            url.clone(),
            running.token.clone(),
            std::sync::Arc::new(AtomicBool::new(false)),
        );
        let (stop, (warm, is_warm)) = (done.clone(), tokio::sync::oneshot::channel());
        let neighbour = std::thread::Builder::new().spawn(move || {
            let load = Load { plan: &plan, text: None };
            block_on(
                Backend::Poll,
                load.be_neighbour(&url, token.as_deref(), &tool, size.0, warm, &stop),
            )?
        })?;
        let _ = is_warm.await;
        let round: Result<Round, Error> = measured.await;
        done.store(true, Relaxed);
        let median = neighbour.join().unwrap_or(Err(Error::Ended))?;
        Ok(Round { neighbour_median: Some(median), ..round? })
    }

    /// Fetches large results until told to stop, and gives the median time for one.
    async fn be_neighbour(
        &self,
        url: &Url,
        token: Option<&str>,
        tool: &str,
        size: u64,
        warm: tokio::sync::oneshot::Sender<()>,
        stop: &AtomicBool,
    ) -> Result<Duration, Error> {
        let mut client = Client::over_http(Remote::new(url, token)?, self.plan.era.into());
        client.open().await?;
        let (mut caller, mut latencies) = (
            Caller::new(client, self.plan.era.into(), tool, self.work(size), FIRST_FREE_ID),
            histogram()?,
        );
        let once = Pace {
            in_flight: 1,
            interval: None,
            from: Instant::now(),
            until: Instant::now(),
            least_calls: 1,
            most_calls: 1,
        };
        caller.run(once, drop).await?;
        let _ = warm.send(());
        while latencies.is_empty() || !stop.load(Relaxed) {
            caller.run(once, |took| latencies.saturating_record(took.as_nanos() as u64)).await?;
        }
        Ok(Duration::from_nanos(latencies.value_at_quantile(0.5)))
    }

    async fn connect(&self, running: &mut Running) -> Result<Client, Error> {
        let mut client = match (&running.url, &mut running.process) {
            (Some(url), _) => {
                Client::over_http(Remote::new(url, running.token.as_deref())?, self.plan.era.into())
            }
            (None, process) => {
                Client::over_pipes(process.as_mut().ok_or(Error::Ended)?, self.plan.era.into())?
            }
        };
        client.open().await?;
        Ok(client)
    }

    /// A gateway in front of several servers puts a prefix on the name.
    fn find_tool(&self, listed: Vec<String>) -> Result<String, Error> {
        let wanted = self.plan.own.tool.as_deref().unwrap_or(READ_SAMPLE);
        let may_have_prefix = self.plan.own.tool.is_none() || !self.plan.peer.is_empty();
        let exact = listed.iter().find(|name| *name == wanted);
        let found =
            exact.or_else(|| listed.iter().find(|name| may_have_prefix && name.ends_with(wanted)));
        found.cloned().ok_or_else(|| Error::NoSuchTool {
            wanted: wanted.to_owned(),
            listed: listed.join(", "),
        })
    }

    fn work(&self, size: u64) -> Rc<Work> {
        let payloads = |kind| Rc::new(Payloads::new(kind, self.text.map(String::from)));
        Rc::new(match self.plan.own.tool {
            Some(_) => Work::Own { arguments: self.plan.own.arguments.clone().unwrap_or_default() },
            None => Work::Sample {
                results: payloads(self.plan.sample.payload),
                size: size as usize,
                context: payloads(Payload::Prose),
                context_size: self.plan.sample.argument_size.0 as usize,
            },
        })
    }

    async fn call_for(
        &self,
        callers: Vec<Caller>,
        length: Duration,
    ) -> Result<(Vec<Caller>, Histogram<u64>), Error> {
        let (latencies, mut tasks, start) =
            (Rc::new(RefCell::new(histogram()?)), JoinSet::new(), Instant::now());
        let gap = self.plan.rate.map(|rate| Duration::from_secs_f64(rate.recip()));
        let count = callers.len() as u32;
        for (number, mut caller) in (0..).zip(callers) {
            let pace = Pace {
                in_flight: self.plan.in_flight.get(),
                interval: gap.map(|gap| gap * count),
                from: start + gap.unwrap_or_default() * number,
                until: start + length,
                least_calls: LEAST_CALLS,
                most_calls: self.plan.calls.map_or(usize::MAX, usize::from),
            };
            let latencies = Rc::clone(&latencies);
            tasks.spawn_local(async move {
                let record = |took: Duration| {
                    latencies.borrow_mut().saturating_record(took.as_nanos() as u64)
                };
                caller.run(pace, record).await.map(|()| caller)
            });
        }
        let callers = tasks.join_all().await.into_iter().collect::<Result<_, _>>()?;
        Ok((callers, Rc::unwrap_or_clone(latencies).into_inner()))
    }
}
