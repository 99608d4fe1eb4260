//! Mediates between one server and its clients.

#![forbid(unsafe_code)]
