//! Turns a filter on ROW_NUMBER, RANK or DENSE_RANK into the limit of a top-N, which then need
//! not number a whole partition.

use millrace_plans::{Expr, Operator};

use crate::Diagnostic;
use crate::logical::{Definitions, Node, Operation, exprs};

pub(super) fn limit(mut node: Node, _: &mut Definitions) -> Result<Node, Diagnostic> {
    let (Operation::Filter(terms), [input]) = (&mut node.operation, &mut node.inputs[..]) else {
        return Ok(node);
    };
    let Operation::TopN(top) = &mut input.operation else { return Ok(node) };
    let Some(rank) = top.rank_column.as_ref().map(Expr::column) else { return Ok(node) };
    terms.retain(|term| {
        let Some((first, last)) = ranks_kept(term, &rank) else { return true };
        let offset = top.offset.max(first.saturating_sub(1));
        let limit = top.limit.into_iter().chain(last).min();
        // A top-N that keeps nothing is not worth a special case in the runtime.
        let keeps_nothing = limit.is_some_and(|limit| limit <= offset);
        if !keeps_nothing {
            (top.offset, top.limit) = (offset, limit);
        }
        keeps_nothing
    });
    let terms = std::mem::take(terms);
    let [input] = node.take_inputs();
    Ok(input.rebuilt().filter(terms))
}

/// The first and the last rank for which `term` is true, if it only compares `rank` to a number.
fn ranks_kept(term: &Expr, rank: &Expr) -> Option<(u64, Option<u64>)> {
    let number = |expr| u64::try_from(exprs::integer(expr)?).ok();
    if let Some((Operator::Equal, [first, second])) = term.as_operator() {
        let (_, other) = [(first, second), (second, first)].into_iter().find(|p| p.0 == rank)?;
        return number(other).map(|number| (number, Some(number)));
    }
    match exprs::ordering(term)? {
        (lesser, greater, strict) if lesser == rank => {
            Some((1, Some(number(greater)?.saturating_sub(strict.into()))))
        }
        (lesser, greater, strict) if greater == rank => {
            Some((number(lesser)? + u64::from(strict), None))
        }
        _ => None,
    }
}
