//! SQL functions, operators, casts and aggregates, and the expression evaluator.

pub mod aggregate;
mod coercion;
mod decimal;
mod declare;
mod eval;
mod registry;
mod scalar;
mod signature;

pub use coercion::{as_decimal, common_type};
pub use eval::Failure;
pub use registry::{Example, Function, FunctionKind, Overload, Resolved, find_function, functions};
pub use signature::ArgumentType;
