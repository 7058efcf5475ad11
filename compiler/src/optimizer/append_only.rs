//! Cheaper steps for input that is never retracted.

use millrace_plans::{Ranking, Ties};

use crate::Diagnostic;
use crate::logical::{Definitions, Node, Operation};

pub(super) fn cheapen(mut node: Node, _: &mut Definitions) -> Result<Node, Diagnostic> {
    if let (Operation::TopN(top), [input]) = (&mut node.operation, &node.inputs[..])
        && input.facts.append_only
    {
        // A row that has lost its place can never get it back.
        top.leaders_only = top.limit.is_some();
        // Arrival settles ties without comparing rows, and is what deduplication by time means.
        if top.ranking == Ranking::RowNumber {
            let by_time =
                top.order.last().filter(|key| input.facts.event_times.contains(&key.column));
            let wants_latest = by_time.is_some_and(|key| key.descending);
            top.ties = if wants_latest { Ties::Later } else { Ties::Earlier };
        }
    }
    Ok(node)
}
