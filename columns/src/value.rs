//! One SQL value, for the code that is too rare or too nested to write a column at a time.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, BooleanArray, Float64Array, Int32Array, Int64Array,
    StringViewArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use millrace_plans::{Literal, SqlType};

use crate::{NARROW_DECIMAL_DIGITS, decimal_column, list_column, struct_column};

/// A value of the [`SqlType`] of the same name, or NULL.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the variants mirror SqlType")]
pub enum Value {
    #[default]
    Null,
    Boolean(bool),
    Integer(i32),
    Bigint(i64),
    Double(f64),
    Decimal(BigDecimal),
    String(String),
    Bytes(Vec<u8>),
    Date(i32),
    Time(i32),
    Timestamp(i64),
    Array(Vec<Value>),
    /// Entries in their order of insertion, with distinct keys.
    Map(Vec<(Value, Value)>),
    /// Fields in the order of the type.
    Struct(Vec<Value>),
}

impl Value {
    /// True for NULL.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The value at `row` of a column of type `ty`.
    pub fn at(column: &dyn Array, ty: &SqlType, row: usize) -> Self {
        if column.is_null(row) {
            return Self::Null;
        }
        let int = || column.as_primitive::<Int32Type>().value(row);
        let long = || column.as_primitive::<Int64Type>().value(row);
        let elements = || {
            let list = column.as_list::<i32>();
            let offsets = list.value_offsets();
            (list.values(), offsets[row] as usize..offsets[row + 1] as usize)
        };
        match ty {
            SqlType::Boolean => Self::Boolean(column.as_boolean().value(row)),
            SqlType::Integer => Self::Integer(int()),
            SqlType::Date => Self::Date(int()),
            SqlType::Time => Self::Time(int()),
            SqlType::Bigint => Self::Bigint(long()),
            SqlType::Timestamp => Self::Timestamp(long()),
            SqlType::Double => Self::Double(column.as_primitive::<Float64Type>().value(row)),
            SqlType::Decimal { precision, scale } => {
                let unscaled = if *precision <= NARROW_DECIMAL_DIGITS {
                    column.as_primitive::<Decimal128Type>().value(row).into()
                } else {
                    BigInt::from_signed_bytes_be(column.as_binary_view().value(row))
                };
                Self::Decimal(BigDecimal::new(unscaled, i64::from(*scale)))
            }
            SqlType::String => Self::String(column.as_string_view().value(row).to_owned()),
            SqlType::Bytes => Self::Bytes(column.as_binary_view().value(row).to_vec()),
            SqlType::Array(element) => {
                let (values, range) = elements();
                Self::Array(range.map(|index| Self::at(values, element, index)).collect())
            }
            SqlType::Map(key, value) => {
                let (entries, range) = elements();
                let (keys, values) = (entries.as_struct().column(0), entries.as_struct().column(1));
                let entry = |index| (Self::at(keys, key, index), Self::at(values, value, index));
                Self::Map(range.map(entry).collect())
            }
            SqlType::Struct(fields) => {
                let columns = column.as_struct().columns().iter().zip(fields);
                Self::Struct(
                    columns.map(|(child, field)| Self::at(child, &field.ty, row)).collect(),
                )
            }
        }
    }

    /// A column of type `ty` with these values, each of which is NULL or of that type.
    ///
    /// A decimal is rounded to the type's scale; the caller checks that it fits the precision.
    pub fn column<'a>(ty: &SqlType, values: impl IntoIterator<Item = &'a Value>) -> ArrayRef {
        build_column(ty, &values.into_iter().collect::<Vec<_>>())
    }

    /// The value of a plan's literal.
    pub fn from_literal(literal: &Literal) -> Result<Self, String> {
        let Some(text) = &literal.value else { return Ok(Self::Null) };
        let value = match literal.ty {
            SqlType::Boolean => text.parse().ok().map(Self::Boolean),
            SqlType::Integer => text.parse().ok().map(Self::Integer),
            SqlType::Bigint => text.parse().ok().map(Self::Bigint),
            SqlType::Double => text.parse().ok().map(Self::Double),
            SqlType::Decimal { precision, scale } => (text.parse::<BigDecimal>().ok())
                .filter(|number| number.fractional_digit_count() == i64::from(scale))
                .filter(|number| number.digits() <= u64::from(precision))
                .map(Self::Decimal),
            SqlType::String => Some(Self::String(text.clone())),
            SqlType::Bytes => BASE64_STANDARD.decode(text).ok().map(Self::Bytes),
            SqlType::Date => text.parse().ok().map(Self::Date),
            SqlType::Time => text.parse().ok().map(Self::Time),
            SqlType::Timestamp => text.parse().ok().map(Self::Timestamp),
            SqlType::Array(_) | SqlType::Map(..) | SqlType::Struct(_) => None,
        };
        value.ok_or_else(|| format!("`{text}` is not a literal of type {}", literal.ty))
    }

    /// The value as a plan's literal of type `ty`, unless it is an array, a map or a struct.
    pub fn to_literal(&self, ty: &SqlType) -> Option<Literal> {
        let value = match (self, ty) {
            (Self::Null, _) => None,
            (Self::Boolean(value), _) => Some(value.to_string()),
            (Self::Integer(value) | Self::Date(value) | Self::Time(value), _) => {
                Some(value.to_string())
            }
            (Self::Bigint(value) | Self::Timestamp(value), _) => Some(value.to_string()),
            (Self::Double(value), _) => Some(format!("{value:?}")),
            (Self::Decimal(value), SqlType::Decimal { scale, .. }) => {
                Some(at_scale(value, *scale).to_plain_string())
            }
            (Self::String(value), _) => Some(value.clone()),
            (Self::Bytes(value), _) => Some(BASE64_STANDARD.encode(value)),
            _ => return None,
        };
        Some(Literal { ty: ty.clone(), value })
    }
}

fn at_scale(number: &BigDecimal, scale: u32) -> BigDecimal {
    number.with_scale_round(i64::from(scale), RoundingMode::HalfUp)
}

fn build_column(ty: &SqlType, values: &[&Value]) -> ArrayRef {
    /// The contents of each value, which is NULL or matches the pattern.
    macro_rules! contents {
        ($pattern:pat => $content:expr) => {
            values.iter().map(|value| match value {
                $pattern => Some($content),
                Value::Null => None,
                other => panic!("{other:?} is no {ty}"),
            })
        };
    }
    let nulls = || {
        let nulls: NullBuffer = values.iter().map(|value| !value.is_null()).collect();
        (nulls.null_count() > 0).then_some(nulls)
    };
    match ty {
        SqlType::Boolean => Arc::new(BooleanArray::from_iter(contents!(Value::Boolean(v) => *v))),
        SqlType::Integer | SqlType::Date | SqlType::Time => Arc::new(Int32Array::from_iter(
            contents!(Value::Integer(v) | Value::Date(v) | Value::Time(v) => *v),
        )),
        SqlType::Bigint | SqlType::Timestamp => {
            Arc::new(Int64Array::from_iter(contents!(Value::Bigint(v) | Value::Timestamp(v) => *v)))
        }
        SqlType::Double => Arc::new(Float64Array::from_iter(contents!(Value::Double(v) => *v))),
        SqlType::Decimal { precision, scale } => {
            let unscaled =
                contents!(Value::Decimal(v) => at_scale(v, *scale).into_bigint_and_scale().0);
            if *precision <= NARROW_DECIMAL_DIGITS {
                decimal_column(unscaled.map(|number| number?.to_i128()).collect())
            } else {
                let bytes = unscaled.map(|number| Some(number?.to_signed_bytes_be()));
                Arc::new(BinaryViewArray::from_iter(bytes))
            }
        }
        SqlType::String => Arc::new(StringViewArray::from_iter(contents!(Value::String(v) => v))),
        SqlType::Bytes => Arc::new(BinaryViewArray::from_iter(contents!(Value::Bytes(v) => v))),
        SqlType::Array(element) => {
            let lengths = contents!(Value::Array(v) => v.len()).map(Option::unwrap_or_default);
            let elements =
                Value::column(element, contents!(Value::Array(v) => v).flatten().flatten());
            list_column(OffsetBuffer::from_lengths(lengths), elements, nulls())
        }
        SqlType::Map(key, value) => {
            let lengths = contents!(Value::Map(v) => v.len()).map(Option::unwrap_or_default);
            let entries = || contents!(Value::Map(v) => v).flatten().flatten();
            let keys = Value::column(key, entries().map(|entry| &entry.0));
            let values = Value::column(value, entries().map(|entry| &entry.1));
            let entries = struct_column(keys.len(), vec![keys, values], None);
            list_column(OffsetBuffer::from_lengths(lengths), entries, nulls())
        }
        SqlType::Struct(fields) => {
            const NULL: &Value = &Value::Null;
            let columns = fields.iter().enumerate().map(|(index, field)| {
                let values = contents!(Value::Struct(v) => &v[index]);
                Value::column(&field.ty, values.map(|value| value.unwrap_or(NULL)))
            });
            struct_column(values.len(), columns.collect(), nulls())
        }
    }
}
