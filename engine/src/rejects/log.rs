//! Rejections as rows of the processing log, laid out as [`millrace_plans::processing_log`] says.

use arrow_array::BinaryViewArray;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use millrace_columns::{Batch, Flags, Value, unread_column};

use super::{Cause, Rejected, Rejecter};
use crate::source::ReadSource;

/// The rows for `rejected`, which is in order and of one epoch: one for each query that misses a
/// record, at that record's position.
pub(crate) fn rows(log: &ReadSource, rejected: &[Rejected]) -> Batch {
    let (mut rows, mut positions, mut timestamps) = (Vec::new(), Vec::new(), Vec::new());
    for rejected in rejected {
        // The clock would make the log, and all that is computed from it, differ between runs.
        let time = rejected.origin.and_then(|origin| origin.time()).unwrap_or(0);
        for query in rejected.rejection.by.accounts(rejected.job) {
            rows.push(row(rejected, query, time));
            positions.push(rejected.rejection.position);
            timestamps.push(time);
        }
    }
    let columns =
        log.source.read_columns().into_iter().enumerate().map(|(index, column)| {
            match log.wanted[index] {
                true => Value::column(&column.ty, rows.iter().map(|row| &row[index])),
                false => unread_column(rows.len()),
            }
        });
    let paths = positions.chunk_by(u64::eq).flat_map(|run| 0..run.len() as u32);
    Batch {
        paths: Some(BinaryViewArray::from_iter_values(paths.map(u32::to_be_bytes))),
        flags: Flags::column(rows.iter().map(|_| Flags::NULL_KEY)),
        positions: positions.into(),
        ..Batch::new(columns.collect(), timestamps)
    }
}

fn row(rejected: &Rejected, query: Option<&str>, time: i64) -> Vec<Value> {
    let logger = query.map_or("processing".to_owned(), |query| format!("processing.{query}"));
    let position = rejected.location().map_or(Value::Null, |location| {
        let (input, line) = location.input_and_line();
        Value::Struct(vec![text(input), Value::Bigint(line as i64)])
    });
    vec![
        text(logger),
        text("ERROR"),
        Value::Bigint(time),
        message(rejected),
        query.map_or(Value::Null, text),
        text(rejected.cause().to_string()),
        position,
        Value::Integer(0),
        Value::Bigint(0),
    ]
}

/// ksqlDB's MESSAGE: a type, and then one field for each type, of which all others are NULL.
fn message(rejected: &Rejected) -> Value {
    let Rejected { job, rejection, .. } = *rejected;
    let error = text(rejected.message());
    let causes = Value::Array(vec![error.clone()]);
    let record = || text(String::from_utf8_lossy(rejected.bytes()));
    let topic = match rejection.by {
        Rejecter::Input => Value::Null,
        Rejecter::Source(source) => text(&job.sources[source].source.topic),
        Rejecter::Query(query) => text(&job.sinks[job.queries[query].sink].source.topic),
    };
    let (kind, details) = match rejection.cause {
        Cause::Decode => {
            let bytes = rejection.bytes.as_deref().unwrap_or(rejected.bytes());
            (0, vec![Value::Null, error, text(BASE64_STANDARD.encode(bytes)), causes, topic])
        }
        Cause::Timestamp | Cause::NullKey | Cause::Late | Cause::Expression => {
            (1, vec![error, record(), causes])
        }
        Cause::Encode => (3, vec![Value::Null, error, record(), causes, topic]),
    };
    let mut fields = vec![Value::Null; 6];
    fields[0] = Value::Integer(kind as i32);
    fields[kind + 1] = Value::Struct(details);
    Value::Struct(fields)
}

fn text(text: impl Into<String>) -> Value {
    Value::String(text.into())
}
