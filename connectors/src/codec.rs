//! The interface of a topic format: the columns of a key or a value, to bytes and back.
//!
//! To add a format, implement [`Codec`] and name it in [`open`].

use arrow_array::ArrayRef;
use millrace_plans::{Column, Format, FormatName};

use crate::builder::ColumnBuilder;
use crate::delimited::DelimitedCodec;
use crate::json::JsonCodec;
use crate::kafka::{KafkaCodec, NoneCodec};
use crate::schema::check_pinned_schema;
use crate::schema::codec::SchemaCodec;
use crate::topics::Topics;

/// One half of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// The key.
    Key,
    /// The value.
    Value,
}

/// Whose keys or values a codec is for.
pub(crate) struct Place<'a> {
    pub source: &'a str,
    pub topic: &'a str,
    pub part: Part,
}

/// Checks that `format` can hold `columns`; under its pinned schema, if it has one.
pub fn check_format(format: &Format, columns: &[Column]) -> Result<(), String> {
    check_pinned_schema(format, columns)?;
    if format.name == FormatName::Json {
        JsonCodec::check(columns)?;
    }
    // No answer depends on the place: it only names subjects and records.
    let place = Place { source: "", topic: "", part: Part::Value };
    open(format, columns, &place, &Topics::default()).map(drop)
}

/// The codec that holds `columns` in `format`.
pub(crate) fn open(
    format: &Format,
    columns: &[Column],
    place: &Place,
    topics: &Topics,
) -> Result<Box<dyn Codec>, String> {
    Ok(match format.name {
        FormatName::Json => Box::new(JsonCodec::new(columns, format.unwrapped)),
        FormatName::Delimited => Box::new(DelimitedCodec::new(columns, format.delimiter)?),
        FormatName::Kafka => Box::new(KafkaCodec::new(columns)?),
        FormatName::None => Box::new(NoneCodec::new(columns)?),
        FormatName::Avro | FormatName::JsonSr | FormatName::Protobuf | FormatName::ProtobufNosr => {
            Box::new(SchemaCodec::new(format, columns, place, topics.schemas())?)
        }
    })
}

/// Whether a key or a value is there at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Present,
    Null,
}

/// Writes what some bytes hold to one row of the columns. After an error or a null, the caller
/// rolls that row back.
pub(crate) type Decoder<'a> =
    Box<dyn FnMut(&[u8], usize, &mut [ColumnBuilder]) -> Result<Presence, String> + 'a>;

/// Appends the bytes of one row.
pub(crate) type Encoder<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) -> Result<Presence, String> + 'a>;

/// A format, set up for some columns.
pub(crate) trait Codec: Send + Sync {
    /// Prepares to decode a batch of records.
    fn decoder(&self) -> Decoder<'_>;

    /// Prepares to encode the rows of `columns`.
    fn encoder<'a>(&'a self, columns: &'a [ArrayRef]) -> Encoder<'a>;

    /// The bytes that an envelope's `json`, which is not `null`, stands for.
    fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String>;

    /// Appends the JSON that stands for `bytes` in an envelope.
    fn envelope_of_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String>;
}
