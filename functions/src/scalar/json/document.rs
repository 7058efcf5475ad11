//! A JSON value as a checked slice of its text.
//!
//! No tree is built: a lookup skips what it does not need, and numbers keep their digits.

use indexmap::IndexMap;
use jiter::Jiter;
use millrace_columns::Value;

use super::write;

/// One valid JSON value, without white space around it. Its depth is within `jiter`'s limit.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// The value that `text` starts with, or `None` if it is blank. Like ksqlDB, this ignores
    /// whatever follows.
    pub(super) fn parse(text: &'a str) -> Result<Option<Self>, String> {
        let text = text.trim_ascii_start();
        if text.is_empty() {
            return Ok(None);
        }
        let mut reader = Jiter::new(text.as_bytes());
        reader.next_skip().map_err(|error| format!("the text is not JSON: {error}"))?;
        Ok(Some(Self(&text[..reader.current_index()])))
    }

    /// The elements, if this is an array.
    pub(super) fn elements(self) -> Option<Vec<Self>> {
        let mut reader = self.reader_of('[')?;
        let (mut elements, mut next) = (Vec::new(), reader.next_array().ok()?);
        while next.is_some() {
            elements.push(self.take_value(&mut reader)?);
            next = reader.array_step().ok()?;
        }
        Some(elements)
    }

    /// The members, if this is an object. The last value of a repeated key wins.
    pub(super) fn members(self) -> Option<IndexMap<String, Self>> {
        let mut members = IndexMap::new();
        self.visit_members(str::to_owned, |key, value| _ = members.insert(key, value))?;
        Some(members)
    }

    /// The value of one key of [`Self::members`].
    pub(super) fn member(self, wanted: &str) -> Option<Self> {
        let mut found = None;
        self.visit_members(
            |key| key == wanted,
            |is_wanted, value| found = if is_wanted { Some(value) } else { found },
        )?;
        found
    }

    /// A key may live in the reader's buffer, so `read_key` sees it before its value is read.
    fn visit_members<Key>(
        self,
        read_key: impl Fn(&str) -> Key,
        mut visit: impl FnMut(Key, Self),
    ) -> Option<()> {
        let mut reader = self.reader_of('{')?;
        let mut next = reader.next_object().ok()?.map(&read_key);
        while let Some(key) = next {
            visit(key, self.take_value(&mut reader)?);
            next = reader.next_key().ok()?.map(&read_key);
        }
        Some(())
    }

    fn reader_of(self, opening: char) -> Option<Jiter<'a>> {
        self.0.starts_with(opening).then(|| Jiter::new(self.0.as_bytes()))
    }

    fn take_value(self, reader: &mut Jiter) -> Option<Self> {
        let start = reader.current_index();
        reader.next_skip().ok()?;
        Some(Self(self.0[start..reader.current_index()].trim_ascii_start()))
    }

    /// What `read` makes of the content, if this is a string.
    fn with_text<R>(self, read: impl FnOnce(&str) -> R) -> Option<R> {
        self.reader_of('"')?.next_str().ok().map(read)
    }

    /// True if this is the scalar `value`. An integer equals no fraction.
    pub(super) fn equals(self, value: &Value) -> bool {
        let is_fraction = || self.0.contains(['.', 'e', 'E']);
        match value {
            Value::Null => self.0 == "null",
            Value::Boolean(value) => self.0.parse() == Ok(*value),
            Value::Integer(value) => self.0.parse() == Ok(*value),
            Value::Bigint(value) => self.0.parse() == Ok(*value),
            Value::Double(value) => is_fraction() && self.0.parse() == Ok(*value),
            Value::Decimal(value) => is_fraction() && self.0.parse().ok().as_ref() == Some(value),
            Value::String(value) => self.with_text(|text| text == value) == Some(true),
            _ => false,
        }
    }

    /// Appends the value without white space.
    pub(super) fn write(self, out: &mut String) {
        if let Some(members) = self.members() {
            write::object(members, out, Self::write);
        } else if let Some(elements) = self.elements() {
            write::array(elements, out, Self::write);
        } else if self.with_text(|text| write::string(text, out)).is_none() {
            out.push_str(self.0);
        }
    }

    /// Like [`Self::write`], but gives the content of a string.
    pub(super) fn write_unquoted(self, out: &mut String) {
        if self.with_text(|text| out.push_str(text)).is_none() {
            self.write(out);
        }
    }
}
