//! SQL functions, operators, casts and aggregates, and the expression evaluator.

pub mod aggregate;
mod budget;
mod cast;
mod coercion;
mod decimal;
mod declare;
mod eval;
mod event_time;
mod java;
mod operators;
mod order;
mod registry;
mod scalar;
mod signature;

pub use budget::with_budget;
pub use cast::{can_cast, cast_can_fail, parse_boolean};
pub use coercion::{as_decimal, common_type};
pub use eval::{
    Evaluator, Failure, TableEvaluator, can_fail, evaluate_constant, is_deterministic, weight,
};
pub use event_time::EventTime;
pub use operators::operator_type;
pub use registry::{Example, Function, FunctionKind, Overload, Resolved, find_function, functions};
pub use signature::ArgumentType;
