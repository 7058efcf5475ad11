//! Keeps the rows that pass a condition. Each half of a change is judged on its own.

use millrace_columns::Batch;
use millrace_functions::Evaluator;
use millrace_plans::{Column, Expr};

use super::without_null_values;
use crate::dataflow::Reporter;
use crate::render::{Edge, Rendered, Site};

pub(crate) fn render<'s>(site: &Site<'s, '_>, predicate: &Expr, input: &Edge<'s>) -> Rendered<'s> {
    let logic = prepare(predicate, input.columns(), site.reporter.clone())?;
    Ok(site.edge(site.map(&input.batches, logic)).routed_by(input.routed_by.clone()))
}

pub(super) fn prepare(
    predicate: &Expr,
    input: &[Column],
    reporter: Reporter,
) -> Result<impl Fn(Batch) -> Batch + use<>, String> {
    let predicate = Evaluator::new(predicate, input)?;
    Ok(move |batch| {
        let batch = without_null_values(batch);
        let passes = reporter.test(&predicate, &batch);
        if passes.count_set_bits() == batch.len() {
            return batch;
        }
        batch.take(passes.set_indices_u32().collect())
    })
}
