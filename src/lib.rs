//! Ravelin, a security gateway for the Model Context Protocol.
//!
//! The modules are listed in import order: each may use only those before it.

pub mod frame;

pub mod mcp;

pub mod detect;

pub mod policy;

pub mod engine;

pub mod session;

pub mod mux;

pub mod runtime;

pub mod store;

pub mod audit;

pub mod transport;

pub mod gateway;

pub mod report;

pub mod decide;

pub mod clients;

pub mod bench;

pub mod cli;
