//! Hands rows that are written to a topic to a source that reads it, without a broker.
//!
//! The reader must see what it would have read from the topic. So rows go through real bytes,
//! unless the round trip is known to change nothing.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array};
use millrace_columns::{Batch, unread_column};
use millrace_connectors::{Decoded, Record, TopicCodec};
use millrace_plans::{ColumnRole, Format, FormatName, Source, SqlType};

use crate::rejects::{Rejecter, Rejection};
use crate::source::ReadSource;

/// The way from one writer of a topic to one of its readers.
pub(crate) struct Relay {
    writer: Rejecter,
    codec: Arc<TopicCodec>,
    reader: Arc<ReadSource>,
    is_lossless: bool,
}

impl Relay {
    /// From `writer`, whose rows are those of `sink` and which `codec` encodes, to `reader`.
    pub(crate) fn new(
        writer: Rejecter,
        sink: &Source,
        codec: Arc<TopicCodec>,
        reader: Arc<ReadSource>,
    ) -> Self {
        let is_lossless = *sink == reader.source && is_lossless(sink);
        Self { writer, codec, reader, is_lossless }
    }

    /// `rows` as the reader gets them, at the same positions and paths.
    pub(crate) fn carry(&self, rows: &Batch, rejections: &mut Vec<Rejection>) -> Batch {
        // A format may write a NULL key column as no key at all.
        let keys = self.reader.source.key_indexes();
        if self.is_lossless && keys.iter().all(|&key| rows.columns[key].null_count() == 0) {
            let batch = rows.with_columns(self.read_columns(rows));
            return self.reader.admit(Decoded { batch, rejects: Vec::new() }, rejections);
        }
        let mut records: Vec<Record> = Vec::with_capacity(rows.len());
        let mut encoded = self.codec.encode(rows).into_iter();
        let places = rows.select(&[]).retain(|row| {
            match encoded.next().expect("the codec gives a result for each row") {
                Ok(record) => records.push(record),
                Err(message) => {
                    rejections.push(Rejection::unencodable(
                        rows.positions[row],
                        self.writer,
                        message,
                    ));
                    return false;
                }
            }
            true
        });
        let decoded = self.reader.codec.decode(&records, &self.reader.wanted);
        self.reader.admit_at(decoded, &places, rejections)
    }

    /// The runtime numbers the offsets, since only it sees all of a topic's writers.
    fn read_columns(&self, rows: &Batch) -> Vec<ArrayRef> {
        let len = rows.len();
        let column = |(index, &wanted): (usize, &bool)| -> ArrayRef {
            match rows.columns.get(index) {
                _ if !wanted => unread_column(len),
                Some(column) => column.clone(),
                None if index == rows.columns.len() => Arc::new(Int32Array::from_value(0, len)),
                None => Arc::new(Int64Array::from_value(0, len)),
            }
        };
        self.reader.wanted.iter().enumerate().map(column).collect()
    }
}

/// True if every row of `source` with a whole key reads back as it was written.
fn is_lossless(source: &Source) -> bool {
    let keeps_values = |format: &Format| {
        format.schema.is_none() && matches!(format.name, FormatName::Json | FormatName::Avro)
    };
    let key = &source.key_format;
    let keeps_key = keeps_values(key) || matches!(key.name, FormatName::Kafka | FormatName::None);
    // A bare value that is NULL reads back as no value.
    let keeps_value = keeps_values(&source.value_format) && !source.value_format.unwrapped;
    let keeps_columns = source.columns.iter().all(|column| {
        !has_map(&column.ty) && (column.is_key() || column.role == ColumnRole::Value)
    });
    keeps_key && keeps_value && keeps_columns
}

/// Formats differ in what becomes of a map's NULL key.
fn has_map(ty: &SqlType) -> bool {
    match ty {
        SqlType::Map(..) => true,
        SqlType::Array(element) => has_map(element),
        SqlType::Struct(fields) => fields.iter().any(|field| has_map(&field.ty)),
        _ => false,
    }
}
