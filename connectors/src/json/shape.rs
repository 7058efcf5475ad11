//! The fast path for JSON objects, which bets that a record is shaped like those before it.
//!
//! For each field it remembers the text that last led from its value to the next one, such as
//! `, "price": `. While the bet holds, one comparison stands in for parsing a key and looking it
//! up, and only values are scanned. A lost bet costs one lookup, so any order of fields will do.
//!
//! Only the plainest values are read here. Any other goes to [`super::general`], and at the first
//! sign of trouble so does the whole record: this path never rejects anything. It never reads
//! past a line break either, so it can run on many lines without finding their ends first.

use foldhash::HashMap;
use millrace_columns::NARROW_DECIMAL_DIGITS;
use millrace_plans::SqlType;

use super::general::ObjectReader;
use super::scan::{self, POWERS_OF_TEN};
use crate::builder::{ColumnBuilder, roll_back};
use crate::codec::Presence;
use crate::scalar::integer_range;

/// Objects that use their keys as data would otherwise fill the memory.
const MAX_FIELDS: usize = 4096;
/// Stands for the field before the first, and the one after the last.
const EDGE: usize = 0;

/// What has been learnt about the records of one batch.
pub(crate) struct Shapes<'a> {
    reader: &'a ObjectReader,
    fields: Vec<Field>,
    by_name: HashMap<Box<str>, usize>,
}

struct Field {
    kind: Kind,
    column: usize,
    /// The text that followed its value last time, and the field that this led to.
    gap: Gap,
    next: usize,
}

#[derive(Clone, Copy)]
enum Kind {
    /// No column has this name.
    Unknown,
    String,
    Bigint,
    /// An integer with these bounds.
    Bounded(i64, i64),
    Double,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Boolean,
    Other,
}

impl<'a> Shapes<'a> {
    pub(crate) fn new(reader: &'a ObjectReader) -> Self {
        let edge = Field { kind: Kind::Unknown, column: 0, gap: Gap::NEVER, next: EDGE };
        Self { reader, fields: vec![edge], by_name: HashMap::default() }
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
        let mut current = EDGE;
        loop {
            let previous = &self.fields[current];
            (current, at) = match previous.gap.is_at(bytes, at) {
                true => (previous.next, at + previous.gap.len),
                false => self.learn_gap(text, at, current)?,
            };
            if current == EDGE {
                break;
            }
            let field = &self.fields[current];
            if let Kind::Unknown = field.kind {
                at = skip_plain(bytes, at).or_else(|| self.read_other(text, at, None))?;
                continue;
            }
            let column = &mut columns[field.column];
            if column.len() > row {
                return None; // A second field for this column.
            }
            at = match read_plain(field.kind, text, at, column.seek(row)) {
                Some(end) => end,
                None => self.read_other(text, at, Some((field.column, column)))?,
            };
        }
        at = skip_blanks(bytes, at);
        match bytes.get(at) {
            Some(b'\n') => Some(at + 1),
            Some(_) => None,
            None => Some(at),
        }
    }

    /// Parses the text after the value of the field `previous`. Gives the next field, and the
    /// start of its value.
    #[inline(never)]
    fn learn_gap(&mut self, text: &str, start: usize, previous: usize) -> Option<(usize, usize)> {
        let bytes = text.as_bytes();
        let after = |token: u8, at: usize| {
            let at = skip_blanks(bytes, at);
            (bytes.get(at) == Some(&token)).then_some(at + 1)
        };
        let (next, end) = match after(b'}', start).filter(|_| previous != EDGE) {
            Some(end) => (EDGE, end),
            None => {
                let opener = if previous == EDGE { b'{' } else { b',' };
                let quote = after(b'"', after(opener, start)?)? - 1;
                let close = plain_string(bytes, quote)?;
                let end = skip_blanks(bytes, after(b':', close + 1)?);
                (self.field(&text[quote + 1..close])?, end)
            }
        };
        let field = &mut self.fields[previous];
        (field.gap, field.next) = (Gap::new(&bytes[start..end]), next);
        Some((next, end))
    }

    fn field(&mut self, name: &str) -> Option<usize> {
        if let Some(&index) = self.by_name.get(name) {
            return Some(index);
        }
        if self.fields.len() == MAX_FIELDS {
            return None;
        }
        let (kind, column) = match self.reader.names.find(name) {
            Some((column, _)) => (Kind::of(&self.reader.columns[column].ty), column),
            None => (Kind::Unknown, 0),
        };
        self.by_name.insert(name.into(), self.fields.len());
        self.fields.push(Field { kind, column, gap: Gap::NEVER, next: EDGE });
        Some(self.fields.len() - 1)
    }

    #[inline(never)]
    fn read_other(
        &self,
        text: &str,
        at: usize,
        target: Option<(usize, &mut ColumnBuilder)>,
    ) -> Option<usize> {
        let rest = text.get(at..)?;
        if rest.starts_with("null") {
            target.into_iter().for_each(|(_, column)| column.push_null());
            return Some(at + "null".len());
        }
        let len = self.reader.read_field(rest, target)?;
        memchr::memchr(b'\n', &rest.as_bytes()[..len]).is_none().then_some(at + len)
    }
}

impl Kind {
    fn of(ty: &SqlType) -> Self {
        match *ty {
            SqlType::String => Self::String,
            SqlType::Bigint | SqlType::Timestamp => Self::Bigint,
            SqlType::Integer | SqlType::Date | SqlType::Time => {
                let (least, greatest) = integer_range(ty).into_inner();
                Self::Bounded(least, greatest)
            }
            SqlType::Double => Self::Double,
            SqlType::Decimal { precision: precision @ ..=NARROW_DECIMAL_DIGITS, scale } => {
                Self::Decimal { precision, scale }
            }
            SqlType::Boolean => Self::Boolean,
            _ => Self::Other,
        }
    }
}

/// The text between two values, held so that it compares without a loop.
struct Gap {
    words: [u128; 2],
    masks: [u128; 2],
    len: usize,
}

impl Gap {
    /// Matches no text.
    const NEVER: Self = Self { words: [1, 0], masks: [0, 0], len: 0 };

    fn new(text: &[u8]) -> Self {
        if text.len() > 32 {
            return Self::NEVER;
        }
        Self { words: padded(text), masks: padded(&[0xff; 32][..text.len()]), len: text.len() }
    }

    #[inline(always)]
    fn is_at(&self, bytes: &[u8], at: usize) -> bool {
        let rest = &bytes[at..];
        // A gap has no zero bytes, so it cannot match the padding.
        let [low, high] = rest.first_chunk().map_or_else(|| padded(rest), words);
        low & self.masks[0] == self.words[0] && high & self.masks[1] == self.words[1]
    }
}

#[inline(always)]
fn words(bytes: &[u8; 32]) -> [u128; 2] {
    let (halves, _) = bytes.as_chunks();
    [u128::from_le_bytes(halves[0]), u128::from_le_bytes(halves[1])]
}

#[inline(never)]
fn padded(text: &[u8]) -> [u128; 2] {
    let mut bytes = [0; 32];
    bytes[..text.len()].copy_from_slice(text);
    words(&bytes)
}

/// Reads a value that needs no unescaping or coercion, and gives its end. After `None`, nothing
/// has been written.
#[inline(always)]
fn read_plain(kind: Kind, text: &str, at: usize, column: &mut ColumnBuilder) -> Option<usize> {
    let bytes = text.as_bytes();
    match kind {
        Kind::String => {
            let close = plain_string(bytes, at)?;
            // SAFETY: there are quotes, which are whole characters, at `at` and at `close`.
            column.push_string(unsafe { text.get_unchecked(at + 1..close) });
            Some(close + 1)
        }
        Kind::Bigint => {
            let (value, end) = plain_integer(bytes, at)?;
            column.push_integer(value);
            Some(end)
        }
        Kind::Bounded(least, greatest) => {
            let (value, end) = plain_integer(bytes, at)?;
            (least..=greatest).contains(&value).then(|| column.push_integer(value))?;
            Some(end)
        }
        Kind::Double => {
            let number = plain_number(bytes, at)?;
            column.push_double(if number.digits < 1 << f64::MANTISSA_DIGITS {
                // Both are exact as doubles, so their quotient is correctly rounded.
                let magnitude = number.digits as f64 / POWERS_OF_TEN[number.scale] as f64;
                if number.negative { -magnitude } else { magnitude }
            } else {
                text[at..number.end].parse().ok()?
            });
            Some(number.end)
        }
        Kind::Decimal { precision, scale } => {
            let number = plain_number(bytes, at)?;
            let padding = POWERS_OF_TEN.get((scale as usize).checked_sub(number.scale)?)?;
            let unscaled = i128::from(number.digits) * i128::from(*padding);
            let fits = unscaled < 10_i128.pow(precision);
            fits.then(|| column.push_unscaled(if number.negative { -unscaled } else { unscaled }))?;
            Some(number.end)
        }
        Kind::Boolean => {
            let (value, end) = plain_boolean(bytes, at)?;
            column.push_boolean(value);
            Some(end)
        }
        Kind::Unknown | Kind::Other => None,
    }
}

#[inline]
fn skip_plain(bytes: &[u8], at: usize) -> Option<usize> {
    match bytes.get(at)? {
        b'"' => plain_string(bytes, at).map(|close| close + 1),
        b't' | b'f' => plain_boolean(bytes, at).map(|(_, end)| end),
        _ => plain_number(bytes, at).map(|number| number.end),
    }
}

/// The index of the closing quote of a string without escapes.
#[inline(always)]
fn plain_string(bytes: &[u8], at: usize) -> Option<usize> {
    if bytes.get(at) != Some(&b'"') {
        return None;
    }
    let close = scan::next_special(bytes, at + 1);
    (bytes.get(close) == Some(&b'"')).then_some(close)
}

#[inline]
fn plain_boolean(bytes: &[u8], at: usize) -> Option<(bool, usize)> {
    match bytes[at..] {
        [b't', b'r', b'u', b'e', ..] => Some((true, at + 4)),
        [b'f', b'a', b'l', b's', b'e', ..] => Some((false, at + 5)),
        _ => None,
    }
}

/// A number of few enough digits for an `i64`, without an exponent.
struct Number {
    negative: bool,
    digits: u64,
    /// How many of the digits follow the point.
    scale: usize,
    end: usize,
}

const MAX_DIGITS: usize = 18;

#[inline(always)]
fn plain_number(bytes: &[u8], at: usize) -> Option<Number> {
    let negative = *bytes.get(at)? == b'-';
    let start = at + usize::from(negative);
    let (mut digits, mut end) = scan::digits(bytes, start, 0);
    let whole = end - start;
    if whole == 0 || (bytes[start] == b'0' && whole > 1) {
        return None;
    }
    let mut scale = 0;
    if bytes.get(end) == Some(&b'.') {
        let fraction = end + 1;
        (digits, end) = scan::digits(bytes, fraction, digits);
        scale = Some(end - fraction).filter(|scale| *scale > 0)?;
    }
    let plain = whole + scale <= MAX_DIGITS && !matches!(bytes.get(end), Some(b'e' | b'E'));
    plain.then_some(Number { negative, digits, scale, end })
}

#[inline(always)]
fn plain_integer(bytes: &[u8], at: usize) -> Option<(i64, usize)> {
    let number = plain_number(bytes, at).filter(|number| number.scale == 0)?;
    let magnitude = number.digits.cast_signed();
    Some((if number.negative { -magnitude } else { magnitude }, number.end))
}

#[inline]
fn skip_blanks(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r') = bytes.get(at) {
        at += 1;
    }
    at
}
