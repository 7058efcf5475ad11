//! Batches as the rows of plain files.
//!
//! Encoding is apart from writing, so that each worker encodes its own rows and only the merge of
//! their bytes is sequential.

use millrace_columns::{Batch, Flags};
use millrace_plans::{Column, ColumnRole, Source, SourceKind, SqlType};

use super::DELETED;
use crate::cells::{Cells, Style};
use crate::json::ObjectWriter;
use crate::separated;

/// The kinds of file that rows can be written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFormat {
    /// One JSON object a line.
    JsonLines,
    /// CSV with a header.
    Csv,
    /// CSV that is safe to open in a spreadsheet: it has a byte-order mark, and an apostrophe
    /// before any text that would be taken for a formula, a number or a date.
    SpreadsheetCsv,
}

impl FileFormat {
    /// The extension of such a file, without its dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::JsonLines => "jsonl",
            Self::Csv | Self::SpreadsheetCsv => "csv",
        }
    }
}

/// Rows as bytes.
#[derive(Clone, Debug, Default)]
pub struct EncodedRows {
    /// The rows end to end, each with its line break.
    pub bytes: Vec<u8>,
    /// Where each row ends.
    pub ends: Vec<usize>,
}

impl EncodedRows {
    /// The row at `index`, with its line break.
    #[inline]
    pub fn row(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start..self.ends[index]]
    }

    fn new(len: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        /// The rows from which the size of all is guessed, which saves copying as they grow.
        const SAMPLE: usize = 32;
        let mut rows = Self { bytes: Vec::new(), ends: Vec::with_capacity(len) };
        for row in 0..len {
            if row == SAMPLE {
                rows.bytes.reserve((rows.bytes.len() / SAMPLE).min(1024) * (len + len / 8));
            }
            write(row, &mut rows.bytes);
            rows.bytes.push(b'\n');
            rows.ends.push(rows.bytes.len());
        }
        rows
    }
}

/// Encodes the rows of one sink.
pub struct RowWriter {
    format: FileFormat,
    columns: Vec<Column>,
    /// The indexes of the columns that a row shows, and of those that a deletion shows.
    shown: Vec<usize>,
    identifying: Vec<usize>,
    /// CSV has a column for the mark of a deletion.
    marks: bool,
}

impl RowWriter {
    /// A writer for `sink`. `deletions` is false if its rows are known to have none.
    pub fn new(sink: &Source, format: FileFormat, deletions: bool) -> Self {
        let columns = sink.record_columns();
        let is_row_id =
            |&index: &usize| sink.columns.get(index).is_some_and(|it| it.role == ColumnRole::RowId);
        let marks = deletions && sink.kind == SourceKind::Table && format != FileFormat::JsonLines;
        // A deletion has no values, so only the bounds themselves can say which window it is of.
        let hides_bounds = sink.window.is_some_and(|window| window.bounds_selected) && !marks;
        let count = if hides_bounds { sink.columns.len() } else { columns.len() };
        let shown: Vec<_> = (0..count).filter(|index| !is_row_id(index)).collect();
        let keys = sink.key_indexes();
        let identifying = if keys.iter().any(is_row_id) { shown.clone() } else { keys };
        Self { format, columns, shown, identifying, marks }
    }

    /// The bytes that start the file.
    pub fn header(&self) -> Vec<u8> {
        let mut out = match self.format {
            FileFormat::JsonLines => return Vec::new(),
            FileFormat::Csv => Vec::new(),
            FileFormat::SpreadsheetCsv => "\u{feff}".into(),
        };
        let names = self.shown.iter().map(|&index| self.columns[index].name.as_str());
        for (place, name) in names.chain(self.marks.then_some(DELETED)).enumerate() {
            out.extend((place > 0).then_some(b','));
            self.write_text_field(&mut out, |out| out.extend_from_slice(name.as_bytes()));
        }
        out.push(b'\n');
        out
    }

    /// Encodes each row of `batch`, which has the columns of [`Source::record_columns`].
    pub fn encode(&self, batch: &Batch) -> EncodedRows {
        match self.format {
            FileFormat::JsonLines => self.encode_json(batch),
            FileFormat::Csv | FileFormat::SpreadsheetCsv => self.encode_csv(batch),
        }
    }

    fn encode_json(&self, batch: &Batch) -> EncodedRows {
        let [rows, deletions] = [&self.shown, &self.identifying].map(|indexes| {
            let columns =
                indexes.iter().map(|&index| (&self.columns[index], &batch.columns[index]));
            ObjectWriter::new(columns, Style::File)
        });
        let comma = if self.identifying.is_empty() { "" } else { "," };
        let mark = format!("{comma}\"{DELETED}\":true}}");
        EncodedRows::new(batch.len(), |row, out| {
            if !batch.flags_at(row).has(Flags::NULL_VALUE) {
                return rows.write(row, out);
            }
            deletions.write(row, out);
            out.pop();
            out.extend_from_slice(mark.as_bytes());
        })
    }

    fn encode_csv(&self, batch: &Batch) -> EncodedRows {
        let prepare = |&index: &usize| {
            let ty = &self.columns[index].ty;
            let is_text = ty.is_nested() || matches!(ty, SqlType::String | SqlType::Bytes);
            (
                Cells::new(&batch.columns[index], ty, Style::File),
                is_text,
                self.identifying.contains(&index),
            )
        };
        let columns: Vec<_> = self.shown.iter().map(prepare).collect();
        let first_non_text = columns.iter().position(|(_, is_text, _)| !is_text).unwrap_or(0);
        EncodedRows::new(batch.len(), |row, out| {
            let (start, deleted) = (out.len(), batch.flags_at(row).has(Flags::NULL_VALUE));
            for (place, (cells, is_text, identifies)) in columns.iter().enumerate() {
                out.extend((place > 0).then_some(b','));
                match is_text {
                    _ if cells.is_null(row) || (deleted && !identifies) => {}
                    true => self.write_text_field(out, |out| cells.write_text(row, out)),
                    false => cells.write_text(row, out),
                }
            }
            if self.marks {
                out.extend_from_slice(if deleted { b",true" } else { b",false" });
            } else if out.len() - start < columns.len() {
                // Commas alone would be read back as a blank line.
                out.splice(start + first_non_text..start + first_non_text, *b"\"\"");
            }
        })
    }

    fn write_text_field(&self, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        write(out);
        if self.format == FileFormat::SpreadsheetCsv && is_evaluated(&out[start..]) {
            out.insert(start, b'\'');
        }
        let text = &out[start..];
        // An empty string is quoted to tell it from NULL, and spaces so that they are kept.
        let is_bare = !text.is_empty() && text.trim_ascii().len() == text.len();
        // Other delimiters count too: a spreadsheet may be set to split on them.
        let is_special = |byte: &u8| matches!(byte, b',' | b';' | b'\t' | b'"' | b'\n' | b'\r');
        if !is_bare || text.iter().fold(false, |any, byte| any | is_special(byte)) {
            separated::quote(start, out);
        }
    }
}

/// True if a spreadsheet would run `text` as a formula, or change it into a number or a date.
fn is_evaluated(text: &[u8]) -> bool {
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || b" .,:/-+eE%".contains(byte);
    matches!(text.first(), Some(b'\t' | b'\r'))
        || matches!(text.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..])
        || (text.iter().any(u8::is_ascii_digit) && text.iter().all(is_numeric))
}
