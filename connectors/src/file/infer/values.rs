//! What the values at one place in the records have been, and the type that reads them all.

use std::cmp::Reverse;

use jiter::{Jiter, JiterResult, Peek};
use millrace_plans::{Column, SqlType};

use super::InferredColumn;
use super::numbers::{Digits, MAX_DIGITS};
use super::objects::{Fields, check_json};
use crate::number::split_plain;
use crate::scalar::excerpt;
use crate::spelling::{Spelling, is_null};
use crate::temporal;

/// What lies deeper is read as text, well within the depth that a type may have.
const MAX_DEPTH: usize = 32;

/// How a file spells numbers and dates is known only once its columns' types are. So each value
/// is read in every way: by no convention, and by each of the two.
const SPELLINGS: [Spelling; 3] = [
    Spelling { decimal_mark: None, day_first: None, counts_from_zero: false },
    Spelling { decimal_mark: Some('.'), day_first: Some(false), counts_from_zero: false },
    Spelling { decimal_mark: Some(','), day_first: Some(true), counts_from_zero: false },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Boolean,
    Number,
    /// A DATE or a TIMESTAMP.
    Moment,
    Time,
    /// Digits that a number would not keep as they are.
    Code,
    Text,
    Array,
    Object,
}

/// The values of one kind.
#[derive(Clone)]
struct Tally {
    kind: Kind,
    count: u64,
    /// The first of them, and its line.
    example: String,
    line: u64,
}

#[derive(Clone, Default)]
pub(super) struct Seen {
    tallies: Vec<Tally>,
    /// Some value is a word for NULL, which a STRING would keep.
    has_null_word: bool,
    has_time_of_day: bool,
    /// For each of [`SPELLINGS`].
    digits: [Digits; 3],
    /// For each of [`SPELLINGS`], why it cannot read some value.
    faults: [Option<String>; 3],
    elements: Option<Box<Seen>>,
    fields: Option<Box<Fields>>,
}

/// True if `text` is a number or a date, and so hardly a name.
pub(super) fn is_value(text: &str) -> bool {
    let mut seen = Seen::default();
    seen.see_cell(text, 0);
    let is_numeric = |tally: &Tally| matches!(tally.kind, Kind::Number | Kind::Moment | Kind::Code);
    seen.tallies.iter().any(is_numeric) && text.contains(|c: char| c.is_ascii_digit())
}

impl Seen {
    /// Takes in a field of a CSV file.
    pub(super) fn see_cell(&mut self, cell: &str, line: u64) {
        let text = cell.trim();
        let is = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        if text.starts_with(['{', '[']) && check_json(cell).is_ok() {
            let mut parser = Jiter::new(cell.as_bytes()).with_allow_inf_nan();
            if parser.peek().and_then(|peek| self.see_json(&mut parser, peek, line, 0)).is_err() {
                self.tally(Kind::Text, text, line);
            }
        } else if is(&["true", "false", "yes", "no"]) {
            self.tally(Kind::Boolean, text, line);
        } else if is(&["nan", "inf", "-inf", "infinity", "-infinity"]) {
            self.see_plain_number(text, line);
        } else if !self.see_number(text, line) {
            self.see_text(text, line);
        }
    }

    /// Takes in the value that `parser` is at.
    pub(super) fn see_json(
        &mut self,
        parser: &mut Jiter,
        peek: Peek,
        line: u64,
        depth: usize,
    ) -> JiterResult<()> {
        match peek {
            Peek::Null => parser.known_null()?,
            Peek::String => self.see_text(parser.known_str()?.trim(), line),
            Peek::Array if depth < MAX_DEPTH => {
                self.tally(Kind::Array, "", line);
                let (elements, mut next) =
                    (self.elements.get_or_insert_default(), parser.known_array()?);
                while let Some(peek) = next {
                    elements.see_json(parser, peek, line, depth + 1)?;
                    next = parser.array_step()?;
                }
            }
            Peek::Object if depth < MAX_DEPTH => {
                self.tally(Kind::Object, "", line);
                self.fields.get_or_insert_default().see_object(parser, line, depth + 1)?;
            }
            _ => {
                let start = parser.current_index();
                parser.known_skip(peek)?;
                let text = String::from_utf8_lossy(parser.slice_to_current(start));
                match peek {
                    Peek::True | Peek::False => self.tally(Kind::Boolean, &text, line),
                    Peek::Array | Peek::Object => self.tally(Kind::Text, &text, line),
                    _ => self.see_plain_number(&text, line),
                }
            }
        }
        Ok(())
    }

    fn see_plain_number(&mut self, text: &str, line: u64) {
        self.tally(Kind::Number, text, line);
        let digits = Digits::of(text);
        self.digits = self.digits.map(|known| known.union(digits));
    }

    /// False if `text` is no number under any convention.
    fn see_number(&mut self, text: &str, line: u64) -> bool {
        let unsigned = text.strip_prefix(['-', '+', '\u{2212}']).unwrap_or(text);
        if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return false;
        }
        let is_plain = split_plain(text).is_some();
        let is_code = text.starts_with('+')
            || text.len() > MAX_DIGITS
            || matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]);
        if is_plain && is_code {
            self.tally(Kind::Code, text, line);
        } else if is_plain && SPELLINGS[2].ungrouped(text, &SqlType::Double) == text {
            self.see_plain_number(text.trim_end_matches('.'), line);
        } else {
            let readings = SPELLINGS.map(|spelling| spelling.plain_number(text));
            if is_code || readings.iter().all(|reading| *reading == Ok(None)) {
                return false;
            }
            self.tally(Kind::Number, text, line);
            for (way, reading) in readings.into_iter().enumerate() {
                match reading {
                    Ok(Some(plain)) => {
                        self.digits[way] = self.digits[way].union(Digits::of(&plain))
                    }
                    other => self.fault(way, other.err(), text, line),
                }
            }
        }
        true
    }

    /// A string in JSON is never taken for a number or a truth value: its writer chose quotes.
    fn see_text(&mut self, text: &str, line: u64) {
        if is_null(text) {
            self.has_null_word |= !text.is_empty();
            return;
        }
        let read = |ty, spelling: Spelling| temporal::parse(text, &ty, spelling.day_first);
        if text.len() > MAX_DIGITS || text.bytes().all(|byte| byte.is_ascii_digit()) {
            return self.tally(Kind::Text, text, line);
        }
        if matches!(read(SqlType::Time, SPELLINGS[0]), Ok(Some(_))) {
            return self.tally(Kind::Time, text, line);
        }
        let readings = SPELLINGS.map(|spelling| read(SqlType::Timestamp, spelling));
        // `1.2.3` is a version or an address far more often than a date with a short year.
        let is_moment = |reading: &Result<Option<i64>, String>| match reading {
            Ok(moment) => moment.is_some(),
            Err(_) => !text.contains('.'),
        };
        if !readings.iter().any(is_moment) {
            return self.tally(Kind::Text, text, line);
        }
        self.tally(Kind::Moment, text, line);
        let is_date = |spelling: &Spelling| matches!(read(SqlType::Date, *spelling), Ok(Some(_)));
        self.has_time_of_day |= text.contains(':') || !SPELLINGS.iter().any(is_date);
        for (way, reading) in readings.into_iter().enumerate() {
            if !matches!(reading, Ok(Some(_))) {
                self.fault(way, reading.err(), text, line);
            }
        }
    }

    fn fault(&mut self, way: usize, cause: Option<String>, text: &str, line: u64) {
        self.faults[way].get_or_insert_with(|| {
            let unlike = || format!("{} is spelt unlike the file's other values", excerpt(text));
            format!("on line {line}, {}", cause.unwrap_or_else(unlike))
        });
    }

    fn tally(&mut self, kind: Kind, text: &str, line: u64) {
        match self.tallies.iter_mut().find(|tally| tally.kind == kind) {
            Some(tally) => tally.count += 1,
            None => self.tallies.push(Tally { kind, count: 1, example: excerpt(text), line }),
        }
    }

    /// Takes in all that `other` has.
    pub(super) fn absorb(&mut self, other: Self) {
        for theirs in other.tallies {
            match self.tallies.iter_mut().find(|tally| tally.kind == theirs.kind) {
                Some(tally) => tally.count += theirs.count,
                None => self.tallies.push(theirs),
            }
        }
        self.has_null_word |= other.has_null_word;
        self.has_time_of_day |= other.has_time_of_day;
        for (way, fault) in other.faults.into_iter().enumerate() {
            self.digits[way] = self.digits[way].union(other.digits[way]);
            self.faults[way] = self.faults[way].take().or(fault);
        }
        if let Some(elements) = other.elements {
            self.elements.get_or_insert_default().absorb(*elements);
        }
        if let Some(fields) = other.fields {
            self.fields.get_or_insert_default().absorb(*fields);
        }
    }

    /// A column for these values. Without a `spelling`, any that reads them all will do.
    pub(super) fn column(&self, name: &str, spelling: Option<Spelling>) -> InferredColumn {
        let mut notes = Vec::new();
        let ty = self.sql_type(&name.escape_debug().to_string(), spelling, &mut notes);
        InferredColumn { column: Column::new(name, ty), notes }
    }

    /// `path` names the place in `notes`.
    pub(super) fn sql_type(
        &self,
        path: &str,
        spelling: Option<Spelling>,
        notes: &mut Vec<String>,
    ) -> SqlType {
        let way = |is_theirs: fn(Spelling, Spelling) -> bool| {
            let suits = |way: &usize| match spelling {
                Some(spelling) => is_theirs(SPELLINGS[*way], spelling),
                None => self.faults[*way].is_none(),
            };
            let way = (0..SPELLINGS.len()).find(suits).unwrap_or(0);
            self.faults[way].clone().map_or(Ok(way), Err)
        };
        // What is nested is JSON, which has no conventions to learn.
        let nested = Some(Spelling::default());
        let decided = match &self.tallies[..] {
            [] if self.has_null_word => Err("it has only words for NULL".to_owned()),
            [] => Err("no record has a value for it".to_owned()),
            [Tally { kind, example, line, .. }] => match (kind, &self.elements, &self.fields) {
                (Kind::Boolean, ..) => Ok(SqlType::Boolean),
                (Kind::Time, ..) => Ok(SqlType::Time),
                (Kind::Number, ..) => way(|a, b| a.decimal_mark == b.decimal_mark)
                    .map(|way| self.digits[way].sql_type()),
                (Kind::Moment, ..) => way(|a, b| a.day_first == b.day_first)
                    .map(|_| if self.has_time_of_day { SqlType::Timestamp } else { SqlType::Date }),
                (Kind::Code, ..) => {
                    Err(format!("a number would not keep {example}, on line {line}"))
                }
                (Kind::Array, Some(elements), _) => {
                    Ok(SqlType::array(elements.sql_type(&format!("{path}[]"), nested, notes)))
                }
                (Kind::Object, _, Some(fields)) => Ok(fields.sql_type(path, notes)),
                _ => Ok(SqlType::String),
            },
            _ => Err(self.mixture()),
        };
        decided.unwrap_or_else(|reason| {
            notes.push(format!("{path} is a STRING: {reason}"));
            SqlType::String
        })
    }

    fn mixture(&self) -> String {
        let mut tallies: Vec<_> = self.tallies.iter().collect();
        tallies.sort_by_key(|tally| Reverse(tally.count));
        let describe = |Tally { kind, count, example, line }: &Tally| {
            let noun = match kind {
                Kind::Boolean => "truth value",
                Kind::Number => "number",
                Kind::Moment => "date",
                Kind::Time => "time",
                Kind::Code => "code",
                Kind::Text => "text",
                Kind::Array => "array",
                Kind::Object => "object",
            };
            let plural = if *count == 1 { "" } else { "s" };
            match kind {
                Kind::Array | Kind::Object => format!("{count} {noun}{plural} (line {line})"),
                _ => format!("{count} {noun}{plural} ({example}, line {line})"),
            }
        };
        format!("it mixes {}", tallies.into_iter().map(describe).collect::<Vec<_>>().join(" and "))
    }
}
