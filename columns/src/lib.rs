//! SQL values in memory: Arrow columns, the batches that carry them, and packed rows for state.
//!
//! Connectors, functions and the runtime all speak these, and need not know one another.

mod batch;
mod layout;
mod merge;
pub mod packed;
pub mod sortable;
pub mod stored;
pub mod text;
mod value;

pub use batch::{Batch, Flags};
pub use layout::*;
pub use value::Value;

#[cfg(test)]
mod tests;
