//! What a query or an expression is compiled against.

use crate::{Catalog, Settings};

/// The session's state at one statement.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context<'a> {
    /// The names defined so far.
    pub catalog: &'a Catalog,
    /// The properties in force.
    pub settings: &'a Settings,
}
