//! The expression evaluator.

mod vector;

use millrace_plans::SqlType;
pub use vector::Failure;
pub(crate) use vector::{Operand, Rows};

/// One call of a function, over a batch.
pub(crate) struct Call<'a> {
    pub name: &'a str,
    pub operands: &'a [Operand<'a>],
    pub result: &'a SqlType,
}
