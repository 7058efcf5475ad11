//! A datum as JSON: in envelopes, in JSON_SR records and in the defaults of schemas.
//!
//! Unions carry no tag, so reading one means finding the branch that the JSON fits.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::ToPrimitive;
use jiter::{Jiter, JiterError, Peek};
use millrace_columns::Value;
use millrace_columns::text::parse_double;
use millrace_plans::SqlType;

use super::coerce::{coerce_scalar, scalar_text};
use super::shape::{Field, Shape, decimal_value, entry_pair, find_field, in_field, map_value};
use crate::json::{write_double, write_string};
use crate::number::parse_decimal;

/// Where a piece of JSON belongs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Maps are objects, and every field is listed.
    Envelope,
    /// The JSON is what the schema describes.
    JsonSr,
    /// Bytes and decimals are strings with one character for each byte.
    AvroDefault,
}

/// Reads one JSON document as a datum of `shape`.
///
/// Names match in any case, unknown fields are dropped, and a number may come as a string.
pub(crate) fn read_json(json: &[u8], shape: &Shape, dialect: Dialect) -> Result<Value, String> {
    Reader::document(json, shape, dialect, false)
}

struct Reader<'a> {
    json: Jiter<'a>,
    dialect: Dialect,
    /// Takes nothing but an exact fit, as the first search for a union's branch does.
    strict: bool,
}

fn malformed(error: JiterError) -> String {
    format!("malformed JSON: {error}")
}

impl<'a> Reader<'a> {
    fn document(
        json: &'a [u8],
        shape: &Shape,
        dialect: Dialect,
        strict: bool,
    ) -> Result<Value, String> {
        let mut reader = Self { json: Jiter::new(json), dialect, strict };
        let value = reader.next(shape)?;
        reader.json.finish().map_err(malformed)?;
        Ok(value)
    }

    fn next(&mut self, shape: &Shape) -> Result<Value, String> {
        let peek = self.json.peek().map_err(malformed)?;
        self.value(peek, shape)
    }

    fn value(&mut self, peek: Peek, shape: &Shape) -> Result<Value, String> {
        match (peek, shape) {
            (Peek::Null, _) | (_, Shape::Unsupported(_)) => self.skip(peek).map(|_| Value::Null),
            (_, Shape::Scalar(ty)) => self.scalar(peek, ty),
            (_, Shape::Union(branches)) => self.union(peek, branches),
            (Peek::Object, Shape::Struct(fields)) => self.fields(fields),
            (Peek::Array, Shape::Array(element)) => self.elements(element).map(Value::Array),
            (Peek::Object, Shape::Map { key, value, .. }) => {
                self.entries(key, value).map(map_value)
            }
            (Peek::Array, Shape::Map { key, value, .. }) => {
                let (key, value) = (Shape::clone(key), Shape::clone(value));
                let entry = Shape::Struct(vec![Field::new("key", key), Field::new("value", value)]);
                let entries = self.elements(&entry)?.into_iter().map(entry_pair);
                entries.collect::<Result<_, _>>().map(map_value)
            }
            (Peek::Object, Shape::Array(element))
                if let Some((key, value)) = element.as_entry() =>
            {
                let entries = self.entries(key, value)?.into_iter();
                Ok(Value::Array(entries.map(|it| Value::Struct(vec![it.0, it.1])).collect()))
            }
            _ => Err(mismatch(&shape.describe(), &String::from_utf8_lossy(self.skip(peek)?))),
        }
    }

    /// Passes over a value and gives its text.
    fn skip(&mut self, peek: Peek) -> Result<&'a [u8], String> {
        let start = self.json.current_index();
        self.json.known_skip(peek).map_err(malformed)?;
        Ok(self.json.slice_to_current(start))
    }

    fn scalar(&mut self, peek: Peek, ty: &SqlType) -> Result<Value, String> {
        let textual = matches!(ty, SqlType::String | SqlType::Bytes);
        if peek != Peek::String {
            let text = str::from_utf8(self.skip(peek)?).map_err(|_| "the JSON is not UTF-8")?;
            let inexact = textual || (is_whole(ty) && text.contains(['.', 'e', 'E']));
            if *ty == SqlType::Bytes || (self.strict && inexact) {
                return Err(mismatch(&ty.to_string(), text));
            }
            return parse_scalar(text, ty);
        }
        let text = self.json.known_str().map_err(malformed)?;
        let bytes = || text.chars().map(|it| it as u8).collect::<Vec<_>>();
        match (ty, self.dialect) {
            (SqlType::Bytes, Dialect::AvroDefault) => Ok(Value::Bytes(bytes())),
            (SqlType::Decimal { scale, .. }, Dialect::AvroDefault) => {
                decimal_value(&bytes(), i64::from(*scale))
            }
            _ if self.strict && !textual => Err(mismatch(&ty.to_string(), text)),
            _ => parse_scalar(text, ty),
        }
    }

    fn union(&mut self, peek: Peek, branches: &[Field]) -> Result<Value, String> {
        let json = self.skip(peek)?;
        let passes: &[bool] = if self.strict { &[true] } else { &[true, false] };
        for &strict in passes {
            for (index, branch) in branches.iter().enumerate() {
                if let Ok(value) = Self::document(json, &branch.shape, self.dialect, strict)
                    && !value.is_null()
                {
                    let mut values = vec![Value::Null; branches.len()];
                    values[index] = value;
                    return Ok(Value::Struct(values));
                }
            }
        }
        Err(mismatch("a branch of the union", &String::from_utf8_lossy(json)))
    }

    fn fields(&mut self, fields: &[Field]) -> Result<Value, String> {
        let mut values: Vec<_> = fields.iter().map(|field| field.default.clone()).collect();
        let mut exactly_named = vec![false; fields.len()];
        let mut expected = 0;
        let mut key = self.json.known_object().map_err(malformed)?;
        while let Some(name) = key {
            let in_order = fields.get(expected).is_some_and(|field| field.name == name);
            let found = if in_order { Some(expected) } else { find_field(fields, name) };
            match found.map(|index| (index, fields[index].name == name)) {
                Some((index, exact)) if exact || !exactly_named[index] => {
                    let Field { name, shape, .. } = &fields[index];
                    values[index] = self.next(shape).map_err(|cause| in_field(name, &cause))?;
                    exactly_named[index] = exact;
                    expected = index + 1;
                }
                None if self.strict => return Err(in_field(name, "there is no such field")),
                _ => self.json.next_skip().map_err(malformed)?,
            }
            key = self.json.next_key().map_err(malformed)?;
        }
        Ok(Value::Struct(values))
    }

    fn elements(&mut self, element: &Shape) -> Result<Vec<Value>, String> {
        let mut values = Vec::new();
        let mut next = self.json.known_array().map_err(malformed)?;
        while let Some(peek) = next {
            values.push(self.value(peek, element)?);
            next = self.json.array_step().map_err(malformed)?;
        }
        Ok(values)
    }

    fn entries(&mut self, key: &Shape, value: &Shape) -> Result<Vec<(Value, Value)>, String> {
        let mut entries = Vec::new();
        let mut next = self.json.known_object().map_err(malformed)?;
        while let Some(text) = next {
            let key = match key {
                Shape::Scalar(ty) => parse_scalar(text, ty)?,
                nested => read_json(text.as_bytes(), nested, self.dialect)?,
            };
            entries.push((key, self.next(value)?));
            next = self.json.next_key().map_err(malformed)?;
        }
        Ok(entries)
    }
}

fn is_whole(ty: &SqlType) -> bool {
    use SqlType::*;
    matches!(ty, Integer | Bigint | Date | Time | Timestamp)
}

/// The scalar that `text` spells. A whole number loses its fraction.
fn parse_scalar(text: &str, ty: &SqlType) -> Result<Value, String> {
    let value = match ty {
        SqlType::String => Some(Value::String(text.to_owned())),
        SqlType::Boolean => text.parse().ok().map(Value::Boolean),
        SqlType::Bytes => BASE64_STANDARD.decode(text).ok().map(Value::Bytes),
        SqlType::Double => parse_double(text).map(Value::Double),
        SqlType::Decimal { .. } => parse_decimal(text.trim()).ok().map(Value::Decimal),
        _ => (text.parse().ok())
            .or_else(|| parse_decimal(text.trim()).ok()?.with_scale(0).to_i64())
            .map(Value::Bigint),
    };
    coerce_scalar(value.ok_or_else(|| mismatch(&ty.to_string(), text))?, ty)
}

fn mismatch(expected: &str, found: &str) -> String {
    const SHOWN: usize = 40;
    match found.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("expected {expected}, found `{}...`", &found[..end]),
        None => format!("expected {expected}, found `{found}`"),
    }
}

/// Appends the JSON of a datum of `shape`.
pub(crate) fn write_json(value: &Value, shape: &Shape, dialect: Dialect, out: &mut Vec<u8>) {
    match (value, shape) {
        (Value::Null, _) | (_, Shape::Unsupported(_)) => out.extend_from_slice(b"null"),
        (Value::Array(values), Shape::Array(element)) => {
            write_list(*b"[]", values, out, |value, out| write_json(value, element, dialect, out));
        }
        (Value::Map(entries), Shape::Map { key, value, as_entries: true })
            if dialect == Dialect::JsonSr =>
        {
            write_list(*b"[]", entries, out, |entry, out| {
                out.extend_from_slice(b"{\"key\":");
                write_json(&entry.0, key, dialect, out);
                out.extend_from_slice(b",\"value\":");
                write_json(&entry.1, value, dialect, out);
                out.push(b'}');
            });
        }
        (Value::Map(entries), Shape::Map { key, value, .. }) => {
            write_list(*b"{}", entries, out, |entry, out| {
                let mut text = Vec::new();
                write_json(&entry.0, key, dialect, &mut text);
                if text.starts_with(b"\"") {
                    out.append(&mut text);
                } else {
                    write_string(&String::from_utf8_lossy(&text), out);
                }
                out.push(b':');
                write_json(&entry.1, value, dialect, out);
            });
        }
        (Value::Struct(values), Shape::Struct(fields)) => {
            let written = values.iter().zip(fields).filter(|(value, field)| {
                !(dialect == Dialect::JsonSr && field.omits_null && value.is_null())
            });
            write_list(*b"{}", written, out, |(value, field), out| {
                write_string(&field.name, out);
                out.push(b':');
                write_json(value, &field.shape, dialect, out);
            });
        }
        (Value::Struct(values), Shape::Union(branches)) => {
            match values.iter().zip(branches).find(|(value, _)| !value.is_null()) {
                Some((value, branch)) => write_json(value, &branch.shape, dialect, out),
                None => out.extend_from_slice(b"null"),
            }
        }
        (Value::String(text), _) => write_string(text, out),
        (Value::Bytes(bytes), _) => write_string(&BASE64_STANDARD.encode(bytes), out),
        (Value::Double(number), _) => write_double(*number, out),
        (scalar, _) => {
            let text = scalar_text(scalar).expect("a datum has the shape of its schema");
            out.extend_from_slice(text.as_bytes());
        }
    }
}

fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}
