//! The Protobuf schema that ksqlDB registers for some columns, laid out as Confluent prints it.

use std::collections::BTreeSet;

use millrace_plans::{Column, Format, ProtobufNulls, SqlType};

use crate::schema::shape::{bad_name, in_field, is_identifier, split_full_name};

/// The text of a schema whose one message has a field for each of `columns`.
pub(crate) fn implied_schema(columns: &[Column], format: &Format) -> Result<String, String> {
    let mut writer = Writer { nulls: format.nullable, imports: BTreeSet::new(), unnamed: 0 };
    let full_name = format.full_name.clone().unwrap_or_else(|| writer.next_name());
    let (package, name) = split_full_name("PROTOBUF", &full_name)?;
    let message = writer.message(name, columns)?;

    let mut text = String::from("syntax = \"proto3\";\n");
    text.extend(package.map(|package| format!("package {package};\n")));
    if !writer.imports.is_empty() {
        text.push('\n');
        text.extend(writer.imports.iter().map(|file| format!("import \"{file}\";\n")));
    }
    Ok(format!("{text}\n{message}"))
}

struct Writer {
    nulls: Option<ProtobufNulls>,
    imports: BTreeSet<&'static str>,
    /// How many messages have been given a made-up name.
    unnamed: usize,
}

impl Writer {
    fn next_name(&mut self) -> String {
        self.unnamed += 1;
        format!("ConnectDefault{}", self.unnamed)
    }

    fn message(&mut self, name: &str, columns: &[Column]) -> Result<String, String> {
        let (mut fields, mut nested) = (String::new(), String::new());
        for (index, Column { name, ty }) in columns.iter().enumerate() {
            if !is_identifier(name) {
                return Err(bad_name("PROTOBUF", name));
            }
            let (label, element) = match ty {
                SqlType::Array(element) => ("repeated ", &**element),
                SqlType::Map(..) => ("repeated ", ty),
                _ if self.nulls == Some(ProtobufNulls::Optional) => ("optional ", ty),
                _ => ("", ty),
            };
            let type_name = match (ty, element) {
                (SqlType::Array(_), SqlType::Array(_) | SqlType::Map(..)) => Err(format!(
                    "PROTOBUF cannot hold {ty}: put the inner ARRAY or MAP in a STRUCT"
                )),
                _ => self.type_name(element, &mut nested),
            };
            let type_name = type_name.map_err(|cause| in_field(name, &cause))?;
            fields += &format!("{label}{type_name} {name} = {}{};\n", index + 1, options(element));
        }
        let gap = if nested.is_empty() { "" } else { "\n" };
        let indent = |line: &str| format!("{}{line}\n", if line.is_empty() { "" } else { "  " });
        let body: String = format!("{fields}{gap}{nested}").lines().map(indent).collect();
        Ok(format!("message {name} {{\n{body}}}\n"))
    }

    /// The type of a field, or of its elements. A message that it needs is added to `nested`.
    fn type_name(&mut self, ty: &SqlType, nested: &mut String) -> Result<String, String> {
        let wrapped = self.nulls == Some(ProtobufNulls::Wrapper);
        let scalar = |plain, wrapper| match wrapped {
            true => (wrapper, Some("google/protobuf/wrappers.proto")),
            false => (plain, None),
        };
        let (name, import) = match ty {
            SqlType::Boolean => scalar("bool", "google.protobuf.BoolValue"),
            SqlType::Integer => scalar("int32", "google.protobuf.Int32Value"),
            SqlType::Bigint => scalar("int64", "google.protobuf.Int64Value"),
            SqlType::Double => scalar("double", "google.protobuf.DoubleValue"),
            SqlType::String => scalar("string", "google.protobuf.StringValue"),
            SqlType::Bytes => scalar("bytes", "google.protobuf.BytesValue"),
            SqlType::Decimal { .. } => {
                ("confluent.type.Decimal", Some("confluent/type/decimal.proto"))
            }
            SqlType::Date => ("google.type.Date", Some("google/type/date.proto")),
            SqlType::Time => ("google.type.TimeOfDay", Some("google/type/timeofday.proto")),
            SqlType::Timestamp => {
                ("google.protobuf.Timestamp", Some("google/protobuf/timestamp.proto"))
            }
            SqlType::Struct(columns) => {
                let name = self.next_name();
                *nested += &self.message(&name, columns)?;
                return Ok(name);
            }
            SqlType::Map(key, value) => {
                let name = self.next_name() + "Entry";
                let (key, value) = (SqlType::clone(key), SqlType::clone(value));
                let entry = [Column::new("key", key), Column::new("value", value)];
                *nested += &self.message(&name, &entry)?;
                return Ok(name);
            }
            SqlType::Array(_) => unreachable!("an array is a label of its element"),
        };
        self.imports.extend(import);
        Ok(name.to_owned())
    }
}

fn options(ty: &SqlType) -> String {
    let SqlType::Decimal { precision, scale } = ty else { return String::new() };
    let parameter =
        |key, value| format!("    {{\n      value: \"{value}\",\n      key: \"{key}\"\n    }}");
    let (precision, scale) = (parameter("precision", precision), parameter("scale", scale));
    format!(" [(confluent.field_meta) = {{\n  params: [\n{precision},\n{scale}\n  ]\n}}]")
}
