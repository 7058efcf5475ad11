//! The scalar and table functions, one module for each family.

mod arrays;
mod choices;
mod lambdas;
mod maps;
mod tables;

use crate::registry::FunctionKind::{self, Scalar, Table};
use crate::registry::Overload;

/// A heading in the reference, the kind of the functions under it, and their declarations.
type Family = (&'static str, FunctionKind, fn() -> Vec<Overload>);

pub(crate) const FAMILIES: &[Family] = &[
    ("Choosing a value", Scalar, choices::declarations),
    ("Arrays", Scalar, arrays::declarations),
    ("Maps", Scalar, maps::declarations),
    ("Lambdas", Scalar, lambdas::declarations),
    ("Table functions", Table, tables::declarations),
];
