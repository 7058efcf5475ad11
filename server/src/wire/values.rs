//! SQL values as a query's result spells them, which is not how the JSON format stores them:
//! dates and times are text here.

use std::fmt::Write;

use millrace_columns::{Value, text};
use millrace_plans::SqlType;

/// Appends `values` as a JSON array.
pub(crate) fn write_row<'a>(
    values: &[Value],
    types: impl Iterator<Item = &'a SqlType>,
    out: &mut String,
) {
    write_list(['[', ']'], values.iter().zip(types), out, |(value, ty), out| {
        write_value(value, ty, out);
    });
}

fn write_value(value: &Value, ty: &SqlType, out: &mut String) {
    match (value, ty) {
        (Value::String(string), _) => write_string(string, out),
        (Value::Array(elements), SqlType::Array(ty)) => {
            write_list(['[', ']'], elements, out, |element, out| write_value(element, ty, out));
        }
        (Value::Map(entries), SqlType::Map(key_type, value_type)) => {
            write_list(['{', '}'], entries, out, |(key, value), out| {
                let mut name = String::new();
                text::write_value(key, key_type, &mut name);
                write_member(&name, value, value_type, out);
            });
        }
        (Value::Struct(values), SqlType::Struct(fields)) => {
            write_list(['{', '}'], values.iter().zip(fields), out, |(value, field), out| {
                write_member(&field.name, value, &field.ty, out);
            });
        }
        _ if is_quoted(value) => {
            out.push('"');
            text::write_value(value, ty, out);
            out.push('"');
        }
        _ => text::write_value(value, ty, out),
    }
}

/// True for a value that JSON has no literal for, and whose text needs no escapes.
fn is_quoted(value: &Value) -> bool {
    match value {
        Value::Double(number) => !number.is_finite(),
        _ => {
            matches!(value, Value::Bytes(_) | Value::Date(_) | Value::Time(_) | Value::Timestamp(_))
        }
    }
}

fn write_member(name: &str, value: &Value, ty: &SqlType, out: &mut String) {
    write_string(name, out);
    out.push(':');
    write_value(value, ty, out);
}

fn write_string(string: &str, out: &mut String) {
    if string.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        _ = write!(out, "{}", serde_json::Value::from(string));
    } else {
        out.extend(["\"", string, "\""]);
    }
}

fn write_list<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(','));
        write(item, out);
    }
    out.push(close);
}
