//! Predicate pushdown: rows are dropped before they are joined, ranked or held.
//!
//! Nothing moves below a windowed aggregate or one of ksqlDB's two-sided joins, where fewer rows
//! would mean another stream time or other tombstones. A term that can fail stays where it was
//! written, so that it reports no failure for a row that it would never have seen.

use millrace_functions::{can_fail, is_deterministic};
use millrace_plans::{Expr, JoinKind};

use crate::Diagnostic;
use crate::logical::{Definitions, Id, Join, Method, Node, Operation, exprs};

pub(super) fn push_down(mut node: Node, _: &mut Definitions) -> Result<Node, Diagnostic> {
    Ok(match &mut node.operation {
        Operation::Filter(terms) if !terms.is_empty() => {
            let terms = std::mem::take(terms);
            let [input] = node.take_inputs();
            push(input, terms)
        }
        Operation::Join(_) => push_into_join(node, Vec::new()),
        _ => node,
    })
}

/// Filters `node` by `terms`, each as far down as it can go.
fn push(mut node: Node, mut terms: Vec<Expr>) -> Node {
    if terms.is_empty() {
        return node;
    }
    let passing = match &mut node.operation {
        Operation::Filter(earlier) => {
            let all = [std::mem::take(earlier), terms].concat();
            let [input] = node.take_inputs();
            return push(input, all);
        }
        Operation::Join(_) => return push_into_join(node, terms),
        Operation::Union(union) => {
            let moved = take_movable(&mut terms, &union.columns);
            let inputs = std::mem::take(&mut node.inputs).into_iter().zip(&union.branches);
            let inputs = inputs.map(|(input, branch)| {
                let mut moved = moved.clone();
                moved.iter_mut().for_each(|term| exprs::rename(term, &union.columns, branch));
                push(input, moved)
            });
            let inputs: Vec<_> = inputs.collect();
            return node.with_inputs(inputs).filter(terms);
        }
        Operation::Compute(_) | Operation::Explode(_) | Operation::Distinct(_) => {
            &node.inputs[0].columns
        }
        Operation::Aggregate { aggregate, .. } if aggregate.window.is_none() => &aggregate.group,
        Operation::Running(running) => &running.partition,
        Operation::TopN(top) => &top.partition,
        _ => return node.filter(terms),
    };
    let moved = take_movable(&mut terms, passing);
    let [input] = node.take_inputs();
    node.with_inputs([push(input, moved)]).filter(terms)
}

/// Moves what it can of `above`, which filters the join's result, and of the join's own conditions.
fn push_into_join(mut node: Node, mut above: Vec<Expr>) -> Node {
    let mut sides: [Node; 2] = node.take_inputs();
    let Operation::Join(join) = &mut node.operation else { unreachable!("the node is a join") };
    let open = match join.method {
        Method::Maintained(_) => [true, true],
        // Filtering the table would cost an arrangement of its own.
        Method::Lookup => [true, false],
        Method::Window { .. } | Method::Tables { .. } => [false, false],
    };
    if takes_conditions(join) {
        join.conditions.append(&mut above);
    }
    let keeps_unmatched = join.keeps_unmatched();
    let mut moved = [Vec::new(), Vec::new()];
    for side in (0..2).filter(|&side| open[side]) {
        if !keeps_unmatched[side] {
            moved[side] = take_movable(&mut join.conditions, &sides[side].columns);
        }
        let is_padded = keeps_unmatched[1 - side];
        if !is_padded {
            moved[side].extend(take_movable(&mut above, &sides[side].columns));
        }
    }
    let mut moved = moved.into_iter();
    sides = sides.map(|side| push(side, moved.next().unwrap_or_default()));
    node.with_inputs(sides).filter(above)
}

/// True if a filter of the join's result may as well be a condition, and so perhaps its key.
fn takes_conditions(join: &Join) -> bool {
    let has_no_key = join.keys.is_empty() && join.conditions.is_empty();
    join.kind == JoinKind::Inner
        && match join.method {
            Method::Maintained(_) => true,
            Method::Lookup => has_no_key,
            Method::Window { .. } | Method::Tables { .. } => false,
        }
}

/// Takes out the terms that may be evaluated wherever `columns` are.
fn take_movable(terms: &mut Vec<Expr>, columns: &[Id]) -> Vec<Expr> {
    let movable = |term: &mut Expr| {
        exprs::reads_any(term, columns)
            && exprs::reads_only(term, columns)
            && is_deterministic(term)
            && !can_fail(term)
    };
    terms.extract_if(.., movable).collect()
}
