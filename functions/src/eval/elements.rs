//! The elements of a column of arrays or maps, as a column of their own.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use millrace_columns::list_column;

use super::{Operand, Rows, Vector, take};
use crate::declare::element_range;
use crate::operators::not_distinct;
use crate::order::compare;

/// The elements of the rows that are live and not NULL, end to end.
pub(crate) struct Elements {
    /// For maps, a struct column of keys and values.
    pub values: ArrayRef,
    /// The row of each element.
    pub parents: Vec<u32>,
    /// The rows that are NULL.
    pub nulls: Option<NullBuffer>,
    offsets: OffsetBuffer<i32>,
}

impl Elements {
    pub(crate) fn of(column: &ArrayRef, rows: &Rows<'_>) -> Self {
        let list = column.as_list::<i32>();
        let (mut indexes, mut parents, mut offsets) = (Vec::new(), Vec::new(), vec![0]);
        for row in 0..rows.len() {
            if rows.is_live(row) && list.is_valid(row) {
                indexes.extend(element_range(list, row).map(|index| index as u32));
                parents.resize(indexes.len(), row as u32);
            }
            offsets.push(indexes.len() as i32);
        }
        let values = match indexes.len() == list.values().len() {
            true => list.values().clone(),
            false => take(list.values(), &indexes.into()),
        };
        let (nulls, offsets) = (list.nulls().cloned(), OffsetBuffer::new(offsets.into()));
        Self { values, parents, nulls, offsets }
    }

    /// Where a row's elements are in `values`.
    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// The keys and the values of maps.
    pub(crate) fn entries(&self) -> &[ArrayRef] {
        self.values.as_struct().columns()
    }

    /// Which of `values`, one for each element, equal their row's `item` or are NULL like it.
    pub(crate) fn matching(&self, values: &ArrayRef, item: &Operand<'_>) -> BooleanBuffer {
        let (values, len) = (Operand::of(values.clone(), item.ty), self.parents.len());
        if item.ty.is_nested() {
            // A copy of the item for each element could take far more memory than the batch.
            let (values, rows) = (&values, 0..self.offsets.len() - 1);
            let matches = rows.flat_map(|row| {
                let item = item.value(row);
                self.range(row).map(move |index| compare(&values.value(index), &item).is_eq())
            });
            return matches.collect();
        }
        let vector = match item.vector.is_scalar {
            true => item.vector.clone(),
            false => Vector::column(take(&item.vector.array, &self.parents.clone().into())),
        };
        not_distinct(&values, &Operand { vector, ..*item }, len)
    }

    /// The same rows with each element replaced.
    pub(crate) fn with_values(&self, values: ArrayRef) -> ArrayRef {
        list_column(self.offsets.clone(), values, self.nulls.clone())
    }

    /// The same rows with only the elements that `keep` marks.
    pub(crate) fn filter(&self, keep: &BooleanBuffer) -> ArrayRef {
        self.rearrange(|_, range, kept| {
            kept.extend(range.filter(|index| keep.value(*index)).map(|index| index as u32));
        })
    }

    /// The same rows, each with the elements whose indexes `choose` appends for its range.
    pub(crate) fn rearrange(
        &self,
        mut choose: impl FnMut(usize, Range<usize>, &mut Vec<u32>),
    ) -> ArrayRef {
        let (mut indexes, mut offsets) = (Vec::new(), vec![0]);
        for row in 0..self.offsets.len() - 1 {
            choose(row, self.range(row), &mut indexes);
            offsets.push(indexes.len() as i32);
        }
        let values = take(&self.values, &indexes.into());
        list_column(OffsetBuffer::new(offsets.into()), values, self.nulls.clone())
    }
}
