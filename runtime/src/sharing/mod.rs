//! Folds the queries of a runtime into the operators that are already running.
//!
//! The steps at the [`Front`] of a query run in [`Nodes`], which any number of queries may use: a
//! source's feed, the arrangements that are made from it, and the grouped filters on either. Each
//! is a dataflow of its own, and goes with its last user. The rest of a query is its own dataflow,
//! or only a function if it has no state.

mod front;
mod grouped;
mod guard;
mod index;
mod lineage;
mod node;
mod nodes;
mod overview;

pub(crate) use front::{Front, Role};
pub(crate) use grouped::Member;
pub use lineage::Lineage;
pub(crate) use node::{Product, UserId};
pub(crate) use nodes::{Applicant, Nodes};
pub use overview::{Overview, SharedStep};
