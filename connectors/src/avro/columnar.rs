//! Decodes Avro straight into columns, with no allocation for the common types.
//!
//! It walks the schema and the coercion side by side. Whatever needs more than a copy is read as
//! a value and coerced, so the rules stay in one place.

use super::binary::Reader;
use super::node::{Node, Nodes};
use crate::builder::ColumnBuilder;
use crate::schema::coerce::Coercion;
use crate::schema::shape::in_field;

/// Writes the fields of a record to `row` of `columns`; or nothing, if the datum is no record or
/// its fields do not go to the columns one to one.
pub(super) fn read_record(
    nodes: &Nodes,
    bytes: &[u8],
    coercion: &Coercion,
    row: usize,
    columns: &mut [ColumnBuilder],
) -> Option<Result<(), String>> {
    let Node::Record(record) = nodes.root else { return None };
    is_one_to_one(coercion)
        .then(|| push_fields(&mut Reader::new(nodes, bytes), record, coercion, row, columns, 1))
}

fn is_one_to_one(coercion: &Coercion) -> bool {
    matches!(coercion, Coercion::Same | Coercion::Struct { targets: Some(_), .. })
}

fn push_fields(
    reader: &mut Reader,
    record: usize,
    coercion: &Coercion,
    row: usize,
    columns: &mut [ColumnBuilder],
    depth: usize,
) -> Result<(), String> {
    for (index, field) in reader.nodes.records[record].fields.iter().enumerate() {
        let target = match coercion {
            Coercion::Struct { fields, targets: Some(targets) } => {
                targets[index].map(|target| (target, fields[target].coercion()))
            }
            same => Some((index, same)),
        };
        let read = match target {
            Some((target, coercion)) => {
                push(reader, &field.node, coercion, columns[target].seek(row), depth)
            }
            None => skip(reader, &field.node, depth),
        };
        read.map_err(|cause| in_field(&field.name, &cause))?;
    }
    Ok(())
}

fn push(
    reader: &mut Reader,
    node: &Node,
    coercion: &Coercion,
    column: &mut ColumnBuilder,
    depth: usize,
) -> Result<(), String> {
    let depth = reader.enter(depth)?;
    match (node, coercion) {
        (Node::Union(union), _) if let [(_, only)] = &union.branches[..] => {
            match reader.branch(union)? {
                Some(_) => push(reader, only, coercion, column, depth)?,
                None => column.push_null(),
            }
        }
        (Node::Long | Node::Timestamp, Coercion::Same) => column.push_integer(reader.long()?),
        (Node::Int | Node::Date | Node::Time, Coercion::Same) => {
            column.push_integer(reader.int()?.into());
        }
        (Node::Double, Coercion::Same) => column.push_double(f64::from_le_bytes(reader.array()?)),
        (Node::String, Coercion::Same) => column.push_string(reader.text()?),
        (Node::Record(record), _) if is_one_to_one(coercion) => {
            let row = column.len();
            column.push_nested(|it| push_fields(reader, *record, coercion, row, it, depth))?;
        }
        (Node::Array(element), Coercion::Same | Coercion::Array(_)) => {
            let coercion = if let Coercion::Array(inner) = coercion { inner } else { coercion };
            column.push_nested(|it| {
                reader.blocks(|reader| push(reader, element, coercion, &mut it[0], depth)).map(drop)
            })?;
        }
        _ => column.push_value(&coercion.apply(reader.value(node, depth)?)?)?,
    }
    Ok(())
}

fn skip(reader: &mut Reader, node: &Node, depth: usize) -> Result<(), String> {
    match node {
        Node::String => reader.text().map(drop),
        Node::Union(union) => match reader.branch(union)? {
            Some(index) => skip(reader, &union.branches[index].1, depth),
            None => Ok(()),
        },
        _ => reader.value(node, depth).map(drop),
    }
}
