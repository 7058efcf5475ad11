//! Writes dates and times in a pattern, without allocating.

use std::iter::repeat_n;

use millrace_columns::text::{MILLIS_PER_DAY, civil_from_days, days_from_civil};

use super::{
    DatePattern, Field, Item, JULIAN_EPOCH, OffsetStyle, Sign, Zone, day_of_week, first_week_start,
    week_start,
};

/// What is to be written: a date, a time of day, or both in a zone.
pub(crate) struct Moment<'a> {
    date: Option<Day>,
    millis_of_day: Option<i64>,
    zoned: Option<Zoned<'a>>,
}

struct Day {
    days: i64,
    year: i64,
    month: u32,
    day: u32,
}

struct Zoned<'a> {
    zone: &'a Zone,
    instant: i64,
    offset_seconds: i32,
}

impl<'a> Moment<'a> {
    #[inline]
    pub(crate) fn date(days: i64) -> Self {
        let (year, month, day) = civil_from_days(days);
        Self { date: Some(Day { days, year, month, day }), millis_of_day: None, zoned: None }
    }

    pub(crate) fn time(millis: i64) -> Self {
        Self { date: None, millis_of_day: Some(millis.rem_euclid(MILLIS_PER_DAY)), zoned: None }
    }

    #[inline]
    pub(crate) fn instant(instant: i64, zone: &'a Zone) -> Self {
        let offset_seconds = zone.offset_at(instant);
        let local = instant.saturating_add(i64::from(offset_seconds) * 1000);
        Self {
            millis_of_day: Some(local.rem_euclid(MILLIS_PER_DAY)),
            zoned: Some(Zoned { zone, instant, offset_seconds }),
            ..Self::date(local.div_euclid(MILLIS_PER_DAY))
        }
    }

    #[inline]
    pub(super) fn get(&self, field: Field) -> Option<i64> {
        let date = self.date.as_ref();
        let millis = self.millis_of_day;
        let hour = || Some(millis? / 3_600_000);
        Some(match field {
            Field::Era => (date?.year > 0).into(),
            Field::Year => date?.year,
            Field::YearOfEra => date?.year.max(1 - date?.year),
            Field::WeekYear => date?.week_year(),
            Field::Quarter => date?.month.div_ceil(3).into(),
            Field::Month => date?.month.into(),
            Field::WeekOfYear => (date?.days - first_week_start(date?.week_year())) / 7 + 1,
            Field::WeekOfMonth => {
                (date?.days - week_start(date?.days + 1 - i64::from(date?.day))) / 7 + 1
            }
            Field::AlignedDayOfWeek => ((date?.day - 1) % 7 + 1).into(),
            Field::DayOfYear => date?.days - days_from_civil(date?.year, 1, 1) + 1,
            Field::DayOfMonth => date?.day.into(),
            Field::DayOfWeek => day_of_week(date?.days),
            Field::ModifiedJulianDay => date?.days + JULIAN_EPOCH,
            Field::AmPm => hour()? / 12,
            Field::Hour => hour()?,
            Field::ClockHour => (hour()? + 23) % 24 + 1,
            Field::HourOfAmPm => hour()? % 12,
            Field::ClockHourOfAmPm => (hour()? + 11) % 12 + 1,
            Field::Minute => millis? / 60_000 % 60,
            Field::Second => millis? / 1000 % 60,
            Field::MilliOfDay => millis?,
            Field::NanoOfDay => millis? * 1_000_000,
            Field::Nano => millis? % 1000 * 1_000_000,
        })
    }
}

impl Day {
    fn week_year(&self) -> i64 {
        self.year + i64::from(self.days >= first_week_start(self.year + 1))
    }
}

impl DatePattern {
    /// Appends `moment` to `out`, and gives all of `out`.
    #[inline]
    pub(crate) fn format<'a>(
        &self,
        moment: &Moment,
        out: &'a mut String,
    ) -> Result<&'a str, String> {
        match write_items(&self.items, moment, out) {
            Some(()) => Ok(out),
            None => Err(format!("the value lacks a field of the pattern `{}`", self.source)),
        }
    }
}

/// Gives `None` if the moment lacks a field.
fn write_items(items: &[Item], moment: &Moment, out: &mut String) -> Option<()> {
    for item in items {
        match item {
            Item::Literal(text) => match *text.as_bytes() {
                [ascii] => out.push(char::from(ascii & 0x7f)),
                _ => out.push_str(text),
            },
            Item::Number(number) => {
                let value = moment.get(number.field)?;
                let is_wide = || value.checked_ilog10() >= Some(number.min_digits as u32);
                if value < 0 {
                    out.push('-');
                } else if number.sign == Sign::IfNegativeOrWide && is_wide() {
                    out.push('+');
                }
                write_digits(value.unsigned_abs(), number.min_digits, out);
            }
            Item::ShortYear(field) => {
                write_digits(moment.get(*field)?.unsigned_abs() % 100, 2, out)
            }
            Item::Fraction(digits) => {
                let nanos = moment.get(Field::Nano)?.unsigned_abs();
                write_digits(nanos / 10_u64.pow(9 - *digits as u32), *digits, out);
            }
            Item::Name(field, style) => {
                let (first, mut names) = field.names(*style);
                out.push_str(names.nth((moment.get(*field)? - first) as usize)?);
            }
            Item::Offset(style) => write_offset(moment.zoned.as_ref()?.offset_seconds, style, out),
            Item::GmtOffset { full } => {
                write_gmt_offset(moment.zoned.as_ref()?.offset_seconds, *full, out);
            }
            Item::ZoneId => out.push_str(moment.zoned.as_ref()?.zone.id()),
            Item::ZoneName { full } => {
                let Zoned { zone, instant, offset_seconds } = moment.zoned.as_ref()?;
                if !zone.write_name(*instant, *full, out) {
                    write_gmt_offset(*offset_seconds, true, out);
                }
            }
            Item::Optional(section) => {
                let start = out.len();
                if write_items(section, moment, out).is_none() {
                    out.truncate(start);
                }
            }
            Item::Padded(width, item) => {
                let start = out.len();
                write_items(std::slice::from_ref(item), moment, out)?;
                let spaces = width.saturating_sub(out.len() - start);
                out.insert_str(start, &" ".repeat(spaces));
            }
        }
    }
    Some(())
}

#[inline]
fn write_digits(value: u64, min_digits: usize, out: &mut String) {
    let mut push_pair = |pair: u64| {
        out.push(char::from(b'0' + (pair / 10 % 10) as u8));
        out.push(char::from(b'0' + (pair % 10) as u8));
    };
    match (min_digits, value) {
        (2, ..100) => push_pair(value),
        (4, ..10_000) => {
            push_pair(value / 100);
            push_pair(value);
        }
        _ => {
            let mut buffer = itoa::Buffer::new();
            let digits = buffer.format(value);
            out.extend(repeat_n('0', min_digits.saturating_sub(digits.len())));
            out.push_str(digits);
        }
    }
}

/// `+02:00`, with seconds if there are any: how Java names a fixed zone.
pub(super) const ZONE_ID_OFFSET: OffsetStyle =
    OffsetStyle { zero: "Z", colons: true, min_parts: 2, max_parts: 3 };

pub(super) fn write_offset(seconds: i32, style: &OffsetStyle, out: &mut String) {
    if seconds == 0 {
        return out.push_str(style.zero);
    }
    let magnitude = u64::from(seconds.unsigned_abs());
    let parts = &[magnitude / 3600, magnitude / 60 % 60, magnitude % 60][..style.max_parts];
    let needed = parts.iter().rposition(|&part| part != 0).map_or(0, |last| last + 1);
    out.push(if seconds < 0 { '-' } else { '+' });
    for (index, &part) in parts[..needed.max(style.min_parts)].iter().enumerate() {
        if index > 0 && style.colons {
            out.push(':');
        }
        write_digits(part, 2, out);
    }
}

fn write_gmt_offset(seconds: i32, full: bool, out: &mut String) {
    out.push_str("GMT");
    let first_digit = out.len() + 1;
    let min_parts = if full { 2 } else { 1 };
    write_offset(seconds, &OffsetStyle { zero: "", min_parts, ..ZONE_ID_OFFSET }, out);
    if !full && out.as_bytes().get(first_digit) == Some(&b'0') {
        out.remove(first_digit);
    }
}
