//! The codec of the formats with schemas.
//!
//! A record is read under the schema that its header names and then coerced to the columns, so a
//! topic may hold many versions. It is written under one: the pinned schema, or the implied one.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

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
use crate::codec::{Part, Place, ValueCodec};
use crate::json_schema::JsonLayout;
use crate::protobuf::Choice;

/// Damaged headers can name any number of messages, so not all that fail are remembered.
const MAX_REMEMBERED_FAILURES: usize = 1024;

/// Holds some columns in AVRO, JSON_SR, PROTOBUF or PROTOBUF_NOSR.
pub(crate) struct SchemaCodec {
    format: Format,
    columns: Vec<Column>,
    /// The columns as one datum.
    shape: Shape,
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
    /// Reads straight into the columns' shape, where the format allows it.
    shortcut: Option<JsonLayout>,
    to_columns: Coercion,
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
            format: format.clone(),
            columns: columns.to_vec(),
            to_output: Coercion::new(&shape, output.layout.shape()),
            shape,
            store,
            subject,
            output,
            registered,
            readers: RwLock::default(),
        })
    }

    /// Takes the header from `bytes`, and gives the reader of what follows.
    fn reader(&self, bytes: &mut &[u8]) -> Result<Arc<Reader>, String> {
        let header = Header::read(self.format.name, bytes)?;
        let known = self.readers.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(reader) = known.get(&header) {
            return reader.clone();
        }
        drop(known);
        let schema = self.writer_schema(header.id)?;
        let reader = self.new_reader(&schema, &header.message).map(Arc::new);
        let mut known = self.readers.write().unwrap_or_else(PoisonError::into_inner);
        if reader.is_ok() || known.len() < MAX_REMEMBERED_FAILURES {
            known.insert(header, reader.clone());
        }
        reader
    }

    fn writer_schema(&self, id: i32) -> Result<RegisteredSchema, String> {
        if self.format.name == FormatName::ProtobufNosr {
            return Ok(self.output.schema.clone());
        }
        match self.store.by_id(id)? {
            Some(stored) if stored.format == self.format.name => Ok(stored.schema),
            Some(stored) => Err(format!(
                "schema {id} is for {}, not {}",
                stored.format.as_str(),
                self.format.name.as_str()
            )),
            None if self.output.schema.id == Some(id) => Ok(self.output.schema.clone()),
            None => Err(format!("there is no schema with id {id}")),
        }
    }

    fn new_reader(&self, schema: &RegisteredSchema, message: &[usize]) -> Result<Reader, String> {
        let layout = layout(self.format.name, schema, Choice::At(message))?;
        // JSON describes itself. Going through a schema's `number` would cost a DECIMAL digits.
        if self.format.name == FormatName::JsonSr && layout.shape().is_plain() {
            let shortcut = Some(JsonLayout(self.shape.clone()));
            return Ok(Reader { layout, shortcut, to_columns: Coercion::Same });
        }
        Ok(Reader {
            to_columns: Coercion::new(layout.shape(), &self.shape),
            layout,
            shortcut: None,
        })
    }

    fn write(&self, writer: &Writer, datum: &Value) -> Result<Vec<u8>, String> {
        let mut bytes = self.header(writer)?.to_vec();
        writer.layout.write(datum, &mut bytes)?;
        Ok(bytes)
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
        if self.format.name == FormatName::ProtobufNosr {
            return Ok(header);
        }
        let schema = StoredSchema { format: self.format.name, schema: writer.schema.clone() };
        let stored = schema.schema.id.map(|id| self.store.by_id(id)).transpose()?.flatten();
        let id = match stored.filter(|stored| stored.same_as(&schema)).and(schema.schema.id) {
            Some(id) => id,
            None => self.store.register(&self.subject, &schema)?,
        };
        Header { id, message: writer.layout.message_path() }.write(self.format.name, &mut header);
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

impl ValueCodec for SchemaCodec {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn decode(&self, mut bytes: &[u8]) -> Result<Option<Vec<Value>>, String> {
        let reader = self.reader(&mut bytes)?;
        let datum = match &reader.shortcut {
            Some(shortcut) => shortcut.read(bytes)?,
            None => reader.layout.read(bytes)?,
        };
        Ok(match reader.to_columns.apply(datum)? {
            Value::Null => None,
            Value::Struct(values) if !is_bare(&self.format, &self.columns) => Some(values),
            bare => Some(vec![bare]),
        })
    }

    fn encode(&self, row: &[Value]) -> Result<Option<Vec<u8>>, String> {
        let datum = match row {
            [] => return Ok(None),
            [Value::Null] if is_bare(&self.format, &self.columns) => return Ok(None),
            [only] if is_bare(&self.format, &self.columns) => only.clone(),
            _ => Value::Struct(row.to_vec()),
        };
        self.write(&self.output, &self.to_output.apply(datum)?).map(Some)
    }

    fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String> {
        let writer = self.registered.as_ref().unwrap_or(&self.output);
        if self.format.name == FormatName::JsonSr {
            // The same digits must reach the columns, as in `new_reader`.
            return Ok([self.header(writer)?, json.as_bytes()].concat());
        }
        self.write(writer, &read_json(json.as_bytes(), writer.layout.shape(), Dialect::Envelope)?)
    }

    fn envelope_of_bytes(&self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let reader = self.reader(&mut bytes)?;
        write_json(&reader.layout.read(bytes)?, reader.layout.shape(), Dialect::Envelope, out);
        Ok(())
    }
}
