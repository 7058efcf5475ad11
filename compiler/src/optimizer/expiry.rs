//! Lets joins and top-Ns forget the rows that can affect no further result.
//!
//! There are two proofs. State that is keyed by a window is done with once the window has closed.
//! And a row that only matches rows up to some event time is done with once the other side has
//! passed that time, provided that the other side rejects rows that are later than the grace.

use millrace_plans::{Expiry, Expr, JoinKind, Operator, SqlType};

use crate::Diagnostic;
use crate::logical::{
    Definitions, IMPLICIT_GRACE_MS, Id, Join, Lateness, Method, Node, Operation, Origin, exprs,
};

pub(super) fn expire(mut node: Node, definitions: &mut Definitions) -> Result<Node, Diagnostic> {
    match (&mut node.operation, &node.inputs[..]) {
        (Operation::TopN(top), [input]) => {
            top.expiry = top.partition.iter().find_map(|column| {
                Some(Expiry { column: column.clone(), after_ms: input.facts.closes_after(column)? })
            });
        }
        (Operation::Join(join), [left, right]) => {
            let Method::Maintained(lateness) = join.method else { return Ok(node) };
            if let Some(expiry) = by_window(join, left, right) {
                join.expiry = expiry.map(Some);
                return Ok(node);
            }
            let grace_ms = match lateness {
                Lateness::Any => return Ok(node),
                Lateness::Implicit => IMPLICIT_GRACE_MS,
                Lateness::GraceMs(grace_ms) => grace_ms,
            };
            if join.kind != JoinKind::Inner || !(left.facts.append_only && right.facts.append_only)
            {
                return Ok(node);
            }
            join.expiry = [(left, right), (right, left)]
                .map(|(own, other)| by_range(&join.conditions, own, other, grace_ms, definitions));
            if join.expiry.iter().any(Option::is_some) {
                let mut roles = ["left_late", "right_late"].into_iter();
                let sides = node.take_inputs::<2>().map(|side| {
                    let origin: Origin = node.origin.part(roles.next().unwrap_or_default());
                    side.then(Operation::DropLate { grace_ms }, origin)
                });
                return Ok(node.with_inputs(sides));
            }
        }
        _ => {}
    }
    Ok(node)
}

/// Each side's expiry, if the key pairs the bounds of windows that close.
fn by_window(join: &Join, left: &Node, right: &Node) -> Option<[Expiry; 2]> {
    join.keys.iter().find_map(|(left_key, right_key)| {
        let after_ms = left.facts.closes_after(left_key)?.max(right.facts.closes_after(right_key)?);
        Some([left_key, right_key].map(|column| Expiry { column: column.clone(), after_ms }))
    })
}

/// The expiry of `own`'s rows, if a condition puts a ceiling on the event time of their matches.
fn by_range(
    conditions: &[Expr],
    own: &Node,
    other: &Node,
    grace_ms: i64,
    definitions: &Definitions,
) -> Option<Expiry> {
    conditions.iter().find_map(|term| {
        let (lesser, greater, _) = exprs::ordering(term)?;
        let ((time, time_shift), (ceiling, ceiling_shift)) = (shifted(lesser)?, shifted(greater)?);
        let is_time =
            matches!(definitions.column_type(ceiling), SqlType::Bigint | SqlType::Timestamp);
        let after_ms = ceiling_shift.checked_sub(time_shift)?.max(0).checked_add(grace_ms)?;
        (is_time && own.columns.contains(ceiling) && other.facts.event_times.contains(time))
            .then(|| Expiry { column: ceiling.clone(), after_ms })
    })
}

/// Reads `expr` as a column plus a number of milliseconds.
fn shifted(expr: &Expr) -> Option<(&Id, i64)> {
    if let Expr::Column(id) = expr {
        return Some((id, 0));
    }
    let (base, shift) = match expr.as_operator()? {
        (Operator::Add, [first, second]) => match exprs::integer(second) {
            Some(shift) => (first, shift),
            None => (second, exprs::integer(first)?),
        },
        (Operator::Subtract, [base, shift]) => (base, exprs::integer(shift)?.checked_neg()?),
        _ => return None,
    };
    let (column, inner_shift) = shifted(base)?;
    Some((column, inner_shift.checked_add(shift)?))
}
