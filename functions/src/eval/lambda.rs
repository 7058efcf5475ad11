//! Runs a lambda's body over a column of elements, as if each element were a row.

use arrow_array::{Array, ArrayRef, UInt32Array};
use millrace_columns::{null_column, unread_column};

use super::node::Node;
use super::{Rows, Vector, take, weight};
use crate::budget;
use crate::declare::{MAX_COLUMN_ELEMENTS, TOO_LARGE};

/// How many elements a body sees at once. This keeps its columns the size of a batch's.
const MAX_CHUNK_ROWS: usize = 8_192;

/// How many elements of captured arrays and maps may be copied for one chunk.
const MAX_CHUNK_WEIGHT: usize = 1 << 22;

/// Reading an element, or passing it through one part of the body, costs less than building one.
const READS_PER_STEP: usize = 8;

/// What each part of the body costs however short the chunk is, in elements.
const CHUNK_OVERHEAD: usize = 64;

pub(super) struct LambdaNode {
    pub body: Node,
    /// The number of parts in the body.
    pub size: usize,
    /// The slots outside the lambda that its body reads.
    pub captures: Vec<usize>,
    /// How many slots there are outside it. Its parameters follow them.
    pub outer_slots: usize,
}

/// A lambda with the batch that it can read.
pub(crate) struct Closure<'a> {
    pub(super) node: &'a LambdaNode,
    pub(super) slots: &'a [ArrayRef],
}

impl Closure<'_> {
    /// The body's result for each entry of the `params` columns. `parents` has the row of each
    /// entry, which fails if the body does.
    pub(crate) fn apply(
        &self,
        params: &[ArrayRef],
        parents: &[u32],
        rows: &mut Rows<'_>,
    ) -> ArrayRef {
        let (mut results, mut start, mut total_weight) = (Vec::new(), 0, 0);
        while start < parents.len() || results.is_empty() {
            let chunk = &parents[start..start + self.chunk_len(&parents[start..])];
            let params = params.iter().map(|param| param.slice(start, chunk.len()));
            let result = rows.for_elements(chunk, |rows| self.evaluate(params, chunk, rows));
            total_weight += result.weight(chunk.len());
            if total_weight > MAX_COLUMN_ELEMENTS || budget::is_spent() {
                let cause = if budget::is_spent() { budget::SPENT } else { TOO_LARGE };
                let rest = &parents[start..];
                for row in rest.chunk_by(u32::eq).map(|run| run[0] as usize) {
                    rows.fail(row, cause.to_owned());
                }
                results.push(null_column(&self.node.body.ty, rest.len()));
                break;
            }
            results.push(result.to_column(chunk.len()));
            start += chunk.len();
        }
        let results: Vec<&dyn Array> = results.iter().map(|column| column.as_ref()).collect();
        arrow_select::concat::concat(&results).expect("the chunks have one type")
    }

    fn evaluate(
        &self,
        params: impl Iterator<Item = ArrayRef>,
        parents: &[u32],
        elements: &mut Rows<'_>,
    ) -> Vector {
        let LambdaNode { body, size, captures, outer_slots } = self.node;
        let indexes = UInt32Array::from(parents.to_vec());
        let mut slots = vec![unread_column(parents.len()); *outer_slots];
        for &slot in captures {
            slots[slot] = take(&self.slots[slot], &indexes);
        }
        slots.extend(params);
        let given = captures.iter().copied().chain(*outer_slots..slots.len());
        let read: usize = given.map(|slot| weight(&slots[slot], 0..parents.len())).sum();
        budget::charge((read + size * (parents.len() + CHUNK_OVERHEAD)) / READS_PER_STEP);
        body.evaluate(&slots, elements)
    }

    fn chunk_len(&self, parents: &[u32]) -> usize {
        let captured = self.node.captures.iter().map(|slot| &self.slots[*slot]);
        let nested: Vec<_> = captured.filter(|column| column.data_type().is_nested()).collect();
        let mut total = 0;
        let has_room = |parent: &&u32| {
            let (had_room, row) = (total < MAX_CHUNK_WEIGHT, **parent as usize);
            total += nested.iter().map(|column| weight(column, row..row + 1)).sum::<usize>();
            had_room
        };
        parents.iter().take(MAX_CHUNK_ROWS).take_while(has_room).count()
    }
}
