//! Bytes to batches and back: formats and files.

mod schema;
mod topics;

pub use schema::{LocalSchemas, SchemaStore, StoredSchema, subject};
pub use topics::{Topic, Topics};
