//! A column's values as text: the part of encoding that JSON, DELIMITED and CSV have in common.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray, StringViewArray};
use arrow_buffer::NullBuffer;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bigdecimal::num_bigint::BigInt;
use millrace_columns::NARROW_DECIMAL_DIGITS;
use millrace_plans::SqlType;

use crate::json::{self, ObjectWriter};
use crate::{number, temporal};

/// Each value of `column` as a CSV file spells it, before quoting.
pub fn plain_text(column: &ArrayRef, ty: &SqlType) -> Vec<Option<String>> {
    let cells = Cells::new(column, ty, Style::File);
    let spell = |row| {
        let mut text = Vec::new();
        cells.write_text(row, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    };
    (0..column.len()).map(|row| (!cells.is_null(row)).then(|| spell(row))).collect()
}

/// Whose spellings to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    /// ksqlDB's: dates and times are numbers, and doubles look as they do in Java.
    Topic,
    /// Dates and times are ISO 8601.
    File,
}

/// A column with its type found out once.
pub(crate) struct Cells<'a> {
    nulls: Option<&'a NullBuffer>,
    pub values: Values<'a>,
}

pub(crate) enum Values<'a> {
    Boolean(&'a BooleanArray),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Double(&'a [f64], Style),
    /// Unscaled values, and the scale.
    Decimal(&'a [i128], usize),
    WideDecimal(&'a BinaryViewArray, usize),
    String(&'a StringViewArray),
    Bytes(&'a BinaryViewArray),
    /// A DATE or a TIME, to be written in ISO 8601.
    Iso32(&'a [i32], &'a SqlType),
    IsoTimestamp(&'a [i64]),
    /// Offsets and elements.
    Array(&'a [i32], Box<Cells<'a>>),
    /// Offsets, keys and values.
    Map(&'a [i32], Box<[Cells<'a>; 2]>),
    Struct(ObjectWriter<'a>),
}

impl<'a> Cells<'a> {
    pub(crate) fn new(column: &'a ArrayRef, ty: &'a SqlType, style: Style) -> Self {
        let int32 = || column.as_primitive::<Int32Type>().values();
        let int64 = || column.as_primitive::<Int64Type>().values();
        let list = || column.as_list::<i32>();
        let values = match ty {
            SqlType::Boolean => Values::Boolean(column.as_boolean()),
            SqlType::Date | SqlType::Time if style == Style::File => Values::Iso32(int32(), ty),
            SqlType::Timestamp if style == Style::File => Values::IsoTimestamp(int64()),
            SqlType::Integer | SqlType::Date | SqlType::Time => Values::Int32(int32()),
            SqlType::Bigint | SqlType::Timestamp => Values::Int64(int64()),
            SqlType::Double => Values::Double(column.as_primitive::<Float64Type>().values(), style),
            SqlType::Decimal { precision: ..=NARROW_DECIMAL_DIGITS, scale } => {
                Values::Decimal(column.as_primitive::<Decimal128Type>().values(), *scale as usize)
            }
            SqlType::Decimal { scale, .. } => {
                Values::WideDecimal(column.as_binary_view(), *scale as usize)
            }
            SqlType::String => Values::String(column.as_string_view()),
            SqlType::Bytes => Values::Bytes(column.as_binary_view()),
            SqlType::Array(element) => {
                let elements = Self::new(list().values(), element, style);
                Values::Array(list().value_offsets(), Box::new(elements))
            }
            SqlType::Map(key, value) => {
                let half =
                    |index, ty| Self::new(list().values().as_struct().column(index), ty, style);
                Values::Map(list().value_offsets(), Box::new([half(0, key), half(1, value)]))
            }
            SqlType::Struct(fields) => {
                let fields = fields.iter().zip(column.as_struct().columns());
                Values::Struct(ObjectWriter::new(fields, style))
            }
        };
        Self { nulls: column.nulls(), values }
    }

    #[inline]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the value at `row`, which is not NULL, without quotes. A nested value is JSON.
    pub(crate) fn write_text(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            Values::Boolean(values) => {
                out.extend_from_slice(if values.value(row) { b"true" } else { b"false" });
            }
            Values::Int32(values) => number::write_integer(values[row], out),
            Values::Int64(values) => number::write_integer(values[row], out),
            Values::Double(values, Style::File) if values[row].is_finite() => {
                out.extend_from_slice(zmij::Buffer::new().format_finite(values[row]).as_bytes());
            }
            Values::Double(values, _) => {
                out.extend_from_slice(number::java_double(values[row]).as_bytes());
            }
            Values::Decimal(values, scale) => {
                let mut buffer = itoa::Buffer::new();
                let unscaled = match i64::try_from(values[row]) {
                    Ok(small) => buffer.format(small),
                    Err(_) => buffer.format(values[row]),
                };
                number::write_decimal(unscaled, *scale, out);
            }
            Values::WideDecimal(values, scale) => {
                let unscaled = BigInt::from_signed_bytes_be(values.value(row));
                number::write_decimal(&unscaled.to_string(), *scale, out);
            }
            Values::String(values) => out.extend_from_slice(values.value(row).as_bytes()),
            Values::Bytes(values) => {
                out.extend_from_slice(BASE64_STANDARD.encode(values.value(row)).as_bytes());
            }
            Values::Iso32(values, ty) => temporal::write(values[row].into(), ty, out),
            Values::IsoTimestamp(values) => temporal::write(values[row], &SqlType::Timestamp, out),
            Values::Array(..) | Values::Map(..) | Values::Struct(_) => {
                json::write_value(self, row, out);
            }
        }
    }
}
