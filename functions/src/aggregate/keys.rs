//! Any SQL value as a key that can be compared, hashed and turned back into the value.
//!
//! There are two kinds, so that MIN, MAX and COUNT DISTINCT are compiled twice and not once for
//! each type: [`Words`] for all that fits 64 bits, and [`Strings`] for the rest.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray, Int64Array};
use arrow_buffer::{NullBufferBuilder, ScalarBuffer};
use millrace_columns::packed::{Packer, unpack_column, write_bytes, write_int};
use millrace_columns::sortable::{Direction, SortKeys};
use millrace_columns::stored::{self, Checked};
use millrace_columns::{arrow_type, decimal_column};
use millrace_plans::SqlType;

use super::map_order::with_sorted_maps;
use super::packed_values::{NULL, SmallBytes};

/// A way to turn columns of one SQL type into keys, which sort as the values do, and back.
pub(super) trait Keys: 'static {
    type Key: ?Sized + Ord + Hash;
    type Owned: Borrow<Self::Key> + Ord + Hash;
    type Column;
    type Output: Default;

    fn read(&self, column: &ArrayRef) -> Self::Column;
    fn get(column: &Self::Column, row: usize) -> &Self::Key;
    fn own(key: &Self::Key) -> Self::Owned;
    fn push(key: Option<&Self::Key>, output: &mut Self::Output);
    fn finish(&self, output: Self::Output) -> Result<ArrayRef, String>;
    fn save(key: &Self::Key, out: &mut Vec<u8>);
    fn load(&self, bytes: &mut &[u8]) -> Checked<Self::Owned>;
}

/// Keys of 64 bits.
#[derive(Clone, Copy)]
pub(super) enum Words {
    Boolean,
    Int32,
    Int64,
    Double,
    Decimal,
}

impl Words {
    /// The keys for `ty`, if it fits.
    pub(super) fn of(ty: &SqlType) -> Option<Self> {
        match ty {
            SqlType::Boolean => Some(Self::Boolean),
            SqlType::Integer | SqlType::Date | SqlType::Time => Some(Self::Int32),
            SqlType::Bigint | SqlType::Timestamp => Some(Self::Int64),
            SqlType::Double => Some(Self::Double),
            SqlType::Decimal { precision: ..=18, .. } => Some(Self::Decimal),
            _ => None,
        }
    }
}

/// Maps a double's bits to an integer in the same order. It is its own inverse.
fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

pub(super) struct WordOutput(Vec<i64>, NullBufferBuilder);

impl Default for WordOutput {
    fn default() -> Self {
        Self(Vec::new(), NullBufferBuilder::new(0))
    }
}

impl Keys for Words {
    type Key = i64;
    type Owned = i64;
    type Column = ScalarBuffer<i64>;
    type Output = WordOutput;

    fn read(&self, column: &ArrayRef) -> ScalarBuffer<i64> {
        match self {
            Self::Boolean => column.as_boolean().values().iter().map(i64::from).collect(),
            Self::Int32 => {
                column.as_primitive::<Int32Type>().values().iter().map(|&n| i64::from(n)).collect()
            }
            Self::Int64 => column.as_primitive::<Int64Type>().values().clone(),
            Self::Double => (column.as_primitive::<Float64Type>().values().iter())
                // As in Java, there is one NaN, and it is the greatest double.
                .map(|&number| if number.is_nan() { f64::NAN.abs() } else { number })
                .map(|number| flip_negative(number.to_bits() as i64))
                .collect(),
            Self::Decimal => {
                column.as_primitive::<Decimal128Type>().values().iter().map(|&n| n as i64).collect()
            }
        }
    }

    #[inline]
    fn get(column: &ScalarBuffer<i64>, row: usize) -> &i64 {
        &column[row]
    }

    #[inline]
    fn own(key: &i64) -> i64 {
        *key
    }

    #[inline]
    fn push(key: Option<&i64>, WordOutput(words, nulls): &mut WordOutput) {
        words.push(key.copied().unwrap_or_default());
        nulls.append(key.is_some());
    }

    fn finish(&self, WordOutput(words, mut nulls): WordOutput) -> Result<ArrayRef, String> {
        let words = Int64Array::new(words.into(), nulls.finish());
        Ok(match self {
            Self::Boolean => Arc::new(BooleanArray::from_unary(&words, |word| word != 0)),
            Self::Int32 => Arc::new(words.unary::<_, Int32Type>(|word| word as i32)),
            Self::Int64 => Arc::new(words),
            Self::Double => Arc::new(
                words.unary::<_, Float64Type>(|word| f64::from_bits(flip_negative(word) as u64)),
            ),
            Self::Decimal => decimal_column(words.unary(i128::from)),
        })
    }

    fn save(key: &i64, out: &mut Vec<u8>) {
        write_int(*key, out);
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<i64> {
        stored::int(bytes)
    }
}

/// Keys that are byte strings. STRING and BYTES are their own keys. The key of any other value is
/// its sort key, then the packed value, then the length of the sort key.
pub(super) struct Strings(pub SqlType);

const LENGTH_BYTES: usize = size_of::<u32>();

impl Keys for Strings {
    type Key = [u8];
    type Owned = SmallBytes;
    type Column = BinaryViewArray;
    type Output = BinaryViewBuilder;

    fn read(&self, column: &ArrayRef) -> BinaryViewArray {
        match &self.0 {
            SqlType::String => column.as_string_view().clone().to_binary_view(),
            SqlType::Bytes => column.as_binary_view().clone(),
            ty => {
                let column = &with_sorted_maps(column, ty);
                let sort_keys = SortKeys::new([(column, ty, Direction::default())]);
                let packer = Packer::new([column]);
                let mut keys = BinaryViewBuilder::with_capacity(column.len());
                let mut key = Vec::new();
                for row in 0..column.len() {
                    key.clear();
                    sort_keys.write(row, &mut key);
                    let sort_key_len = key.len() as u32;
                    packer.write(row, &mut key);
                    key.extend(sort_key_len.to_le_bytes());
                    keys.append_value(&key);
                }
                keys.finish()
            }
        }
    }

    #[inline]
    fn get(column: &BinaryViewArray, row: usize) -> &[u8] {
        column.value(row)
    }

    #[inline]
    fn own(key: &[u8]) -> SmallBytes {
        SmallBytes::from_slice(key)
    }

    #[inline]
    fn push(key: Option<&[u8]>, output: &mut BinaryViewBuilder) {
        output.append_option(key);
    }

    fn finish(&self, mut output: BinaryViewBuilder) -> Result<ArrayRef, String> {
        let keys = output.finish();
        Ok(match &self.0 {
            SqlType::String => Arc::new(keys.to_string_view().map_err(|error| error.to_string())?),
            SqlType::Bytes => Arc::new(keys),
            ty => {
                let packed = keys.iter().map(|key| {
                    let parts = key.and_then(<[u8]>::split_last_chunk::<LENGTH_BYTES>);
                    parts.map_or(NULL, |(key, len)| &key[u32::from_le_bytes(*len) as usize..])
                });
                unpack_column(&arrow_type(ty), &mut packed.collect::<Vec<_>>())
            }
        })
    }

    fn save(key: &[u8], out: &mut Vec<u8>) {
        write_bytes(key, out);
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<SmallBytes> {
        let key = stored::string(bytes)?;
        match &self.0 {
            SqlType::String => _ = stored::utf8(key)?,
            SqlType::Bytes => {}
            ty => _ = stored::row(&[arrow_type(ty)], stored::sorted_row(key)?.1)?,
        }
        Ok(key.into())
    }
}
