//! The one unit in which rows move: Arrow columns, and what each row needs besides its values.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, UInt32Array};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use millrace_plans::{Column, SqlType};

use crate::null_column;

/// Rows of one stream or changelog, in order of position and then path.
#[derive(Clone, Debug)]
pub struct Batch {
    /// One column for each of the schema's, laid out as [`crate::arrow_type`] says.
    pub columns: Vec<ArrayRef>,
    /// Each row's event time, in milliseconds.
    pub timestamps: ScalarBuffer<i64>,
    /// The place in the merged input of the record that caused each row.
    pub positions: ScalarBuffer<u64>,
    /// Orders the rows of one position. `None` when every path is empty. The two halves of a
    /// change share a path, and the retraction comes first.
    pub paths: Option<BinaryViewArray>,
    /// The bits of each row's [`Flags`]. `None` when no row has any.
    pub flags: Option<ScalarBuffer<u8>>,
    /// The headers of the record that caused each row, of type [`SqlType::headers`]. `None` or
    /// NULL when it had none.
    pub headers: Option<ArrayRef>,
}

/// What a row is, if not simply a new row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(pub u8);

impl Flags {
    /// A new row.
    pub const NONE: Self = Self(0);
    /// The row was sent before, and is now withdrawn.
    pub const RETRACT: Self = Self(1);
    /// The record has no value, so only its key columns count. For a table, it is a deletion.
    pub const NULL_VALUE: Self = Self(2);
    /// The record has no key at all, as opposed to a key whose columns are NULL.
    pub const NULL_KEY: Self = Self(4);

    /// True if any of `flags` is set.
    #[inline]
    pub fn has(self, flags: Self) -> bool {
        self.0 & flags.0 != 0
    }

    /// The row's effect on the number of its copies: 1, -1, or 0 for a null value.
    #[inline]
    pub fn weight(self) -> i64 {
        match (self.has(Self::NULL_VALUE), self.has(Self::RETRACT)) {
            (true, _) => 0,
            (false, true) => -1,
            (false, false) => 1,
        }
    }

    /// The value of [`Batch::flags`] for these rows.
    pub fn column(flags: impl IntoIterator<Item = Self>) -> Option<ScalarBuffer<u8>> {
        let bits: Vec<u8> = flags.into_iter().map(|flags| flags.0).collect();
        (bits.iter().fold(0, |all, bits| all | bits) != 0).then(|| bits.into())
    }
}

impl std::ops::BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Default for Batch {
    fn default() -> Self {
        Self::new(Vec::new(), Vec::new())
    }
}

impl Batch {
    /// New rows, at positions counted from 0.
    pub fn new(columns: Vec<ArrayRef>, timestamps: impl Into<ScalarBuffer<i64>>) -> Self {
        let timestamps = timestamps.into();
        let positions = (0..timestamps.len() as u64).collect();
        Self { columns, timestamps, positions, paths: None, flags: None, headers: None }
    }

    /// No rows, in these columns.
    pub fn empty(columns: &[Column]) -> Self {
        Self::new(columns.iter().map(|column| null_column(&column.ty, 0)).collect(), Vec::new())
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.timestamps.len()
    }

    /// True if there are no rows.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.timestamps.is_empty()
    }

    /// The flags of `row`.
    #[inline]
    pub fn flags_at(&self, row: usize) -> Flags {
        self.flags.as_ref().map_or(Flags::NONE, |flags| Flags(flags[row]))
    }

    /// The path of `row`.
    #[inline]
    pub fn path(&self, row: usize) -> &[u8] {
        self.paths.as_ref().map_or(&[], |paths| paths.value(row))
    }

    /// Compares the place of `row` in the input order with that of `other_row` in `other`. The
    /// two halves of a change are equal.
    #[inline]
    pub fn compare_order(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        let by_position = self.positions[row].cmp(&other.positions[other_row]);
        // Paths are a few bytes long or empty, and `memcmp` is slowest of all on empty slices.
        by_position.then_with(|| self.path(row).iter().cmp(other.path(other_row)))
    }

    /// True if `row` is a retraction and the next row is the other half of its change.
    #[inline]
    pub fn starts_update(&self, row: usize) -> bool {
        self.flags_at(row).has(Flags::RETRACT)
            && row + 1 < self.len()
            && !self.flags_at(row + 1).has(Flags::RETRACT)
            && self.compare_order(row, self, row + 1).is_eq()
    }

    /// The same rows with other columns.
    pub fn with_columns(&self, columns: Vec<ArrayRef>) -> Self {
        Self {
            columns,
            timestamps: self.timestamps.clone(),
            positions: self.positions.clone(),
            paths: self.paths.clone(),
            flags: self.flags.clone(),
            headers: self.headers.clone(),
        }
    }

    /// The same rows with only the columns at `indexes`.
    pub fn select(&self, indexes: &[usize]) -> Self {
        self.with_columns(indexes.iter().map(|&index| self.columns[index].clone()).collect())
    }

    /// `len` rows from `offset`, without copying.
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(offset, len)).collect(),
            timestamps: self.timestamps.slice(offset, len),
            positions: self.positions.slice(offset, len),
            paths: self.paths.as_ref().map(|paths| paths.slice(offset, len)),
            flags: self.flags.as_ref().map(|flags| flags.slice(offset, len)),
            headers: self.headers.as_ref().map(|headers| headers.slice(offset, len)),
        }
    }

    /// The rows at `rows`, in that order.
    pub fn take(&self, rows: Vec<u32>) -> Self {
        fn scalars<T: ArrowNativeType>(values: &[T], rows: &UInt32Array) -> ScalarBuffer<T> {
            rows.values().iter().map(|&row| values[row as usize]).collect()
        }
        let rows = UInt32Array::from(rows);
        let take = |column: &dyn Array| {
            arrow_select::take::take(column, &rows, None).expect("the rows are in the batch")
        };
        Self {
            columns: self.columns.iter().map(|column| take(column)).collect(),
            timestamps: scalars(&self.timestamps, &rows),
            positions: scalars(&self.positions, &rows),
            paths: self.paths.as_ref().map(|paths| take(paths).as_binary_view().clone()),
            flags: self.flags.as_ref().map(|flags| scalars(flags, &rows)),
            headers: self.headers.as_ref().map(|headers| take(headers)),
        }
    }

    /// The rows for which `keep` is true. It is asked about each row once, in order.
    pub fn retain(self, mut keep: impl FnMut(usize) -> bool) -> Self {
        let rows: Vec<u32> = (0..self.len() as u32).filter(|&row| keep(row as usize)).collect();
        if rows.len() == self.len() { self } else { self.take(rows) }
    }

    /// The rows of `batches`, which have the same columns, one batch after another.
    pub fn concat(mut batches: Vec<Self>) -> Self {
        if batches.len() <= 1 {
            return batches.pop().unwrap_or_default();
        }
        let concat = |part: &dyn Fn(&Self) -> ArrayRef| {
            let parts: Vec<ArrayRef> = batches.iter().map(part).collect();
            let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
            arrow_select::concat::concat(&parts).expect("the batches have the same columns")
        };
        let columns = (0..batches[0].columns.len())
            .map(|index| concat(&|batch| batch.columns[index].clone()))
            .collect();
        let paths = batches.iter().any(|batch| batch.paths.is_some()).then(|| {
            let column = concat(&|batch| {
                let empty = || BinaryViewArray::from_iter_values((0..batch.len()).map(|_| []));
                std::sync::Arc::new(batch.paths.clone().unwrap_or_else(empty))
            });
            column.as_binary_view().clone()
        });
        let flags = batches.iter().any(|batch| batch.flags.is_some()).then(|| {
            let rows = batches.iter().flat_map(|b| (0..b.len()).map(|row| b.flags_at(row).0));
            rows.collect()
        });
        let headers = batches.iter().any(|batch| batch.headers.is_some()).then(|| {
            concat(&|batch| {
                let none = || null_column(&SqlType::headers(), batch.len());
                batch.headers.clone().unwrap_or_else(none)
            })
        });
        let timestamps: Vec<&[i64]> = batches.iter().map(|batch| &*batch.timestamps).collect();
        let positions: Vec<&[u64]> = batches.iter().map(|batch| &*batch.positions).collect();
        let (timestamps, positions) = (timestamps.concat().into(), positions.concat().into());
        Self { columns, timestamps, positions, paths, flags, headers }
    }
}
