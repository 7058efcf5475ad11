//! Numbers as text, with every digit kept and no input able to make the arithmetic slow.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Zero};
use millrace_columns::{NARROW_DECIMAL_DIGITS, text};
use millrace_plans::MAX_DECIMAL_PRECISION;

use crate::scalar::excerpt;

/// The limit on a number's length and on its exponent: no DECIMAL comes near it.
const MAX_DIGITS: usize = 2 * MAX_DECIMAL_PRECISION as usize;

/// Reads a number such as `-1.50` or `1e3`.
pub(crate) fn parse_decimal(text: &str) -> Result<BigDecimal, String> {
    let invalid = || format!("{} is not a number", excerpt(text));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (negative, whole, fraction) = split_plain(mantissa).ok_or_else(invalid)?;
    let exponent: i64 = exponent.parse().map_err(|_| invalid())?;
    if mantissa.len() > MAX_DIGITS || exponent.unsigned_abs() > MAX_DIGITS as u64 {
        return Err(format!("{} has more than {MAX_DIGITS} digits", excerpt(text)));
    }
    let digits: BigInt = [whole, fraction].concat().parse().map_err(|_| invalid())?;
    Ok(BigDecimal::new(if negative { -digits } else { digits }, fraction.len() as i64 - exponent))
}

/// The sign, and the digits before and after the point.
pub(crate) fn split_plain(text: &str) -> Option<(bool, &str, &str)> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let all_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    let valid = all_digits && whole.len() + fraction.len() > 0;
    valid.then_some((text.starts_with('-'), whole, fraction))
}

/// The unscaled value of `text`, if it is plain digits that fit a narrow DECIMAL as they stand.
pub(crate) fn parse_unscaled(text: &str, precision: u32, scale: u32) -> Option<i128> {
    let (negative, whole, fraction) = split_plain(text)?;
    let whole = whole.trim_start_matches('0');
    let padding = (scale as usize).checked_sub(fraction.len())?;
    if precision > NARROW_DECIMAL_DIGITS || whole.len() + scale as usize > precision as usize {
        return None;
    }
    let digits = whole.bytes().chain(fraction.bytes());
    let value = digits.fold(0, |value, digit| value * 10 + i128::from(digit - b'0'));
    let value = value * 10_i128.pow(padding as u32);
    Some(if negative { -value } else { value })
}

/// The unscaled value of `value` as a DECIMAL(`precision`, `scale`), unless it would lose a digit.
pub(crate) fn fit_decimal(
    value: &BigDecimal,
    precision: u32,
    scale: u32,
) -> Result<BigInt, String> {
    if value.is_zero() {
        return Ok(BigInt::ZERO);
    }
    let whole_digits = (value.digits() as i64).saturating_sub(value.fractional_digit_count());
    let problem = if whole_digits > i64::from(precision - scale) {
        "is too large for"
    } else {
        // The first test keeps an absurd scale from being worked out.
        let fitted = (whole_digits > -i64::from(scale)).then(|| value.with_scale(scale.into()));
        match fitted.filter(|fitted| fitted == value) {
            Some(fitted) => return Ok(fitted.into_bigint_and_scale().0),
            None => "has more decimal places than",
        }
    };
    Err(format!("{} {problem} DECIMAL({precision}, {scale})", excerpt(&value.to_string())))
}

/// A double as Java spells it.
pub(crate) fn java_double(value: f64) -> String {
    let mut spelling = String::new();
    text::write_double(value, &mut spelling);
    spelling
}

/// Appends an integer.
#[inline]
pub(crate) fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends the DECIMAL whose unscaled value is spelt `unscaled`, without an exponent.
pub(crate) fn write_decimal(unscaled: &str, scale: usize, out: &mut Vec<u8>) {
    let (sign, digits) = unscaled.as_bytes().split_at(usize::from(unscaled.starts_with('-')));
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(sign);
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}
