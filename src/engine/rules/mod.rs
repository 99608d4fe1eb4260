//! One file for each rule that judges traffic. A rule reports findings to the case, and leaves the
//! mode, the verdict and the record to the engine.

pub(super) mod arg_exfiltration;
pub(super) mod arg_schema;
pub(super) mod capability_grant;
pub(super) mod flow_guard;
pub(super) mod listing;
pub(super) mod rate_limit;
pub(super) mod resource_guard;
pub(super) mod result_injection;
pub(super) mod secret_redaction;
pub(super) mod server_trust;
