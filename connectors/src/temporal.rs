//! Dates and times as text in plain files: ISO 8601 out, and the usual spellings in.

use millrace_columns::text;
use millrace_plans::SqlType;

use crate::scalar::{MILLIS_PER_DAY, excerpt};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The DATE, TIME or TIMESTAMP that `text` spells, as its integer. Without a zone it is in UTC.
pub(crate) fn parse(
    text: &str,
    ty: &SqlType,
    day_first: Option<bool>,
) -> Result<Option<i64>, String> {
    let mut cursor = Cursor(text);
    if *ty == SqlType::Time {
        return Ok(cursor.time().filter(|_| cursor.0.is_empty() && text.contains(':')));
    }
    // Eight digits alone are a DATE in ISO 8601's basic form, but a TIMESTAMP in milliseconds.
    if *ty == SqlType::Timestamp && text.parse::<i64>().is_ok() {
        return Ok(None);
    }
    let Some(parts) = cursor.date_parts() else { return Ok(None) };
    let refuse = |problem| Err(format!("{} {problem}; write it as YYYY-MM-DD", excerpt(text)));
    let (year, month, day) = match parts {
        DateParts::Ordered(year, month, day) => (year, month, day),
        DateParts::ShortYear => return refuse("is ambiguous: its year has only two digits"),
        DateParts::YearLast(first, second, year) => match order(first, second).or(day_first) {
            Some(true) => (year, second, first),
            Some(false) => (year, first, second),
            None if first == second => (year, first, second),
            None => return refuse("is ambiguous: the day or the month may come first"),
        },
    };
    Ok(days(year, month, day).zip(cursor.time_and_offset()).and_then(|(days, (time, offset))| {
        match ty {
            // Spreadsheets add midnight to a date. Any other time would be lost.
            SqlType::Date => (time == 0).then_some(days),
            _ => Some(days * MILLIS_PER_DAY + time - offset),
        }
    }))
}

/// Whether the date starts with its day, if it ends with its year and shows which.
pub(crate) fn is_day_first(text: &str) -> Option<bool> {
    match Cursor(text.trim()).date_parts()? {
        DateParts::YearLast(first, second, _) => order(first, second),
        DateParts::Ordered(..) | DateParts::ShortYear => None,
    }
}

fn order(first: i64, second: i64) -> Option<bool> {
    ((first > 12) != (second > 12)).then_some(first > 12)
}

fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    let (month, day) = (u32::try_from(month).ok()?, u32::try_from(day).ok()?);
    let days =
        ((1..=12).contains(&month) && day > 0).then(|| text::days_from_civil(year, month, day))?;
    (text::civil_from_days(days) == (year, month, day)).then_some(days)
}

enum DateParts {
    /// Year, month and day.
    Ordered(i64, i64, i64),
    /// Day and month in some order, and the year.
    YearLast(i64, i64, i64),
    ShortYear,
}

#[derive(Clone, Copy)]
enum Part {
    Year(i64),
    Month(i64),
    Small(i64),
}

/// The unread part of a text.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn date_parts(&mut self) -> Option<DateParts> {
        use Part::{Month, Small, Year};
        if let Some(date) = self.digits(8) {
            return Some(DateParts::Ordered(date / 10_000, date / 100 % 100, date % 100));
        }
        if self.name(&WEEKDAYS).is_some() {
            self.separator();
        }
        let (first, separator) = (self.part()?, self.separator());
        let (second, _, third) = (self.part()?, self.separator(), self.part()?);
        Some(match (first, second, third) {
            (Year(year), Small(month) | Month(month), Small(day))
            | (Small(day), Month(month), Year(year))
            | (Month(month), Small(day), Year(year)) => DateParts::Ordered(year, month, day),
            // No country puts the month first and writes dots.
            (Small(day), Small(month), Year(year)) if separator.starts_with('.') => {
                DateParts::Ordered(year, month, day)
            }
            (Small(first), Small(second), Year(year)) => DateParts::YearLast(first, second, year),
            (Small(_) | Month(_), Small(_) | Month(_), Small(_)) => DateParts::ShortYear,
            _ => return None,
        })
    }

    fn part(&mut self) -> Option<Part> {
        let digits = self.take_while(|c| c.is_ascii_digit());
        match digits.len() {
            0 => self.name(&MONTHS).map(|index| Part::Month(index as i64 + 1)),
            1 | 2 => {
                _ = ["st", "nd", "rd", "th"].iter().any(|ordinal| self.eat(ordinal));
                digits.parse().ok().map(Part::Small)
            }
            4 => digits.parse().ok().map(Part::Year),
            _ => None,
        }
    }

    /// The rest of the text, as milliseconds since midnight and the zone's offset from UTC.
    fn time_and_offset(&mut self) -> Option<(i64, i64)> {
        if self.0.is_empty() {
            return Some((0, 0));
        }
        self.take_while(|c| matches!(c, 'T' | 't' | ' ' | ','));
        let time = self.time()?;
        _ = ["Z", "UTC", "GMT"].iter().any(|zone| self.eat(zone));
        let mut offset = 0;
        if let Some(sign) = [("+", 1), ("-", -1)].iter().find(|(sign, _)| self.eat(sign)) {
            let hours = self.two_digits().filter(|hours| *hours <= 18)?;
            self.eat(":");
            let minutes = if self.0.is_empty() { 0 } else { self.two_digits()? };
            offset = sign.1 * (hours * 60 + minutes) * 60_000;
        }
        self.0.is_empty().then_some((time, offset))
    }

    fn time(&mut self) -> Option<i64> {
        let (hour, minute, second) = match self.digits(6) {
            Some(time) => (time / 10_000, time / 100 % 100, time % 100),
            None => {
                let hour = self.digits(2).or_else(|| self.digits(1))?;
                let minute = self.eat(":").then(|| self.digits(2))??;
                (hour, minute, if self.eat(":") { self.digits(2)? } else { 0 })
            }
        };
        let mut millis = 0;
        if self.eat(".") || self.eat(",") {
            let digits = self.take_while(|c| c.is_ascii_digit()).bytes().chain(*b"000").take(3);
            millis = digits.fold(0, |millis, digit| millis * 10 + i64::from(digit - b'0'));
        }
        self.take_while(char::is_whitespace);
        let hour = match ["AM", "PM"].iter().position(|half| self.eat(half)) {
            Some(half) => (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as i64)?,
            None => hour,
        };
        self.take_while(char::is_whitespace);
        let valid = hour < 24 && minute < 60 && second < 60;
        valid.then_some(((hour * 60 + minute) * 60 + second) * 1000 + millis)
    }

    /// The number that comes next, if it has just `count` digits.
    fn digits(&mut self, count: usize) -> Option<i64> {
        let mut ahead = Self(self.0);
        let digits = ahead.take_while(|c| c.is_ascii_digit());
        let number = (digits.len() == count).then(|| digits.parse().ok())??;
        *self = ahead;
        Some(number)
    }

    fn two_digits(&mut self) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(2)?;
        self.0 = rest;
        digits.parse().ok().filter(|value| (0..60).contains(value))
    }

    /// The index of the name that comes next, in full or cut to three letters or more.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        let mut ahead = Self(self.0);
        let word = ahead.take_while(|c| c.is_ascii_alphabetic());
        let starts =
            |name: &&str| name.get(..word.len()).is_some_and(|n| n.eq_ignore_ascii_case(word));
        let index = (word.len() >= 3).then(|| names.iter().position(starts))??;
        *self = ahead;
        Some(index)
    }

    fn separator(&mut self) -> &'a str {
        self.take_while(|c| matches!(c, '-' | '/' | '.' | ' ' | ','))
    }

    fn eat(&mut self, token: &str) -> bool {
        let split = self.0.split_at_checked(token.len());
        let found = split.filter(|(start, _)| start.eq_ignore_ascii_case(token));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !keep(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }
}

/// Appends a DATE, TIME or TIMESTAMP in ISO 8601, or as its number outside the years 0 to 9999.
pub(crate) fn write(value: i64, ty: &SqlType, out: &mut Vec<u8>) {
    let days = if *ty == SqlType::Date { value } else { value.div_euclid(MILLIS_PER_DAY) };
    if !(0..=9999).contains(&text::civil_from_days(days).0) {
        return crate::number::write_integer(value, out);
    }
    let mut iso = String::with_capacity(24);
    match ty {
        SqlType::Date => text::write_date(value as i32, &mut iso),
        SqlType::Time => text::write_exact_time(value as i32, &mut iso),
        _ => text::write_timestamp(value, &mut iso),
    }
    out.extend_from_slice(iso.as_bytes());
}
