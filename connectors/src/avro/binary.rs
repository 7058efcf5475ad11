//! Avro's binary encoding.
//!
//! `apache-avro` has its own, but it allocates whatever length the bytes claim, up to one limit
//! for the whole process, and loses the order of maps. Here a record's cost is bounded by its
//! size. The tests check each against the other.

use millrace_columns::Value;

use super::node::{Node, Nodes, Union, base_type};
use crate::scalar::utf8;
use crate::schema::shape::{decimal_value, entry_pair, in_field, map_value};
use crate::schema::wire::{TRUNCATED, read_length, read_long, write_long};

/// How deeply the data of a recursive schema may nest.
const MAX_DEPTH: usize = 256;

/// Nulls and empty records take no bytes, so the size alone does not bound their number.
const VALUES_PER_BYTE: usize = 16;
const SPARE_VALUES: usize = 1 << 16;

/// Decodes one datum. Like Java's decoder, it ignores what follows.
pub(super) fn read(nodes: &Nodes, bytes: &[u8]) -> Result<Value, String> {
    Reader::new(nodes, bytes).value(&nodes.root, 0)
}

/// The unread part of a datum.
pub(super) struct Reader<'a> {
    pub nodes: &'a Nodes,
    bytes: &'a [u8],
    values_left: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(nodes: &'a Nodes, bytes: &'a [u8]) -> Self {
        Self { nodes, bytes, values_left: bytes.len() * VALUES_PER_BYTE + SPARE_VALUES }
    }

    /// Counts one value against the limits, and gives the depth of its contents.
    #[inline]
    pub(super) fn enter(&mut self, depth: usize) -> Result<usize, String> {
        if depth > MAX_DEPTH || self.values_left == 0 {
            return Err("the data is nested too deeply or has too many values for its size".into());
        }
        self.values_left -= 1;
        Ok(depth + 1)
    }

    pub(super) fn value(&mut self, node: &Node, depth: usize) -> Result<Value, String> {
        let depth = self.enter(depth)?;
        match node {
            Node::Array(element) => self.blocks(|it| it.value(element, depth)).map(Value::Array),
            Node::Map(value) => {
                self.blocks(|it| Ok((it.string()?, it.value(value, depth)?))).map(map_value)
            }
            Node::Entries(index) => {
                self.blocks(|it| entry_pair(it.value(&Node::Record(*index), depth)?)).map(map_value)
            }
            Node::Record(index) => {
                let fields = &self.nodes.records[*index].fields;
                let mut values = Vec::with_capacity(fields.len());
                for field in fields {
                    let value = self.value(&field.node, depth);
                    values.push(value.map_err(|cause| in_field(&field.name, &cause))?);
                }
                Ok(Value::Struct(values))
            }
            Node::Union(union) => self.union(union, depth),
            scalar => self.scalar(scalar),
        }
    }

    fn scalar(&mut self, node: &Node) -> Result<Value, String> {
        Ok(match node {
            Node::Boolean => Value::Boolean(self.array::<1>()? != [0]),
            Node::Int => Value::Integer(self.int()?),
            Node::Date => Value::Date(self.int()?),
            Node::Time => Value::Time(self.int()?),
            Node::Long => Value::Bigint(self.long()?),
            Node::Timestamp => Value::Timestamp(self.long()?),
            Node::Float => Value::Double(f32::from_le_bytes(self.array()?).into()),
            Node::Double => Value::Double(f64::from_le_bytes(self.array()?)),
            Node::String => self.string()?,
            Node::Bytes { fixed } => Value::Bytes(self.slice(*fixed)?.to_vec()),
            Node::Decimal { scale, fixed, .. } => {
                decimal_value(self.slice(*fixed)?, *scale as i64)?
            }
            Node::Enum(symbols) => {
                let index = read_length(&mut self.bytes)?;
                let symbol = symbols.get(index).ok_or_else(|| format!("no symbol {index}"))?;
                Value::String(symbol.clone())
            }
            _ => Value::Null,
        })
    }

    /// Takes a union's tag, and gives the index of the branch that follows, unless it is null.
    #[inline]
    pub(super) fn branch(&mut self, union: &Union) -> Result<Option<usize>, String> {
        let position = read_length(&mut self.bytes)?;
        let index = match union.null {
            Some(null) if position == null => return Ok(None),
            Some(null) if position > null => position - 1,
            _ => position,
        };
        if index >= union.branches.len() {
            return Err(format!("the union has no branch {position}"));
        }
        Ok(Some(index))
    }

    fn union(&mut self, union: &Union, depth: usize) -> Result<Value, String> {
        let Some(index) = self.branch(union)? else { return Ok(Value::Null) };
        let value = self.value(&union.branches[index].1, depth)?;
        if union.branches.len() == 1 {
            return Ok(value);
        }
        let mut values = vec![Value::Null; union.branches.len()];
        values[index] = value;
        Ok(Value::Struct(values))
    }

    /// The items of an array or a map. A negative count is followed by the block's size.
    pub(super) fn blocks<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(items);
            }
            if count < 0 {
                read_length(&mut self.bytes)?;
            }
            for _ in 0..count.unsigned_abs() {
                items.push(item(self)?);
            }
        }
    }

    #[inline]
    pub(super) fn long(&mut self) -> Result<i64, String> {
        read_long(&mut self.bytes)
    }

    pub(super) fn int(&mut self) -> Result<i32, String> {
        let number = self.long()?;
        i32::try_from(number).map_err(|_| format!("{number} is too large for an int"))
    }

    pub(super) fn text(&mut self) -> Result<&'a str, String> {
        utf8(self.slice(None)?)
    }

    fn string(&mut self) -> Result<Value, String> {
        self.text().map(|text| Value::String(text.to_owned()))
    }

    fn slice(&mut self, fixed: Option<usize>) -> Result<&'a [u8], String> {
        let length = fixed.map_or_else(|| read_length(&mut self.bytes), Ok)?;
        Ok(self.bytes.split_off(..length).ok_or(TRUNCATED)?)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], String> {
        let (array, rest) = self.bytes.split_first_chunk().ok_or(TRUNCATED)?;
        self.bytes = rest;
        Ok(*array)
    }
}

/// Appends a datum of the shape of `node`.
pub(super) fn write(
    nodes: &Nodes,
    node: &Node,
    value: &Value,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    match (node, value) {
        (Node::Union(union), _) => write_union(nodes, union, value, out)?,
        (Node::Null, _) => {}
        (_, Value::Null) => return Err(NOT_NULLABLE.into()),
        (Node::Boolean, Value::Boolean(it)) => out.push(u8::from(*it)),
        (Node::Int, Value::Integer(it))
        | (Node::Date, Value::Date(it))
        | (Node::Time, Value::Time(it)) => write_long(i64::from(*it), out),
        (Node::Long, Value::Bigint(it)) | (Node::Timestamp, Value::Timestamp(it)) => {
            write_long(*it, out);
        }
        (Node::Float, Value::Double(it)) => out.extend((*it as f32).to_le_bytes()),
        (Node::Double, Value::Double(it)) => out.extend(it.to_le_bytes()),
        (Node::String, Value::String(text)) => write_bytes(text.as_bytes(), None, out)?,
        (Node::Bytes { fixed }, Value::Bytes(bytes)) => write_bytes(bytes, *fixed, out)?,
        (Node::Decimal { scale, fixed, .. }, Value::Decimal(number)) => {
            let unscaled = number.with_scale(*scale as i64).into_bigint_and_scale().0;
            let mut bytes = unscaled.to_signed_bytes_be();
            let sign = if bytes[0] >= 0x80 { 0xff } else { 0 };
            let padding = fixed.unwrap_or(0).min(MAX_PADDING).saturating_sub(bytes.len());
            bytes.splice(..0, vec![sign; padding]);
            write_bytes(&bytes, *fixed, out)?;
        }
        (Node::Enum(symbols), Value::String(text)) => {
            let index = symbols.iter().position(|symbol| symbol == text);
            let index = index.ok_or_else(|| format!("`{text}` is not a symbol of the enum"))?;
            write_long(index as i64, out);
        }
        (Node::Array(element), Value::Array(values)) => {
            write_block(values, out, |value, out| write(nodes, element, value, out))?;
        }
        (Node::Map(node), Value::Map(entries)) => {
            write_entries(nodes, [&Node::String, node], entries, out)?;
        }
        (Node::Entries(index), Value::Map(entries)) => {
            let fields = &nodes.records[*index].fields;
            write_entries(nodes, [&fields[0].node, &fields[1].node], entries, out)?;
        }
        (Node::Record(index), Value::Struct(values)) => {
            for (field, value) in nodes.records[*index].fields.iter().zip(values) {
                let written = write(nodes, &field.node, value, out);
                written.map_err(|cause| in_field(&field.name, &cause))?;
            }
        }
        _ => return Err(format!("the value is no Avro {}", base_type(node))),
    }
    Ok(())
}

const NOT_NULLABLE: &str = "the schema needs a value here and has no default";

/// No decimal is this long, so a larger `fixed` is refused and not allocated.
const MAX_PADDING: usize = 1 << 16;

fn write_union(
    nodes: &Nodes,
    union: &Union,
    value: &Value,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let candidates = match value {
        Value::Struct(values) if union.branches.len() > 1 => &values[..],
        value => std::slice::from_ref(value),
    };
    let mut chosen = candidates.iter().zip(&union.branches).enumerate();
    let Some((index, (value, (_, node)))) = chosen.find(|(_, (value, _))| !value.is_null()) else {
        write_long(union.null.ok_or(NOT_NULLABLE)? as i64, out);
        return Ok(());
    };
    if chosen.any(|(_, (value, _))| !value.is_null()) {
        return Err("more than one branch of a union has a value".into());
    }
    let position = index + usize::from(union.null.is_some_and(|null| null <= index));
    write_long(position as i64, out);
    write(nodes, node, value, out)
}

fn write_entries(
    nodes: &Nodes,
    [key, value]: [&Node; 2],
    entries: &[(Value, Value)],
    out: &mut Vec<u8>,
) -> Result<(), String> {
    write_block(entries, out, |entry, out| {
        write(nodes, key, &entry.0, out)?;
        write(nodes, value, &entry.1, out)
    })
}

fn write_block<T>(
    items: &[T],
    out: &mut Vec<u8>,
    mut write: impl FnMut(&T, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    if !items.is_empty() {
        write_long(items.len() as i64, out);
        items.iter().try_for_each(|item| write(item, out))?;
    }
    write_long(0, out);
    Ok(())
}

fn write_bytes(bytes: &[u8], fixed: Option<usize>, out: &mut Vec<u8>) -> Result<(), String> {
    match fixed {
        None => write_long(bytes.len() as i64, out),
        Some(size) if size == bytes.len() => {}
        Some(size) => return Err(format!("expected {size} bytes, found {}", bytes.len())),
    }
    out.extend_from_slice(bytes);
    Ok(())
}
