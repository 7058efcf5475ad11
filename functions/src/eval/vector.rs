//! What a kernel works on: its operands, and the rows that still need a result.

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use millrace_columns::Value;
use millrace_plans::SqlType;

use crate::declare::Preparation;

/// A row for which an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Its index in the batch.
    pub row: usize,
    /// What went wrong.
    pub message: String,
}

/// A value for each row: a column, or one value that all rows share.
#[derive(Clone, Debug)]
pub(crate) struct Vector {
    pub array: ArrayRef,
    pub is_scalar: bool,
}

impl Vector {
    pub(crate) fn column(array: ArrayRef) -> Self {
        Self { array, is_scalar: false }
    }

    pub(crate) fn scalar(array: ArrayRef) -> Self {
        Self { array, is_scalar: true }
    }

    /// `row & mask` is the row's index in the array.
    #[inline]
    pub(crate) fn mask(&self) -> usize {
        if self.is_scalar { 0 } else { usize::MAX }
    }

    /// Which of `len` rows are NULL, if any is.
    pub(crate) fn nulls(&self, len: usize) -> Option<NullBuffer> {
        let nulls = self.array.nulls().filter(|nulls| nulls.null_count() > 0)?;
        Some(if self.is_scalar { NullBuffer::new_null(len) } else { nulls.clone() })
    }

    /// The values as a column of `len` rows.
    pub(crate) fn to_column(&self, len: usize) -> ArrayRef {
        if self.is_scalar && len != 1 {
            take(&self.array, &vec![0; len].into())
        } else {
            self.array.clone()
        }
    }
}

/// The values at `indexes`, and NULL where the index is.
pub(crate) fn take(array: &dyn Array, indexes: &UInt32Array) -> ArrayRef {
    if array.is_empty() {
        return arrow_array::new_null_array(array.data_type(), indexes.len());
    }
    arrow_select::take::take(array, indexes, None).expect("the indexes are in range")
}

/// An evaluated argument.
pub(crate) struct Operand<'a> {
    pub vector: Vector,
    pub ty: &'a SqlType,
    /// What its parameter made of it in advance, if it is constant.
    pub prepared: Option<&'a Preparation>,
}

impl Operand<'_> {
    pub(crate) fn value(&self, row: usize) -> Value {
        Value::at(&self.vector.array, self.ty, row & self.vector.mask())
    }
}

/// The rows of a batch, and which of them are live: wanted, and not failed so far.
///
/// Cheap kernels compute every row, since a loop without branches beats one that skips. So what
/// matters is only that a row that is not live reports no failure.
pub(crate) struct Rows<'a> {
    len: usize,
    /// One bit for each row. Empty while all are live.
    live: Vec<u64>,
    failures: &'a mut Vec<Failure>,
}

impl<'a> Rows<'a> {
    pub(crate) fn new(len: usize, failures: &'a mut Vec<Failure>) -> Self {
        Self { len, live: Vec::new(), failures }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn is_live(&self, row: usize) -> bool {
        self.live.get(row / 64).is_none_or(|word| word >> (row % 64) & 1 == 1)
    }

    /// Reports the row's failure and drops it, if it is live.
    #[cold]
    pub(crate) fn fail(&mut self, row: usize, message: String) {
        if self.is_live(row) {
            self.live.resize(self.len.div_ceil(64), u64::MAX);
            self.live[row / 64] &= !(1 << (row % 64));
            self.failures.push(Failure { row, message });
        }
    }

    /// The live rows, unless all are.
    pub(crate) fn selection(&self) -> Option<BooleanBuffer> {
        (!self.live.is_empty())
            .then(|| BooleanBuffer::new(Buffer::from_slice_ref(&self.live), 0, self.len))
    }

    pub(crate) fn select(&mut self, selection: Option<&BooleanBuffer>) {
        self.live.clear();
        if let Some(selection) = selection {
            self.live.extend(selection.bit_chunks().iter_padded().take(self.len.div_ceil(64)));
        }
    }
}
