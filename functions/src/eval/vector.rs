//! What a kernel works on: its operands, and the rows that still need a result.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use millrace_columns::Value;
use millrace_plans::SqlType;

use crate::budget::{self, BYTES_PER_STEP};
use crate::declare::Preparation;

/// The cost of an element's failure, each of which may be kept and reported.
const STEPS_PER_FAILURE: usize = 64;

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

    /// The rows of a BOOLEAN vector that have this value, which a NULL has not.
    pub(crate) fn rows_that_are(&self, wanted: bool, len: usize) -> BooleanBuffer {
        let array = self.array.as_boolean();
        if self.is_scalar {
            let all = array.is_valid(0) && array.value(0) == wanted;
            return if all { BooleanBuffer::new_set(len) } else { BooleanBuffer::new_unset(len) };
        }
        let matching = if wanted { array.values().clone() } else { !array.values() };
        match array.nulls() {
            Some(nulls) => &matching & nulls.inner(),
            None => matching,
        }
    }

    /// The [`weight`] of `len` rows.
    pub(crate) fn weight(&self, len: usize) -> usize {
        if self.is_scalar { len * weight(&self.array, 0..1) } else { weight(&self.array, 0..len) }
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

/// A column made of picks from several vectors of one type. A pick is a vector's index and a row.
pub(crate) fn gather(vectors: &[Vector], picks: impl Iterator<Item = (usize, usize)>) -> ArrayRef {
    let arrays: Vec<&dyn Array> = vectors.iter().map(|vector| vector.array.as_ref()).collect();
    let picks: Vec<_> = picks.map(|(index, row)| (index, row & vectors[index].mask())).collect();
    arrow_select::interleave::interleave(&arrays, &picks).expect("the vectors have one type")
}

/// The column, with NULL wherever `nulls` has one too.
pub(crate) fn mask_nulls(column: &ArrayRef, nulls: Option<&NullBuffer>) -> ArrayRef {
    let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else { return column.clone() };
    let mask = BooleanArray::new(!nulls.inner(), None);
    arrow_select::nullif::nullif(column, &mask).expect("the lengths are equal")
}

pub(crate) fn boolean_column(values: BooleanBuffer, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(BooleanArray::new(values, nulls))
}

/// What it costs to copy some rows: their elements at all depths, and their text in steps.
///
/// Text counts even though a column may only point to it, since whatever reads it or writes it out
/// pays for each copy.
pub fn weight(column: &ArrayRef, rows: Range<usize>) -> usize {
    let text = column.as_string_view_opt().map(|text| text.views());
    if let Some(views) = text.or(column.as_binary_view_opt().map(|bytes| bytes.views())) {
        // A view starts with its length.
        return views[rows].iter().map(|view| *view as u32 as usize / BYTES_PER_STEP).sum();
    }
    if let Some(list) = column.as_list_opt::<i32>() {
        let offsets = list.value_offsets();
        let elements = offsets[rows.start] as usize..offsets[rows.end] as usize;
        return elements.len() + weight(list.values(), elements);
    }
    let fields = column.as_struct_opt().map_or(&[][..], |fields| fields.columns());
    fields.iter().map(|field| weight(field, rows.clone())).sum()
}

/// An evaluated argument.
pub(crate) struct Operand<'a> {
    pub vector: Vector,
    pub ty: &'a SqlType,
    /// What its parameter made of it in advance, if it is constant.
    pub prepared: Option<&'a Preparation>,
}

impl<'a> Operand<'a> {
    pub(crate) fn of(column: ArrayRef, ty: &'a SqlType) -> Self {
        Self { vector: Vector::column(column), ty, prepared: None }
    }

    pub(crate) fn column(&self, rows: &Rows<'_>) -> ArrayRef {
        self.vector.to_column(rows.len())
    }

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
        is_set(&self.live, row)
    }

    /// Reports the row's failure and drops it, if it is live. If the budget is spent, the rows
    /// after it go too, which ends the loop of any kernel.
    #[cold]
    pub(crate) fn fail(&mut self, row: usize, message: String) {
        if self.is_live(row) {
            self.drop_row(row, shortened(message));
            if budget::is_spent() {
                self.fail_from(row + 1, budget::SPENT);
            }
        }
    }

    /// Fails every live row from `first` on.
    #[cold]
    pub(crate) fn fail_from(&mut self, first: usize, message: &str) {
        for row in first..self.len {
            if self.is_live(row) {
                self.drop_row(row, message.to_owned());
            }
        }
    }

    fn drop_row(&mut self, row: usize, message: String) {
        self.live.resize(self.len.div_ceil(64), u64::MAX);
        self.live[row / 64] &= !(1 << (row % 64));
        self.failures.push(Failure { row, message });
    }

    /// Fails the rows in which an operand of `operator` is NULL.
    pub(crate) fn fail_nulls(&mut self, operand: &Vector, operator: &str) {
        let Some(nulls) = operand.nulls(self.len) else { return };
        for row in (!nulls.inner()).set_indices() {
            if self.is_live(row) {
                self.fail(row, format!("an operand of {operator} is NULL"));
            }
        }
    }

    /// Runs `work` with only the `wanted` rows live. Those that it fails stay failed.
    pub(crate) fn only<R>(
        &mut self,
        wanted: &BooleanBuffer,
        work: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let mut outer = std::mem::take(&mut self.live);
        outer.resize(self.len.div_ceil(64), u64::MAX);
        let chunks = wanted.bit_chunks();
        self.live =
            outer.iter().zip(chunks.iter_padded()).map(|(live, bits)| live & bits).collect();
        let result = work(self);
        for ((live, outer), wanted) in self.live.iter_mut().zip(outer).zip(chunks.iter_padded()) {
            *live |= outer & !wanted;
        }
        result
    }

    /// Runs `work` and revives the rows that it failed. If there were any, gives those it did not.
    pub(crate) fn catching<R>(
        &mut self,
        work: impl FnOnce(&mut Self) -> R,
    ) -> (R, Option<BooleanBuffer>) {
        let (before, known) = (self.live.clone(), self.failures.len());
        let result = work(self);
        let after = std::mem::replace(&mut self.live, before);
        let has_failed = self.failures.len() > known && !after.is_empty();
        (result, has_failed.then(|| BooleanBuffer::new(Buffer::from_vec(after), 0, self.len)))
    }

    /// Runs `work` on elements, each of which belongs to the row in `parents` and fails with it.
    pub(crate) fn for_elements<R>(
        &mut self,
        parents: &[u32],
        work: impl FnOnce(&mut Rows<'_>) -> R,
    ) -> R {
        let mut failures = Vec::new();
        let mut elements = Rows::new(parents.len(), &mut failures);
        let wanted = |index: usize| self.is_live(parents[index] as usize);
        let result = elements.only(&BooleanBuffer::collect_bool(parents.len(), wanted), work);
        let live = elements.live;
        budget::charge(failures.len() * STEPS_PER_FAILURE);
        for Failure { row: element, message } in failures {
            let row = parents[element] as usize;
            if !is_set(&live, element) {
                self.fail(row, message);
            } else if self.is_live(row) {
                self.failures.push(Failure { row, message });
            }
        }
        result
    }
}

/// A message may quote a value of any length. Its ends say what went wrong.
fn shortened(message: String) -> String {
    const KEPT: usize = 400;
    if message.len() <= 3 * KEPT {
        return message;
    }
    let [head, tail] = [KEPT, message.len() - KEPT].map(|at| message.floor_char_boundary(at));
    format!("{}...{}", &message[..head], &message[tail..])
}

#[inline]
fn is_set(words: &[u64], index: usize) -> bool {
    words.get(index / 64).is_none_or(|word| word >> (index % 64) & 1 == 1)
}
