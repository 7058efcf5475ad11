//! The one evaluator: it runs a plan's expression over a batch, a column at a time.
//!
//! Arrow's own kernels fail a whole batch on one bad row and evaluate both sides of AND and CASE,
//! so these are our own. They share a [`Rows`], the set of rows that are still live: a failure
//! takes a row out of it, AND, OR and CASE narrow it for a while, and `Try` puts failed rows back
//! as NULL. A constant stays a single value throughout.

mod elements;
mod lambda;
mod logic;
mod node;
mod prepare;
#[cfg(test)]
mod tests;
mod vector;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use millrace_columns::Value;
use millrace_plans::{Column, Expr, OnNull, SqlType, TableCall};

pub(crate) use elements::Elements;
pub(crate) use lambda::Closure;
use node::Node;
pub use vector::{Failure, weight};
pub(crate) use vector::{Operand, Rows, Vector, boolean_column, gather, mask_nulls, take};

use crate::registry::find_function;
use crate::{operators, with_budget};

/// An expression that has been type-checked and is ready to run.
pub struct Evaluator(Node);

impl Evaluator {
    /// Checks `expr` against the columns of its input, and computes its constant parts.
    pub fn new(expr: &Expr, input: &[Column]) -> Result<Self, String> {
        prepare::expression(expr, input).map(Self)
    }

    /// The type of its results.
    pub fn sql_type(&self) -> &SqlType {
        &self.0.ty
    }

    /// The result for each of `len` rows. A row that fails is NULL, and is added to `failures`, as
    /// is each failure that a `Try` caught.
    pub fn evaluate(
        &self,
        columns: &[ArrayRef],
        len: usize,
        failures: &mut Vec<Failure>,
    ) -> ArrayRef {
        let known = failures.len();
        let result =
            with_budget(len, || self.0.evaluate_or_null(columns, &mut Rows::new(len, failures)));
        failures[known..].sort_by_key(|failure| failure.row);
        result.to_column(len)
    }

    /// The rows for which a BOOLEAN expression is true: neither false, nor NULL, nor a failure.
    pub fn test(
        &self,
        columns: &[ArrayRef],
        len: usize,
        failures: &mut Vec<Failure>,
    ) -> BooleanBuffer {
        Vector::column(self.evaluate(columns, len, failures)).rows_that_are(true, len)
    }
}

/// A call of a table function that is ready to run.
pub struct TableEvaluator(Evaluator);

impl TableEvaluator {
    /// Like [`Evaluator::new`].
    pub fn new(call: &TableCall, input: &[Column]) -> Result<Self, String> {
        prepare::table_call(call, input).map(|node| Self(Evaluator(node)))
    }

    /// An ARRAY column of each row's results. NULL stands for none, whatever its offsets span.
    pub fn evaluate(
        &self,
        columns: &[ArrayRef],
        len: usize,
        failures: &mut Vec<Failure>,
    ) -> ArrayRef {
        self.0.evaluate(columns, len, failures)
    }
}

/// One call of a function, over a batch.
pub(crate) struct Call<'a> {
    pub name: &'a str,
    /// The arguments that are not lambdas.
    pub operands: &'a [Operand<'a>],
    pub lambdas: &'a [Closure<'a>],
    pub result: &'a SqlType,
}

/// The value of an expression that reads no column. Any failure is an error, even one that a `Try`
/// would catch, so that folding a constant never hides one.
pub fn evaluate_constant(expr: &Expr) -> Result<Value, String> {
    let (evaluator, mut failures) = (Evaluator::new(expr, &[])?, Vec::new());
    let column = evaluator.evaluate(&[], 1, &mut failures);
    match failures.into_iter().next() {
        Some(failure) => Err(failure.message),
        None => Ok(Value::at(&column, evaluator.sql_type(), 0)),
    }
}

/// True if equal rows always give equal results.
pub fn is_deterministic(expr: &Expr) -> bool {
    let is_volatile = matches!(expr, Expr::Call { function, args, .. }
        if find_function(function).is_some_and(|function| function.is_volatile(args.len())));
    !is_volatile && expr.operands().into_iter().all(is_deterministic)
}

/// False only if no row can report a failure. The input's types are not known here, so this relies
/// on the compiler, which puts a `Try` around every cast that can fail.
pub fn can_fail(expr: &Expr) -> bool {
    let here = match expr {
        Expr::Call { on_null: OnNull::Fail, .. }
        | Expr::And { on_null: OnNull::Fail, .. }
        | Expr::Or { on_null: OnNull::Fail, .. } => true,
        Expr::Call { function, .. } => match expr.as_operator() {
            Some((operator, args)) => operators::can_fail(operator, args),
            None => find_function(function).is_none_or(|function| function.can_fail()),
        },
        Expr::Try(inner) => matches!(**inner, Expr::Cast { .. }),
        _ => false,
    };
    here || expr.operands().into_iter().any(can_fail)
}
