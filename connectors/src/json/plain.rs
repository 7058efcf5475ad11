//! The JSON values that need no parser: strings without escapes, and numbers without exponents.
//!
//! Each function gives `None` for anything else, valid or not.

use super::scan::{self, POWERS_OF_TEN};

/// The index of the closing quote of a string without escapes.
#[inline(always)]
pub(super) fn string(bytes: &[u8], at: usize) -> Option<usize> {
    if bytes.get(at) != Some(&b'"') {
        return None;
    }
    let close = scan::next_special(bytes, at + 1);
    (bytes.get(close) == Some(&b'"')).then_some(close)
}

#[inline]
pub(super) fn boolean(bytes: &[u8], at: usize) -> Option<(bool, usize)> {
    match bytes[at..] {
        [b't', b'r', b'u', b'e', ..] => Some((true, at + 4)),
        [b'f', b'a', b'l', b's', b'e', ..] => Some((false, at + 5)),
        _ => None,
    }
}

/// A number of few enough digits for an `i64`, without an exponent.
pub(super) struct Number {
    negative: bool,
    digits: u64,
    /// How many of the digits follow the point.
    scale: usize,
    pub end: usize,
}

const MAX_DIGITS: usize = 18;

#[inline(always)]
pub(super) fn number(bytes: &[u8], at: usize) -> Option<Number> {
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

/// The digits at `at` as an integer, and their end. A fraction or an exponent may follow them, which
/// the caller finds out when it meets no comma or brace there.
#[inline(always)]
pub(super) fn integer(bytes: &[u8], at: usize) -> Option<(i64, usize)> {
    if let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk)
        && block[0] != b'0'
        && let Some((value, len)) = scan::short_number(block)
    {
        return Some((value.cast_signed(), at + len));
    }
    unusual_integer(bytes, at)
}

#[inline(never)]
fn unusual_integer(bytes: &[u8], at: usize) -> Option<(i64, usize)> {
    let number = number(bytes, at).filter(|number| number.scale == 0)?;
    let magnitude = number.digits.cast_signed();
    Some((if number.negative { -magnitude } else { magnitude }, number.end))
}

/// The end of a string, a number or a boolean.
#[inline]
pub(super) fn any(bytes: &[u8], at: usize) -> Option<usize> {
    match bytes.get(at)? {
        b'"' => string(bytes, at).map(|close| close + 1),
        b't' | b'f' => boolean(bytes, at).map(|(_, end)| end),
        _ => number(bytes, at).map(|number| number.end),
    }
}

impl Number {
    /// The nearest double, if one division finds it.
    #[inline]
    pub(super) fn to_double(&self) -> Option<f64> {
        // Both operands are then exact as doubles, so their quotient is correctly rounded.
        let magnitude = self.digits as f64 / POWERS_OF_TEN[self.scale] as f64;
        let is_exact = self.digits < 1 << f64::MANTISSA_DIGITS;
        is_exact.then_some(if self.negative { -magnitude } else { magnitude })
    }

    /// The value times ten to the `scale`, if that is a whole number.
    #[inline]
    pub(super) fn to_unscaled(&self, scale: usize) -> Option<i128> {
        let padding = POWERS_OF_TEN.get(scale.checked_sub(self.scale)?)?;
        let magnitude = i128::from(self.digits) * i128::from(*padding);
        Some(if self.negative { -magnitude } else { magnitude })
    }
}
