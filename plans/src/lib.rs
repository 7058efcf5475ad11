//! The plan format: what the compiler writes, git stores and the runtime obeys.
//!
//! Everything that affects a result is written out in a plan, so a new compiler cannot change
//! what a committed plan computes. Every serialized type here is a compatibility promise.

pub mod directory;
pub mod explain;
mod expr;
mod expr_text;
mod operator;
mod plan;
mod processing_log;
mod source;
mod step;
mod tcq;
mod text_file;
mod types;
pub mod upgrade;
mod validate;

pub use expr::*;
pub use operator::Operator;
pub use plan::*;
pub use processing_log::*;
pub use source::*;
pub use step::*;
pub use tcq::Tcq;
pub use text_file::read_text;
pub use types::*;
pub use validate::InvalidPlan;

/// For `skip_serializing_if`: a plan leaves out what is at its default.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
