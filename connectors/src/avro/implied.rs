//! The Avro schema that ksqlDB registers for a SQL type.
//!
//! Names and attributes follow ksqlDB's, so that a consumer or a registry that knows its schema
//! takes ours for the same.

use std::collections::HashSet;

use millrace_plans::{Column, SqlType};
use serde_json::{Value as Json, json};

use crate::schema::shape::{bad_name, in_field, is_identifier, split_full_name};

const NAMESPACE: &str = "io.confluent.ksql.avro_schemas";

/// The schema of a datum of type `ty`, whose outermost record is called `full_name`.
pub(crate) fn implied_schema(ty: &SqlType, full_name: &str) -> Result<Json, String> {
    let (namespace, name) = split_full_name("AVRO", full_name)?;
    Writer { namespace, names: HashSet::new() }.required(ty, name)
}

/// The record's name where the SQL gives none. Keys of `PAGE_VIEWS` are `PageViewsKey`.
pub(crate) fn default_name(source: &str, is_key: bool) -> String {
    if !is_key {
        return format!("{NAMESPACE}.KsqlDataSourceSchema");
    }
    let mut name = String::new();
    for word in source.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()) {
        name += &word[..1].to_ascii_uppercase();
        name += &word[1..].to_ascii_lowercase();
    }
    let guard = if name.starts_with(|it: char| it.is_ascii_digit()) { "_" } else { "" };
    format!("{NAMESPACE}.{guard}{name}Key")
}

/// What a column is called in Avro, which has no `.` or `-` in its names.
pub(crate) fn field_name(column: &str) -> String {
    column.replace(['.', '-'], "_")
}

struct Writer<'a> {
    namespace: Option<&'a str>,
    /// The records defined so far.
    names: HashSet<String>,
}

impl Writer<'_> {
    /// `name` is for the record that `ty` may need: the path to it, joined with `_`.
    fn required(&mut self, ty: &SqlType, name: &str) -> Result<Json, String> {
        Ok(match ty {
            SqlType::Boolean => json!("boolean"),
            SqlType::Integer => json!("int"),
            SqlType::Bigint => json!("long"),
            SqlType::Double => json!("double"),
            SqlType::String => json!("string"),
            SqlType::Bytes => json!("bytes"),
            SqlType::Date => logical("int", "Date", "date"),
            SqlType::Time => logical("int", "Time", "time-millis"),
            SqlType::Timestamp => logical("long", "Timestamp", "timestamp-millis"),
            SqlType::Decimal { precision, scale } => {
                let mut schema = logical("bytes", "Decimal", "decimal");
                schema["scale"] = json!(scale);
                schema["precision"] = json!(precision);
                schema["connect.parameters"] =
                    crate::schema::decimal_parameters(*precision, *scale);
                schema
            }
            SqlType::Array(element) => {
                json!({"type": "array", "items": ["null", self.required(element, name)?]})
            }
            SqlType::Map(key, _) if **key != SqlType::String => {
                return Err(format!("AVRO needs the keys of a MAP to be STRING, not {key}"));
            }
            // An Avro map cannot have a null key, so Connect writes an array of entries.
            SqlType::Map(key, value) => {
                let (mut entry, full_name) = self.record(name);
                let value = self.field("value", value, &format!("{name}_MapValue"))?;
                entry["fields"] = json!([self.field("key", key, name)?, value]);
                entry["connect.internal.type"] = json!("MapEntry");
                json!({"type": "array", "items": entry, "connect.name": full_name})
            }
            SqlType::Struct(columns) => {
                let (mut record, full_name) = self.record(name);
                record["fields"] = Json::Array(self.fields(columns, name)?);
                record["connect.name"] = json!(full_name);
                record
            }
        })
    }

    /// The head of a record's definition, and its full name.
    fn record(&mut self, path: &str) -> (Json, String) {
        // Two paths can join to one name: `A_B` and `A`, `B`.
        let mut name = path.to_owned();
        while !self.names.insert(name.clone()) {
            name.push('_');
        }
        let mut record = json!({"type": "record", "name": name});
        let Some(namespace) = self.namespace else { return (record, name) };
        if self.names.len() == 1 {
            record["namespace"] = json!(namespace);
        }
        (record, format!("{namespace}.{name}"))
    }

    fn fields(&mut self, columns: &[Column], path: &str) -> Result<Vec<Json>, String> {
        let mut seen = HashSet::new();
        let field = |column: &Column| {
            let name = field_name(&column.name);
            if !is_identifier(&name) {
                return Err(bad_name("AVRO", &column.name));
            }
            if !seen.insert(name.clone()) {
                return Err(in_field(
                    &column.name,
                    &format!("AVRO would have two fields `{name}`"),
                ));
            }
            let field = self.field(&name, &column.ty, &format!("{path}_{name}"));
            field.map_err(|cause| in_field(&column.name, &cause))
        };
        columns.iter().map(field).collect()
    }

    fn field(&mut self, name: &str, ty: &SqlType, path: &str) -> Result<Json, String> {
        Ok(json!({"name": name, "type": ["null", self.required(ty, path)?], "default": null}))
    }
}

fn logical(base: &str, connect_name: &str, logical_type: &str) -> Json {
    json!({
        "type": base,
        "connect.version": 1,
        "connect.name": format!("org.apache.kafka.connect.data.{connect_name}"),
        "logicalType": logical_type,
    })
}
