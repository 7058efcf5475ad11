//! AVRO: schemas by `apache-avro`, mapped to SQL as Kafka Connect maps them.

mod binary;
mod columnar;
mod implied;
mod node;
#[cfg(test)]
mod tests;

use millrace_columns::Value;
use millrace_plans::RegisteredSchema;

pub(crate) use self::implied::{default_name, field_name, implied_schema};
use self::node::Nodes;
use crate::builder::ColumnBuilder;
use crate::codec::Presence;
use crate::schema::Layout;
use crate::schema::coerce::Coercion;
use crate::schema::shape::Shape;

/// A parsed Avro schema.
pub(crate) struct AvroLayout {
    nodes: Nodes,
    shape: Shape,
}

impl AvroLayout {
    pub(crate) fn new(schema: &RegisteredSchema) -> Result<Self, String> {
        let nodes = Nodes::parse(schema).map_err(|why| format!("invalid Avro schema: {why}"))?;
        Ok(Self { shape: nodes.shape(), nodes })
    }
}

impl Layout for AvroLayout {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn read(&self, bytes: &[u8]) -> Result<Value, String> {
        binary::read(&self.nodes, bytes)
    }

    fn read_columns(
        &self,
        bytes: &[u8],
        coercion: &Coercion,
        row: usize,
        columns: &mut [ColumnBuilder],
    ) -> Option<Result<Presence, String>> {
        let read = columnar::read_record(&self.nodes, bytes, coercion, row, columns)?;
        Some(read.map(|()| Presence::Present))
    }

    fn write(&self, datum: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        binary::write(&self.nodes, &self.nodes.root, datum, out)
    }
}
