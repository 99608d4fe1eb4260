//! I/O backends, child processes and the sandbox.
