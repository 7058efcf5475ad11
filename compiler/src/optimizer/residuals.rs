//! Removes the conditions that are no part of a join's key, because the steps join on keys alone.
//!
//! An inner join filters its pairs. The other kinds first work out those filtered pairs. Whether
//! a row has a match then depends only on the columns that the join reads from it, so a semi or
//! anti join against the pairs, on those columns, finds the rows with and without one.

use millrace_plans::{Expr, JoinKind};

use crate::Diagnostic;
use crate::logical::{
    Definitions, Id, Join, Lateness, Method, Node, Operation, Origin, Union, exprs,
};

pub(super) fn remove(mut node: Node, definitions: &mut Definitions) -> Result<Node, Diagnostic> {
    let reads = node.operation.reads();
    let Operation::Join(join) = &mut node.operation else { return Ok(node) };
    let residual = std::mem::take(&mut join.conditions);
    if residual.is_empty() || join.kind == JoinKind::Inner {
        return Ok(node.rebuilt().filter(residual));
    }
    let join = join.clone();
    if !matches!(join.method, Method::Maintained(_)) {
        return Err(refuse(&join.method, &node.origin));
    }

    let sides: [Node; 2] = node.take_inputs().map(|side| definitions.share(side));
    let inner = Operation::Join(Join { kind: JoinKind::Inner, ..join.clone() });
    let pairs = Node::new(inner, sides.to_vec(), node.origin.clone()).filter(residual);
    let pairs = definitions.share(pairs);
    let against_pairs = |side: &Node, kind, role, definitions: &mut Definitions| {
        let read = exprs::distinct(reads.iter().filter(|id| side.columns.contains(id)).cloned());
        let matched = definitions.read_again(&pairs, &read);
        let keys = read.into_iter().zip(matched.columns.clone()).collect();
        let method = Method::Maintained(Lateness::Any);
        let join = Join { keys, nulls_match: true, ..Join::new(kind, method) };
        Node::new(Operation::Join(join), vec![side.clone(), matched], node.origin.part(role))
    };
    if join.only_filters() {
        return Ok(against_pairs(&sides[0], join.kind, "matched", definitions));
    }

    let mut inputs = vec![pairs.clone()];
    for (side, role) in [(0, "left_unmatched"), (1, "right_unmatched")] {
        if join.keeps_unmatched()[side] {
            let unmatched = against_pairs(&sides[side], JoinKind::Anti, role, definitions);
            let null =
                |id: &Id| exprs::projection(id, Expr::null(definitions.column_type(id).clone()));
            inputs.push(unmatched.compute(sides[1 - side].columns.iter().map(null).collect()));
        }
    }
    let branches = vec![node.columns.clone(); inputs.len()];
    let union = Union { columns: node.columns, branches, keys: node.facts.keys };
    Ok(Node::new(Operation::Union(union), inputs, Origin::default()))
}

/// A stream's row is matched once and for all, so there is nothing to hold the pairs against.
fn refuse(method: &Method, origin: &Origin) -> Diagnostic {
    let (join, help) = if *method == Method::Lookup {
        (
            "an outer lookup that is not on the table's key",
            "join on the table's whole key, or read the table in a subquery to keep the join up to date",
        )
    } else {
        ("an outer join WITHIN a time", "drop WITHIN, and write the time range in ON")
    };
    let feature = format!("comparing the two sides other than by `=` in {join}");
    Diagnostic::unsupported(origin.span, feature).with_help(help)
}
