//! Facts that outlive a process, in SQLite.

#![forbid(unsafe_code)]
