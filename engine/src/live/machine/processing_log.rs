//! Rejections as records of the processing log's topic, as [`millrace_plans::processing_log`] reads
//! them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use millrace_connectors::Record;
use millrace_runtime::Epoch;
use serde_json::json;

use crate::live::runtime::{Round, Task};
use crate::rejects::{Cause, Rejecter, Rejection};

pub(super) fn topic() -> String {
    millrace_plans::processing_log().topic
}

/// The record for a rejection by the query of `task`, which writes `sink_topic`.
pub(super) fn record(
    rejection: &Rejection,
    task: &Task,
    round: &Round,
    sink_topic: &str,
) -> Record {
    let rank = Epoch::rank_of(rejection.position) as u32;
    let origin = task.inputs.iter().find_map(|&(_, index)| {
        let input = &round.inputs[index];
        let could_be = !matches!(rejection.by, Rejecter::Source(source) if source != index);
        let row = input.frame.ranks.binary_search(&rank).ok().filter(|_| could_be)?;
        Some((&input.reader.source.topic, &input.frame.records[row]))
    });
    let value = origin.and_then(|(_, record)| record.value.as_deref()).unwrap_or_default();
    let (error, text) = (&rejection.message, String::from_utf8_lossy(value));
    let message = match rejection.cause {
        Cause::Decode => json!({"TYPE": 0, "DESERIALIZATIONERROR": {
            "ERRORMESSAGE": error,
            "RECORDB64": BASE64_STANDARD.encode(rejection.bytes.as_deref().unwrap_or(value)),
            "CAUSE": [error],
            "topic": origin.map(|(topic, _)| topic),
        }}),
        Cause::Timestamp | Cause::NullKey | Cause::Late | Cause::Expression => json!({
            "TYPE": 1,
            "RECORDPROCESSINGERROR": {"ERRORMESSAGE": error, "RECORD": text, "CAUSE": [error]},
        }),
        Cause::Encode => json!({"TYPE": 3, "SERIALIZATIONERROR": {
            "ERRORMESSAGE": error, "RECORD": text, "CAUSE": [error], "topic": sink_topic,
        }}),
    };
    // The clock would make a replay write another log.
    let timestamp = origin.map(|(_, record)| record.timestamp).or(task.tick).unwrap_or(0);
    let position = origin.map(|(topic, record)| {
        json!({"INPUT": format!("{topic}-{}", record.partition), "LINE": record.offset})
    });
    let row = json!({
        "LOGGER": format!("processing.{}", task.query),
        "LEVEL": "ERROR",
        "TIME": timestamp,
        "MESSAGE": message,
        "QUERY": task.query,
        "CAUSE": rejection.cause.to_string(),
        "POSITION": position,
    });
    Record { value: Some(row.to_string().into_bytes()), timestamp, ..Record::default() }
}
