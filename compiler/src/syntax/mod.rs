//! SQL text to syntax trees and back.
//!
//! A file is split into statements first and each is parsed when its turn comes, because a DEFINE
//! changes how later ones read. It also means that one syntax error spoils only one statement.

pub mod ast;
mod parser;
mod printer;
#[cfg(any(test, feature = "fuzzing"))]
#[cfg_attr(not(feature = "fuzzing"), allow(unreachable_pub))]
pub(crate) mod round_trip;
#[cfg(test)]
mod tests;
mod tokens;
mod variables;

pub(crate) use parser::{parse, parse_duration, parse_expr, parse_name};
pub(crate) use printer::{keyword, print_create_as, print_create_source, print_insert_into};
pub use tokens::{StatementText, split};
pub(crate) use variables::Variables;
