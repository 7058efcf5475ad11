//! SQL text to plans.
//!
//! The compiler is pure: it has no I/O and no clock, and asks an [`Environment`] for the rest. So
//! the same text, options and answers always give the same plans.

mod catalog;
mod context;
mod diagnostic;
mod environment;
mod expr;
mod history;
mod logical;
mod optimizer;
mod physical;
mod query;
mod script;
mod session;
mod settings;
mod statement;
mod syntax;

pub use catalog::{Catalog, SqlFunction};
pub(crate) use context::Context;
pub use diagnostic::{Diagnostic, Severity, Span, SqlFile};
pub use environment::{Environment, RecordPart, TopicInfo, TopicSchema};
pub use history::Change;
pub use script::{Compilation, Options, compile};
pub use session::{Outcome, Session};
pub use settings::{Semantics, Settings};
pub use statement::ExpectedValue;
#[cfg(feature = "fuzzing")]
pub use syntax::round_trip::fuzz_printer;
pub use syntax::{StatementText, ast, split};
