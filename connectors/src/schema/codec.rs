//! The codec of the formats with schemas.
//!
//! A record is read under the schema that its header names and then coerced to the columns, so a
//! topic may hold many versions. It is written under one: the pinned schema, or the implied one.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use arrow_array::ArrayRef;
use millrace_columns::Value;
use millrace_plans::{Column, Format, FormatName, RegisteredSchema};

use super::coerce::Coercion;
use super::datum::{Dialect, read_json, write_json};
use super::shape::Shape;
use super::wire::Header;
use super::{
    Layout, SchemaStore, StoredSchema, datum_type, implied_schema, is_bare, layout, named_layout,
    pinned, schema_language, subject,
};
use crate::avro;
use crate::builder::ColumnBuilder;
use crate::codec::{Codec, Decoder, Encoder, Part, Place, Presence};
use crate::json::JsonCodec;
use crate::protobuf::Choice;

/// Damaged headers can name any number of messages, so not all that fail are remembered.
const MAX_REMEMBERED_FAILURES: usize = 1024;

/// Holds some columns in AVRO, JSON_SR, PROTOBUF or PROTOBUF_NOSR.
pub(crate) struct SchemaCodec {
    format: FormatName,
    columns: Vec<Column>,
    /// The columns as one datum.
    shape: Shape,
    /// The datum is the only column, and not a record of columns.
    is_bare: bool,
    json: JsonCodec,
    store: Arc<dyn SchemaStore>,
    subject: String,
    /// What rows are written with.
    output: Writer,
    to_output: Coercion,
    /// What envelopes are written with, if the topic has a schema of its own.
    registered: Option<Writer>,
    readers: RwLock<HashMap<Header, Result<Arc<Reader>, String>>>,
}

struct Writer {
    schema: RegisteredSchema,
    layout: Box<dyn Layout>,
    /// Made on the first write, so that reading a topic registers nothing.
    header: OnceLock<Vec<u8>>,
}

struct Reader {
    layout: Box<dyn Layout>,
    to_columns: Coercion,
    /// The datum is JSON that the JSON format can read. That is faster, and a DECIMAL column gets
    /// every digit of a `number`.
    is_plain_json: bool,
}

impl SchemaCodec {
    pub(crate) fn new(
        format: &Format,
        columns: &[Column],
        place: &Place,
        store: Arc<dyn SchemaStore>,
    ) -> Result<Self, String> {
        let is_key = place.part == Part::Key;
        let subject = subject(place.topic, is_key);
        let rename = if format.name == FormatName::Avro { avro::field_name } else { str::to_owned };
        let shape = Shape::of(&datum_type(format, columns), rename);
        let (output, registered) = if let Some(schema) = pinned(format) {
            (Writer::new(schema.clone(), named_layout(format, schema)?), None)
        } else {
            let schema = implied_schema(format, columns, place.source, is_key)?;
            let layout = layout(format.name, &schema, Choice::Named(None))?;
            (Writer::new(schema, layout), registered_writer(format, &subject, &*store)?)
        };
        Ok(Self {
            format: format.name,
            columns: columns.to_vec(),
            to_output: Coercion::new(&shape, output.layout.shape()),
            shape,
            is_bare: is_bare(format, columns),
            json: JsonCodec::new(columns, format.unwrapped),
            store,
            subject,
            output,
            registered,
            readers: RwLock::default(),
        })
    }

    /// The reader of the data that follows `header`.
    fn reader(&self, header: &Header) -> Result<Arc<Reader>, String> {
        let known = self.readers.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(reader) = known.get(header) {
            return reader.clone();
        }
        drop(known);
        let schema = self.writer_schema(header.id)?;
        let reader = self.new_reader(&schema, &header.message).map(Arc::new);
        let mut known = self.readers.write().unwrap_or_else(PoisonError::into_inner);
        if reader.is_ok() || known.len() < MAX_REMEMBERED_FAILURES {
            known.insert(header.clone(), reader.clone());
        }
        reader
    }

    fn writer_schema(&self, id: i32) -> Result<RegisteredSchema, String> {
        if self.format == FormatName::ProtobufNosr {
            return Ok(self.output.schema.clone());
        }
        match self.store.by_id(id)? {
            Some(stored) if stored.format == self.format => Ok(stored.schema),
            Some(stored) => Err(format!(
                "schema {id} is for {}, not {}",
                stored.format.as_str(),
                self.format.as_str()
            )),
            None if self.output.schema.id == Some(id) => Ok(self.output.schema.clone()),
            None => Err(format!("there is no schema with id {id}")),
        }
    }

    fn new_reader(&self, schema: &RegisteredSchema, message: &[usize]) -> Result<Reader, String> {
        let layout = layout(self.format, schema, Choice::At(message))?;
        Ok(Reader {
            to_columns: Coercion::new(layout.shape(), &self.shape),
            is_plain_json: self.format == FormatName::JsonSr && layout.shape().is_plain(),
            layout,
        })
    }

    fn read(
        &self,
        reader: &Reader,
        bytes: &[u8],
        row: usize,
        columns: &mut [ColumnBuilder],
    ) -> Result<Presence, String> {
        let Reader { layout, to_columns, .. } = reader;
        if !self.is_bare
            && let Some(read) = layout.read_columns(bytes, to_columns, row, columns)
        {
            return read;
        }
        let values = match to_columns.apply(layout.read(bytes)?)? {
            Value::Null => return Ok(Presence::Null),
            Value::Struct(values) if !self.is_bare => values,
            bare => vec![bare],
        };
        let mut pairs = columns.iter_mut().zip(&values);
        pairs.try_for_each(|(column, value)| column.seek(row).push_value(value))?;
        Ok(Presence::Present)
    }

    fn write(&self, writer: &Writer, datum: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(self.header(writer)?);
        writer.layout.write(datum, out)
    }

    fn header<'a>(&self, writer: &'a Writer) -> Result<&'a [u8], String> {
        if let Some(header) = writer.header.get() {
            return Ok(header);
        }
        let header = self.new_header(writer)?;
        Ok(writer.header.get_or_init(|| header))
    }

    fn new_header(&self, writer: &Writer) -> Result<Vec<u8>, String> {
        let mut header = Vec::new();
        if self.format == FormatName::ProtobufNosr {
            return Ok(header);
        }
        let schema = StoredSchema { format: self.format, schema: writer.schema.clone() };
        let stored = schema.schema.id.map(|id| self.store.by_id(id)).transpose()?.flatten();
        let id = match stored.filter(|stored| stored.same_as(&schema)).and(schema.schema.id) {
            Some(id) => id,
            None => self.store.register(&self.subject, &schema)?,
        };
        Header { id, message: writer.layout.message_path() }.write(self.format, &mut header);
        Ok(header)
    }
}

impl Writer {
    fn new(schema: RegisteredSchema, layout: Box<dyn Layout>) -> Self {
        Self { schema, layout, header: OnceLock::new() }
    }
}

/// The topic's newest schema, or else the one that the columns were inferred from.
fn registered_writer(
    format: &Format,
    subject: &str,
    store: &dyn SchemaStore,
) -> Result<Option<Writer>, String> {
    if format.name == FormatName::ProtobufNosr {
        return Ok(None);
    }
    let latest =
        store.latest(subject)?.filter(|it| Some(it.format) == schema_language(format.name));
    let Some(schema) = latest.map(|it| it.schema).or_else(|| format.schema.clone()) else {
        return Ok(None);
    };
    // A source may name its own message differently from the topic's.
    let layout = named_layout(format, &schema)
        .or_else(|_| layout(format.name, &schema, Choice::Named(None)))
        .map_err(|cause| format!("subject `{subject}`: {cause}"))?;
    Ok(Some(Writer::new(schema, layout)))
}

impl Codec for SchemaCodec {
    fn decoder(&self) -> Decoder<'_> {
        let mut json = self.json.decoder();
        // Records in a row mostly share a schema, and then the workers share no lock.
        let mut last: Option<(Header, Arc<Reader>)> = None;
        Box::new(move |mut bytes, row, columns| {
            let header = Header::read(self.format, &mut bytes)?;
            let (_, reader) = match &last {
                Some(same) if same.0 == header => same,
                _ => last.insert((header.clone(), self.reader(&header)?)),
            };
            if reader.is_plain_json {
                return json(bytes, row, columns);
            }
            self.read(reader, bytes, row, columns)
        })
    }

    fn encoder<'a>(&'a self, columns: &'a [ArrayRef]) -> Encoder<'a> {
        Box::new(move |row, out| {
            let typed = columns.iter().zip(&self.columns);
            let mut values = typed.map(|(array, column)| Value::at(array, &column.ty, row));
            let datum = if self.is_bare || columns.is_empty() {
                values.next().unwrap_or_default()
            } else {
                Value::Struct(values.collect())
            };
            if datum.is_null() {
                return Ok(Presence::Null);
            }
            self.write(&self.output, &self.to_output.apply(datum)?, out)?;
            Ok(Presence::Present)
        })
    }

    fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String> {
        let writer = self.registered.as_ref().unwrap_or(&self.output);
        let datum = read_json(json.as_bytes(), writer.layout.shape(), Dialect::Envelope)?;
        let mut bytes = Vec::new();
        self.write(writer, &datum, &mut bytes)?;
        Ok(bytes)
    }

    fn envelope_of_bytes(&self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let layout = &self.reader(&Header::read(self.format, &mut bytes)?)?.layout;
        write_json(&layout.read(bytes)?, layout.shape(), Dialect::Envelope, out);
        Ok(())
    }
}
