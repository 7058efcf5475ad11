//! What a grouped filter can know of a predicate without evaluating it.
//!
//! A guard only rules rows out. The filter step still runs on the rest, so the result, the NULLs
//! and the reported failures are those of the one evaluator.

use std::cmp::Reverse;

use millrace_columns::Value;
use millrace_columns::sortable::{Direction, SortKeys};
use millrace_functions::{can_fail, is_deterministic};
use millrace_plans::{Column, Expr, OnNull, Operator, SqlType};

/// The predicate is false, and reports nothing, where `subject` has a value outside `ranges`.
#[derive(Clone, Debug)]
pub(crate) struct Guard {
    /// A column, or an expression that cannot fail.
    pub subject: Expr,
    pub ranges: Vec<Range>,
    /// A row whose subject is NULL does not pass, but may have a failure to report.
    pub wants_nulls: bool,
}

/// The values between two sort keys, both included. `None` is no bound.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Range {
    pub low: Option<Vec<u8>>,
    pub high: Option<Vec<u8>>,
}

/// A subject, and the ranges outside which a condition is false.
type Constraint<'a> = (&'a Expr, Vec<Range>);

/// Intersecting two lists of ranges takes this many steps at most. One list alone is right too.
const MAX_RANGE_PAIRS: usize = 1 << 12;

impl Guard {
    /// The guard that is likely to rule out most, if `predicate` has any.
    pub(super) fn new(predicate: &Expr, columns: &[Column]) -> Option<Self> {
        let promise = |(subject, ranges): &Constraint| {
            let is_boolean = subject.sql_type(columns) == Ok(SqlType::Boolean);
            let is_bounded = |range: &Range| range.low.is_some() && range.high.is_some();
            let are_points = ranges.iter().all(|range| range.point().is_some());
            Reverse((!is_boolean, are_points, ranges.iter().all(is_bounded)))
        };
        let (subject, ranges) = constraints(predicate, columns).into_iter().min_by_key(promise)?;
        Some(Self { subject: subject.clone(), ranges, wants_nulls: can_fail(predicate) })
    }
}

impl Range {
    /// Its value, if it has just one.
    pub(super) fn point(&self) -> Option<&[u8]> {
        self.low.as_deref().filter(|_| self.low == self.high)
    }

    fn intersect(&self, other: &Self) -> Option<Self> {
        let low = self.low.as_ref().max(other.low.as_ref());
        let high = self.high.iter().chain(&other.high).min();
        let is_empty = low.zip(high).is_some_and(|(low, high)| low > high);
        (!is_empty).then(|| Self { low: low.cloned(), high: high.cloned() })
    }
}

/// One constraint for each subject that `condition` has any on.
fn constraints<'a>(condition: &'a Expr, columns: &[Column]) -> Vec<Constraint<'a>> {
    match condition {
        Expr::Try(inner) => constraints(inner, columns),
        Expr::And { terms, on_null } => {
            let mut all = Vec::new();
            for term in terms {
                constraints(term, columns).into_iter().for_each(|new| narrow(&mut all, new));
                // A row that a later term rules out must still get this one's failure.
                let is_never_null = matches!(term, Expr::Call { on_null: OnNull::False, .. });
                if can_fail(term) || (*on_null == OnNull::Fail && !is_never_null) {
                    break;
                }
            }
            all
        }
        Expr::Or { terms, .. } => {
            let each = terms.iter().map(|term| constraints(term, columns));
            let widen = |mut all: Vec<Constraint<'a>>, next: Vec<Constraint<'a>>| {
                all.retain_mut(|(subject, ranges)| {
                    let found = next.iter().find(|(other, _)| other == subject);
                    found.map(|(_, more)| ranges.extend_from_slice(more)).is_some()
                });
                all
            };
            each.reduce(widen).unwrap_or_default()
        }
        _ => Vec::from_iter(comparison(condition, columns)),
    }
}

fn narrow<'a>(all: &mut Vec<Constraint<'a>>, (subject, new): Constraint<'a>) {
    match all.iter_mut().find(|(known, _)| *known == subject) {
        None => all.push((subject, new)),
        Some((_, old)) if old.len() * new.len() > MAX_RANGE_PAIRS => {}
        Some((_, old)) => {
            let pairs = old.iter().flat_map(|a| new.iter().filter_map(move |b| a.intersect(b)));
            *old = pairs.collect();
        }
    }
}

fn comparison<'a>(condition: &'a Expr, columns: &[Column]) -> Option<Constraint<'a>> {
    use Operator::*;
    let (operator, subject, constants) = match condition.as_operator()? {
        (operator, [constant @ Expr::Literal(_), subject]) => {
            let mirrored = match operator {
                Less | LessOrEqual => Greater,
                Greater | GreaterOrEqual => Less,
                other => other,
            };
            (mirrored, subject, std::slice::from_ref(constant))
        }
        (operator, [subject, constants @ ..]) => (operator, subject, constants),
        _ => return None,
    };
    let (has_low, has_high) = match operator {
        Equal | In => (true, true),
        Greater | GreaterOrEqual => (true, false),
        Less | LessOrEqual => (false, true),
        _ => return None,
    };
    let ty = subject.sql_type(columns).ok().filter(|ty| !ty.is_nested())?;
    if can_fail(subject) || !is_deterministic(subject) || subject.columns().is_empty() {
        return None;
    }
    let range = |constant: &Expr| {
        let key = sort_key(constant, &ty)?;
        Some(Range { low: has_low.then(|| key.clone()), high: has_high.then_some(key) })
    };
    Some((subject, constants.iter().map(range).collect::<Option<_>>()?))
}

/// The sort key of `constant` among values of type `ty`, if it is one of them.
fn sort_key(constant: &Expr, ty: &SqlType) -> Option<Vec<u8>> {
    let Expr::Literal(literal) = constant else { return None };
    let value = match (Value::from_literal(literal).ok()?, ty) {
        (Value::Null, _) => return None,
        (Value::Decimal(number), &SqlType::Decimal { precision, scale }) => {
            let scaled = number.with_scale(scale.into());
            let fits = scaled == number && scaled.digits() <= precision.into();
            fits.then_some(Value::Decimal(scaled))?
        }
        (value, _) => (literal.ty == *ty).then_some(value)?,
    };
    let (column, mut key) = (Value::column(ty, [&value]), Vec::new());
    SortKeys::new([(&column, ty, Direction::default())]).write(0, &mut key);
    Some(key)
}
