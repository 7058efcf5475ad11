//! Rewrites a logical plan into one that the steps can run, and run cheaply.
//!
//! Each pass is one rule about one node, applied from the leaves up. No pass changes a result,
//! nor the order or the timestamps of what a query in ksqlDB's dialect writes.

mod append_only;
mod constants;
mod decorrelate;
mod domain;
mod expiry;
mod join_keys;
mod predicates;
mod prune;
mod rankings;
mod residuals;
#[cfg(test)]
mod tests;

pub(crate) use prune::prune_columns;

use crate::Diagnostic;
use crate::logical::{Definitions, Node, Operation, Plan};

/// One rewrite of the whole plan.
struct Pass {
    #[cfg_attr(not(test), expect(dead_code, reason = "tests show a plan before and after a pass"))]
    name: &'static str,
    rule: fn(Node, &mut Definitions) -> Result<Node, Diagnostic>,
}

/// In order. Columns are pruned last and apart, because inferring the result's key comes between.
const PASSES: [Pass; 8] = [
    Pass { name: "fold_constants", rule: constants::fold },
    Pass { name: "decorrelate", rule: decorrelate::unnest },
    Pass { name: "push_predicates", rule: predicates::push_down },
    Pass { name: "limit_rankings", rule: rankings::limit },
    Pass { name: "find_join_keys", rule: join_keys::find },
    Pass { name: "use_append_only", rule: append_only::cheapen },
    Pass { name: "expire_state", rule: expiry::expire },
    Pass { name: "remove_residuals", rule: residuals::remove },
];

/// Runs every pass. Afterwards there are no subqueries, and joins have keys and no conditions.
pub(crate) fn optimize(plan: Plan) -> Result<Plan, Diagnostic> {
    PASSES.iter().try_fold(inline_single_readers(plan)?, |plan, pass| pass.run(plan))
}

impl Pass {
    fn run(&self, plan: Plan) -> Result<Plan, Diagnostic> {
        plan.rewrite(&mut |node, definitions| (self.rule)(node, definitions))
    }
}

/// Puts a WITH query that is read once in its reader's place, where predicates can reach it.
fn inline_single_readers(plan: Plan) -> Result<Plan, Diagnostic> {
    let index_of = |node: &Node| match &node.operation {
        Operation::Shared(shared) => Some(shared.index),
        _ => None,
    };
    let reads: Vec<usize> = plan.nodes().into_iter().filter_map(index_of).collect();
    plan.rewrite(&mut |node, definitions| {
        let Operation::Shared(shared) = &node.operation else { return Ok(node) };
        let is_only_reader = reads.iter().filter(|&&index| index == shared.index).count() == 1;
        let keeps_ids = shared.columns.iter().all(|(own, inner)| own == inner);
        Ok(if is_only_reader && keeps_ids { definitions.take_shared(shared.index) } else { node })
    })
}
