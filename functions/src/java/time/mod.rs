//! The patterns of Java's `DateTimeFormatter`, with English names and American weeks.
//!
//! A pattern is compiled once into [`Item`]s, which both [`format`] and [`parse`] walk.

mod format;
mod parse;
mod pattern;
mod resolve;
#[cfg(test)]
mod tests;
mod zone;

pub(crate) use format::Moment;
use millrace_columns::text::days_from_civil;
pub(crate) use parse::Strictness;
pub(crate) use zone::Zone;

use crate::declare::Prepare;

/// A compiled pattern such as `yyyy-MM-dd'T'HH:mm[:ss]X`.
pub(crate) struct DatePattern {
    source: String,
    items: Vec<Item>,
}

impl Prepare for DatePattern {
    fn prepare(text: &str) -> Result<Self, String> {
        let items = pattern::compile(text)
            .map_err(|cause| format!("`{text}` is not a date pattern: {cause}"))?;
        Ok(Self { source: text.to_owned(), items })
    }
}

enum Item {
    Literal(String),
    Number(Number),
    /// The last two digits of a year, which are read as 2000 to 2099.
    ShortYear(Field),
    /// This many leading digits of the fraction of a second.
    Fraction(usize),
    Name(Field, NameStyle),
    Offset(OffsetStyle),
    /// `GMT+8`, or in full `GMT+08:00`.
    GmtOffset {
        full: bool,
    },
    ZoneId,
    ZoneName {
        full: bool,
    },
    Optional(Vec<Item>),
    /// An item with spaces before it, up to this width.
    Padded(usize, Box<Item>),
}

struct Number {
    field: Field,
    min_digits: usize,
    max_digits: usize,
    sign: Sign,
    /// The digits to leave for the fixed-width numbers that follow directly, as in `yyyyMMdd`.
    reserved_digits: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Never,
    IfNegative,
    /// Also a plus sign, if there are more than the least digits.
    IfNegativeOrWide,
}

#[derive(Clone, Copy)]
enum NameStyle {
    Short,
    Full,
    Narrow,
}

#[derive(Clone, Copy)]
struct OffsetStyle {
    /// What stands for UTC.
    zero: &'static str,
    colons: bool,
    /// Of hours, minutes and seconds, how many are always written, and how many may be.
    min_parts: usize,
    max_parts: usize,
}

/// A number that can be read off a date or a time. Those of dates come first.
#[derive(Clone, Copy)]
enum Field {
    Era,
    Year,
    YearOfEra,
    WeekYear,
    Quarter,
    Month,
    WeekOfYear,
    WeekOfMonth,
    /// In weeks that start with the month.
    AlignedDayOfWeek,
    DayOfYear,
    DayOfMonth,
    /// From 1 for Sunday.
    DayOfWeek,
    ModifiedJulianDay,
    AmPm,
    Hour,
    ClockHour,
    HourOfAmPm,
    ClockHourOfAmPm,
    Minute,
    Second,
    MilliOfDay,
    NanoOfDay,
    Nano,
}

/// The Modified Julian Day of 1970-01-01.
const JULIAN_EPOCH: i64 = 40_587;

impl Field {
    const COUNT: usize = Self::Nano as usize + 1;

    /// The value of the first name, and the names.
    fn names(self, style: NameStyle) -> (i64, impl Iterator<Item = &'static str>) {
        #[rustfmt::skip]
        let (first, names): (i64, &[&str]) = match (self, style) {
            (Self::Era, NameStyle::Full) => (0, &["Before Christ", "Anno Domini"]),
            (Self::Era, _) => (0, &["BC", "AD"]),
            (Self::Quarter, NameStyle::Short) => (1, &["Q1", "Q2", "Q3", "Q4"]),
            (Self::Quarter, _) => (1, &["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"]),
            (Self::Month, _) => (1, &[
                "January", "February", "March", "April", "May", "June", "July", "August",
                "September", "October", "November", "December",
            ]),
            (Self::DayOfWeek, _) => (1, &[
                "Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday",
            ]),
            _ => (0, &["AM", "PM"]),
        };
        let len = match style {
            NameStyle::Short => 3,
            NameStyle::Full => usize::MAX,
            NameStyle::Narrow => 1,
        };
        (first, names.iter().map(move |name| &name[..len.min(name.len())]))
    }
}

/// From 1 for Sunday. 1970 began on a Thursday.
pub(crate) fn day_of_week(days: i64) -> i64 {
    (days + 4).rem_euclid(7) + 1
}

/// The Sunday on or before a day.
fn week_start(days: i64) -> i64 {
    days - (day_of_week(days) - 1)
}

/// The Sunday that starts week 1, which is the week of the first of January.
fn first_week_start(year: i64) -> i64 {
    week_start(days_from_civil(year, 1, 1))
}
