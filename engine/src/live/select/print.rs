//! PRINT: a topic's records as lines of text.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use millrace_columns::{Batch, Value, text};
use millrace_connectors::{Record, TopicCodec};
use millrace_plans::SqlType;
use serde_json::value::RawValue;

use super::Opening;
use crate::live::records::codec_of;
use crate::live::remote::{Feed, Span};
use crate::live::shared::Shared;
use crate::live::{End, Error, ErrorKind, QueryType, Request, ResultColumn, Rows};

pub(super) fn start(
    shared: &Arc<Shared>,
    request: &Request,
    name: &str,
    from_beginning: bool,
    interval: Option<u64>,
    limit: Option<u64>,
) -> Result<Rows, Error> {
    let feed = Feed::open(shared, &[(name, Span::following(from_beginning))]);
    let mut feed = feed.map_err(|error| match error.kind {
        ErrorKind::NotFound => Error::bad_statement(error),
        _ => error,
    })?;
    let codec = codec_of(shared, name).ok();
    let opening = Opening {
        query_type: QueryType::Print,
        query: None,
        sources: Vec::new(),
        topics: vec![name.to_owned()],
        columns: vec![ResultColumn {
            name: "RECORD".to_owned(),
            ty: SqlType::String,
            is_key: false,
        }],
        shown: vec![0],
        is_table: false,
        limit,
        token: None,
    };
    let (rows, client) = opening.open(shared, request)?;
    client.spawn(shared, move |shared, client| {
        let mut is_shown = (0..interval.unwrap_or(1).max(1)).cycle().map(|number| number == 0);
        while client.queue.ending().is_none() {
            let Some(frame) = feed.next(shared.epoch())?.pop().filter(|it| it.len() > 0) else {
                feed.wait(&client.queue, Duration::MAX);
                continue;
            };
            client.counters.add(frame.len(), 0, 0);
            let shown = frame.records.iter().filter(|_| is_shown.next() == Some(true));
            let lines: Vec<_> = shown.map(|record| line(record, codec.as_deref())).collect();
            let column = Value::column(&SqlType::String, &lines);
            let rows = Batch::new(vec![column], vec![0; lines.len()]);
            client.send(&rows, shared.config.limits.slow_client);
        }
        Ok(End::Closed)
    })?;
    Ok(rows)
}

/// A key and a value are shown as JSON if the topic's formats can read them, and else as they are.
fn line(record: &Record, codec: Option<&TopicCodec>) -> Value {
    let envelope = codec.and_then(|codec| {
        let mut json = Vec::new();
        codec.write_envelope(record, &mut json).ok()?;
        serde_json::from_slice::<HashMap<String, Box<RawValue>>>(&json).ok()
    });
    let field = |name: &str| Some(envelope.as_ref()?.get(name)?.get().to_owned());
    let show = |name: &str, bytes: &Option<Vec<u8>>| match bytes {
        None => "<null>".to_owned(),
        Some(bytes) => field(name).unwrap_or_else(|| bytes.escape_ascii().to_string()),
    };
    let mut time = String::new();
    text::write_timestamp(record.timestamp, &mut time);
    let window = field("window").map(|window| format!(", window: {window}")).unwrap_or_default();
    let (key, value) = (show("key", &record.key), show("value", &record.value));
    let partition = record.partition;
    Value::String(format!(
        "rowtime: {time}Z, key: {key}{window}, value: {value}, partition: {partition}"
    ))
}
