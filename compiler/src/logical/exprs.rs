//! Building and taking apart the bound expressions that rewrites deal in.

use millrace_plans::{Branch, Expr, OnNull, Operator, Projection, SqlType};

use super::Id;
pub(crate) use crate::expr::{is_null, not};

/// A computed column.
pub(crate) fn projection(name: &str, expr: Expr) -> Projection {
    Projection { name: name.to_owned(), expr, from_key: false }
}

pub(crate) fn boolean(value: bool) -> Expr {
    Expr::literal(SqlType::Boolean, value)
}

/// An operator that gives a BOOLEAN, by standard SQL's rules.
pub(crate) fn test(operator: Operator, args: impl Into<Vec<Expr>>) -> Expr {
    operator.call(args.into(), SqlType::Boolean, OnNull::Declared)
}

pub(crate) fn is_not_null(value: Expr) -> Expr {
    not(is_null(value))
}

/// `CASE WHEN when THEN then ELSE otherwise END`.
pub(crate) fn if_else(when: Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr::Case { branches: vec![Branch { when, then }], otherwise: Box::new(otherwise) }
}

/// The first column, or `otherwise` where that is NULL.
pub(crate) fn or_else(column: &str, otherwise: Expr) -> Expr {
    if_else(is_null(Expr::column(column)), otherwise, Expr::column(column))
}

/// Terms that hold where the columns are pairwise equal, with NULL equal to NULL.
pub(crate) fn all_same(left: &[Id], right: &[Id]) -> Vec<Expr> {
    let same = |(left, right)| {
        let differ = test(Operator::IsDistinctFrom, [Expr::column(left), Expr::column(right)]);
        not(differ)
    };
    left.iter().zip(right).map(same).collect()
}

/// The terms that must all be true for `condition` to be.
pub(crate) fn terms(condition: Expr) -> Vec<Expr> {
    match condition {
        Expr::And { terms: all, .. } => all.into_iter().flat_map(terms).collect(),
        other => vec![other],
    }
}

/// The inverse of [`terms`].
pub(crate) fn conjunction(terms: Vec<Expr>) -> Expr {
    match <[Expr; 1]>::try_from(terms) {
        Ok([only]) => only,
        Err(terms) if terms.is_empty() => boolean(true),
        Err(terms) => Expr::And { terms, on_null: OnNull::Declared },
    }
}

/// A term that says that two values are equal.
pub(crate) struct Equality<'a> {
    /// The value that reads `side`'s columns.
    pub own: &'a Expr,
    /// The value that reads none of them.
    pub other: &'a Expr,
    pub nulls_match: bool,
}

/// Reads `term` as an equality between a value of the columns `side` and a value of others.
pub(crate) fn equality<'a>(term: &'a Expr, side: &[Id]) -> Option<Equality<'a>> {
    let (first, second, nulls_match) = match term.as_operator()? {
        (Operator::Equal, [first, second]) => (first, second, false),
        (Operator::Not, [negated]) => match negated.as_operator()? {
            (Operator::IsDistinctFrom, [first, second]) => (first, second, true),
            _ => return None,
        },
        _ => return None,
    };
    let splits = |&(own, other): &(&Expr, &Expr)| {
        let constant = own.columns().is_empty() || other.columns().is_empty();
        !constant && reads_only(own, side) && !reads_any(other, side)
    };
    let (own, other) = [(first, second), (second, first)].into_iter().find(splits)?;
    Some(Equality { own, other, nulls_match })
}

/// Reads `term` as `lesser < greater`, or `<=` if the flag is false.
pub(crate) fn ordering(term: &Expr) -> Option<(&Expr, &Expr, bool)> {
    match term.as_operator()? {
        (Operator::Less, [lesser, greater]) | (Operator::Greater, [greater, lesser]) => {
            Some((lesser, greater, true))
        }
        (Operator::LessOrEqual, [lesser, greater])
        | (Operator::GreaterOrEqual, [greater, lesser]) => Some((lesser, greater, false)),
        _ => None,
    }
}

/// The value of a whole-number literal.
pub(crate) fn integer(expr: &Expr) -> Option<i64> {
    let Expr::Literal(literal) = expr else { return None };
    let is_integer = matches!(literal.ty, SqlType::Integer | SqlType::Bigint);
    literal.value.as_ref().filter(|_| is_integer)?.parse().ok()
}

pub(crate) fn reads_only(expr: &Expr, columns: &[Id]) -> bool {
    expr.columns().into_iter().all(|read| columns.iter().any(|id| id == read))
}

pub(crate) fn reads_any(expr: &Expr, columns: &[Id]) -> bool {
    expr.columns().into_iter().any(|read| columns.iter().any(|id| id == read))
}

/// Replaces each outermost part of `expr` for which `replacement` has one.
pub(crate) fn replace(expr: &mut Expr, replacement: &impl Fn(&Expr) -> Option<Expr>) {
    match replacement(expr) {
        Some(new) => *expr = new,
        None => expr.operands_mut().into_iter().for_each(|operand| replace(operand, replacement)),
    }
}

/// Replaces each of the columns `from` by its counterpart in `to`.
pub(crate) fn rename(expr: &mut Expr, from: &[Id], to: &[Id]) {
    replace(expr, &|part| match part {
        Expr::Column(id) => Some(Expr::column(&to[from.iter().position(|old| old == id)?])),
        _ => None,
    });
}

/// The ids in order of first appearance.
pub(crate) fn distinct(ids: impl IntoIterator<Item = Id>) -> Vec<Id> {
    let mut seen = std::collections::HashSet::new();
    ids.into_iter().filter(|id| seen.insert(id.clone())).collect()
}

/// Widens a value of type `from` to `to`, if they differ.
pub(crate) fn cast(value: Expr, from: &SqlType, to: &SqlType) -> Expr {
    if from == to { value } else { Expr::Cast { value: Box::new(value), to: to.clone() } }
}
