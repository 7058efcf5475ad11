//! Computes new columns from each row.

use arrow_array::{ArrayRef, UInt32Array};
use millrace_columns::{Batch, Flags};
use millrace_functions::{Evaluator, with_budget};
use millrace_plans::{Column, Expr, Project, find_column};

use super::take;
use crate::dataflow::Reporter;
use crate::render::{Edge, Rendered, Site};

pub(crate) fn render<'s>(site: &Site<'s, '_>, project: &Project, input: &Edge<'s>) -> Rendered<'s> {
    let logic = prepare(project, input.columns(), site.reporter.clone())?;
    let passed_on = |&index: &usize| {
        let column = Expr::column(&input.columns()[index].name);
        project.columns.iter().position(|projection| projection.expr == column)
    };
    let routed_by = input.routed_by.as_ref().and_then(|key| key.iter().map(passed_on).collect());
    Ok(site.edge(site.map(&input.batches, logic)).routed_by(routed_by))
}

enum Computation {
    Copy(usize),
    FromKey(Evaluator),
    FromValue(Evaluator),
}

pub(super) fn prepare(
    project: &Project,
    input: &[Column],
    reporter: Reporter,
) -> Result<impl Fn(Batch) -> Batch + use<>, String> {
    let mut computations = Vec::new();
    for projection in &project.columns {
        computations.push(match &projection.expr {
            Expr::Column(name) => Computation::Copy(find_column(input, name)?.0),
            expr if projection.from_key => Computation::FromKey(Evaluator::new(expr, input)?),
            expr => Computation::FromValue(Evaluator::new(expr, input)?),
        });
    }
    let rekey = project.rekey;
    Ok(move |batch: Batch| {
        let rows_with_values = rows_with_values(&batch);
        let compute = |computation: &Computation| -> ArrayRef {
            match (computation, &rows_with_values) {
                (Computation::Copy(index), _) => batch.columns[*index].clone(),
                (Computation::FromValue(evaluator), Some(rows)) => {
                    take(&reporter.evaluate(evaluator, &batch), rows)
                }
                (Computation::FromKey(evaluator) | Computation::FromValue(evaluator), _) => {
                    reporter.evaluate(evaluator, &batch)
                }
            }
        };
        let columns = with_budget(batch.len(), || computations.iter().map(compute).collect());
        let mut result = batch.with_columns(columns);
        if let Some(flags) = batch.flags.as_ref().filter(|_| rekey) {
            result.flags = Flags::column(flags.iter().map(|bits| Flags(bits & !Flags::NULL_KEY.0)));
        }
        result
    })
}

/// Each row's own index, or NULL for a null-valued row. `None` if there is no such row.
fn rows_with_values(batch: &Batch) -> Option<UInt32Array> {
    let has_value = batch.flags.as_ref()?.iter().map(|&bits| !Flags(bits).has(Flags::NULL_VALUE));
    let rows = has_value.clone().zip(0..).map(|(has_value, row)| has_value.then_some(row));
    has_value.into_iter().any(|has_value| !has_value).then(|| rows.collect())
}
