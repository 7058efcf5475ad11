//! The two formats without structure: KAFKA, which is one value as Kafka's own serializers write
//! it, and NONE, which is no bytes.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use millrace_columns::text::parse_double;
use millrace_plans::{Column, SqlType};

use crate::cells::{Cells, Style, Values};
use crate::codec::{Codec, Decoder, Encoder, Presence};
use crate::envelope::scalar_text;
use crate::json::{write_double, write_string};
use crate::number::write_integer;
use crate::scalar::{excerpt, mismatch};

pub(crate) struct KafkaCodec {
    ty: SqlType,
}

/// What the bytes of a KAFKA key or value hold.
enum Datum<'a> {
    Integer(i64),
    Double(f64),
    Bytes(&'a [u8]),
}

impl KafkaCodec {
    pub(crate) fn new(columns: &[Column]) -> Result<Self, String> {
        use SqlType::{Bigint, Bytes, Double, Integer, String, Timestamp};
        match columns {
            [] => Ok(Self { ty: String }),
            [
                Column {
                    ty: ty @ (Integer | Bigint | Timestamp | Double | String | Bytes), ..
                },
            ] => Ok(Self { ty: ty.clone() }),
            [column] => Err(format!("the KAFKA format cannot hold the column {column}")),
            _ => Err(format!("the KAFKA format holds one column, not {}", columns.len())),
        }
    }

    fn read<'a>(&self, bytes: &'a [u8]) -> Result<Datum<'a>, String> {
        Ok(match self.ty {
            SqlType::Integer => Datum::Integer(i32::from_be_bytes(self.fixed(bytes)?).into()),
            SqlType::Bigint | SqlType::Timestamp => {
                Datum::Integer(i64::from_be_bytes(self.fixed(bytes)?))
            }
            SqlType::Double => Datum::Double(f64::from_be_bytes(self.fixed(bytes)?)),
            _ => Datum::Bytes(bytes),
        })
    }

    fn fixed<const N: usize>(&self, bytes: &[u8]) -> Result<[u8; N], String> {
        let wrong = |_| format!("a KAFKA {} has {N} bytes, not {}", self.ty, bytes.len());
        bytes.try_into().map_err(wrong)
    }
}

impl Codec for KafkaCodec {
    fn decoder(&self) -> Decoder<'_> {
        Box::new(|bytes, row, columns| {
            let Some(column) = columns.first_mut() else { return Ok(Presence::Present) };
            let column = column.seek(row);
            match self.read(bytes)? {
                Datum::Integer(value) => column.push_integer(value),
                Datum::Double(value) => column.push_double(value),
                Datum::Bytes(bytes) if self.ty == SqlType::Bytes => column.push_bytes(bytes),
                Datum::Bytes(bytes) => column.push_string(&String::from_utf8_lossy(bytes)),
            }
            Ok(Presence::Present)
        })
    }

    fn encoder<'a>(&'a self, columns: &'a [ArrayRef]) -> Encoder<'a> {
        let Some(column) = columns.first() else { return NoneCodec.encoder(&[]) };
        let cells = Cells::new(column, &self.ty, Style::Topic);
        Box::new(move |row, out| {
            match cells.values {
                _ if cells.is_null(row) => return Ok(Presence::Null),
                Values::Int32(values) => out.extend(values[row].to_be_bytes()),
                Values::Int64(values) => out.extend(values[row].to_be_bytes()),
                Values::Double(values, _) => out.extend(values[row].to_be_bytes()),
                Values::Bytes(values) => out.extend_from_slice(values.value(row)),
                _ => out.extend_from_slice(column.as_string_view().value(row).as_bytes()),
            }
            Ok(Presence::Present)
        })
    }

    fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String> {
        let text = scalar_text(json)?;
        let bytes = match self.ty {
            SqlType::Integer => text.parse().ok().map(|value: i32| value.to_be_bytes().into()),
            SqlType::Bigint | SqlType::Timestamp => {
                text.parse().ok().map(|value: i64| value.to_be_bytes().into())
            }
            SqlType::Double => parse_double(&text).map(|value| value.to_be_bytes().into()),
            _ => return Ok(text.into_bytes()),
        };
        bytes.ok_or_else(|| mismatch(&excerpt(&text), &self.ty))
    }

    fn envelope_of_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        match self.read(bytes)? {
            Datum::Integer(value) => write_integer(value, out),
            Datum::Double(value) => write_double(value, out),
            Datum::Bytes(bytes) => write_string(&String::from_utf8_lossy(bytes), out),
        }
        Ok(())
    }
}

pub(crate) struct NoneCodec;

impl NoneCodec {
    pub(crate) fn new(columns: &[Column]) -> Result<Self, String> {
        match columns.first() {
            Some(column) => Err(format!("the NONE format cannot hold the column {column}")),
            None => Ok(Self),
        }
    }
}

impl Codec for NoneCodec {
    fn decoder(&self) -> Decoder<'_> {
        Box::new(|_, _, _| Ok(Presence::Null))
    }

    fn encoder<'a>(&'a self, _: &'a [ArrayRef]) -> Encoder<'a> {
        Box::new(|_, _| Ok(Presence::Null))
    }

    fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String> {
        Ok(json.into())
    }

    fn envelope_of_bytes(&self, _: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        out.extend_from_slice(b"null");
        Ok(())
    }
}
