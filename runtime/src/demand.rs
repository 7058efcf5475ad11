//! How much of each step's changelog its consumers need.
//!
//! A plan defines every step as emitting each change with its old row. Most consumers need less,
//! and leaving the rest out is a large saving that cannot change a result.

use millrace_functions::aggregate::depends_on_order;
use millrace_plans::{Op, Output, Step};

/// What the consumers of a step need of it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// An update must retract the old row. A deletion always does.
    pub old_rows: bool,
    /// Each change matters, and not only an epoch's net effect.
    pub every_change: bool,
}

/// The demand on each of `steps`, given the demand on the last.
pub(crate) fn demands(steps: &[Step], outputs: &[Output], on_result: Demand) -> Vec<Demand> {
    let mut demands = vec![Demand::default(); steps.len()];
    if let Some(last) = demands.last_mut() {
        *last = on_result;
    }
    for (index, step) in steps.iter().enumerate().rev() {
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
    Demand { old_rows: true, every_change: own.every_change || sees_passing_states }
}
