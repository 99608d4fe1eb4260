//! Sessions and the mux, driven by simulated peers on a virtual clock.

#![allow(
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]

mod approvals;
mod bridging;
mod chaos;
mod failures;
mod merging;
mod relaying;
mod requirements;
mod sharing;
mod sim;

#[test]
fn misbehaving_peers_break_no_invariant() {
    let seeds = std::env::var("RAVELIN_SEEDS").unwrap_or_else(|_| "100".to_owned());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut random = fastrand::Rng::with_seed(seed);
        let choices: Vec<u8> = (0..600).map(|_| random.u8(..)).collect();
        assert!(std::panic::catch_unwind(|| chaos::run(&choices)).is_ok(), "seed {seed}");
    }
}
