//! The rules, through the engine's own interface, on a clock that the tests turn.

#![cfg(test)]

mod allocation;
mod capabilities;
mod exfiltration;
mod identity;
mod injection;
mod limits;
mod redaction;
mod resources;
mod rig;
mod schemas;
