//! How much of each step's changelog its consumers need.
//!
//! A plan defines every step as emitting each change with its old row. Most consumers need less,
//! and leaving the rest out is a large saving that cannot change a result.

use millrace_functions::aggregate::depends_on_order;
use millrace_plans::{Expr, Op, Output, Step};

/// What the consumers of a step need of it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// An update must retract the old row. A deletion always does.
    pub old_rows: bool,
    /// Each change matters, and not only an epoch's net effect.
    pub every_change: bool,
    /// A bit for each of the first columns that no consumer reads. Only an explode step is told.
    pub unread: u64,
}

/// The demand on each of `steps`, given the demand on the last.
pub(crate) fn demands(steps: &[Step], outputs: &[Output], on_result: Demand) -> Vec<Demand> {
    let mut demands = vec![Demand::default(); steps.len()];
    if let Some(last) = demands.last_mut() {
        *last = on_result;
    }
    for (index, step) in steps.iter().enumerate().rev() {
        if matches!(step.op, Op::Explode(_)) {
            let columns = (0..u64::BITS).zip(&outputs[index].columns);
            let unread = columns.filter(|(_, column)| !is_read(steps, step, &column.name));
            demands[index].unread = unread.map(|(bit, _)| 1 << bit).sum();
        }
        let own = demands[index];
        for name in &step.inputs {
            let input = steps.iter().position(|step| step.name == *name);
            let input = input.expect("the steps were checked");
            let needed = demand_of(&step.op, &outputs[input], own);
            demands[input].old_rows |= needed.old_rows;
            demands[input].every_change |= needed.every_change;
        }
    }
    demands
}

/// False only if the values that `step` gives for `column` can reach nothing.
fn is_read(steps: &[Step], step: &Step, column: &str) -> bool {
    let mentions = |expr: &Expr| expr.columns().contains(&column);
    let mut readers = steps.iter().filter(|reader| reader.inputs.contains(&step.name)).peekable();
    readers.peek().is_none()
        || readers.any(|reader| match &reader.op {
            Op::Project(project) => project.columns.iter().any(|it| mentions(&it.expr)),
            Op::Filter(predicate) => mentions(predicate) || is_read(steps, reader, column),
            _ => true,
        })
}

/// What `op` needs of `input` to meet the demand on itself.
fn demand_of(op: &Op, input: &Output, own: Demand) -> Demand {
    let sees_passing_states = match op {
        Op::Project(_) | Op::Stamp(_) => return own,
        Op::LookupJoin(_) => true,
        Op::Aggregate(aggregate) => {
            aggregate.keep_empty_groups
                || aggregate.aggregates.iter().any(|call| depends_on_order(call, &input.columns))
        }
        _ => false,
    };
    Demand { old_rows: true, every_change: own.every_change || sees_passing_states, unread: 0 }
}
