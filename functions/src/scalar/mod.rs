//! The scalar and table functions, one module for each family.

mod arrays;

use crate::registry::FunctionKind::{self, Scalar};
use crate::registry::Overload;

/// A heading in the reference, the kind of the functions under it, and their declarations.
type Family = (&'static str, FunctionKind, fn() -> Vec<Overload>);

pub(crate) const FAMILIES: &[Family] = &[("Arrays", Scalar, arrays::declarations)];
