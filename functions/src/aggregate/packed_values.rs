//! Helpers for the functions that only store and return values, and so work on any type.
//!
//! They hold their arguments packed, and write their results packed, to be unpacked into one
//! column when the batch ends.

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use millrace_columns::arrow_type;
use millrace_columns::packed::{Rows, unpack_column, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_plans::SqlType;
use smallvec::SmallVec;

/// Bytes that need no allocation when they are few.
pub(super) type SmallBytes = SmallVec<[u8; 24]>;

/// A packed NULL.
pub(super) const NULL: &[u8] = &[0];

/// What comes before the fields of a packed struct, or the key and value of a map's entry.
pub(super) const STRUCT_TAG: u8 = 1;

/// Appends an array of `len` packed elements as one result.
pub(super) fn push_array<'a>(
    output: &mut Rows,
    len: usize,
    elements: impl IntoIterator<Item = &'a SmallBytes>,
) {
    output.push_with(|out| {
        write_int(len as i64, out);
        elements.into_iter().take(len).for_each(|element| out.extend_from_slice(element));
    });
}

/// The column of the packed results.
pub(super) fn unpack_results(ty: &SqlType, results: &Rows) -> Result<ArrayRef, String> {
    // Each element takes at least a byte, and Arrow counts a column's elements in 32 bits.
    if ty.is_nested() && results.iter().map(<[u8]>::len).sum::<usize>() > i32::MAX as usize {
        return Err(format!("one batch of {ty} results exceeds 2 GiB; set a limit on their size"));
    }
    Ok(unpack_column(&arrow_type(ty), &mut results.iter().collect::<Vec<_>>()))
}

/// Reads packed values of these types that were saved with `write_bytes`.
pub(super) fn load_values(types: &[DataType], bytes: &mut &[u8]) -> Checked<SmallBytes> {
    stored::row(types, stored::string(bytes)?).map(SmallBytes::from_slice)
}
