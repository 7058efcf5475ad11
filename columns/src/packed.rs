//! Rows as compact byte strings: the form in which state is hashed, held and saved.
//!
//! Equal rows have equal bytes, and a row is its values one after another, so packed rows can be
//! concatenated. Each value starts with a tag byte, which is 0 for NULL. An integer takes the
//! bytes that it needs and sorts as a number, which keeps neighbouring keys together in an
//! arrangement. Text is a length and then its bytes. For SQL's order, see [`crate::sortable`].
//!
//! The readers here trust their input. Bytes from a disk go through [`crate::stored`] first.

use std::sync::Arc;

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryViewArray, BooleanArray, PrimitiveArray,
    StringViewArray,
};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::DataType;

use crate::{decimal_column, list_column, struct_column};

pub(crate) const NULL: u8 = 0;
const PRESENT: u8 = 1;
/// The tag of the integer 0. A positive one adds its length in bytes; a negative one subtracts.
pub(crate) const ZERO: u8 = 0x80;

/// Byte strings stored end to end.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Rows {
    /// Packs the first `len` rows of `columns`.
    pub fn pack<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>, len: usize) -> Self {
        let packer = Packer::new(columns);
        let mut rows = Self::with_capacity(len, 8 * packer.0.len() * len);
        for row in 0..len {
            rows.push_with(|bytes| packer.write(row, bytes));
        }
        rows
    }

    /// No rows, with room for `rows` of `bytes` in all.
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(rows) }
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        self.push_with(|bytes| bytes.extend_from_slice(row));
    }

    /// Adds the row that `write` appends.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    /// The row at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start..self.ends[index]]
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The size of all rows together.
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// True if there are no rows.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The rows in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// True if two packed rows are equal. Most keys are too short to be worth a call of `memcmp`.
#[inline]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        len if len != b.len() => false,
        ..4 => a.iter().zip(b).all(|(a, b)| a == b),
        4..=8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
        9..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
        _ => a == b,
    }
}

/// Packs chosen rows of some columns.
pub struct Packer<'a>(Vec<Reader<'a>>);

impl<'a> Packer<'a> {
    /// Prepares to pack rows of `columns`.
    pub fn new(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Self {
        Self(columns.into_iter().map(|column| Reader::new(column)).collect())
    }

    /// Appends `row` to `out`.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        for column in &self.0 {
            column.write(row, out);
        }
    }
}

/// A column with its type found out once.
pub(crate) struct Reader<'a> {
    pub nulls: Option<&'a NullBuffer>,
    pub values: Values<'a>,
}

pub(crate) enum Values<'a> {
    Boolean(&'a BooleanArray),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float64(&'a [f64]),
    Decimal(&'a [i128]),
    Text(&'a StringViewArray),
    Bytes(&'a BinaryViewArray),
    List(&'a [i32], Box<Reader<'a>>),
    Struct(Vec<Reader<'a>>),
}

impl<'a> Reader<'a> {
    pub(crate) fn new(column: &'a dyn Array) -> Self {
        let values = match column.data_type() {
            DataType::Boolean => Values::Boolean(column.as_boolean()),
            DataType::Int32 => Values::Int32(column.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Values::Int64(column.as_primitive::<Int64Type>().values()),
            DataType::Float64 => Values::Float64(column.as_primitive::<Float64Type>().values()),
            DataType::Decimal128(..) => {
                Values::Decimal(column.as_primitive::<Decimal128Type>().values())
            }
            DataType::Utf8View => Values::Text(column.as_string_view()),
            DataType::BinaryView => Values::Bytes(column.as_binary_view()),
            DataType::List(_) => {
                let list = column.as_list::<i32>();
                Values::List(list.value_offsets(), Box::new(Self::new(list.values())))
            }
            DataType::Struct(_) => {
                Values::Struct(column.as_struct().columns().iter().map(|c| Self::new(c)).collect())
            }
            other => panic!("no SQL type is laid out as {other}"),
        };
        Self { nulls: column.nulls(), values }
    }

    #[inline]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return out.push(NULL);
        }
        match &self.values {
            Values::Int32(values) => write_int(values[row].into(), out),
            Values::Int64(values) => write_int(values[row], out),
            Values::Text(values) => write_bytes(values.value(row).as_bytes(), out),
            _ => self.write_rare(row, out),
        }
    }

    fn write_rare(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            Values::Int32(_) | Values::Int64(_) | Values::Text(_) => self.write(row, out),
            Values::Boolean(values) => write_int(values.value(row).into(), out),
            Values::Float64(values) => write_int(values[row].to_bits() as i64, out),
            Values::Decimal(values) => write_wide(values[row], out),
            Values::Bytes(values) => write_bytes(values.value(row), out),
            Values::List(offsets, elements) => {
                write_int((offsets[row + 1] - offsets[row]).into(), out);
                for index in offsets[row]..offsets[row + 1] {
                    elements.write(index as usize, out);
                }
            }
            Values::Struct(fields) => {
                out.push(PRESENT);
                fields.iter().for_each(|field| field.write(row, out));
            }
        }
    }
}

/// Appends an integer, so that the bytes sort as the numbers do and none is a prefix of another.
#[inline(always)]
pub fn write_int(value: i64, out: &mut Vec<u8>) {
    let magnitude = if value < 0 { !value } else { value };
    let len = 8 - magnitude.leading_zeros() as usize / 8;
    let mut bytes = [0; 9];
    bytes[0] = if value < 0 { ZERO - 1 - len as u8 } else { ZERO + len as u8 };
    bytes[1..].copy_from_slice(&value.wrapping_shl(64 - 8 * len as u32).to_be_bytes());
    // A copy of fixed size and a truncation beat a copy of variable size.
    out.extend_from_slice(&bytes);
    out.truncate(out.len() - 8 + len);
}

/// Takes what [`write_int`] wrote, or a NULL, off the front of `bytes`.
#[inline(always)]
pub fn read_int(bytes: &mut &[u8]) -> Option<i64> {
    let tag = bytes[0];
    if tag == NULL {
        *bytes = &bytes[1..];
        return None;
    }
    let (len, fill) = if tag >= ZERO { (tag - ZERO, 0) } else { (ZERO - 1 - tag, -1) };
    let (digits, rest) = bytes[1..].split_at(len.into());
    *bytes = rest;
    Some(digits.iter().fold(fill, |value: i64, &digit| (value << 8) | i64::from(digit)))
}

/// Appends a 128-bit integer, with the same properties as [`write_int`].
pub fn write_wide(value: i128, out: &mut Vec<u8>) {
    // Splitting at half a word's range leaves the high part 0 for every value that fits an i64.
    let low = value as i64;
    write_int((value.wrapping_sub(low.into()) >> 64) as i64, out);
    write_int(low, out);
}

/// Takes what [`write_wide`] wrote, or a NULL, off the front of `bytes`.
fn read_wide(bytes: &mut &[u8]) -> Option<i128> {
    let high = i128::from(read_int(bytes)?) << 64;
    Some(high.wrapping_add(read_int(bytes)?.into()))
}

/// Appends a byte string with its length.
#[inline]
pub fn write_bytes(value: &[u8], out: &mut Vec<u8>) {
    write_int(value.len() as i64, out);
    out.extend_from_slice(value);
}

/// Like [`write_bytes`], for the byte string that `write` appends.
#[inline]
pub fn write_bytes_with(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    // Most lengths take one byte after the tag, so that much is left free for it.
    let start = out.len();
    out.extend_from_slice(&[ZERO + 1, 0]);
    write(out);
    match out.len() - start - 2 {
        len @ 1..=255 => out[start + 1] = len as u8,
        len => {
            let digits = (len as u64).to_be_bytes();
            let digits = &digits[(len as u64).leading_zeros() as usize / 8..];
            out[start] = ZERO + digits.len() as u8;
            out.splice(start + 1..start + 2, digits.iter().copied());
        }
    }
}

/// Takes what [`write_bytes`] wrote, or a NULL, off the front of `bytes`.
#[inline]
pub fn read_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = read_int(bytes)? as usize;
    let (value, rest) = bytes.split_at(len);
    *bytes = rest;
    Some(value)
}

/// The columns of `rows`, which were packed from columns of these types.
pub fn unpack<'a>(types: &[DataType], rows: impl IntoIterator<Item = &'a [u8]>) -> Vec<ArrayRef> {
    let mut rows: Vec<&[u8]> = rows.into_iter().collect();
    types.iter().map(|ty| unpack_column(ty, &mut rows)).collect()
}

/// Takes one value of type `ty` off the front of each row, and gives their column.
pub fn unpack_column(ty: &DataType, rows: &mut [&[u8]]) -> ArrayRef {
    match ty {
        DataType::Boolean => {
            Arc::new(rows.iter_mut().map(|row| Some(read_int(row)? != 0)).collect::<BooleanArray>())
        }
        DataType::Int32 => Arc::new(numbers::<Int32Type>(rows, |row| Some(read_int(row)? as i32))),
        DataType::Int64 => Arc::new(numbers::<Int64Type>(rows, read_int)),
        DataType::Float64 => Arc::new(numbers::<Float64Type>(rows, |row| {
            Some(f64::from_bits(read_int(row)? as u64))
        })),
        DataType::Decimal128(..) => decimal_column(numbers(rows, read_wide)),
        DataType::BinaryView => Arc::new(byte_strings(rows)),
        // SAFETY: the rows were packed from a column of this type, which held only UTF-8, or were
        // checked when they were loaded.
        DataType::Utf8View => Arc::new(unsafe { byte_strings(rows).to_string_view_unchecked() }),
        DataType::List(element) => {
            let mut elements = Vec::new();
            let (lengths, nulls) = with_nulls(rows, |row| {
                let len = read_int(row)? as usize;
                for _ in 0..len {
                    elements.push(*row);
                    skip(element.data_type(), row);
                }
                Some(len)
            });
            let elements = unpack_column(element.data_type(), &mut elements);
            list_column(OffsetBuffer::from_lengths(lengths), elements, nulls)
        }
        DataType::Struct(fields) => {
            let all_null = vec![NULL; fields.len()];
            let mut contents = Vec::with_capacity(rows.len());
            let (_, nulls) = with_nulls(rows, |row| {
                let present = row[0] != NULL;
                contents.push(if present { &row[1..] } else { &all_null[..] });
                skip(ty, row);
                present.then_some(())
            });
            let columns =
                fields.iter().map(|field| unpack_column(field.data_type(), &mut contents));
            struct_column(rows.len(), columns.collect(), nulls)
        }
        other => panic!("no SQL type is laid out as {other}"),
    }
}

/// Takes one value of type `ty` off the front of `row`.
pub fn skip(ty: &DataType, row: &mut &[u8]) {
    match ty {
        DataType::Decimal128(..) => _ = read_wide(row),
        DataType::Utf8View | DataType::BinaryView => _ = read_bytes(row),
        DataType::List(element) => {
            (0..read_int(row).unwrap_or(0)).for_each(|_| skip(element.data_type(), row));
        }
        DataType::Struct(fields) => {
            if row.split_off_first() != Some(&NULL) {
                fields.iter().for_each(|field| skip(field.data_type(), row));
            }
        }
        _ => _ = read_int(row),
    }
}

#[inline]
fn with_nulls<'a, T: Default>(
    rows: &mut [&'a [u8]],
    mut read: impl FnMut(&mut &'a [u8]) -> Option<T>,
) -> (Vec<T>, Option<NullBuffer>) {
    let mut nulls = NullBufferBuilder::new(rows.len());
    let values = rows.iter_mut().map(|row| {
        let value = read(row);
        nulls.append(value.is_some());
        value.unwrap_or_default()
    });
    (values.collect(), nulls.finish())
}

fn numbers<T: ArrowPrimitiveType>(
    rows: &mut [&[u8]],
    read: impl Fn(&mut &[u8]) -> Option<T::Native>,
) -> PrimitiveArray<T> {
    let (values, nulls) = with_nulls(rows, read);
    PrimitiveArray::new(values.into(), nulls)
}

fn byte_strings(rows: &mut [&[u8]]) -> BinaryViewArray {
    let mut builder = BinaryViewBuilder::with_capacity(rows.len());
    rows.iter_mut().for_each(|row| builder.append_option(read_bytes(row)));
    builder.finish()
}
