//! A message and facts to a verdict.

#![forbid(unsafe_code)]

pub mod catalog;
pub mod flow;
pub mod ledger;
