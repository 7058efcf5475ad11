//! JSON_SR: JSON text under a JSON Schema, which is mapped to SQL as Kafka Connect maps it.

mod implied;
mod infer;
#[cfg(test)]
mod tests;

use millrace_columns::Value;
use millrace_plans::RegisteredSchema;

pub(crate) use self::implied::implied_schema;
use crate::schema::Layout;
use crate::schema::datum::{Dialect, read_json, write_json};
use crate::schema::shape::Shape;

/// Connect names a logical type in a schema's `title`, after this.
const CONNECT_TYPES: &str = "org.apache.kafka.connect.data.";

/// A parsed JSON Schema. Its constraints, such as `minimum` and `pattern`, are not checked.
pub(crate) struct JsonLayout(Shape);

impl JsonLayout {
    pub(crate) fn new(schema: &RegisteredSchema) -> Result<Self, String> {
        infer::shape(schema).map(Self).map_err(|why| format!("invalid JSON Schema: {why}"))
    }
}

impl Layout for JsonLayout {
    fn shape(&self) -> &Shape {
        &self.0
    }

    fn read(&self, bytes: &[u8]) -> Result<Value, String> {
        read_json(bytes, &self.0, Dialect::JsonSr)
    }

    fn write(&self, datum: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        write_json(datum, &self.0, Dialect::JsonSr, out);
        Ok(())
    }
}
