//! Finds the key that a join's sides are arranged by among its conditions.

use millrace_functions::{common_type, is_deterministic};
use millrace_plans::{Expr, JoinKind};

use crate::Diagnostic;
use crate::logical::{Definitions, Node, Operation, exprs};

pub(super) fn find(mut node: Node, definitions: &mut Definitions) -> Result<Node, Diagnostic> {
    let (Operation::Join(join), [left, right]) = (&mut node.operation, &node.inputs[..]) else {
        return Ok(node);
    };
    let conditions = std::mem::take(&mut join.conditions);
    let equality = |term| exprs::equality(term, &left.columns).filter(|_| is_deterministic(term));
    if conditions.iter().filter_map(equality).any(|found| found.nulls_match) {
        // One rule about NULL holds for the whole key, so each plain `=` needs a condition too.
        join.nulls_match = true;
        join.conditions
            .extend(join.keys.iter().map(|(id, _)| exprs::is_not_null(Expr::column(id))));
    }

    let mut pairs = Vec::new();
    for term in &conditions {
        let Some(found) = equality(term) else {
            join.conditions.push(term.clone());
            continue;
        };
        pairs.push(of_one_type(found.own.clone(), found.other.clone(), definitions));
        if join.nulls_match && !found.nulls_match {
            join.conditions.push(exprs::is_not_null(found.own.clone()));
        }
    }
    // An outer join cannot filter its pairs afterwards. A condition on one side alone becomes one
    // more key column, which must equal TRUE on the other side.
    if join.kind != JoinKind::Inner {
        let on_left: Vec<_> = join.conditions.extract_if(.., |term| left.covers(term)).collect();
        let on_right: Vec<_> = join.conditions.extract_if(.., |term| right.covers(term)).collect();
        if !on_left.is_empty() {
            pairs.push((exprs::conjunction(on_left), exprs::boolean(true)));
        }
        if !on_right.is_empty() {
            pairs.push((exprs::boolean(true), exprs::conjunction(on_right)));
        }
    }

    let (left_values, right_values): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let mut join = join.clone();
    let [left, right] = node.take_inputs();
    let (left, left_key) = left.with_columns(left_values, "JOIN_KEY", definitions);
    let (right, right_key) = right.with_columns(right_values, "JOIN_KEY", definitions);
    for pair in left_key.into_iter().zip(right_key) {
        if !join.keys.contains(&pair) {
            join.keys.push(pair);
        }
    }
    Ok(Node::new(Operation::Join(join), vec![left, right], node.origin))
}

/// Keys are compared as bytes, but `=` takes decimals of any two types.
fn of_one_type(left: Expr, right: Expr, definitions: &Definitions) -> (Expr, Expr) {
    let types = [definitions.type_of(&left), definitions.type_of(&right)];
    let common = common_type(&types[0], &types[1])
        .expect("the operands of a bound equality have a common type");
    (exprs::cast(left, &types[0], &common), exprs::cast(right, &types[1], &common))
}
