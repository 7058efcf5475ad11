//! The JSON Schema that ksqlDB registers for a SQL type.

use millrace_plans::SqlType;
use serde_json::{Map, Value as Json, json};

use super::CONNECT_TYPES;
use crate::schema::decimal_parameters;
use crate::schema::shape::in_field;

/// The schema of a datum of type `ty`. A bare column may be null; a row of columns may not.
pub(crate) fn implied_schema(ty: &SqlType, unwrapped: bool) -> Result<Json, String> {
    if unwrapped { nullable(ty) } else { required(ty) }
}

fn nullable(ty: &SqlType) -> Result<Json, String> {
    Ok(json!({"oneOf": [{"type": "null"}, required(ty)?]}))
}

fn required(ty: &SqlType) -> Result<Json, String> {
    let typed = |json: &str, connect: &str| json!({"type": json, "connect.type": connect});
    let logical = |json: &str, connect: &str, name: &str| {
        let title = format!("{CONNECT_TYPES}{name}");
        json!({"type": json, "title": title, "connect.version": 1, "connect.type": connect})
    };
    Ok(match ty {
        SqlType::Boolean => json!({"type": "boolean"}),
        SqlType::String => json!({"type": "string"}),
        SqlType::Integer => typed("integer", "int32"),
        SqlType::Bigint => typed("integer", "int64"),
        SqlType::Double => typed("number", "float64"),
        SqlType::Bytes => typed("string", "bytes"),
        SqlType::Date => logical("integer", "int32", "Date"),
        SqlType::Time => logical("integer", "int32", "Time"),
        SqlType::Timestamp => logical("integer", "int64", "Timestamp"),
        SqlType::Decimal { precision, scale } => {
            let mut schema = logical("number", "bytes", "Decimal");
            schema["connect.parameters"] = decimal_parameters(*precision, *scale);
            schema
        }
        SqlType::Array(element) => json!({"type": "array", "items": nullable(element)?}),
        SqlType::Map(key, _) if **key != SqlType::String => {
            return Err(format!("JSON_SR needs the keys of a MAP to be STRING, not {key}"));
        }
        // An object cannot have a null key, so Connect writes an array of entries.
        SqlType::Map(key, value) => {
            let entry = object([("key", &**key), ("value", &**value)])?;
            json!({"type": "array", "connect.type": "map", "items": entry})
        }
        SqlType::Struct(columns) => object(columns.iter().map(|it| (it.name.as_str(), &it.ty)))?,
    })
}

fn object<'a>(fields: impl IntoIterator<Item = (&'a str, &'a SqlType)>) -> Result<Json, String> {
    let mut properties = Map::new();
    for (index, (name, ty)) in fields.into_iter().enumerate() {
        let mut property = nullable(ty).map_err(|cause| in_field(name, &cause))?;
        property["connect.index"] = json!(index);
        properties.insert(name.to_owned(), property);
    }
    Ok(json!({"type": "object", "properties": properties}))
}
