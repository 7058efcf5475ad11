//! Turns subqueries into joins.
//!
//! Most subqueries mention the outer row only in filters, which can be lifted out and become the
//! join's conditions. The rest are evaluated over their [domain](super::domain). Outer subqueries
//! go first, since that leaves the ones inside them correlated only with their own input.

use millrace_plans::{AggregateCall, Expr, JoinKind, Operator, SqlType};

use super::domain::Domain;
use crate::Diagnostic;
use crate::logical::{Definitions, Id, Node, Operation, Origin, Subquery, exprs, plain_aggregate};

pub(super) fn unnest(mut node: Node, definitions: &mut Definitions) -> Result<Node, Diagnostic> {
    let subquery = match &node.operation {
        Operation::Subquery(subquery) if node.outer.is_empty() => subquery.clone(),
        _ => return Ok(node),
    };
    let [outer, inner] = node.take_inputs();
    let origin = node.origin;
    let joined = match subquery {
        Subquery::Exists => filter(outer, JoinKind::Semi, inner, origin, definitions)?,
        Subquery::NotExists => filter(outer, JoinKind::Anti, inner, origin, definitions)?,
        Subquery::Value { column, may_have_several_rows } => {
            let checked = may_have_several_rows.then_some(column);
            add_value(outer, inner, checked, origin, definitions)?
        }
    };
    definitions.rewrite(joined, &mut unnest)
}

/// A subquery with no mention of the outer row, and the terms that pick the rows for one.
struct Lifted {
    node: Node,
    terms: Vec<Expr>,
}

fn filter(
    outer: Node,
    kind: JoinKind,
    inner: Node,
    origin: Origin,
    definitions: &mut Definitions,
) -> Result<Node, Diagnostic> {
    let (outer, inner) = match lift(inner.clone(), definitions) {
        Some(lifted) => (outer, lifted),
        None => {
            let (outer, lifted, _) = over_domain(outer, inner, &origin, definitions)?;
            (outer, lifted)
        }
    };
    Ok(outer.join(kind, inner.node, inner.terms, origin))
}

/// Adds the subquery's columns to `outer`. If there are several rows, `checked` fails.
fn add_value(
    outer: Node,
    inner: Node,
    checked: Option<Id>,
    origin: Origin,
    definitions: &mut Definitions,
) -> Result<Node, Diagnostic> {
    if let Some(joined) = join_aggregate(&outer, inner.clone(), &origin, definitions) {
        return Ok(joined);
    }
    let lifted = lift(inner.clone(), definitions).and_then(|lifted| keyed(lifted, definitions));
    let (outer, Lifted { node: inner, terms }, key) = match lifted {
        Some((lifted, key)) => (outer, lifted, key),
        None => over_domain(outer, inner, &origin, definitions)?,
    };
    let Some(column) = checked.filter(|_| !inner.facts.is_unique(&key)) else {
        return Ok(outer.join(JoinKind::Left, inner, terms, origin));
    };

    let ty = definitions.column_type(&column).clone();
    let (count, only) =
        (definitions.column("ROWS", SqlType::Bigint), definitions.column_like(&column));
    let calls = vec![
        aggregate_call(&count, "COUNT", Vec::new(), SqlType::Bigint),
        aggregate_call(&only, "ATTR", vec![Expr::column(&column)], ty.clone()),
    ];
    // The key's columns are copied because one of them may be `column`, which is defined anew.
    let (Lifted { node: inner, terms }, key) =
        copied(Lifted { node: inner, terms }, &key, definitions);
    let counted = inner.then(plain_aggregate(key, calls), origin.part("rows"));
    let one = Expr::literal(SqlType::Bigint, 1);
    let several = exprs::test(Operator::Greater, [Expr::column(count), one]);
    let failure = crate::expr::fail("a subquery used as a value has more than one row", &ty);
    let value = exprs::projection(&column, exprs::if_else(several, failure, Expr::column(only)));
    Ok(outer.join(JoinKind::Left, counted, terms, origin).compute(vec![value]))
}

fn aggregate_call(name: &str, function: &str, args: Vec<Expr>, ty: SqlType) -> AggregateCall {
    let (name, function) = (name.to_owned(), function.to_owned());
    let (distinct, filter, null_if_empty, limit) = (false, None, false, None);
    AggregateCall { name, function, args, ty, distinct, filter, null_if_empty, limit }
}

/// The general case. Also gives the subquery's columns that hold the outer row's values.
fn over_domain(
    outer: Node,
    inner: Node,
    origin: &Origin,
    definitions: &mut Definitions,
) -> Result<(Node, Lifted, Vec<Id>), Diagnostic> {
    let outer = definitions.share(outer);
    let correlated = inner.outer.clone();
    let domain = Domain::new(outer.clone(), &correlated, origin, definitions);
    let (node, copies) = domain.evaluate(inner, definitions)?;
    Ok((outer, Lifted { node, terms: exprs::all_same(&correlated, &copies) }, copies))
}

/// Joins a correlated aggregate without GROUP BY, grouped by what it is correlated on. An outer
/// row that finds no group gets the aggregates of no rows, so that COUNT is 0 and not NULL.
fn join_aggregate(
    outer: &Node,
    mut inner: Node,
    origin: &Origin,
    definitions: &mut Definitions,
) -> Option<Node> {
    if inner.outer.is_empty() {
        return None;
    }
    if let Operation::Compute(_) = inner.operation {
        let [input] = inner.take_inputs();
        return Some(inner.with_inputs([join_aggregate(outer, input, origin, definitions)?]));
    }
    if !is_locally_uncorrelated(&inner) {
        return None;
    }
    let Operation::Aggregate { aggregate, .. } = &inner.operation else { return None };
    if !aggregate.group.is_empty() || aggregate.window.is_some() {
        return None;
    }
    let mut calls = aggregate.aggregates.clone();
    let mut zeroed = Vec::new();
    for call in &mut calls {
        match call.function.as_str() {
            _ if call.null_if_empty => {}
            "MIN" | "MAX" => {}
            "COUNT" | "COUNT_DISTINCT" | "SUM" | "AVG" => {
                let found = definitions.column_like(&call.name);
                let value = exprs::or_else(&found, Expr::literal(call.ty.clone(), 0));
                zeroed.push(exprs::projection(&std::mem::replace(&mut call.name, found), value));
            }
            _ => return None,
        }
    }
    let [input] = inner.take_inputs();
    let (Lifted { node, terms }, key) = grouped(lift(input, definitions)?, definitions)?;
    let groups = node.then(plain_aggregate(key, calls), inner.origin);
    Some(outer.clone().join(JoinKind::Left, groups, terms, origin.clone()).compute(zeroed))
}

/// Takes the correlated terms out of the subquery's filters, if there is no other correlation.
fn lift(mut node: Node, definitions: &mut Definitions) -> Option<Lifted> {
    if node.outer.is_empty() {
        return Some(Lifted { node, terms: Vec::new() });
    }
    let is_filter = matches!(node.operation, Operation::Filter(_));
    if node.inputs.len() != 1 || !(is_filter || is_locally_uncorrelated(&node)) {
        return None;
    }
    let [input] = node.take_inputs();
    let mut lifted = lift(input, definitions)?;
    let groups = match &mut node.operation {
        Operation::Filter(terms) => {
            lifted.terms.extend(terms.extract_if(.., |term| !lifted.node.covers(term)));
            return Some(Lifted { node: lifted.node.filter(std::mem::take(terms)), ..lifted });
        }
        Operation::Compute(_) | Operation::Explode(_) => {
            return Some(Lifted { node: node.with_inputs([lifted.node]), ..lifted });
        }
        Operation::Distinct(columns) => columns,
        Operation::TopN(top) => &mut top.partition,
        Operation::Aggregate { aggregate, .. }
            if !aggregate.group.is_empty()
                && aggregate.window.is_none()
                && !aggregate.reject_null_groups =>
        {
            &mut aggregate.group
        }
        _ => return None,
    };
    let (lifted, key) = grouped(lifted, definitions)?;
    groups.extend(key);
    Some(Lifted { node: node.with_inputs([lifted.node]), ..lifted })
}

fn is_locally_uncorrelated(node: &Node) -> bool {
    node.operation.exprs().into_iter().all(|expr| node.inputs[0].covers(expr))
}

/// If every term equates a value of the subquery to one of the outer row, gives the columns of
/// the former. The rows for one outer row are then those of one value of that key.
fn keyed(lifted: Lifted, definitions: &mut Definitions) -> Option<(Lifted, Vec<Id>)> {
    let Lifted { node, mut terms } = lifted;
    let own = |term| Some(exprs::equality(term, &node.columns)?.own.clone());
    let values: Vec<Expr> = terms.iter().map(own).collect::<Option<_>>()?;
    let (node, key) = node.with_columns(values.clone(), "JOIN_KEY", definitions);
    for ((term, value), id) in terms.iter_mut().zip(&values).zip(&key) {
        exprs::replace(term, &|part| (part == value).then(|| Expr::column(id)));
    }
    Some((Lifted { node, terms }, exprs::distinct(key)))
}

/// Like [`keyed`], with a key of new columns to group by. A subquery may be planned more than
/// once, as for NOT IN, and the groups of its copies must not have the same ids.
fn grouped(lifted: Lifted, definitions: &mut Definitions) -> Option<(Lifted, Vec<Id>)> {
    let (lifted, key) = keyed(lifted, definitions)?;
    Some(copied(lifted, &key, definitions))
}

fn copied(lifted: Lifted, key: &[Id], definitions: &mut Definitions) -> (Lifted, Vec<Id>) {
    let Lifted { node, mut terms } = lifted;
    let copies: Vec<Id> = key.iter().map(|id| definitions.column_like(id)).collect();
    terms.iter_mut().for_each(|term| exprs::rename(term, key, &copies));
    let copy = |(copy, id): (&Id, &Id)| exprs::projection(copy, Expr::column(id));
    (Lifted { node: node.compute(copies.iter().zip(key).map(copy).collect()), terms }, copies)
}
