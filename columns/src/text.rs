//! Values as text, spelt as ksqlDB spells them, which is mostly as Java does.
//!
//! Casts and text formats share these, so that a value reads the same wherever it is written.
//! Writers append to a buffer, which lets a caller reuse one for a whole column.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use millrace_plans::SqlType;

use crate::Value;

/// The length of a day, which has no leap seconds.
pub const MILLIS_PER_DAY: i64 = 86_400_000;

/// Writes what `CAST(value AS STRING)` gives: `[1, null]`, `{k=1}`, `Struct{A=1,B=2}`.
pub fn write_value(value: &Value, ty: &SqlType, out: &mut String) {
    match (value, ty) {
        (Value::Boolean(value), _) => out.push_str(if *value { "true" } else { "false" }),
        (Value::Integer(value), _) => out.push_str(itoa::Buffer::new().format(*value)),
        (Value::Bigint(value), _) => out.push_str(itoa::Buffer::new().format(*value)),
        (Value::Double(value), _) => write_double(*value, out),
        (Value::Decimal(value), _) => out.push_str(&value.to_plain_string()),
        (Value::String(value), _) => out.push_str(value),
        (Value::Bytes(value), _) => BASE64_STANDARD.encode_string(value, out),
        (Value::Date(days), _) => write_date(*days, out),
        (Value::Time(millis), _) => write_time(*millis, out),
        (Value::Timestamp(millis), _) => write_timestamp(*millis, out),
        (Value::Array(elements), SqlType::Array(ty)) => {
            write_list(["[", ", ", "]"], elements, out, |value, out| write_value(value, ty, out));
        }
        (Value::Map(entries), SqlType::Map(key_type, value_type)) => {
            write_list(["{", ", ", "}"], entries, out, |(key, value), out| {
                write_value(key, key_type, out);
                out.push('=');
                write_value(value, value_type, out);
            });
        }
        (Value::Struct(values), SqlType::Struct(fields)) => {
            let present = values.iter().zip(fields).filter(|(value, _)| !value.is_null());
            write_list(["Struct{", ",", "}"], present, out, |(value, field), out| {
                out.extend([&field.name, "="]);
                write_value(value, &field.ty, out);
            });
        }
        (Value::Null | Value::Array(_) | Value::Map(_) | Value::Struct(_), _) => {
            out.push_str("null");
        }
    }
}

fn write_list<T>(
    [open, separator, close]: [&str; 3],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String),
) {
    out.push_str(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push_str(separator);
        }
        write(item, out);
    }
    out.push_str(close);
}

/// Writes a double as Java does: `1.0`, `0.001`, `1.0E7`, `NaN`, `-Infinity`.
pub fn write_double(value: f64, out: &mut String) {
    if value.is_nan() {
        out.push_str("NaN");
    } else if value.is_infinite() {
        out.push_str(if value > 0.0 { "Infinity" } else { "-Infinity" });
    } else if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        out.push_str(zmij::Buffer::new().format_finite(value));
    } else {
        let mut text = format!("{value:E}");
        if !text.contains('.') {
            // Java shows two digits at least, and the closest two: 4.9E-324, not 5.0E-324.
            text = format!("{value:.1E}");
        }
        out.push_str(&text);
    }
}

/// Reads a double as Java does, which allows white space around it and a `d` or `f` after it.
pub fn parse_double(text: &str) -> Option<f64> {
    let text = trim(text);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if matches!(unsigned, "NaN" | "Infinity") {
        return text.parse().ok();
    }
    let number = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.').then(|| number.parse().ok())?
}

/// Java's `trim`: removes spaces and control characters, but no other white space.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}

/// Writes `unscaled / 10^scale` with exactly `scale` digits after the point.
pub fn write_decimal(unscaled: i128, scale: u32, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(unscaled.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(unscaled.unsigned_abs()),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale as usize));
    if unscaled < 0 {
        out.push('-');
    }
    out.push_str(if whole.is_empty() { "0" } else { whole });
    if scale > 0 {
        out.push('.');
        out.extend(std::iter::repeat_n('0', scale as usize - fraction.len()));
        out.push_str(fraction);
    }
}

/// Writes days since 1970 as `2021-03-04`.
pub fn write_date(days: i32, out: &mut String) {
    write_day(days.into(), out);
}

fn write_day(days: i64, out: &mut String) {
    let (year, month, day) = civil_from_days(days);
    let sign = match year {
        ..0 => "-",
        10_000.. => "+",
        _ => "",
    };
    let _ = write!(out, "{sign}{:04}-{month:02}-{day:02}", year.abs());
}

/// Writes milliseconds since midnight as `13:05:09`, or `13:05` on the minute. Like ksqlDB, it
/// leaves out the fraction.
pub(crate) fn write_time(millis: i32, out: &mut String) {
    let seconds = i64::from(millis).rem_euclid(MILLIS_PER_DAY) / 1000;
    let _ = write!(out, "{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
    if seconds % 60 != 0 {
        let _ = write!(out, ":{:02}", seconds % 60);
    }
}

/// Writes milliseconds since midnight in full, as `13:05:00.000`.
pub fn write_exact_time(millis: i32, out: &mut String) {
    let millis = i64::from(millis).rem_euclid(MILLIS_PER_DAY);
    let (hour, minute, second) = (millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60);
    let _ = write!(out, "{hour:02}:{minute:02}:{second:02}.{:03}", millis % 1000);
}

/// Writes milliseconds since 1970 as `2021-03-04T13:05:00.000`, in UTC.
pub fn write_timestamp(millis: i64, out: &mut String) {
    write_day(millis.div_euclid(MILLIS_PER_DAY), out);
    out.push('T');
    write_exact_time(millis.rem_euclid(MILLIS_PER_DAY) as i32, out);
}

/// Reads `2021-03-04`, `2021-03` or `2021` as days since 1970.
pub fn parse_date(text: &str) -> Option<i32> {
    let mut parts = text.split('-');
    let year = digits(parts.next()?, 4)?;
    let mut next = || parts.next().map_or(Some(1), |part| digits(part, 2));
    let (month, day) = (next()?, next()?);
    let days = days_from_civil(year.into(), month, day);
    let exists = civil_from_days(days) == (year.into(), month, day);
    (exists && parts.next().is_none()).then_some(days as i32)
}

/// Reads `13:05`, `13:05:09` or `13:05:09.25` as milliseconds since midnight.
pub fn parse_time(text: &str) -> Option<i32> {
    parse_clock(text).filter(|&time| text.contains(':') && i64::from(time) < MILLIS_PER_DAY)
}

/// Reads a date, optionally followed by `T` (or a space), any leading part of a time, and `Z` or an
/// offset such as `+02:00` or `-0330`. Gives milliseconds since 1970.
pub fn parse_timestamp(text: &str) -> Option<i64> {
    let (date, rest) = text.split_once(['T', ' ']).unwrap_or((text, ""));
    let (clock, zone) = rest.split_at(rest.find(['+', '-', 'Z']).unwrap_or(rest.len()));
    let time = if clock.is_empty() { 0 } else { parse_clock(clock)? };
    Some(i64::from(parse_date(date)?) * MILLIS_PER_DAY + i64::from(time - parse_offset(zone)?))
}

/// Takes `24:00` for the end of the day, as Java does.
fn parse_clock(text: &str) -> Option<i32> {
    let (clock, fraction) = text.split_once('.').map_or((text, None), |(a, b)| (a, Some(b)));
    let mut parts = clock.split(':');
    let mut next =
        |limit| parts.next().map_or(Some(0), |part| digits(part, 2)).filter(|n| *n < limit);
    let seconds = next(25)? * 3600 + next(60)? * 60 + next(60)?;
    let millis = match fraction {
        None => 0,
        Some(fraction) if clock.len() == 8 && (1..=9).contains(&fraction.len()) => {
            digits(fraction, fraction.len())? * 10u32.pow(9 - fraction.len() as u32) / 1_000_000
        }
        Some(_) => return None,
    };
    let time = (seconds * 1000 + millis) as i32;
    (parts.next().is_none() && i64::from(time) <= MILLIS_PER_DAY).then_some(time)
}

fn parse_offset(zone: &str) -> Option<i32> {
    if matches!(zone, "" | "Z") {
        return Some(0);
    }
    let (sign, rest) = zone.split_at_checked(1)?;
    let (hours, minutes) = match rest.split_once(':') {
        Some(parts) => parts,
        None if rest.len() <= 2 => (rest, "00"),
        None => rest.split_at_checked(2)?,
    };
    let hours = digits(hours, 2).or_else(|| digits(hours, 1)).filter(|hours| *hours <= 18)?;
    let millis = (hours * 60 + digits(minutes, 2).filter(|minutes| *minutes < 60)?) as i32 * 60_000;
    match sign {
        "+" => Some(millis),
        "-" => Some(-millis),
        _ => None,
    }
}

fn digits(text: &str, count: usize) -> Option<u32> {
    (text.len() == count && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| text.parse().ok())?
}

/// The Gregorian year, month and day. Unlike `jiff`, which ends at the year 9999, this covers every
/// TIMESTAMP. Years are counted from March, in eras of 400, which puts each leap day last.
pub fn civil_from_days(days: i64) -> (i64, u32, u32) {
    let since_year_zero = days + 719_468;
    let (era, day) = (since_year_zero.div_euclid(146_097), since_year_zero.rem_euclid(146_097));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day_of_year = day - (365 * year + year / 4 - year / 100);
    let since_march = (5 * day_of_year + 2) / 153;
    let day_of_month = day_of_year - (153 * since_march + 2) / 5 + 1;
    let month = (since_march + 2) % 12 + 1;
    (era * 400 + year + i64::from(month <= 2), month as u32, day_of_month as u32)
}

/// The inverse of [`civil_from_days`].
pub fn days_from_civil(year: i64, month: u32, day: u32) -> i64 {
    let year = year - i64::from(month <= 2);
    let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
    let day_of_year = (153 * ((i64::from(month) + 9) % 12) + 2) / 5 + i64::from(day) - 1;
    era * 146_097 + year * 365 + year / 4 - year / 100 + day_of_year - 719_468
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl FnOnce(&mut String)) -> String {
        let mut out = String::new();
        write(&mut out);
        out
    }

    #[test]
    fn doubles_are_spelt_as_in_java() {
        for expected in
            ["-0.0", "0.001", "9.5E-4", "9999999.0", "1.0E7", "4.9E-324", "NaN", "-Infinity"]
        {
            assert_eq!(text(|out| write_double(parse_double(expected).unwrap(), out)), expected);
        }
        assert_eq!(parse_double(" 2.5d "), Some(2.5));
        assert_eq!(parse_double("inf"), None);
    }

    #[test]
    fn decimals_keep_their_scale() {
        assert_eq!(text(|out| write_decimal(-5, 3, out)), "-0.005");
        assert_eq!(text(|out| write_decimal(1200, 2, out)), "12.00");
        assert_eq!(text(|out| write_decimal(0, 0, out)), "0");
    }

    #[test]
    fn a_timestamp_may_be_partial_and_have_an_offset() {
        for (input, expected) in [
            ("1969", "1969-01-01T00:00:00.000"),
            ("2024-02-29T07", "2024-02-29T07:00:00.000"),
            ("2024-03-01T00:10:05.5+0130", "2024-02-29T22:40:05.500"),
            ("2024-03-01 23:00-02:00", "2024-03-02T01:00:00.000"),
        ] {
            assert_eq!(text(|out| write_timestamp(parse_timestamp(input).unwrap(), out)), expected);
        }
        assert_eq!(parse_timestamp("1970-01-01T24"), Some(MILLIS_PER_DAY));
        for input in ["", "2023-02-29", "2023-13", "2023-01-01T24:01", "2023-01-01T10+é", "20231"]
        {
            assert_eq!(parse_timestamp(input), None, "{input}");
        }
    }

    #[test]
    fn every_timestamp_has_a_spelling() {
        assert_eq!(text(|out| write_timestamp(i64::MAX, out)), "+292278994-08-17T07:12:55.807");
        assert_eq!(text(|out| write_time(parse_time("13:05:00.25").unwrap(), out)), "13:05");
    }
}
