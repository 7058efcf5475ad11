//! What AVRO, JSON_SR, PROTOBUF and PROTOBUF_NOSR have in common.

mod store;

pub use store::{LocalSchemas, SchemaStore, StoredSchema, subject};
