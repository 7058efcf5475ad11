//! The parts of a view that a pull query's WHERE can match. They may hold more rows than do, since
//! the filter still runs.

use std::collections::BTreeMap;
use std::ops::Bound;

use millrace_columns::Value;
use millrace_columns::sortable::{Direction, SortKeys};
use millrace_plans::{Column, Expr, Op, Operator, Query, Source, SqlType};

/// Beyond this, the combinations of several IN lists cost more than they save.
const MAX_COMBINATIONS: usize = 10_000;

/// The keys from `first`, up to and including all that start with `last`.
pub(super) struct KeyRange {
    first: Vec<u8>,
    last: Vec<u8>,
}

impl KeyRange {
    pub(super) fn all() -> Self {
        Self::prefix(Vec::new())
    }

    pub(super) fn prefix(prefix: Vec<u8>) -> Self {
        Self { first: prefix.clone(), last: prefix }
    }

    pub(super) fn of<'a>(
        &'a self,
        rows: &'a BTreeMap<Box<[u8]>, Box<[u8]>>,
    ) -> impl Iterator<Item = &'a [u8]> {
        rows.range::<[u8], _>((Bound::Included(&self.first[..]), Bound::Unbounded))
            .take_while(|(key, _)| key[..] < self.last[..] || key.starts_with(&self.last))
            .map(|(_, row)| &row[..])
    }
}

/// Ranges that do not overlap, and hold every row of `table` that `query` can select.
///
/// Leading key columns that must equal a constant make a prefix, and the next may have bounds.
pub(super) fn key_ranges(query: &Query, table: &Source) -> Vec<KeyRange> {
    let (terms, columns) = (conditions(query), table.record_columns());
    let mut prefixes = vec![Vec::new()];
    for column in table.key_indexes().into_iter().map(|index| &columns[index]) {
        let choices = terms.iter().find_map(|term| choices(term, column));
        let Some(mut choices) =
            choices.filter(|all| all.len() * prefixes.len() <= MAX_COMBINATIONS)
        else {
            let bound = |operators: [Operator; 2]| {
                let found = terms.iter().filter_map(|term| comparison(term, column));
                found.filter(move |(operator, _)| operators.contains(operator)).map(|(_, key)| key)
            };
            let low =
                bound([Operator::Greater, Operator::GreaterOrEqual]).max().unwrap_or_default();
            let high = bound([Operator::Less, Operator::LessOrEqual]).min().unwrap_or_default();
            let range = |prefix: Vec<u8>| KeyRange {
                first: [&prefix[..], &low].concat(),
                last: [&prefix[..], &high].concat(),
            };
            return prefixes.into_iter().map(range).collect();
        };
        choices.sort();
        choices.dedup();
        let extend = |prefix: &Vec<u8>| {
            Vec::from_iter(choices.iter().map(|key| [&prefix[..], key].concat()))
        };
        prefixes = prefixes.iter().flat_map(extend).collect();
    }
    prefixes.into_iter().map(KeyRange::prefix).collect()
}

/// The terms that a row must pass while its columns still have the table's names.
pub(super) fn conditions(query: &Query) -> Vec<&Expr> {
    let mut terms = Vec::new();
    for step in &query.steps {
        match &step.op {
            Op::Scan(_) | Op::Upsert(_) => {}
            Op::Filter(Expr::And { terms: all, .. }) => terms.extend(all),
            Op::Filter(term) => terms.push(term),
            _ => break,
        }
    }
    terms
}

/// The only values that `term` lets `column` have.
fn choices(term: &Expr, column: &Column) -> Option<Vec<Vec<u8>>> {
    match (term, term.as_operator()) {
        (Expr::Or { terms, .. }, _) => {
            let each = terms.iter().map(|term| choices(term, column));
            Some(each.collect::<Option<Vec<_>>>()?.concat())
        }
        (_, Some((Operator::In, [Expr::Column(name), list @ ..]))) if *name == column.name => {
            list.iter().map(|value| constant(value, &column.ty)).collect()
        }
        _ => match comparison(term, column)? {
            (Operator::Equal, key) => Some(vec![key]),
            _ => None,
        },
    }
}

/// `term` as `column`, an operator and a constant.
fn comparison(term: &Expr, column: &Column) -> Option<(Operator, Vec<u8>)> {
    use Operator::*;
    let (operator, value) = match term.as_operator().filter(|(found, _)| found.is_comparison())? {
        (operator, [Expr::Column(name), value]) if *name == column.name => (operator, value),
        (operator, [value, Expr::Column(name)]) if *name == column.name => match operator {
            Less => (Greater, value),
            LessOrEqual => (GreaterOrEqual, value),
            Greater => (Less, value),
            GreaterOrEqual => (LessOrEqual, value),
            symmetric => (symmetric, value),
        },
        _ => return None,
    };
    Some((operator, constant(value, &column.ty)?))
}

fn constant(expr: &Expr, ty: &SqlType) -> Option<Vec<u8>> {
    let Expr::Literal(literal) = expr else { return None };
    match Value::from_literal(literal).ok().filter(|_| literal.ty == *ty)? {
        // Comparing these and sorting them may disagree.
        Value::Double(number) if number == 0.0 || number.is_nan() => None,
        value => Some(sort_key(&value, ty)),
    }
}

pub(super) fn sort_key(value: &Value, ty: &SqlType) -> Vec<u8> {
    let (column, mut key) = (Value::column(ty, [value]), Vec::new());
    SortKeys::new([(&column, ty, Direction::default())]).write(0, &mut key);
    key
}
