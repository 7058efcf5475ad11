//! What AVRO, JSON_SR, PROTOBUF and PROTOBUF_NOSR have in common.
//!
//! Each format does two things: it writes the schema that some columns imply, and it parses a
//! schema into a [`Layout`]. The rest is here and is the same for all: inference, the checks of
//! the compiler, coercion to the columns, envelopes and Confluent's framing.

pub(crate) mod codec;
pub(crate) mod coerce;
pub(crate) mod datum;
pub(crate) mod shape;
mod store;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod wire;

use millrace_columns::Value;
use millrace_plans::{
    Column, ColumnRole, Format, FormatName, RegisteredSchema, Source, SourceColumn, SqlType,
    quote_name,
};
use serde_json::{Value as Json, json};

use self::coerce::Coercion;
use self::shape::Shape;
pub use self::store::{LocalSchemas, SchemaStore, StoredSchema, subject};
use crate::avro::{self, AvroLayout};
use crate::builder::ColumnBuilder;
use crate::codec::Presence;
use crate::json_schema::{self, JsonLayout};
use crate::protobuf::{self, Choice, ProtobufLayout};

/// A parsed schema: the shape of its data, and the bytes of a datum, without any header.
pub(crate) trait Layout: Send + Sync {
    fn shape(&self) -> &Shape;

    fn read(&self, bytes: &[u8]) -> Result<Value, String>;

    /// Reads a record of several columns straight into their `row`, if the format has a way that
    /// is faster than [`Self::read`].
    fn read_columns(
        &self,
        _bytes: &[u8],
        _coercion: &Coercion,
        _row: usize,
        _columns: &mut [ColumnBuilder],
    ) -> Option<Result<Presence, String>> {
        None
    }

    /// Appends `datum`, which has this layout's shape.
    fn write(&self, datum: &Value, out: &mut Vec<u8>) -> Result<(), String>;

    /// Where the header says that the datum's type is within its schema.
    fn message_path(&self) -> Vec<usize> {
        Vec::new()
    }
}

/// The language of a format's schemas, if it has them: AVRO, JSON_SR or PROTOBUF.
fn schema_language(format: FormatName) -> Option<FormatName> {
    match format {
        FormatName::Avro | FormatName::JsonSr | FormatName::Protobuf => Some(format),
        FormatName::ProtobufNosr => Some(FormatName::Protobuf),
        FormatName::Json | FormatName::Delimited | FormatName::Kafka | FormatName::None => None,
    }
}

/// The columns that `format.schema` describes, with names in the schema's own case.
///
/// If `format.unwrapped`, the whole schema is the type of one column, which has no name.
pub fn infer_columns(format: &Format) -> Result<Vec<Column>, String> {
    let schema = format.schema.as_ref().ok_or("there is no schema to take the columns from")?;
    let ty = named_layout(format, schema)?.shape().sql_type()?;
    match ty {
        _ if ty.to_string().parse::<SqlType>().is_err() => Err("it is nested too deeply".into()),
        ty if format.unwrapped => Ok(vec![Column::new("", ty)]),
        SqlType::Struct(columns) => Ok(columns),
        ty => Err(format!(
            "the schema describes one {ty} and not a record; set WRAP_SINGLE_VALUE=false to read \
             it as one column"
        )),
    }
}

/// Checks that a schema pinned by id starts with the columns, in order. It may have more fields.
pub(crate) fn check_pinned_schema(format: &Format, columns: &[Column]) -> Result<(), String> {
    if pinned(format).is_none() {
        return Ok(());
    }
    let fields = infer_columns(format)?;
    for (index, column) in columns.iter().enumerate() {
        match fields.get(index) {
            Some(field) if field.ty == column.ty && (format.unwrapped || field == column) => {}
            Some(field) if format.unwrapped => {
                return Err(format!("column {column} does not match the schema's {}", field.ty));
            }
            Some(field) => {
                let place = index + 1;
                return Err(format!(
                    "column {column} does not match field {place} of the schema, {field}"
                ));
            }
            None => {
                return Err(format!("the schema has no field for {}", quote_name(&column.name)));
            }
        }
    }
    Ok(())
}

/// The schema that a registry holds for a source's keys or values: JSON for Avro and JSON Schema,
/// a string for Protobuf, and nothing for the formats without schemas.
pub fn schema_of(source: &Source, is_key: bool) -> Option<Json> {
    let format = if is_key { &source.key_format } else { &source.value_format };
    let language = schema_language(format.name)?;
    let columns = part_columns(source, is_key);
    let text = match &format.schema {
        Some(schema) => schema.text.clone(),
        None if columns.is_empty() => return None,
        None => implied_schema(format, &columns, &source.name, is_key).ok()?.text,
    };
    match language {
        FormatName::Protobuf => Some(Json::String(text)),
        _ => serde_json::from_str(&text).ok(),
    }
}

/// The schema that the keys or values of `source` are written with.
pub fn written_schema(source: &Source, is_key: bool) -> Result<StoredSchema, String> {
    let format = if is_key { &source.key_format } else { &source.value_format };
    let schema = match pinned(format) {
        Some(schema) => schema.clone(),
        None => implied_schema(format, &part_columns(source, is_key), &source.name, is_key)?,
    };
    Ok(StoredSchema { format: format.name, schema })
}

fn part_columns(source: &Source, is_key: bool) -> Vec<Column> {
    let in_part =
        |it: &&SourceColumn| if is_key { it.is_key() } else { it.role == ColumnRole::Value };
    source.columns.iter().filter(in_part).map(SourceColumn::column).collect()
}

/// The schema that the SQL chose by id. One without an id only supplied the columns: as in
/// ksqlDB, writing does not use it.
fn pinned(format: &Format) -> Option<&RegisteredSchema> {
    format.schema.as_ref().filter(|schema| schema.id.is_some())
}

/// The type of a whole key or value.
fn datum_type(format: &Format, columns: &[Column]) -> SqlType {
    match columns {
        [only] if is_bare(format, columns) => only.ty.clone(),
        _ => SqlType::Struct(columns.to_vec()),
    }
}

fn is_bare(format: &Format, columns: &[Column]) -> bool {
    let always_wrapped = schema_language(format.name) == Some(FormatName::Protobuf);
    format.unwrapped && columns.len() == 1 && !always_wrapped
}

/// The schema that ksqlDB registers for these columns of the source called `source`.
fn implied_schema(
    format: &Format,
    columns: &[Column],
    source: &str,
    is_key: bool,
) -> Result<RegisteredSchema, String> {
    let ty = datum_type(format, columns);
    let text = match format.name {
        FormatName::Avro => {
            let name =
                format.full_name.clone().unwrap_or_else(|| avro::default_name(source, is_key));
            avro::implied_schema(&ty, &name)?.to_string()
        }
        FormatName::JsonSr => {
            json_schema::implied_schema(&ty, is_bare(format, columns))?.to_string()
        }
        _ => protobuf::implied_schema(columns, format)?,
    };
    Ok(RegisteredSchema { id: None, text, references: Vec::new() })
}

fn layout(
    format: FormatName,
    schema: &RegisteredSchema,
    message: Choice,
) -> Result<Box<dyn Layout>, String> {
    Ok(match schema_language(format) {
        Some(FormatName::Avro) => Box::new(AvroLayout::new(schema)?),
        Some(FormatName::JsonSr) => Box::new(JsonLayout::new(schema)?),
        Some(_) => Box::new(ProtobufLayout::new(schema, message)?),
        None => return Err(format!("{} has no schemas", format.as_str())),
    })
}

/// The layout of the message that `format` names, or of the first.
fn named_layout(format: &Format, schema: &RegisteredSchema) -> Result<Box<dyn Layout>, String> {
    layout(format.name, schema, Choice::Named(format.full_name.as_deref()))
}

/// Connect's `connect.parameters` of a decimal.
pub(crate) fn decimal_parameters(precision: u32, scale: u32) -> Json {
    json!({"scale": scale.to_string(), "connect.decimal.precision": precision.to_string()})
}
