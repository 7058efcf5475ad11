//! JSON, for topics and for files.
//!
//! [`general`] reads any document with `jiter` and defines what it means. [`shape`] is a fast path
//! that must agree with it, and hands over whatever it is not sure of.

#[cfg(any(test, feature = "fuzzing"))]
#[cfg_attr(not(feature = "fuzzing"), allow(unreachable_pub))]
pub(crate) mod agreement;
mod general;
mod names;
mod plain;
mod scan;
mod shape;
mod write;

use arrow_array::ArrayRef;
use millrace_plans::{Column, SqlType};

pub(crate) use self::general::ObjectReader;
pub(crate) use self::names::{Names, loose};
pub(crate) use self::shape::Shapes;
pub(crate) use self::write::{ObjectWriter, write_double, write_string, write_value};
use crate::cells::{Cells, Style};
use crate::codec::{Codec, Decoder, Encoder, Presence};
use crate::scalar::{Dialect, in_column, utf8};

/// ksqlDB's JSON format.
pub(crate) struct JsonCodec {
    columns: Vec<Column>,
    reader: ObjectReader,
    /// The only column is the document itself, and not a field of it.
    unwrapped: bool,
}

impl JsonCodec {
    pub(crate) fn new(columns: &[Column], unwrapped: bool) -> Self {
        Self {
            columns: columns.to_vec(),
            reader: ObjectReader::new(columns, Dialect::Topic),
            unwrapped: unwrapped && columns.len() == 1,
        }
    }

    /// Refuses the columns that ksqlDB does not let a JSON topic have.
    pub(crate) fn check(columns: &[Column]) -> Result<(), String> {
        fn fits(ty: &SqlType) -> bool {
            match ty {
                SqlType::Array(element) => fits(element),
                SqlType::Map(key, value) => **key == SqlType::String && fits(value),
                SqlType::Struct(fields) => fields.iter().all(|field| fits(&field.ty)),
                _ => true,
            }
        }
        match columns.iter().find(|column| !fits(&column.ty)) {
            Some(column) => {
                Err(format!("a MAP in JSON needs STRING keys, unlike that of {column}"))
            }
            None => Ok(()),
        }
    }
}

impl Codec for JsonCodec {
    fn decoder(&self) -> Decoder<'_> {
        if self.unwrapped {
            return Box::new(|bytes, row, columns| {
                let read = self.reader.read_bare(utf8(bytes)?, 0, columns[0].seek(row));
                read.map_err(|cause| in_column(&self.columns[0].name, &cause))
            });
        }
        let mut shapes = Shapes::new(&self.reader);
        Box::new(move |bytes, row, columns| shapes.read_record(utf8(bytes)?, row, columns))
    }

    fn encoder<'a>(&'a self, columns: &'a [ArrayRef]) -> Encoder<'a> {
        if self.unwrapped {
            let cells = Cells::new(&columns[0], &self.columns[0].ty, Style::Topic);
            return Box::new(move |row, out| {
                write_value(&cells, row, out);
                Ok(if cells.is_null(row) { Presence::Null } else { Presence::Present })
            });
        }
        let writer = ObjectWriter::new(self.columns.iter().zip(columns), Style::Topic);
        Box::new(move |row, out| {
            writer.write(row, out);
            Ok(Presence::Present)
        })
    }

    fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String> {
        Ok(json.into())
    }

    fn envelope_of_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        general::write_compact(utf8(bytes)?, out)
    }
}

#[cfg(test)]
mod tests;
