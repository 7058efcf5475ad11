//! Measuring, cutting, joining and recasing text, and the same for bytes where ksqlDB has it.

use std::borrow::Cow;
use std::ops::Range;

use md5::{Digest, Md5};
use millrace_columns::text;

use super::bytes::{LOWER_HEX, write_hex};
use super::splitting::Needle;
use crate::budget::{self, BYTES_PER_STEP};
use crate::declare::*;
use crate::java::utf16;

scalar_functions! {
    /// The length of a text in UTF-16 units, as in Java, or the number of bytes.
    #[example("LEN('naïve')" => "5")]
    #[example("LEN('🦀')" => "2")]
    #[infallible]
    fn len(text: &str) -> i32 { utf16::len(text) as i32 }
    #[infallible]
    fn len(bytes: &[u8]) -> i32 { bytes.len() as i32 }

    /// The number of characters in a text, or of bytes.
    #[example("LENGTH('🦀')" => "1")]
    #[alias("CHAR_LENGTH")]
    #[alias("CHARACTER_LENGTH")]
    #[infallible]
    fn length(text: &str) -> i32 { text.chars().count() as i32 }
    #[infallible]
    fn length(bytes: &[u8]) -> i32 { bytes.len() as i32 }

    /// The text in lower case.
    #[example("LCASE('Mill RACE')" => "'mill race'")]
    #[example("LCASE('ÆRØ')" => "'ærø'")]
    #[alias("LOWER")]
    #[infallible]
    fn lcase<'a>(text: &str, out: &'a mut String) -> &'a str {
        recase(text, str::make_ascii_lowercase, str::to_lowercase, out)
    }

    /// The text in upper case.
    #[example("UCASE('straße')" => "'STRASSE'")]
    #[alias("UPPER")]
    #[infallible]
    fn ucase<'a>(text: &str, out: &'a mut String) -> &'a str {
        recase(text, str::make_ascii_uppercase, str::to_uppercase, out)
    }

    /// The text in lower case, but for the first character of each word. White space ends a word.
    #[example("INITCAP('the OLD mill-race')" => "'The Old Mill-race'")]
    #[infallible]
    fn initcap<'a>(text: &str, out: &'a mut String) -> &'a str {
        for word in text.to_lowercase().split_inclusive([' ', '\t', '\n', '\x0B', '\x0C', '\r']) {
            let mut letters = word.chars();
            out.extend(letters.next().into_iter().flat_map(char::to_uppercase));
            out.push_str(letters.as_str());
        }
        out.as_str()
    }

    /// Removes spaces and control characters from both ends.
    #[example("TRIM('  a b ')" => "'a b'")]
    #[infallible]
    fn trim(text: &str) -> &str { text::trim(text) }

    /// Removes spaces and control characters from the start.
    #[example("LTRIM('  a ')" => "'a '")]
    #[infallible]
    fn ltrim(text: &str) -> &str { text.trim_start_matches(|c| c <= ' ') }

    /// Removes spaces and control characters from the end.
    #[example("RTRIM(' a  ')" => "' a'")]
    #[infallible]
    fn rtrim(text: &str) -> &str { text.trim_end_matches(|c| c <= ' ') }

    /// The part that begins at `start` and has at most `length` units, as `LEN` counts them. The
    /// first is at 1, and a negative `start` counts from the end.
    #[example("SUBSTRING('millrace', 5)" => "'race'")]
    #[example("SUBSTRING('millrace', -4, 2)" => "'ra'")]
    #[example("SUBSTRING('déjà vu', 2, 3)" => "'éjà'")]
    #[alias("SUBSTR")]
    #[infallible]
    fn substring(text: &str, start: i32) -> Cow<'_, str> { substring(text, start, i32::MAX) }
    #[alias("SUBSTR")]
    #[infallible]
    fn substring(text: &str, start: i32, length: i32) -> Cow<'_, str> { substring(text, start, length) }
    #[infallible]
    fn substring(bytes: &[u8], start: i32) -> &[u8] { &bytes[span(bytes.len(), start, i32::MAX)] }
    #[infallible]
    fn substring(bytes: &[u8], start: i32, length: i32) -> &[u8] {
        &bytes[span(bytes.len(), start, length)]
    }

    /// Joins the values, and skips NULLs.
    #[example("CONCAT('mill', NULL, 'race')" => "'millrace'")]
    fn concat<'a>(parts: Variadic<&str>, out: &'a mut String) -> Result<&'a str, String> {
        check_joined(&parts, 0)?;
        out.extend(parts.into_iter().flatten());
        Ok(out.as_str())
    }
    fn concat(parts: Variadic<&[u8]>) -> Result<Vec<u8>, String> {
        check_joined(&parts, 0).map(|()| present(parts).concat())
    }

    /// Joins the values with `separator` between them, and skips NULLs.
    #[example("CONCAT_WS('-', 'a', NULL, 'b')" => "'a-b'")]
    fn concat_ws(separator: &str, parts: Variadic<&str>) -> Result<String, String> {
        check_joined(&parts, separator.len()).map(|()| present(parts).join(separator))
    }
    fn concat_ws(separator: &[u8], parts: Variadic<&[u8]>) -> Result<Vec<u8>, String> {
        check_joined(&parts, separator.len()).map(|()| present(parts).join(separator))
    }

    /// Replaces each occurrence of `old` by `new`.
    #[example("REPLACE('a.b.c', '.', '::')" => "'a::b::c'")]
    #[example("REPLACE('ab', '', '-')" => "'-a-b-'")]
    fn replace<'a>(text: &'a str, old: &Needle, new: &str, out: &'a mut String) -> Result<&'a str, String> {
        let mut copied = None;
        for found in old.occurrences(text) {
            out.push_str(&text[copied.unwrap_or(0)..found.start]);
            out.push_str(new);
            check_built(out.len())?;
            copied = Some(found.end);
        }
        let Some(copied) = copied else { return Ok(text) };
        out.push_str(&text[copied..]);
        Ok(out.as_str())
    }

    /// The position of `part`, from 1, or 0 if it is absent or either text is NULL. The search
    /// begins at `start`, and runs backwards from the end if that is negative. It stops at the
    /// given `occurrence`.
    #[example("INSTR('banana', 'an')" => "2")]
    #[example("INSTR('banana', 'an', -1)" => "4")]
    #[example("INSTR('banana', 'a', 3, 2)" => "6")]
    #[infallible]
    fn instr(text: Option<&str>, part: Option<&str>) -> i32 { position(text, part, 1, 1).unwrap_or(0) }
    #[infallible]
    fn instr(text: Option<&str>, part: Option<&str>, start: i32) -> i32 {
        position(text, part, start, 1).unwrap_or(0)
    }
    #[infallible]
    fn instr(text: Option<&str>, part: Option<&str>, start: i32, occurrence: i32) -> Result<i32, String> {
        // Occurrences may overlap, and then the part is read again for each.
        let [text_len, part_len] = [text, part].map(|text| text.map_or(0, str::len));
        let searches = text_len.min(occurrence.max(0) as usize);
        budget::spend(searches * (part_len / BYTES_PER_STEP))?;
        Ok(position(text, part, start, occurrence).unwrap_or(0))
    }

    /// True if the text begins with `prefix`.
    #[example("STARTS_WITH('millrace', 'mill')" => "TRUE")]
    #[infallible]
    fn starts_with(text: &str, prefix: &str) -> bool { text.starts_with(prefix) }

    /// True if the text ends with `suffix`.
    #[example("ENDS_WITH('millrace', 'mill')" => "FALSE")]
    #[infallible]
    fn ends_with(text: &str, suffix: &str) -> bool { text.ends_with(suffix) }

    /// Puts copies of `padding` before the value until it has `length`, or cuts it to that. NULL
    /// if `length` is negative or `padding` is empty.
    #[example("LPAD('42', 5, '0')" => "'00042'")]
    #[example("LPAD('mill', 2, '*')" => "'mi'")]
    fn lpad(text: &str, length: i32, padding: &str) -> Result<Option<String>, String> {
        Ok(pad_text(text, length, padding)?.map(|(kept, fill)| fill + &kept))
    }
    fn lpad(bytes: &[u8], length: i32, padding: &[u8]) -> Result<Option<Vec<u8>>, String> {
        Ok(pad_bytes(bytes, length, padding)?.map(|[kept, fill]| [fill, kept].concat()))
    }

    /// Like `LPAD`, but puts the padding after the value.
    #[example("RPAD('a', 4, 'xy')" => "'axyx'")]
    fn rpad(text: &str, length: i32, padding: &str) -> Result<Option<String>, String> {
        Ok(pad_text(text, length, padding)?.map(|(kept, fill)| kept + &fill))
    }
    fn rpad(bytes: &[u8], length: i32, padding: &[u8]) -> Result<Option<Vec<u8>>, String> {
        Ok(pad_bytes(bytes, length, padding)?.map(|parts| parts.concat()))
    }

    /// The text `count` times over.
    #[example("REPEAT('ab', 3)" => "'ababab'")]
    fn repeat(text: &str, count: i32) -> Result<String, String> {
        let count = count.max(0) as usize;
        check_length(text.len().saturating_mul(count)).map(|()| text.repeat(count))
    }

    /// The characters in the opposite order.
    #[example("REVERSE('flow')" => "'wolf'")]
    #[infallible]
    fn reverse(text: &str) -> String { text.chars().rev().collect() }

    /// The character with a Unicode code point, or with the UTF-16 units that Java's escapes
    /// spell. NULL if there is none.
    #[example("CHR(77)" => "'M'")]
    #[example(r"CHR('\u00e9')" => "'é'")]
    #[example("CHR(-1)" => "NULL")]
    #[infallible]
    fn chr(code: i32) -> Option<String> { char::from_u32(code.try_into().ok()?).map(String::from) }
    #[infallible]
    fn chr(escapes: &str) -> Option<String> {
        let unit = |digits: &str| u16::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 4);
        let units: Option<Vec<u16>> = escapes.strip_prefix("\\u")?.split("\\u").map(unit).collect();
        String::from_utf16(&units?).ok()
    }

    /// The choice at position `n`, from 1, or NULL if there is none.
    #[example("ELT(2, 'low', 'high')" => "'high'")]
    #[infallible]
    fn elt(n: i32, choices: Variadic<&str>) -> Option<&str> {
        *choices.get(usize::try_from(n).ok()?.checked_sub(1)?)?
    }

    /// The position of `text` among the choices, from 1, or 0 if it is absent or NULL.
    #[example("FIELD('high', 'low', 'high')" => "2")]
    #[infallible]
    fn field(text: Option<&str>, choices: Variadic<&str>) -> i32 {
        let found = choices.iter().position(|&choice| choice.is_some() && choice == text);
        found.map_or(0, |index| index as i32 + 1)
    }

    /// The MD5 digest of the text's UTF-8, in hexadecimal.
    #[example("MD5('abc')" => "'900150983cd24fb0d6963f7d28e17f72'")]
    #[infallible]
    fn md5<'a>(text: &str, out: &'a mut String) -> &'a str {
        write_hex(&Md5::digest(text), LOWER_HEX, out);
        out.as_str()
    }

    /// A random UUID of version 4, which is not fit to be a secret; or the UUID that 16 bytes hold.
    #[example("LEN(UUID())" => "36")]
    #[example("UUID(TO_BYTES('0123456789abcdef', 'ascii'))" => "'30313233-3435-3637-3839-616263646566'")]
    #[volatile]
    #[infallible]
    fn uuid() -> String {
        let mut bytes = fastrand::u128(..).to_be_bytes();
        bytes[6] = bytes[6] & 0x0F | 0x40;
        bytes[8] = bytes[8] & 0x3F | 0x80;
        spell_uuid(&bytes)
    }
    #[infallible]
    fn uuid(bytes: &[u8]) -> Option<String> { bytes.try_into().ok().map(spell_uuid) }
}

#[inline]
fn recase<'a>(
    text: &str,
    ascii: impl Fn(&mut str),
    unicode: impl Fn(&str) -> String,
    out: &'a mut String,
) -> &'a str {
    if text.is_ascii() {
        out.push_str(text);
        ascii(out);
    } else {
        *out = unicode(text);
    }
    out
}

#[inline]
fn substring(text: &str, start: i32, length: i32) -> Cow<'_, str> {
    let units = utf16::len(text);
    utf16::slice(text, units, span(units, start, length))
}

/// What SUBSTRING takes of `len` units.
#[inline]
fn span(len: usize, start: i32, length: i32) -> Range<usize> {
    let distance = start.unsigned_abs() as usize;
    let start = if start < 0 { len.saturating_sub(distance) } else { distance.saturating_sub(1) };
    start.min(len)..(start + length.max(0) as usize).min(len)
}

fn present<X>(parts: Variadic<X>) -> smallvec::SmallVec<[X; 8]> {
    parts.into_iter().flatten().collect()
}

fn position(text: Option<&str>, part: Option<&str>, start: i32, occurrence: i32) -> Option<i32> {
    let (text, part) = (text?, part?);
    let skipped = (start.unsigned_abs() as usize).saturating_sub(1);
    let mut passed_units = 0;
    let mut is_skipped = |c: char| {
        passed_units += c.len_utf16();
        passed_units <= skipped
    };
    let step = |c: Option<char>| c.map(char::len_utf8);
    let mut found = None;
    // Occurrences may overlap, so each search resumes one character on from the last.
    if start < 0 {
        let mut end = Some(text.trim_end_matches(&mut is_skipped).len());
        for _ in 0..occurrence {
            let found_end = *found.insert(text[..end?].rfind(part)?) + part.len();
            end = step(text[..found_end].chars().next_back()).map(|last| found_end - last);
        }
    } else {
        let mut from = Some(text.len() - text.trim_start_matches(&mut is_skipped).len());
        for _ in 0..occurrence {
            let at = *found.insert(from? + text[from?..].find(part)?);
            from = step(text[at..].chars().next()).map(|first| at + first);
        }
    }
    Some(utf16::len(&text[..found?]) as i32 + 1)
}

/// What is kept of the text, and the padding to go with it.
fn pad_text(text: &str, length: i32, padding: &str) -> Result<Option<(String, String)>, String> {
    let (Ok(length), false) = (usize::try_from(length), padding.is_empty()) else {
        return Ok(None);
    };
    check_length(length)?;
    let (units, padding_units) = (utf16::len(text), utf16::len(padding));
    let missing = length.saturating_sub(units);
    let remainder = utf16::slice(padding, padding_units, 0..missing % padding_units);
    let kept = utf16::slice(text, units, 0..length.min(units));
    Ok(Some((kept.into(), padding.repeat(missing / padding_units) + &remainder)))
}

/// What is kept of the bytes, and the padding to go with it.
fn pad_bytes(bytes: &[u8], length: i32, padding: &[u8]) -> Result<Option<[Vec<u8>; 2]>, String> {
    let (Ok(length), false) = (usize::try_from(length), padding.is_empty()) else {
        return Ok(None);
    };
    check_length(length)?;
    let kept = &bytes[..length.min(bytes.len())];
    Ok(Some([kept.to_vec(), padding.iter().copied().cycle().take(length - kept.len()).collect()]))
}

fn spell_uuid(bytes: &[u8; 16]) -> String {
    let mut out = String::with_capacity(36);
    write_hex(bytes, LOWER_HEX, &mut out);
    [8, 13, 18, 23].into_iter().for_each(|index| out.insert(index, '-'));
    out
}
