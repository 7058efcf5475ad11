//! Writes compact JSON, as ksqlDB's functions spell it.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use millrace_columns::{Value, text};
use millrace_plans::SqlType;

pub(super) fn value(content: &Value, ty: &SqlType, out: &mut String) {
    match (content, ty) {
        (Value::Null, _) => out.push_str("null"),
        (Value::String(content), _) => string(content, out),
        (Value::Bytes(bytes), _) => string(&BASE64_STANDARD.encode(bytes), out),
        (Value::Array(elements), SqlType::Array(ty)) => {
            array(elements, out, |element, out| value(element, ty, out));
        }
        (Value::Map(entries), SqlType::Map(key_type, ty)) => {
            let members = entries.iter().map(|(key, item)| (as_text(key, key_type), item));
            object(members, out, |item, out| value(item, ty, out));
        }
        (Value::Struct(items), SqlType::Struct(fields)) => {
            let members =
                fields.iter().zip(items).map(|(field, item)| (&field.name, (item, &field.ty)));
            object(members, out, |(item, ty), out| value(item, ty, out));
        }
        (Value::Double(number), _) if !number.is_finite() => string(&as_text(content, ty), out),
        (Value::Date(_) | Value::Time(_) | Value::Timestamp(_), _) => {
            string(&as_text(content, ty), out);
        }
        _ => text::write_value(content, ty, out),
    }
}

fn as_text(content: &Value, ty: &SqlType) -> String {
    let mut out = String::new();
    text::write_value(content, ty, &mut out);
    out
}

pub(super) fn array<X>(
    elements: impl IntoIterator<Item = X>,
    out: &mut String,
    write: impl Fn(X, &mut String),
) {
    sequence(['[', ']'], elements, out, write);
}

pub(super) fn object<X>(
    members: impl IntoIterator<Item = (impl AsRef<str>, X)>,
    out: &mut String,
    write: impl Fn(X, &mut String),
) {
    sequence(['{', '}'], members, out, |(key, item), out| {
        string(key.as_ref(), out);
        out.push(':');
        write(item, out);
    });
}

fn sequence<X>(
    [opening, closing]: [char; 2],
    items: impl IntoIterator<Item = X>,
    out: &mut String,
    write: impl Fn(X, &mut String),
) {
    out.push(opening);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(closing);
}

pub(super) fn string(content: &str, out: &mut String) {
    out.push('"');
    for c in content.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\x08' => out.push_str("\\b"),
            '\x0C' => out.push_str("\\f"),
            '\n' | '\r' | '\t' => out.extend(c.escape_default()),
            ..' ' => _ = write!(out, "\\u{:04X}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out.push('"');
}
