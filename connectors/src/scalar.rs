//! One value from its text: the part of decoding that JSON, DELIMITED and CSV have in common.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{RoundingMode, ToPrimitive};
use millrace_columns::text::parse_double;
use millrace_plans::{SqlType, quote_name};

use crate::builder::ColumnBuilder;
use crate::number;
use crate::spelling::{Spelling, is_null};

/// Whose rules apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// ksqlDB's, to the letter.
    Topic,
    /// Those for files that people and spreadsheets save, which never lose a value in silence.
    File(Spelling),
}

pub(crate) const MILLIS_PER_DAY: i64 = 86_400_000;

/// The values of a type that is held as an integer.
#[inline]
pub(crate) fn integer_range(ty: &SqlType) -> RangeInclusive<i64> {
    match ty {
        SqlType::Integer | SqlType::Date => i32::MIN.into()..=i32::MAX.into(),
        SqlType::Time => 0..=MILLIS_PER_DAY - 1,
        _ => i64::MIN..=i64::MAX,
    }
}

/// Adds the value that `text` spells.
pub(crate) fn push_text(
    column: &mut ColumnBuilder,
    text: &str,
    dialect: Dialect,
) -> Result<(), String> {
    let Dialect::File(spelling) = dialect else { return push_exact(column, text) };
    let ty = column.ty();
    if *ty == SqlType::String {
        column.push_string(text);
        return Ok(());
    }
    let text = text.trim();
    if let Some(value) = spelling.moment(text, ty)? {
        column.push_integer(value);
        return Ok(());
    }
    match push_exact(column, &spelling.ungrouped(text, ty)) {
        Ok(()) => Ok(()),
        Err(_) if is_null(text) => {
            column.push_null();
            Ok(())
        }
        Err(cause) => match spelling.respell(text, ty)? {
            Some(plain) => push_exact(column, &plain),
            None => Err(cause),
        },
    }
}

fn push_exact(column: &mut ColumnBuilder, text: &str) -> Result<(), String> {
    let ty = column.ty();
    let invalid = || mismatch(&excerpt(text), ty);
    match ty {
        SqlType::String => column.push_string(text),
        SqlType::Boolean => column.push_boolean(text.parse().map_err(|_| invalid())?),
        SqlType::Integer | SqlType::Bigint | SqlType::Date | SqlType::Time | SqlType::Timestamp => {
            let value = text.parse().ok().filter(|value| integer_range(ty).contains(value));
            column.push_integer(value.ok_or_else(invalid)?);
        }
        SqlType::Double => column.push_double(parse_double(text).ok_or_else(invalid)?),
        SqlType::Decimal { precision, scale } => {
            match number::parse_unscaled(text, *precision, *scale) {
                Some(unscaled) => column.push_unscaled(unscaled),
                None => column.push_decimal(&number::parse_decimal(text)?)?,
            }
        }
        SqlType::Bytes => column.push_bytes(&decode_base64(text)?),
        SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_) => return Err(invalid()),
    }
    Ok(())
}

/// Adds the JSON number `text`. An integer column takes the whole part.
pub(crate) fn push_number(
    column: &mut ColumnBuilder,
    text: &str,
    dialect: Dialect,
) -> Result<(), String> {
    let ty = column.ty();
    match ty {
        SqlType::String | SqlType::Double | SqlType::Decimal { .. } => push_exact(column, text),
        SqlType::Integer | SqlType::Bigint | SqlType::Date | SqlType::Time | SqlType::Timestamp => {
            let value = match text.parse() {
                Ok(value) => Some(value),
                Err(_) => whole_part(text, dialect)?,
            };
            // Java narrows a number by dropping its high bits.
            let wraps = dialect == Dialect::Topic && *ty == SqlType::Integer;
            let value = value.map(|value| if wraps { i64::from(value as i32) } else { value });
            let value = value.filter(|value| integer_range(ty).contains(value));
            let out_of_range = || format!("{} is out of range for {ty}", excerpt(text));
            column.push_integer(value.ok_or_else(out_of_range)?);
            Ok(())
        }
        _ => Err(mismatch(&format!("the number {}", excerpt(text)), ty)),
    }
}

fn whole_part(text: &str, dialect: Dialect) -> Result<Option<i64>, String> {
    let whole = number::parse_decimal(text)?.with_scale_round(0, RoundingMode::Down);
    let (whole, _) = whole.into_bigint_and_scale();
    Ok(match dialect {
        Dialect::Topic => (whole & BigInt::from(u64::MAX)).to_u64().map(u64::cast_signed),
        Dialect::File(_) => whole.to_i64(),
    })
}

/// Reads base64, with or without its padding and MIME's line breaks.
pub(crate) fn decode_base64(text: &str) -> Result<Vec<u8>, String> {
    let engine = STANDARD_PAD_INDIFFERENT;
    let decoded = engine.decode(text).or_else(|_| engine.decode(text.replace(['\r', '\n'], "")));
    decoded.map_err(|_| format!("{} is not base64, which BYTES needs", excerpt(text)))
}

/// `bytes` as text, or where they stop being that.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, String> {
    // The quicker check cannot say where the fault is.
    simdutf8::basic::from_utf8(bytes)
        .or_else(|_| str::from_utf8(bytes))
        .map_err(|error| format!("byte {} is not valid UTF-8", error.valid_up_to() + 1))
}

/// The cause for finding `found` in a column of type `ty`.
pub(crate) fn mismatch(found: &str, ty: &SqlType) -> String {
    format!("{found} is not a valid {ty}")
}

/// `cause` with the column that it is about.
pub(crate) fn in_column(name: &str, cause: &str) -> String {
    format!("column {}: {cause}", quote_name(name))
}

/// The start of `text`, quoted and on one line, for a message.
pub(crate) fn excerpt(text: &str) -> String {
    const CHARACTERS: usize = 60;
    match text.char_indices().nth(CHARACTERS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
