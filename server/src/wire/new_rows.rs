//! The rows of `/inserts-stream`: JSON objects whose values are spelt as in a query's result.

use std::collections::HashSet;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::{BigDecimal, Zero};
use millrace_columns::{Value, text};
use millrace_engine::live::NewRow;
use millrace_plans::{ColumnRole, ROWTIME, Source, SqlType, quote_name};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// Far more than the longest DECIMAL, and few enough to parse at once.
const MAX_NUMBER_BYTES: usize = 32 << 10;

/// The row of `source` that one line stands for. As in ksqlDB, a field that is no column is ignored.
pub(crate) fn read_row(line: &[u8], source: &Source) -> Result<NewRow, String> {
    let Members(members) = serde_json::from_slice(line)
        .map_err(|why| format!("a row must be a JSON object: {why}"))?;
    let mut row = NewRow { values: vec![Value::Null; source.columns.len()], timestamp: None };
    for (name, json) in members {
        let name = fold_name(&name);
        let in_column = |why| format!("column {}: {why}", quote_name(&name));
        match source.columns.iter().zip(&mut row.values).find(|(column, _)| column.name == name) {
            Some((column, _))
                if matches!(column.role, ColumnRole::Headers | ColumnRole::Header(_)) =>
            {
                return Err(in_column("a header cannot be inserted into".to_owned()));
            }
            Some((column, value)) => {
                *value = read_value(json.get(), &column.ty).map_err(in_column)?
            }
            None if name == ROWTIME => {
                let millis = read_value(json.get(), &SqlType::Bigint).map_err(in_column)?;
                row.timestamp =
                    if let Value::Bigint(millis) = millis { Some(millis) } else { None };
            }
            None => {}
        }
    }
    Ok(row)
}

/// A name as SQL would read it: in upper case, unless it is quoted.
pub(crate) fn fold_name(name: &str) -> String {
    let unquote = |quote: &str| {
        Some(name.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote))
    };
    unquote("`").or_else(|| unquote("\"")).unwrap_or_else(|| name.to_uppercase())
}

/// Numbers stay text until their type is known, so a DECIMAL loses no digit.
fn read_value(json: &str, ty: &SqlType) -> Result<Value, String> {
    let mismatch = || format!("{} is not of type {ty}", &json[..json.floor_char_boundary(60)]);
    let members =
        || serde_json::from_str(json).map(|Members(members)| members).map_err(|_| mismatch());
    Ok(match ty {
        _ if json == "null" => Value::Null,
        SqlType::Array(element) => {
            let elements: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| mismatch())?;
            let values = elements.into_iter().map(|json| read_value(json.get(), element));
            Value::Array(values.collect::<Result<_, _>>()?)
        }
        SqlType::Map(key_type, value_type) => {
            let mut seen = HashSet::new();
            let entry = |(key, json): (String, &RawValue)| {
                let key = read_scalar(&key, key_type).ok_or_else(mismatch)?;
                let mut spelling = String::new();
                text::write_value(&key, key_type, &mut spelling);
                if !seen.insert(spelling) {
                    return Err("a map has the same key twice".to_owned());
                }
                Ok((key, read_value(json.get(), value_type)?))
            };
            Value::Map(members()?.into_iter().map(entry).collect::<Result<_, _>>()?)
        }
        SqlType::Struct(fields) => {
            let mut values = vec![Value::Null; fields.len()];
            for (name, json) in members()? {
                let place = |name: &str| fields.iter().position(|field| field.name == name);
                if let Some(index) = place(&name).or_else(|| place(&fold_name(&name))) {
                    values[index] = read_value(json.get(), &fields[index].ty)?;
                }
            }
            Value::Struct(values)
        }
        _ if json.starts_with(['[', '{']) => return Err(mismatch()),
        _ if json.starts_with('"') => {
            let text: String = serde_json::from_str(json).map_err(|_| mismatch())?;
            read_scalar(&text, ty).ok_or_else(mismatch)?
        }
        _ => read_scalar(json, ty).ok_or_else(mismatch)?,
    })
}

fn read_scalar(text: &str, ty: &SqlType) -> Option<Value> {
    Some(match ty {
        SqlType::Boolean => Value::Boolean(text.parse().ok()?),
        SqlType::Integer => Value::Integer(text.parse().ok()?),
        SqlType::Bigint => Value::Bigint(text.parse().ok()?),
        SqlType::Double => Value::Double(text::parse_double(text)?),
        SqlType::Decimal { precision, scale } => Value::Decimal(decimal(text, *precision, *scale)?),
        SqlType::String => Value::String(text.to_owned()),
        SqlType::Bytes => Value::Bytes(BASE64_STANDARD.decode(text).ok()?),
        SqlType::Date => Value::Date(text.parse().ok().or_else(|| text::parse_date(text))?),
        SqlType::Time => {
            let is_in_a_day =
                |millis: &i32| (0..text::MILLIS_PER_DAY).contains(&i64::from(*millis));
            Value::Time(text.parse().ok().filter(is_in_a_day).or_else(|| text::parse_time(text))?)
        }
        SqlType::Timestamp => {
            Value::Timestamp(text.parse().ok().or_else(|| text::parse_timestamp(text))?)
        }
        SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_) => return None,
    })
}

/// The number at `scale`, if that takes no rounding. It checks before it scales, since an exponent
/// can ask for any number of digits.
fn decimal(text: &str, precision: u32, scale: u32) -> Option<BigDecimal> {
    let number: BigDecimal =
        Some(text).filter(|text| text.len() <= MAX_NUMBER_BYTES)?.parse().ok()?;
    if number.is_zero() {
        return Some(BigDecimal::zero().with_scale(scale.into()));
    }
    let whole_digits = i128::from(number.digits()) - i128::from(number.fractional_digit_count());
    let fits = whole_digits <= i128::from(precision - scale)
        && number.normalized().fractional_digit_count() <= i64::from(scale);
    fits.then(|| number.with_scale(scale.into()))
}

/// An object's members in order, with their values unread.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(member) = object.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
