//! The fast path for JSON objects, which bets that a record is shaped like those before it.
//!
//! For each field it remembers which came next, and the text that leads up to its value, such as
//! `, "price": `. While the bet holds, one comparison stands in for parsing a key and looking it
//! up, and only values are scanned. A lost bet costs a few more, so any order of fields will do.
//!
//! Only the plainest values are read here. Any other goes to [`super::general`], and at the first
//! sign of trouble so does the whole record: this path never rejects anything. It never reads
//! past a line break either, so it can run on many lines without finding their ends first.

use foldhash::HashMap;
use millrace_columns::NARROW_DECIMAL_DIGITS;
use millrace_plans::SqlType;

use super::general::ObjectReader;
use super::plain;
use crate::builder::{ColumnBuilder, roll_back};
use crate::codec::Presence;
use crate::scalar::integer_range;

/// Objects that use their keys as data would otherwise fill the memory.
const MAX_FIELDS: usize = 4096;
/// The most leads to try after a lost bet. Beyond that, parsing the key is cheaper.
const MAX_GUESSES: usize = 24;
/// Stands for the field before the first, and the one after the last.
const EDGE: usize = 0;

/// What has been learnt about the records of one batch.
pub(crate) struct Shapes<'a> {
    reader: &'a ObjectReader,
    /// A name has one entry as the first field of a record and one as a later field, because
    /// their leads differ.
    fields: Vec<Field>,
    by_name: [HashMap<Box<str>, usize>; 2],
}

struct Field {
    lead: Lead,
    is_first: bool,
    kind: Kind,
    column: usize,
    /// The field that followed it last time.
    next: usize,
}

#[derive(Clone, Copy)]
#[repr(u8)]
enum Kind {
    String,
    Bigint,
    /// An integer with these bounds.
    Bounded(i64, i64),
    Double,
    /// A decimal of this scale, whose unscaled magnitude is under this limit.
    Decimal(usize, u128),
    Boolean,
    /// Of a type that has no plain values.
    Other,
    /// Of a column that is only checked.
    UnreadString,
    UnreadBigint,
    /// No column has this name.
    Unknown,
    Edge,
}

impl<'a> Shapes<'a> {
    pub(crate) fn new(reader: &'a ObjectReader) -> Self {
        // A record may not go from edge to edge, so the first bet is on a field that never matches.
        let edge =
            Field { lead: Lead::NEVER, is_first: false, kind: Kind::Edge, column: 0, next: 1 };
        let never = Field { kind: Kind::Unknown, ..edge };
        Self { reader, fields: vec![edge, never], by_name: Default::default() }
    }

    /// Reads `text`, which is one whole record, into `row`.
    pub(crate) fn read_record(
        &mut self,
        text: &str,
        row: usize,
        columns: &mut [ColumnBuilder],
    ) -> Result<Presence, String> {
        if self.read_line(text, 0, row, columns) == Some(text.len()) {
            return Ok(Presence::Present);
        }
        roll_back(columns, row);
        self.reader.read_record(text, row, columns)
    }

    /// Reads the line that starts at `at` into `row`, and gives the start of the next. After
    /// `None`, the row must be rolled back.
    #[inline]
    pub(crate) fn read_line(
        &mut self,
        text: &str,
        mut at: usize,
        row: usize,
        columns: &mut [ColumnBuilder],
    ) -> Option<usize> {
        let bytes = text.as_bytes();
        let (mut current, mut field) = (EDGE, &self.fields[EDGE]);
        loop {
            let previous = std::mem::replace(&mut current, field.next);
            field = &self.fields[current];
            if field.lead.is_at(bytes, at) {
                at += field.lead.len;
            } else {
                (current, at) = self.find_field(text, at, previous, columns)?;
                field = &self.fields[current];
            }
            let end = match field.kind {
                Kind::Edge => break,
                Kind::Unknown => plain::any(bytes, at),
                Kind::UnreadString => plain::string(bytes, at).map(|close| close + 1),
                Kind::UnreadBigint => plain::integer(bytes, at).map(|(_, end)| end),
                Kind::String => read_string(text, at, unfilled(&mut columns[field.column], row)?),
                Kind::Bigint => {
                    let column = unfilled(&mut columns[field.column], row)?;
                    let (value, end) = plain::integer(bytes, at).unzip();
                    value.inspect(|value| column.push_integer(*value)).and(end)
                }
                kind => read_rare(kind, text, at, unfilled(&mut columns[field.column], row)?),
            };
            at = match end {
                Some(end) => end,
                None => self.read_other(field, text, at, row, columns)?,
            };
        }
        at = skip_blanks(bytes, at);
        match bytes.get(at) {
            Some(b'\n') => Some(at + 1),
            Some(_) => None,
            None => Some(at),
        }
    }

    /// Gives the field that follows the value of `previous`, and the start of its own value.
    #[inline(never)]
    fn find_field(
        &mut self,
        text: &str,
        at: usize,
        previous: usize,
        columns: &[ColumnBuilder],
    ) -> Option<(usize, usize)> {
        let is_first = previous == EDGE;
        // A field that is missing is most often followed by one that was met just after it.
        let mut guesses = (previous..self.fields.len()).chain(0..previous).take(MAX_GUESSES);
        let guess = guesses.find(|&index| {
            let field = &self.fields[index];
            field.is_first == is_first && field.lead.is_at(text.as_bytes(), at)
        });
        let (next, end) = match guess {
            Some(next) => (next, at + self.fields[next].lead.len),
            None => self.learn_field(text, at, is_first, columns)?,
        };
        self.fields[previous].next = next;
        Some((next, end))
    }

    fn learn_field(
        &mut self,
        text: &str,
        start: usize,
        is_first: bool,
        columns: &[ColumnBuilder],
    ) -> Option<(usize, usize)> {
        let bytes = text.as_bytes();
        let after = |token: u8, at: usize| {
            let at = skip_blanks(bytes, at);
            (bytes.get(at) == Some(&token)).then_some(at + 1)
        };
        let (next, end) = match after(b'}', start).filter(|_| !is_first) {
            Some(end) => (EDGE, end),
            None => {
                let quote = skip_blanks(bytes, after(if is_first { b'{' } else { b',' }, start)?);
                let close = plain::string(bytes, quote)?;
                let end = skip_blanks(bytes, after(b':', close + 1)?);
                (self.field_named(&text[quote + 1..close], is_first, columns)?, end)
            }
        };
        self.fields[next].lead = Lead::new(&bytes[start..end]);
        Some((next, end))
    }

    fn field_named(
        &mut self,
        name: &str,
        is_first: bool,
        columns: &[ColumnBuilder],
    ) -> Option<usize> {
        let by_name = &mut self.by_name[usize::from(is_first)];
        if let Some(&index) = by_name.get(name) {
            return Some(index);
        }
        if self.fields.len() == MAX_FIELDS {
            return None;
        }
        let (kind, column) = match self.reader.names.find(name) {
            Some((column, _)) => (Kind::of(&columns[column]), column),
            None => (Kind::Unknown, 0),
        };
        by_name.insert(name.into(), self.fields.len());
        self.fields.push(Field { lead: Lead::NEVER, is_first, kind, column, next: EDGE });
        Some(self.fields.len() - 1)
    }

    /// Reads a value that is not plain, and gives its end.
    #[inline(never)]
    fn read_other(
        &self,
        field: &Field,
        text: &str,
        at: usize,
        row: usize,
        columns: &mut [ColumnBuilder],
    ) -> Option<usize> {
        let rest = text.get(at..)?;
        let has_column = !matches!(field.kind, Kind::Unknown);
        let target = has_column.then(|| (field.column, columns[field.column].seek(row)));
        if rest.starts_with("null") {
            target.into_iter().for_each(|(_, column)| column.push_null());
            return Some(at + "null".len());
        }
        let len = self.reader.read_field(rest, target)?;
        memchr::memchr(b'\n', &rest.as_bytes()[..len]).is_none().then_some(at + len)
    }
}

/// `column`, ready for `row`, unless an earlier field has filled that.
#[inline(always)]
fn unfilled<'c, 'a>(
    column: &'c mut ColumnBuilder<'a>,
    row: usize,
) -> Option<&'c mut ColumnBuilder<'a>> {
    (column.len() <= row).then(|| column.seek(row))
}

#[inline(always)]
fn read_string(text: &str, at: usize, column: &mut ColumnBuilder) -> Option<usize> {
    let close = plain::string(text.as_bytes(), at)?;
    // SAFETY: there are quotes, which are whole characters, at `at` and at `close`.
    column.push_string(unsafe { text.get_unchecked(at + 1..close) });
    Some(close + 1)
}

/// Reads a plain value and gives its end. After `None`, nothing has been written. It is a call
/// of its own to leave the loop for the commonest types its registers.
#[inline(never)]
fn read_rare(kind: Kind, text: &str, at: usize, column: &mut ColumnBuilder) -> Option<usize> {
    let bytes = text.as_bytes();
    match kind {
        Kind::Bounded(least, greatest) => {
            let (value, end) = plain::integer(bytes, at)?;
            (least..=greatest).contains(&value).then(|| column.push_integer(value))?;
            Some(end)
        }
        Kind::Double => {
            let number = plain::number(bytes, at)?;
            column.push_double(number.to_double().or_else(|| text[at..number.end].parse().ok())?);
            Some(number.end)
        }
        Kind::Decimal(scale, limit) => {
            let number = plain::number(bytes, at)?;
            let unscaled = number.to_unscaled(scale);
            column.push_unscaled(unscaled.filter(|unscaled| unscaled.unsigned_abs() < limit)?);
            Some(number.end)
        }
        Kind::Boolean => {
            let (value, end) = plain::boolean(bytes, at)?;
            column.push_boolean(value);
            Some(end)
        }
        _ => None,
    }
}

impl Kind {
    fn of(column: &ColumnBuilder) -> Self {
        match *column.ty() {
            SqlType::String if column.is_wanted() => Self::String,
            SqlType::String => Self::UnreadString,
            SqlType::Bigint | SqlType::Timestamp if column.is_wanted() => Self::Bigint,
            SqlType::Bigint | SqlType::Timestamp => Self::UnreadBigint,
            SqlType::Integer | SqlType::Date | SqlType::Time => {
                let (least, greatest) = integer_range(column.ty()).into_inner();
                Self::Bounded(least, greatest)
            }
            SqlType::Double => Self::Double,
            SqlType::Decimal { precision: precision @ ..=NARROW_DECIMAL_DIGITS, scale } => {
                Self::Decimal(scale as usize, 10_u128.pow(precision))
            }
            SqlType::Boolean => Self::Boolean,
            _ => Self::Other,
        }
    }
}

/// The text from the end of one value to the start of the next, held so that it compares
/// without a loop.
#[derive(Clone, Copy)]
struct Lead {
    words: [u64; 4],
    masks: [u64; 4],
    len: usize,
}

impl Lead {
    /// Matches no text.
    const NEVER: Self = Self { words: [1, 0, 0, 0], masks: [0; 4], len: 0 };

    fn new(text: &[u8]) -> Self {
        if text.len() > 32 {
            return Self::NEVER;
        }
        let [words, masks] = [text, &[0xff; 32][..text.len()]].map(|bytes| {
            let bytes = padded(bytes);
            std::array::from_fn(|index| word(&bytes, index))
        });
        Self { words, masks, len: text.len() }
    }

    #[inline(always)]
    fn is_at(&self, bytes: &[u8], at: usize) -> bool {
        match bytes[at..].first_chunk() {
            Some(block) => self.starts(block),
            None => self.starts_tail(&bytes[at..]),
        }
    }

    #[inline(always)]
    fn starts(&self, block: &[u8; 32]) -> bool {
        let differ = |index: usize| (word(block, index) & self.masks[index]) ^ self.words[index];
        differ(0) | differ(1) == 0 && (self.len <= 16 || differ(2) | differ(3) == 0)
    }

    /// A lead has no zero bytes, so it cannot match the padding.
    #[inline(never)]
    fn starts_tail(&self, tail: &[u8]) -> bool {
        self.starts(&padded(tail))
    }
}

#[inline(always)]
fn word(block: &[u8; 32], index: usize) -> u64 {
    u64::from_le_bytes(block.as_chunks().0[index])
}

fn padded(text: &[u8]) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes[..text.len()].copy_from_slice(text);
    bytes
}

#[inline]
fn skip_blanks(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r') = bytes.get(at) {
        at += 1;
    }
    at
}
