//! Records in OTLP's JSON encoding. Arguments and matched text stay on the machine.

use serde_json::{Value, json};

use crate::audit::Record;
use crate::policy::Decision;

/// An `ExportLogsServiceRequest`.
pub(super) fn request(records: &[Record]) -> Value {
    let version = env!("CARGO_PKG_VERSION");
    let resource = [
        ("service.name", json!("ravelin")),
        ("service.version", json!(version)),
        ("process.pid", json!(std::process::id())),
    ];
    let logs: Vec<_> = records.iter().map(log_record).collect();
    json!({ "resourceLogs": [{
        "resource": { "attributes": attributes(resource) },
        "scopeLogs": [{ "scope": { "name": "ravelin", "version": version }, "logRecords": logs }],
    }] })
}

fn log_record(record: &Record) -> Value {
    let (number, severity) = if record.verdict == Decision::Allow && record.rules.is_empty() {
        (9, "INFO")
    } else {
        (13, "WARN")
    };
    let rules = record.rules.iter();
    let values = [
        ("mcp.method.name", json!(record.method)),
        ("mcp.session.id", json!(record.session)),
        ("gen_ai.tool.name", json!(record.tool)),
        ("ravelin.record", json!(record.id)),
        ("ravelin.request", json!(record.request)),
        ("ravelin.kind", json!(record.kind)),
        ("ravelin.client", json!(record.client)),
        ("ravelin.job", json!(record.job)),
        ("ravelin.server", json!(record.server)),
        ("ravelin.mode", json!(record.mode)),
        ("ravelin.verdict", json!(record.verdict)),
        ("ravelin.outcome", json!(record.outcome)),
        ("ravelin.inspection", json!(record.inspection)),
        ("ravelin.rules", rules.clone().map(|reason| reason.name()).collect()),
        ("ravelin.threats", rules.filter_map(|reason| reason.threat.as_deref()).collect()),
        ("ravelin.approver", json!(record.approver)),
        ("ravelin.policy", json!(record.policy)),
        ("ravelin.arguments_digest", json!(record.arguments_digest)),
        ("ravelin.result_bytes", json!(record.result_bytes)),
        ("ravelin.count", json!(record.count)),
        ("ravelin.evaluation_ns", json!(record.evaluation_ns)),
    ];
    let time = record.time.as_nanosecond().to_string();
    json!({
        "timeUnixNano": time,
        "observedTimeUnixNano": time,
        "severityNumber": number,
        "severityText": severity,
        "eventName": "ravelin.decision",
        "body": { "stringValue": format!("{} {}", record.verdict, record.subject()) },
        "attributes": attributes(values),
    })
}

fn attributes<const N: usize>(values: [(&str, Value); N]) -> Vec<Value> {
    values
        .into_iter()
        .filter_map(|(key, value)| Some(json!({ "key": key, "value": any_value(value)? })))
        .collect()
}

/// An `AnyValue`, in which a 64-bit integer is written as a string. What is empty has none.
fn any_value(value: Value) -> Option<Value> {
    match value {
        Value::String(text) if !text.is_empty() => Some(json!({ "stringValue": text })),
        Value::Number(number) => Some(json!({ "intValue": number.to_string() })),
        Value::Array(items) if !items.is_empty() => Some(
            json!({ "arrayValue": { "values": items.into_iter().filter_map(any_value).collect::<Vec<_>>() } }),
        ),
        _ => None,
    }
}
