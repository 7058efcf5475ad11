//! CAST: which conversions exist, and what they do.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray};
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, ToPrimitive};
use millrace_columns::text::{self, MILLIS_PER_DAY};
use millrace_columns::{Value, decimal_column, null_column, struct_column};
use millrace_plans::{SqlType, find_column};

use crate::decimal::{self, Shape, divide_rounding, power_of_ten};
use crate::declare::text_column;
use crate::eval::{Elements, Rows, mask_nulls};
use crate::operators::distinct_keys;

/// True if `CAST` converts the one type to the other.
pub fn can_cast(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    match (from, to) {
        _ if from == to => true,
        (Bytes, _) | (_, Bytes) => false,
        (_, String) | (Date, Timestamp) | (Timestamp, Date | Time) => true,
        (String, _) => !to.is_nested(),
        (Array(from), Array(to)) => can_cast(from, to),
        (Map(from_key, from), Map(to_key, to)) => can_cast(from_key, to_key) && can_cast(from, to),
        (Struct(from), Struct(to)) => to.iter().all(|to| {
            find_column(from, &to.name).ok().is_none_or(|(_, from)| can_cast(&from.ty, &to.ty))
        }),
        _ => from.is_numeric() && to.is_numeric(),
    }
}

/// False if every value of the one type converts to the other.
pub fn cast_can_fail(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::*;
    match (from, to) {
        _ if from == to => false,
        (_, String | Boolean) => false,
        (String, _) | (Double, Decimal { .. }) | (Timestamp, Date) => true,
        (_, Decimal { .. }) => Shape::of(from).union(Shape::of(to)) != Shape::of(to),
        _ => from.is_nested(),
    }
}

/// Converts a column between types that [`can_cast`] allows.
pub(crate) fn cast(
    column: &ArrayRef,
    from: &SqlType,
    to: &SqlType,
    rows: &mut Rows<'_>,
) -> ArrayRef {
    use SqlType::*;
    let is_narrow = |ty| Shape::of(ty).is_narrow();
    match (from, to) {
        _ if from == to => column.clone(),
        (Integer, Bigint) => convert::<Int32Type, Int64Type>(column, i64::from),
        (Integer, Double) => convert::<Int32Type, Float64Type>(column, f64::from),
        (Bigint, Integer) => convert::<Int64Type, Int32Type>(column, |value| value as i32),
        (Bigint, Double) => convert::<Int64Type, Float64Type>(column, |value| value as f64),
        (Double, Integer) => convert::<Float64Type, Int32Type>(column, |value| value as i32),
        (Double, Bigint) => convert::<Float64Type, Int64Type>(column, |value| value as i64),
        (Date, Timestamp) => {
            convert::<Int32Type, Int64Type>(column, |days| i64::from(days) * MILLIS_PER_DAY)
        }
        (Timestamp, Time) => {
            convert::<Int64Type, Int32Type>(column, |at| at.rem_euclid(MILLIS_PER_DAY) as i32)
        }
        (Timestamp, Date) => Arc::new(checked::<Int64Type, Int32Type>(column, rows, |at| {
            (at.div_euclid(MILLIS_PER_DAY).try_into())
                .map_err(|_| "the DATE is out of range".into())
        })),
        (Integer | Bigint | Decimal { .. }, Decimal { .. }) if is_narrow(from) && is_narrow(to) => {
            rescale(column, from, Shape::of(to), rows)
        }
        (Decimal { scale, .. }, Integer | Bigint | Double) if is_narrow(from) => {
            let unit = power_of_ten(*scale);
            match to {
                Integer => convert::<Decimal128Type, Int32Type>(column, |n| (n / unit) as i32),
                Bigint => convert::<Decimal128Type, Int64Type>(column, |n| (n / unit) as i64),
                _ => convert::<Decimal128Type, Float64Type>(column, |n| to_double(n, *scale, unit)),
            }
        }
        (_, String) => to_text(column, from, rows),
        (String, Boolean | Integer | Bigint | Double | Date | Time | Timestamp) => {
            from_text(column, to, rows)
        }
        (Array(from), Array(to)) => {
            let elements = Elements::of(column, rows);
            let cast = |rows: &mut Rows<'_>| cast(&elements.values, from, to, rows);
            elements.with_values(rows.for_elements(&elements.parents, cast))
        }
        (Map(from_key, from), Map(to_key, to)) => {
            let elements = Elements::of(column, rows);
            let entries = rows.for_elements(&elements.parents, |rows| {
                let keys = cast(&elements.entries()[0], from_key, to_key, rows);
                vec![keys, cast(&elements.entries()[1], from, to, rows)]
            });
            let maps = elements.with_values(struct_column(elements.parents.len(), entries, None));
            if from_key == to_key { maps } else { distinct_keys(&maps, to_key, rows, |_, _| {}) }
        }
        (Struct(from), Struct(to)) => {
            let fields = to.iter().map(|to| match find_column(from, &to.name) {
                Ok((index, from)) => {
                    let field = mask_nulls(column.as_struct().column(index), column.nulls());
                    cast(&field, &from.ty, &to.ty, rows)
                }
                Err(_) => null_column(&to.ty, column.len()),
            });
            struct_column(column.len(), fields.collect(), column.nulls().cloned())
        }
        _ => {
            let values: Vec<_> = (0..rows.len())
                .map(|row| attempt(column, rows, row, || exactly(Value::at(column, from, row), to)))
                .map(Option::unwrap_or_default)
                .collect();
            Value::column(to, &values)
        }
    }
}

fn convert<From: ArrowPrimitiveType, To: ArrowPrimitiveType>(
    column: &ArrayRef,
    f: impl Fn(From::Native) -> To::Native,
) -> ArrayRef {
    Arc::new(column.as_primitive::<From>().unary::<_, To>(f))
}

/// The result of `f` for a row that is live and not NULL. An error fails the row.
#[inline]
fn attempt<R>(
    column: &ArrayRef,
    rows: &mut Rows<'_>,
    row: usize,
    f: impl FnOnce() -> Result<R, String>,
) -> Option<R> {
    let is_wanted = rows.is_live(row) && column.is_valid(row);
    is_wanted.then(f)?.map_err(|cause| rows.fail(row, cause)).ok()
}

fn checked<From: ArrowPrimitiveType, To: ArrowPrimitiveType>(
    column: &ArrayRef,
    rows: &mut Rows<'_>,
    f: impl Fn(From::Native) -> Result<To::Native, String>,
) -> PrimitiveArray<To> {
    let values = column.as_primitive::<From>().values().iter().enumerate();
    let results = values.map(|(row, value)| {
        f(*value)
            .unwrap_or_else(|cause| attempt(column, rows, row, || Err(cause)).unwrap_or_default())
    });
    PrimitiveArray::new(results.collect(), column.nulls().cloned())
}

/// Converts integers or narrow decimals to narrow decimals.
fn rescale(column: &ArrayRef, ty: &SqlType, to: Shape, rows: &mut Rows<'_>) -> ArrayRef {
    let from = Shape::of(ty);
    let unscaled = match ty {
        SqlType::Integer => decimal_column(column.as_primitive::<Int32Type>().unary(i128::from)),
        SqlType::Bigint => decimal_column(column.as_primitive::<Int64Type>().unary(i128::from)),
        _ => column.clone(),
    };
    let factor = power_of_ten(to.scale.abs_diff(from.scale));
    if from.union(to) == to {
        let scale_up = |n: i128| n.wrapping_mul(factor);
        let numbers = unscaled.as_primitive::<Decimal128Type>();
        return if factor == 1 { unscaled } else { decimal_column(numbers.unary(scale_up)) };
    }
    let limit = power_of_ten(to.precision).unsigned_abs();
    decimal_column(checked::<Decimal128Type, _>(&unscaled, rows, |n| {
        let scaled = match to.scale >= from.scale {
            true => n.checked_mul(factor),
            false => Some(divide_rounding(n, factor)),
        };
        (scaled.filter(|scaled| scaled.unsigned_abs() < limit))
            .ok_or_else(|| decimal::overflow(BigDecimal::new(n.into(), from.scale.into()), to))
    }))
}

/// The double nearest to `unscaled / unit`, where `unit` is ten to the `scale`.
#[inline]
fn to_double(unscaled: i128, scale: u32, unit: i128) -> f64 {
    // Both are exact as doubles within these bounds, so their quotient is rounded only once.
    if unscaled.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 18 {
        return unscaled as i64 as f64 / unit as i64 as f64;
    }
    format!("{unscaled}e-{scale}").parse().unwrap_or(f64::NAN)
}

/// The conversions between numbers that need arbitrary precision.
fn exactly(value: Value, to: &SqlType) -> Result<Value, String> {
    let number = match value {
        Value::Integer(value) => BigDecimal::from(value),
        Value::Bigint(value) => BigDecimal::from(value),
        Value::Decimal(number) => number,
        // The shortest digits that mean this double, which is how a user thinks of it.
        Value::Double(value) => parse_decimal(&format!("{value:e}"), to)?,
        Value::String(text) => parse_decimal(text::trim(&text), to)?,
        other => unreachable!("{other:?} cannot be cast to {to}"),
    };
    let low_bits = || {
        let whole = number.with_scale(0).into_bigint_and_scale().0;
        (whole & BigInt::from(u64::MAX)).to_u64().unwrap_or_default()
    };
    Ok(match to {
        SqlType::Integer => Value::Integer(low_bits() as i32),
        SqlType::Bigint => Value::Bigint(low_bits() as i64),
        SqlType::Double => Value::Double(number.to_plain_string().parse().unwrap_or(f64::NAN)),
        _ => Value::Decimal(decimal::fit(&number, Shape::of(to))?),
    })
}

fn parse_decimal(text: &str, to: &SqlType) -> Result<BigDecimal, String> {
    // Parsing takes quadratic time, and also allows underscores, which SQL does not.
    let is_plausible = text.len() <= 100_000 && !text.contains('_');
    is_plausible.then(|| text.parse().ok()).flatten().ok_or_else(|| unreadable(text, to))
}

fn unreadable(text: &str, to: &SqlType) -> String {
    let shown = &text[..text.floor_char_boundary(80)];
    format!("'{shown}{}' is not a valid {to}", if shown.len() < text.len() { "…" } else { "" })
}

fn to_text(column: &ArrayRef, from: &SqlType, rows: &mut Rows<'_>) -> ArrayRef {
    let narrow_decimals = column.as_primitive_opt::<Decimal128Type>();
    text_column(rows, |row, out| {
        match narrow_decimals {
            Some(numbers) => text::write_decimal(numbers.value(row), Shape::of(from).scale, out),
            None => text::write_value(&Value::at(column, from, row), from, out),
        }
        column.is_valid(row)
    })
}

fn from_text(column: &ArrayRef, to: &SqlType, rows: &mut Rows<'_>) -> ArrayRef {
    fn parsed<'a, R>(
        column: &'a ArrayRef,
        to: &'a SqlType,
        rows: &'a mut Rows<'_>,
        parse: fn(&str) -> Option<R>,
    ) -> Vec<Option<R>> {
        let texts = column.as_string_view();
        let parse = |text| parse(text::trim(text)).ok_or_else(|| unreadable(text, to));
        (0..rows.len()).map(|row| attempt(column, rows, row, || parse(texts.value(row)))).collect()
    }
    let mut ints = |parse| PrimitiveArray::<Int32Type>::from(parsed(column, to, rows, parse));
    match to {
        SqlType::Integer => Arc::new(ints(|text| text.parse().ok())),
        SqlType::Date => Arc::new(ints(text::parse_date)),
        SqlType::Time => Arc::new(ints(text::parse_time)),
        SqlType::Bigint | SqlType::Timestamp => {
            let parse = match to {
                SqlType::Bigint => |text: &str| text.parse().ok(),
                _ => text::parse_timestamp,
            };
            Arc::new(PrimitiveArray::<Int64Type>::from(parsed(column, to, rows, parse)))
        }
        SqlType::Double => Arc::new(PrimitiveArray::<Float64Type>::from(parsed(
            column,
            to,
            rows,
            text::parse_double,
        ))),
        _ => {
            let parse = |text: &str| Some(parse_boolean(text) == Some(true));
            Arc::new(BooleanArray::from(parsed(column, to, rows, parse)))
        }
    }
}

/// Reads any leading part of `true`, `yes`, `false` or `no`, in any case.
pub fn parse_boolean(text: &str) -> Option<bool> {
    let begins = |word: &str| word.get(..text.len()).is_some_and(|s| s.eq_ignore_ascii_case(text));
    let words = [("true", true), ("yes", true), ("false", false), ("no", false)];
    words.into_iter().find(|(word, _)| !text.is_empty() && begins(word)).map(|(_, value)| value)
}
