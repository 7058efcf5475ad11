//! Bytes to batches and back: formats and files.
//!
//! Records reach a query in two ways. A topic's [`Record`]s go through a [`TopicCodec`], which
//! follows ksqlDB's rules to the letter; an [`Envelope`] is such a record written as JSON. Plain
//! files go through a [`FileReader`] and a [`RowWriter`], which follow what people save and expect.

mod avro;
mod builder;
mod cells;
mod codec;
mod delimited;
mod envelope;
mod file;
mod json;
mod json_schema;
mod kafka;
mod number;
mod placement;
mod protobuf;
mod record;
mod scalar;
mod schema;
mod separated;
mod spelling;
mod temporal;
mod topic;
mod topics;
mod views;
mod window;

pub use cells::plain_text;
pub use codec::check_format;
pub use envelope::Envelope;
pub use file::{
    Chunk, EncodedRows, FileError, FileFormat, FilePosition, FileReader, Inferred, InferredColumn,
    Input, RowDecoder, RowWriter, data_file_stem, infer_from_sample,
};
#[cfg(feature = "fuzzing")]
pub use json::agreement::fuzz_json;
pub use placement::partition_of;
pub use record::{BadRecord, Decoded, Header, MAX_RECORD_BYTES, Record, RecordRef};
pub use schema::{
    LocalSchemas, SchemaStore, StoredSchema, infer_columns, schema_of, subject, written_schema,
};
pub use topic::TopicCodec;
pub use topics::{Topic, Topics};

#[cfg(test)]
mod fixtures;
#[cfg(test)]
mod tests;
