//! Fields between delimiters, quoted as RFC 4180 says: what DELIMITED and CSV files share.
//!
//! The `csv` crates copy every field and do not tell `""` from nothing. Here a field is a slice
//! of the input wherever it can be, so that a STRING column need not copy it either.

use std::borrow::Cow;

/// A field takes far more memory than the one byte that it needs in a record.
const MAX_FIELDS: usize = 100_000;

/// One field of a record.
#[derive(Debug)]
pub(crate) struct Field<'a> {
    pub text: Cow<'a, str>,
    pub quoted: bool,
}

/// What comes between two fields.
#[derive(Clone, Copy)]
pub(crate) struct Syntax {
    pub delimiter: char,
    /// Spaces after the delimiter are skipped.
    pub spaced: bool,
}

/// Replaces `fields` with those of the first record in `text`, and gives what follows it.
pub(crate) fn split<'a>(
    text: &'a str,
    Syntax { delimiter, spaced }: Syntax,
    fields: &mut Vec<Field<'a>>,
) -> Result<&'a str, String> {
    fields.clear();
    let mut rest = text;
    loop {
        let field;
        (field, rest) = match rest.strip_prefix('"') {
            Some(inside) => quoted_field(inside, delimiter)?,
            None => {
                let (text, rest) = rest.split_at(field_end(rest, delimiter));
                (Field { text: text.into(), quoted: false }, rest)
            }
        };
        if fields.len() == MAX_FIELDS {
            return Err(format!("the record has more than {MAX_FIELDS} fields"));
        }
        fields.push(field);
        match rest.strip_prefix(delimiter) {
            Some(next) if spaced => rest = next.trim_start_matches(' '),
            Some(next) => rest = next,
            None => return Ok(rest),
        }
    }
}

#[inline]
fn field_end(text: &str, delimiter: char) -> usize {
    let end = match delimiter.is_ascii() {
        true => memchr::memchr3(delimiter as u8, b'\n', b'\r', text.as_bytes()),
        false => text.find([delimiter, '\n', '\r']),
    };
    end.unwrap_or(text.len())
}

/// Reads a field from after its opening quote, and gives the text that follows it.
fn quoted_field(inside: &str, delimiter: char) -> Result<(Field<'_>, &str), String> {
    let close = closing_quote(inside.as_bytes()).ok_or("a quoted field has no closing quote")?;
    let (text, rest) = (&inside[..close], &inside[close + 1..]);
    let (between, rest) = rest.split_at(field_end(rest, delimiter));
    if !between.trim().is_empty() {
        return Err("there is text after a field's closing quote".to_owned());
    }
    let text = if text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() };
    Ok((Field { text, quoted: true }, rest))
}

/// The index of the first quote that is not doubled.
pub(crate) fn closing_quote(inside: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr(b'"', &inside[at..])?;
        if inside.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// Puts quotes around the field that `out` holds from `start` on.
pub(crate) fn quote(start: usize, out: &mut Vec<u8>) {
    let text = out.split_off(start);
    out.push(b'"');
    for byte in text {
        if byte == b'"' {
            out.push(b'"');
        }
        out.push(byte);
    }
    out.push(b'"');
}

/// The cause for a record with the wrong number of fields.
pub(crate) fn wrong_count(found: usize, expected: usize) -> String {
    format!("the record has {found} field{}, not {expected}", if found == 1 { "" } else { "s" })
}
