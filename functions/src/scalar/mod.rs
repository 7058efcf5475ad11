//! The scalar and table functions, one module for each family.

mod arrays;
mod bytes;
mod choices;
mod date_patterns;
mod dates;
mod json;
mod lambdas;
mod maps;
mod masking;
mod math;
mod regexes;
mod rounding;
mod splitting;
mod strings;
mod tables;
mod urls;

use crate::registry::FunctionKind::{self, Scalar, Table};
use crate::registry::Overload;

/// A heading in the reference, the kind of the functions under it, and their declarations.
type Family = (&'static str, FunctionKind, fn() -> Vec<Overload>);

pub(crate) const FAMILIES: &[Family] = &[
    ("Choosing a value", Scalar, choices::declarations),
    ("Mathematics", Scalar, math::declarations),
    ("Rounding", Scalar, rounding::declarations),
    ("Text", Scalar, strings::declarations),
    ("Splitting", Scalar, splitting::declarations),
    ("Masking", Scalar, masking::declarations),
    ("Regular expressions", Scalar, regexes::declarations),
    ("Bytes", Scalar, bytes::declarations),
    ("Dates and times", Scalar, dates::declarations),
    ("Dates as text", Scalar, date_patterns::declarations),
    ("JSON", Scalar, json::declarations),
    ("URLs", Scalar, urls::declarations),
    ("Arrays", Scalar, arrays::declarations),
    ("Maps", Scalar, maps::declarations),
    ("Lambdas", Scalar, lambdas::declarations),
    ("Table functions", Table, tables::declarations),
];
