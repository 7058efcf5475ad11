//! Writes columns as JSON.

use arrow_array::ArrayRef;
use millrace_plans::Column;

use super::scan;
use crate::cells::{Cells, Style, Values};
use crate::number;

/// Writes the rows of some columns as objects.
pub(crate) struct ObjectWriter<'a> {
    /// Each column, after the text that leads up to its value.
    fields: Vec<(Lead, Cells<'a>)>,
}

impl<'a> ObjectWriter<'a> {
    pub(crate) fn new(
        columns: impl IntoIterator<Item = (&'a Column, &'a ArrayRef)>,
        style: Style,
    ) -> Self {
        let fields = columns.into_iter().enumerate().map(|(index, (column, array))| {
            let mut lead = vec![if index == 0 { b'{' } else { b',' }];
            write_string(&column.name, &mut lead);
            lead.push(b':');
            (Lead::new(lead), Cells::new(array, &column.ty, style))
        });
        Self { fields: fields.collect() }
    }

    #[inline]
    pub(crate) fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.fields.is_empty() {
            out.push(b'{');
        }
        for (lead, cells) in &self.fields {
            lead.write(out);
            write_value(cells, row, out);
        }
        out.push(b'}');
    }
}

/// The text before a field's value.
struct Lead {
    /// The text, and zeros up to [`Self::BLOCK`] bytes.
    padded: Vec<u8>,
    padding: usize,
}

impl Lead {
    const BLOCK: usize = 32;

    fn new(mut text: Vec<u8>) -> Self {
        let padding = Self::BLOCK.saturating_sub(text.len());
        text.resize(text.len() + padding, 0);
        Self { padded: text, padding }
    }

    /// A copy of fixed size and a truncation beat a copy of variable size.
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        match self.padded.as_array::<{ Self::BLOCK }>() {
            Some(block) => out.extend_from_slice(block),
            None => out.extend_from_slice(&self.padded),
        }
        out.truncate(out.len() - self.padding);
    }
}

/// Appends the value at `row`.
#[inline]
pub(crate) fn write_value(cells: &Cells, row: usize, out: &mut Vec<u8>) {
    match &cells.values {
        _ if cells.is_null(row) => out.extend_from_slice(b"null"),
        Values::Int64(values) => number::write_integer(values[row], out),
        Values::String(values) => write_string(values.value(row), out),
        _ => write_rare_value(cells, row, out),
    }
}

fn write_rare_value(cells: &Cells, row: usize, out: &mut Vec<u8>) {
    match &cells.values {
        Values::Double(values, _) if !values[row].is_finite() => write_double(values[row], out),
        Values::Bytes(_) | Values::Iso32(..) | Values::IsoTimestamp(_) => {
            out.push(b'"');
            cells.write_text(row, out);
            out.push(b'"');
        }
        Values::Array(offsets, elements) => {
            write_each(*b"[]", offsets, row, out, |index, out| write_value(elements, index, out));
        }
        Values::Map(offsets, entries) => write_each(*b"{}", offsets, row, out, |index, out| {
            write_key(&entries[0], index, out);
            out.push(b':');
            write_value(&entries[1], index, out);
        }),
        Values::Struct(fields) => fields.write(row, out),
        _ => cells.write_text(row, out),
    }
}

fn write_each(
    [open, close]: [u8; 2],
    offsets: &[i32],
    row: usize,
    out: &mut Vec<u8>,
    write: impl Fn(usize, &mut Vec<u8>),
) {
    out.push(open);
    for index in offsets[row]..offsets[row + 1] {
        if index > offsets[row] {
            out.push(b',');
        }
        write(index as usize, out);
    }
    out.push(close);
}

/// JSON's keys are strings, so any other key is written as the string of its JSON.
fn write_key(keys: &Cells, index: usize, out: &mut Vec<u8>) {
    let start = out.len();
    write_value(keys, index, out);
    if out[start] != b'"' {
        let json = out.split_off(start);
        write_string(&String::from_utf8_lossy(&json), out);
    }
}

/// Appends a double as ksqlDB does, which is as a string if JSON has no number for it.
pub(crate) fn write_double(value: f64, out: &mut Vec<u8>) {
    let text = number::java_double(value);
    if value.is_finite() {
        out.extend_from_slice(text.as_bytes())
    } else {
        write_string(&text, out)
    }
}

/// Appends `text` as a JSON string.
#[inline]
pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) {
    let (bytes, mut at) = (text.as_bytes(), 0);
    out.push(b'"');
    loop {
        let special = scan::next_special(bytes, at);
        out.extend_from_slice(&bytes[at..special]);
        let Some(&byte) = bytes.get(special) else { break };
        write_escape(byte, out);
        at = special + 1;
    }
    out.push(b'"');
}

fn write_escape(byte: u8, out: &mut Vec<u8>) {
    let letter = match byte {
        b'"' | b'\\' => byte,
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        _ => return out.extend_from_slice(format!("\\u{byte:04X}").as_bytes()),
    };
    out.extend_from_slice(&[b'\\', letter]);
}
