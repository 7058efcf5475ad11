//! Combines the fields of a text into a date, a time or an instant.
//!
//! The rules are those of Java's "smart" resolver: the 31st of a shorter month is its last day,
//! and 24:00 is the next midnight. What a pattern lacks is taken from 1970-01-01 00:00.

use std::ops::RangeInclusive;

use millrace_columns::text::{MILLIS_PER_DAY, days_from_civil};

use super::parse::{Parsed, Strictness};
use super::{DatePattern, Field, JULIAN_EPOCH, Moment, Zone, first_week_start};

type Resolved<T> = Result<T, &'static str>;

const OUT_OF_RANGE: &str = "a field is out of range";
const CONFLICT: &str = "its fields contradict one another";
const YEARS: RangeInclusive<i64> = -999_999_999..=999_999_999;

impl DatePattern {
    /// Milliseconds since 1970. `zone` applies if the text names neither a zone nor an offset.
    pub(crate) fn parse_instant(&self, text: &str, zone: &Zone) -> Result<i64, String> {
        self.parse(text, Strictness::Strict, |parsed| {
            let (days, millis) = (days(parsed)?, millis_of_day(parsed)?);
            let local = days.checked_mul(MILLIS_PER_DAY).and_then(|day| day.checked_add(millis));
            let local = local.ok_or(OUT_OF_RANGE)?;
            let zone = parsed.zone.as_ref().unwrap_or(zone);
            let offset = parsed.offset_seconds.unwrap_or_else(|| zone.offset_of_local(local));
            local.checked_sub(i64::from(offset) * 1000).ok_or(OUT_OF_RANGE)
        })
    }

    /// Days since 1970. As in ksqlDB, a strict reading needs a year and drops the time of day,
    /// and a lenient one takes no time but midnight.
    pub(crate) fn parse_date(&self, text: &str, strictness: Strictness) -> Result<i32, String> {
        self.parse(text, strictness, |parsed| {
            let millis = millis_of_day(parsed)?;
            let has_year = year(parsed)?.or(day_without_year(parsed)?).is_some();
            match strictness {
                Strictness::Strict if !has_year => Err("a date needs a year"),
                Strictness::Lenient if millis % MILLIS_PER_DAY != 0 => {
                    Err("a date has no time of day")
                }
                _ => (days(parsed)? + millis / MILLIS_PER_DAY).try_into().map_err(|_| OUT_OF_RANGE),
            }
        })
    }

    /// Milliseconds since midnight.
    pub(crate) fn parse_time(&self, text: &str) -> Result<i32, String> {
        self.parse(text, Strictness::Strict, |parsed| {
            use Field::{AmPm, ClockHour, Hour, MilliOfDay, NanoOfDay};
            if parsed.has_date() {
                return Err("a time has no date");
            }
            let gives_hour = [Hour, ClockHour, AmPm, MilliOfDay, NanoOfDay];
            if gives_hour.iter().all(|&field| parsed.get(field).is_none()) {
                return Err("a time needs the hour of the day");
            }
            Ok((millis_of_day(parsed)? % MILLIS_PER_DAY) as i32)
        })
    }
}

fn within(parsed: &Parsed, field: Field, range: RangeInclusive<i64>) -> Resolved<Option<i64>> {
    match parsed.get(field) {
        Some(value) if !range.contains(&value) => Err(OUT_OF_RANGE),
        value => Ok(value),
    }
}

fn year(parsed: &Parsed) -> Resolved<Option<i64>> {
    let of_era = within(parsed, Field::YearOfEra, 1..=*YEARS.end())?;
    let is_bc = parsed.get(Field::Era) == Some(0);
    Ok(within(parsed, Field::Year, YEARS)?
        .or(of_era.map(|year| if is_bc { 1 - year } else { year })))
}

/// The day, if it is given by its week or by its Julian number.
fn day_without_year(parsed: &Parsed) -> Resolved<Option<i64>> {
    let week_year = within(parsed, Field::WeekYear, YEARS)?;
    let week = within(parsed, Field::WeekOfYear, 1..=53)?;
    if let (Some(year), Some(week), Some(day)) =
        (week_year, week, within(parsed, Field::DayOfWeek, 1..=7)?)
    {
        let last_week = first_week_start(year + 1) - 7;
        return Ok(Some(last_week.min(first_week_start(year) + (week - 1) * 7) + day - 1));
    }
    let julian = within(parsed, Field::ModifiedJulianDay, i32::MIN.into()..=i32::MAX.into())?;
    Ok(julian.map(|day| day - JULIAN_EPOCH))
}

fn days(parsed: &Parsed) -> Resolved<i64> {
    let given_year = year(parsed)?;
    let year = given_year.unwrap_or(1970);
    let month = within(parsed, Field::Month, 1..=12)?;
    let day = within(parsed, Field::DayOfMonth, 1..=31)?;
    let (days, is_whole) = if let Some(days) = day_without_year(parsed)? {
        (days, true)
    } else if let Some(day_of_year) = parsed.get(Field::DayOfYear) {
        let (first, next) = (days_from_civil(year, 1, 1), days_from_civil(year + 1, 1, 1));
        within(parsed, Field::DayOfYear, 1..=next - first)?;
        (first + day_of_year - 1, given_year.is_some())
    } else {
        let is_whole = given_year.is_some() && month.is_some() && day.is_some();
        let (month, day) = (month.unwrap_or(1) as u32, day.unwrap_or(1) as u32);
        let mut days = days_from_civil(year, month, day.min(28));
        if day > 28 {
            let next_month = days_from_civil(year + i64::from(month / 12), month % 12 + 1, 1);
            days = (days + i64::from(day - 28)).min(next_month - 1);
        }
        (days, is_whole)
    };
    let contradicts =
        |field| parsed.get(field).is_some_and(|value| Moment::date(days).get(field) != Some(value));
    if is_whole && [Field::DayOfWeek, Field::Quarter].into_iter().any(contradicts) {
        return Err(CONFLICT);
    }
    Ok(days)
}

/// A whole day for 24:00.
fn millis_of_day(parsed: &Parsed) -> Resolved<i64> {
    let nanos_of_day = within(parsed, Field::NanoOfDay, 0..=MILLIS_PER_DAY * 1_000_000 - 1)?;
    let whole = within(parsed, Field::MilliOfDay, 0..=MILLIS_PER_DAY - 1)?;
    if let Some(millis) = whole.or(nanos_of_day.map(|nanos| nanos / 1_000_000)) {
        return Ok(millis);
    }
    let of_day = within(parsed, Field::Hour, 0..=24)?
        .or(within(parsed, Field::ClockHour, 0..=24)?.map(|hour| hour % 24));
    let of_half = within(parsed, Field::HourOfAmPm, 0..=11)?.or(within(
        parsed,
        Field::ClockHourOfAmPm,
        0..=12,
    )?
    .map(|hour| hour % 12));
    let half = parsed.get(Field::AmPm);
    if of_day.zip(half).is_some_and(|(hour, half)| hour % 24 / 12 != half) {
        return Err(CONFLICT);
    }
    let hour = of_day.unwrap_or(half.unwrap_or(0) * 12 + of_half.unwrap_or(0));
    let minute = within(parsed, Field::Minute, 0..=59)?.unwrap_or(0);
    let second = within(parsed, Field::Second, 0..=59)?.unwrap_or(0);
    let nanos = within(parsed, Field::Nano, 0..=999_999_999)?.unwrap_or(0);
    let millis = ((hour * 60 + minute) * 60 + second) * 1000 + nanos / 1_000_000;
    if millis > MILLIS_PER_DAY { Err(OUT_OF_RANGE) } else { Ok(millis) }
}
