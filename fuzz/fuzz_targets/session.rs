//! The simulation's misbehaving peers, steered by the fuzzer.

#![no_main]

#[path = "../../tests/session/chaos/mod.rs"]
mod chaos;
#[path = "../../tests/session/sim.rs"]
#[expect(dead_code, reason = "the scripted tests use the rest")]
mod sim;

libfuzzer_sys::fuzz_target!(|choices: &[u8]| chaos::run(choices));
