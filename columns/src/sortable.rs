//! Rows as byte strings that compare the way ORDER BY compares the rows.
//!
//! They cannot be read back. No row's bytes are a prefix of another's, so more may be appended.

use arrow_array::ArrayRef;
use millrace_plans::SqlType;

use crate::packed::{Reader, Values, write_int, write_wide};

/// The direction of one sort column.
#[derive(Clone, Copy, Debug, Default)]
pub struct Direction {
    /// Greatest first.
    pub descending: bool,
    /// NULL before all values.
    pub nulls_first: bool,
}

/// Writes the sort keys of chosen rows.
pub struct SortKeys<'a>(Vec<(Reader<'a>, &'a SqlType, Direction)>);

impl<'a> SortKeys<'a> {
    /// Prepares to order rows by these columns.
    pub fn new(columns: impl IntoIterator<Item = (&'a ArrayRef, &'a SqlType, Direction)>) -> Self {
        let prepare =
            |(column, ty, direction): (&'a ArrayRef, _, _)| (Reader::new(column), ty, direction);
        Self(columns.into_iter().map(prepare).collect())
    }

    /// Appends the key of `row` to `out`.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for (column, ty, direction) in &self.0 {
            if column.is_null(row) {
                // No value starts with either byte, inverted or not.
                out.push(if direction.nulls_first { 0 } else { u8::MAX });
                continue;
            }
            let start = out.len();
            write_value(column, ty, row, out);
            if direction.descending {
                out[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
    }
}

const END: u8 = 1;
const MORE: u8 = 2;

fn write_value(column: &Reader, ty: &SqlType, row: usize, out: &mut Vec<u8>) {
    if column.is_null(row) {
        return out.push(0);
    }
    match &column.values {
        Values::Boolean(values) => write_int(values.value(row).into(), out),
        Values::Int32(values) => write_int(values[row].into(), out),
        Values::Int64(values) => write_int(values[row], out),
        Values::Float64(values) => {
            // Adding 0.0 turns -0.0 into 0.0. Every NaN sorts last.
            let value = if values[row].is_nan() { f64::NAN.abs() } else { values[row] + 0.0 };
            let bits = value.to_bits() as i64;
            write_int(if bits < 0 { bits ^ i64::MAX } else { bits }, out);
        }
        Values::Decimal(values) => write_wide(values[row], out),
        Values::Text(values) => write_terminated(values.value(row).as_bytes(), out),
        Values::Bytes(values) if *ty == SqlType::Bytes => write_terminated(values.value(row), out),
        Values::Bytes(wide_decimals) => {
            let digits = wide_decimals.value(row);
            let len = digits.len() as i64;
            write_int(if matches!(digits, [0x80..=0xff, ..]) { -len } else { len }, out);
            out.extend_from_slice(digits);
        }
        Values::List(offsets, elements) => {
            for index in offsets[row] as usize..offsets[row + 1] as usize {
                out.push(MORE);
                match (ty, &elements.values) {
                    (SqlType::Array(element), _) => write_value(elements, element, index, out),
                    (SqlType::Map(key, value), Values::Struct(entry)) => {
                        write_value(&entry[0], key, index, out);
                        write_value(&entry[1], value, index, out);
                    }
                    _ => panic!("{ty} is not laid out as a list"),
                }
            }
            out.push(END);
        }
        Values::Struct(columns) => {
            let SqlType::Struct(fields) = ty else { panic!("{ty} is not laid out as a struct") };
            out.push(MORE);
            for (column, field) in columns.iter().zip(fields) {
                write_value(column, &field.ty, row, out);
            }
        }
    }
}

/// Ends the bytes with two zeros, and follows each zero in them with a one.
fn write_terminated(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(MORE);
    for part in bytes.split_inclusive(|&byte| byte == 0) {
        out.extend_from_slice(part);
        if part.ends_with(&[0]) {
            out.push(1);
        }
    }
    out.extend_from_slice(&[0, 0]);
}
