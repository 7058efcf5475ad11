//! Java measures strings in UTF-16 units, and so do LEN, SUBSTRING and their kin.

use std::borrow::Cow;
use std::ops::Range;

/// Java's `length()`.
#[inline]
pub(crate) fn len(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(char::len_utf16).sum() }
}

/// The units in `range`, of a text that has `units` in all. Half of a surrogate pair becomes `?`,
/// as it does when Java writes it out.
#[inline]
pub(crate) fn slice(text: &str, units: usize, range: Range<usize>) -> Cow<'_, str> {
    if units == text.len() {
        return Cow::Borrowed(&text[range]);
    }
    let kept = text.encode_utf16().take(range.end).skip(range.start);
    char::decode_utf16(kept).map(|decoded| decoded.unwrap_or('?')).collect()
}
