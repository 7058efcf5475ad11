//! ksqlDB's DELIMITED format: one line of separated fields, in the order of the columns.

use arrow_array::ArrayRef;
use millrace_plans::{Column, SqlType};

use crate::cells::{Cells, Style};
use crate::codec::{Codec, Decoder, Encoder, Presence};
use crate::json::write_string;
use crate::scalar::{self, Dialect, in_column, utf8};
use crate::separated::{self, Syntax};

pub(crate) struct DelimitedCodec {
    columns: Vec<Column>,
    delimiter: char,
}

impl DelimitedCodec {
    pub(crate) fn new(columns: &[Column], delimiter: Option<char>) -> Result<Self, String> {
        if let Some(column) = columns.iter().find(|column| column.ty.is_nested()) {
            return Err(format!("the DELIMITED format cannot hold the nested column {column}"));
        }
        Ok(Self { columns: columns.to_vec(), delimiter: delimiter.unwrap_or(',') })
    }

    /// The rule of Apache Commons CSV, which quotes more than it has to.
    fn needs_quotes(&self, field: &[u8], is_first: bool) -> bool {
        let (Some(&first), Some(&last)) = (field.first(), field.last()) else { return is_first };
        (is_first && !first.is_ascii_alphanumeric())
            || first <= b'#'
            || last <= b' '
            || String::from_utf8_lossy(field).contains([self.delimiter, '"', '\n', '\r'])
    }
}

impl Codec for DelimitedCodec {
    fn decoder(&self) -> Decoder<'_> {
        Box::new(|bytes, row, builders| {
            let text = String::from_utf8_lossy(bytes);
            let text = text.trim_start_matches(['\r', '\n']);
            let mut fields = Vec::with_capacity(builders.len());
            if !text.is_empty() {
                separated::split(
                    text,
                    Syntax { delimiter: self.delimiter, spaced: false },
                    &mut fields,
                )?;
            }
            if fields.len() != builders.len() {
                return Err(separated::wrong_count(fields.len(), builders.len()));
            }
            for ((field, builder), column) in fields.iter().zip(builders).zip(&self.columns) {
                let builder = builder.seek(row);
                if field.text.is_empty() {
                    builder.push_null();
                } else if column.ty == SqlType::Boolean {
                    builder.push_boolean(field.text.eq_ignore_ascii_case("true"));
                } else {
                    scalar::push_text(builder, &field.text, Dialect::Topic)
                        .map_err(|cause| in_column(&column.name, &cause))?;
                }
            }
            Ok(Presence::Present)
        })
    }

    fn encoder<'a>(&'a self, columns: &'a [ArrayRef]) -> Encoder<'a> {
        let typed = columns.iter().zip(&self.columns);
        let columns: Vec<_> =
            typed.map(|(array, column)| Cells::new(array, &column.ty, Style::Topic)).collect();
        let delimiter = self.delimiter.to_string();
        Box::new(move |row, out| {
            for (index, cells) in columns.iter().enumerate() {
                if index > 0 {
                    out.extend_from_slice(delimiter.as_bytes());
                }
                if !cells.is_null(row) {
                    let start = out.len();
                    cells.write_text(row, out);
                    if self.needs_quotes(&out[start..], index == 0) {
                        separated::quote(start, out);
                    }
                }
            }
            Ok(Presence::Present)
        })
    }

    fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String> {
        Ok(crate::envelope::scalar_text(json)?.into_bytes())
    }

    fn envelope_of_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        write_string(utf8(bytes)?, out);
        Ok(())
    }
}
