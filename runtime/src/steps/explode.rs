//! Emits a row for each result of a row's table functions.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, UInt32Array, new_null_array};
use millrace_columns::Batch;
use millrace_functions::{TableEvaluator, weight, with_budget};
use millrace_plans::TableCall;

use super::{check_results, take, without_null_values};
use crate::RejectCause;
use crate::dataflow::Effects;
use crate::render::{Edge, Rendered, Site};

/// The most elements that may be copied for one batch, which keeps them within a column's offsets.
const MAX_REPEATED_ELEMENTS: usize = 1 << 28;

pub(crate) fn render<'s>(
    site: &Site<'s, '_>,
    calls: &[TableCall],
    input: &Edge<'s>,
) -> Rendered<'s> {
    let functions = calls.iter().map(|call| TableEvaluator::new(call, input.columns()));
    let functions = functions.collect::<Result<Vec<_>, _>>()?;
    let (reporter, unread) = (site.reporter.clone(), site.demand.unread);
    let batches = site.map(&input.batches, move |batch| {
        let batch = without_null_values(batch);
        let mut failures = Vec::new();
        let evaluate = |f: &TableEvaluator| f.evaluate(&batch.columns, batch.len(), &mut failures);
        let results: Vec<ArrayRef> =
            with_budget(batch.len(), || functions.iter().map(evaluate).collect());
        reporter.reject(&batch, RejectCause::Expression, failures);
        let lists: Vec<&ListArray> = results.iter().map(|column| column.as_list()).collect();
        zip(&batch, &lists, unread).unwrap_or_else(|message| {
            reporter.fail(message);
            Batch::default()
        })
    });
    Ok(site.edge(batches).routed_by(input.routed_by.clone()))
}

fn zip(batch: &Batch, lists: &[&ListArray], unread: u64) -> Result<Batch, String> {
    let length = |list: &ListArray, row| if list.is_null(row) { 0 } else { list.value_length(row) };
    // For each result, its row and its index among that row's results.
    let mut results: Vec<(usize, i32)> = Vec::new();
    let mut row = 0;
    while row < batch.len() {
        // The halves of a change alternate, so that results with one path stay together.
        let halves = row..row + 1 + usize::from(batch.starts_update(row));
        let longest = |row| lists.iter().map(|list| length(list, row)).max().unwrap_or(0);
        for index in 0..halves.clone().map(longest).max().unwrap_or(0) {
            results.extend(halves.clone().filter(|&row| index < longest(row)).map(|r| (r, index)));
        }
        check_results(results.len())?;
        row = halves.end;
    }
    let mut effects = Effects::default();
    for &(row, index) in &results {
        effects.push(row, batch.timestamps[row], batch.flags_at(row), Some(index.into()));
    }
    let mut columns = repeated(&batch.columns, effects.causes(), unread)?;
    columns.extend(lists.iter().map(|list| {
        let element = |&(row, index): &(usize, i32)| {
            (index < length(list, row)).then(|| (list.value_offsets()[row] + index) as u32)
        };
        take(list.values(), &results.iter().map(element).collect())
    }));
    Ok(effects.into_batch(batch, columns))
}

/// The values of `columns` at `rows`. A copy of an array for each of its own elements costs the
/// square of its length, so nested columns that are `unread` become NULL.
fn repeated(columns: &[ArrayRef], rows: &[u32], unread: u64) -> Result<Vec<ArrayRef>, String> {
    let (indexes, mut elements) = (UInt32Array::from(rows.to_vec()), 0);
    let repeat = |(index, column): (u32, &ArrayRef)| {
        if column.data_type().is_nested() {
            if unread.checked_shr(index).is_some_and(|bits| bits & 1 == 1) {
                return Ok(new_null_array(column.data_type(), rows.len()));
            }
            let copies =
                |run: &[u32]| run.len() * weight(column, run[0] as usize..run[0] as usize + 1);
            elements += rows.chunk_by(u32::eq).map(copies).sum::<usize>();
            if elements > MAX_REPEATED_ELEMENTS {
                return Err(
                    "the arrays and maps beside a table function are too large to repeat for \
                    each of its results; select only the parts that are needed"
                        .to_owned(),
                );
            }
        }
        Ok(take(column, &indexes))
    };
    (0..).zip(columns).map(repeat).collect()
}
