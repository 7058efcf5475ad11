//! One module for each step of a plan. What a step means is said where the plan defines it.

pub(crate) mod aggregate;
pub(crate) mod arrange;
pub(crate) mod consolidate;
pub(crate) mod copies;
pub(crate) mod drop_late;
pub(crate) mod expire;
pub(crate) mod explode;
pub(crate) mod filter;
pub(crate) mod inline;
pub(crate) mod join;
mod order;
pub(crate) mod project;
pub(crate) mod recurse;
pub(crate) mod running;
pub(crate) mod scan;
pub(crate) mod sink;
pub(crate) mod stamp;
pub(crate) mod top_n;
pub(crate) mod union;
pub(crate) mod upsert;
pub(crate) mod values;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::NullBuffer;
use millrace_columns::packed::{Packer, Rows, same};
use millrace_columns::{Batch, Flags};
use millrace_plans::Expiry;
use order::Order;

use crate::render::Edge;

/// The most rows that one step may emit for one epoch on one worker. A query beyond it gets an
/// error, where it would otherwise take the process down for lack of memory.
const MAX_RESULTS: usize = 1 << 26;

fn check_results(count: usize) -> Result<(), String> {
    if count <= MAX_RESULTS {
        return Ok(());
    }
    Err(format!(
        "one batch of input gives more than {MAX_RESULTS} rows; narrow the query or use smaller batches"
    ))
}

/// The packed values of each row in the columns at `key`.
fn pack_keys(batch: &Batch, key: &[usize]) -> Rows {
    Rows::pack(key.iter().map(|&column| &batch.columns[column]), batch.len())
}

/// Marks the rows that have a NULL in any column of `key`.
fn null_keys(batch: &Batch, key: &[usize]) -> Option<NullBuffer> {
    let union = |all: Option<NullBuffer>, &column: &usize| {
        NullBuffer::union(all.as_ref(), batch.columns[column].nulls())
    };
    key.iter().fold(None, union).filter(|nulls| nulls.null_count() > 0)
}

fn take(column: &dyn Array, rows: &UInt32Array) -> ArrayRef {
    arrow_select::take::take(column, rows, None).expect("the rows are in the column")
}

fn take_all(columns: &[ArrayRef], rows: impl IntoIterator<Item = u32>) -> Vec<ArrayRef> {
    let rows = UInt32Array::from_iter_values(rows);
    columns.iter().map(|column| take(column, &rows)).collect()
}

fn without_null_values(batch: Batch) -> Batch {
    match batch.flags.clone() {
        Some(flags) => batch.retain(|row| !Flags(flags[row]).has(Flags::NULL_VALUE)),
        None => batch,
    }
}

/// The whole rows of `batch`, to pack.
fn whole_rows(batch: &Batch) -> Packer<'_> {
    Packer::new(&batch.columns)
}

/// One change: a new row, a retraction, or a retraction and its replacement under the same key.
#[derive(Clone, Copy)]
struct Change {
    old: Option<usize>,
    /// It may be null-valued.
    new: Option<usize>,
}

impl Change {
    /// The row that stands for the change. Both have its position and timestamp.
    fn row(self) -> usize {
        self.new.or(self.old).expect("a change has a row")
    }
}

/// The changes in `batch`. The halves of one that moves a row to another key come apart.
fn changes<'a>(batch: &'a Batch, keys: &'a Rows) -> impl Iterator<Item = Change> + 'a {
    let mut next = 0;
    std::iter::from_fn(move || {
        let row = Some(next).filter(|&row| row < batch.len())?;
        next += 1;
        if !batch.flags_at(row).has(Flags::RETRACT) {
            return Some(Change { old: None, new: Some(row) });
        }
        let paired = batch.starts_update(row) && same(keys.get(row), keys.get(row + 1));
        next += usize::from(paired);
        Some(Change { old: Some(row), new: paired.then_some(row + 1) })
    })
}

/// An [`Expiry`] with its column found.
#[derive(Clone, Copy)]
struct Lifetime {
    column: usize,
    after_ms: i64,
}

impl Lifetime {
    fn new(expiry: Option<&Expiry>, input: &Edge) -> Result<Option<Self>, String> {
        let lifetime = |expiry: &Expiry| {
            Ok(Self { column: input.index(&expiry.column)?, after_ms: expiry.after_ms })
        };
        expiry.map(lifetime).transpose()
    }

    /// The stream time after which `row` may be forgotten.
    fn end(self, batch: &Batch, row: usize) -> i64 {
        let times = batch.columns[self.column].as_primitive::<Int64Type>();
        if times.is_null(row) { i64::MAX } else { times.value(row).saturating_add(self.after_ms) }
    }
}
