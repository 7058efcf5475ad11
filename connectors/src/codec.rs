//! The interface of a topic format: the columns of a key or a value, to bytes and back.
//!
//! To add a format, implement [`ValueCodec`], or [`Codec`] if it should bypass [`Value`] for
//! speed, and name it in [`open`].

use arrow_array::ArrayRef;
use millrace_columns::Value;
use millrace_plans::{Column, Format, FormatName};

use crate::builder::ColumnBuilder;
use crate::delimited::DelimitedCodec;
use crate::json::JsonCodec;
use crate::kafka::{KafkaCodec, NoneCodec};
use crate::scalar::in_column;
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

/// A format that works on one row of values at a time. Each is a [`Codec`].
pub(crate) trait ValueCodec: Send + Sync {
    /// The columns that it was set up for.
    fn columns(&self) -> &[Column];

    /// One value for each column, or `None` if the bytes stand for null.
    fn decode(&self, bytes: &[u8]) -> Result<Option<Vec<Value>>, String>;

    /// The bytes of `row`, or `None` if it is written as null.
    fn encode(&self, row: &[Value]) -> Result<Option<Vec<u8>>, String>;

    /// As [`Codec::bytes_of_envelope`].
    fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String>;

    /// As [`Codec::envelope_of_bytes`].
    fn envelope_of_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String>;
}

impl<T: ValueCodec> Codec for T {
    fn decoder(&self) -> Decoder<'_> {
        Box::new(|bytes, row, builders| {
            let Some(values) = self.decode(bytes)? else { return Ok(Presence::Null) };
            for ((builder, value), column) in builders.iter_mut().zip(&values).zip(self.columns()) {
                let pushed = builder.seek(row).push_value(value);
                pushed.map_err(|cause| in_column(&column.name, &cause))?;
            }
            Ok(Presence::Present)
        })
    }

    fn encoder<'a>(&'a self, columns: &'a [ArrayRef]) -> Encoder<'a> {
        Box::new(move |row, out| {
            let typed = columns.iter().zip(self.columns());
            let values: Vec<_> =
                typed.map(|(array, column)| Value::at(array, &column.ty, row)).collect();
            let Some(bytes) = self.encode(&values)? else { return Ok(Presence::Null) };
            out.extend_from_slice(&bytes);
            Ok(Presence::Present)
        })
    }

    fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String> {
        ValueCodec::bytes_of_envelope(self, json)
    }

    fn envelope_of_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        ValueCodec::envelope_of_bytes(self, bytes, out)
    }
}
