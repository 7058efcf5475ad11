//! Arithmetic on dates and times, their fields, and their numbers.

use std::time::{SystemTime, UNIX_EPOCH};

use millrace_columns::text::{MILLIS_PER_DAY, civil_from_days, days_from_civil};

use crate::declare::*;
use crate::java::time::{Zone, day_of_week};

scalar_functions! {
    /// The TIMESTAMP that lies this many milliseconds after the start of 1970.
    #[example("FROM_UNIXTIME(86400500)" => "CAST('1970-01-02T00:00:00.5' AS TIMESTAMP)")]
    #[infallible]
    fn from_unixtime(millis: i64) -> Timestamp { Timestamp(millis) }

    /// The DATE that lies this many days after the start of 1970.
    #[example("FROM_DAYS(31)" => "CAST('1970-02-01' AS DATE)")]
    #[infallible]
    fn from_days(days: i32) -> Date { Date(days) }

    /// The milliseconds from the start of 1970 to `timestamp`, or to the present.
    #[example("UNIX_TIMESTAMP('1970-01-01T00:01:00')" => "60000")]
    #[infallible]
    fn unix_timestamp(timestamp: Timestamp) -> i64 { timestamp.0 }
    #[volatile]
    #[infallible]
    fn unix_timestamp() -> i64 { now() }

    /// The days from the start of 1970 to `date`, or to the present day in UTC.
    #[example("UNIX_DATE('1971-01-01')" => "365")]
    #[infallible]
    fn unix_date(date: Date) -> i32 { date.0 }
    #[volatile]
    #[infallible]
    fn unix_date() -> i32 { (now() / MILLIS_PER_DAY) as i32 }

    /// The present, by the machine's clock.
    #[example("YEAR(NOW()) > 2000" => "TRUE")]
    #[volatile]
    #[infallible]
    fn now() -> Timestamp { Timestamp(now()) }

    /// Moves a TIMESTAMP forward. `unit` is one of the words `MILLISECONDS`, `SECONDS`, `MINUTES`,
    /// `HOURS` and `DAYS`.
    #[example("TIMESTAMPADD(HOURS, 3, '2024-02-28T22:00')" => "CAST('2024-02-29T01:00' AS TIMESTAMP)")]
    #[infallible]
    fn timestampadd(unit: &TimeUnit, count: i32, timestamp: Timestamp) -> Timestamp {
        Timestamp(timestamp.0.wrapping_add(millis(unit, count)))
    }

    /// Moves a TIMESTAMP back.
    #[example("TIMESTAMPSUB(DAYS, 1, '2024-03-01T08:00')" => "CAST('2024-02-29T08:00' AS TIMESTAMP)")]
    #[infallible]
    fn timestampsub(unit: &TimeUnit, count: i32, timestamp: Timestamp) -> Timestamp {
        Timestamp(timestamp.0.wrapping_sub(millis(unit, count)))
    }

    /// The whole units from `start` to `end`.
    #[example("TIMESTAMPDIFF(HOURS, '2024-05-01T08:00', '2024-05-01T10:59')" => "2")]
    #[infallible]
    fn timestampdiff(unit: &TimeUnit, start: Timestamp, end: Timestamp) -> i64 {
        end.0.wrapping_sub(start.0) / unit.millis
    }

    /// Moves a DATE forward from its midnight, and drops the time of day.
    #[example("DATEADD(DAYS, 2, '2023-12-31')" => "CAST('2024-01-02' AS DATE)")]
    fn dateadd(unit: &TimeUnit, count: i32, date: Date) -> Result<Date, String> {
        move_date(date, millis(unit, count))
    }

    /// Moves a DATE back from its midnight, and drops the time of day.
    #[example("DATESUB(HOURS, 1, '2024-01-01')" => "CAST('2023-12-31' AS DATE)")]
    fn datesub(unit: &TimeUnit, count: i32, date: Date) -> Result<Date, String> {
        move_date(date, -millis(unit, count))
    }

    /// Moves a TIME forward, around the clock.
    #[example("TIMEADD(MINUTES, 90, '23:00')" => "CAST('00:30' AS TIME)")]
    #[infallible]
    fn timeadd(unit: &TimeUnit, count: i32, time: Time) -> Time { move_time(time, millis(unit, count)) }

    /// Moves a TIME back, around the clock.
    #[example("TIMESUB(SECONDS, 1, '00:00')" => "CAST('23:59:59' AS TIME)")]
    #[infallible]
    fn timesub(unit: &TimeUnit, count: i32, time: Time) -> Time { move_time(time, -millis(unit, count)) }

    /// What the clocks show in the zone `to` when they show `timestamp` in the zone `from`.
    #[example(
        "CONVERT_TZ('2024-07-01T12:00', 'Europe/Oslo', '-04:00')" => "CAST('2024-07-01T06:00' AS TIMESTAMP)"
    )]
    fn convert_tz(timestamp: Timestamp, from: &Zone, to: &Zone) -> Timestamp {
        let instant = timestamp.0.wrapping_sub(i64::from(from.offset_of_local(timestamp.0)) * 1000);
        Timestamp(instant.wrapping_add(i64::from(to.offset_at(instant)) * 1000))
    }

    /// The start of the `'year'`, `'quarter'`, `'month'`, `'week'` (from Monday), `'day'`,
    /// `'hour'`, `'minute'` or `'second'` that holds `timestamp`, in UTC.
    #[example("DATE_TRUNC('quarter', '2024-05-17T09:30')" => "CAST('2024-04-01' AS TIMESTAMP)")]
    #[example("DATE_TRUNC('week', '2024-05-17T09:30')" => "CAST('2024-05-13' AS TIMESTAMP)")]
    fn date_trunc(period: &Period, timestamp: Timestamp) -> Timestamp {
        Timestamp(match *period {
            Period::Fixed { millis, origin } => {
                timestamp.0.wrapping_sub(timestamp.0.wrapping_sub(origin).rem_euclid(millis))
            }
            Period::Months(months) => {
                let (year, month, _) = civil(timestamp);
                days_from_civil(year, month - (month - 1) % months, 1).wrapping_mul(MILLIS_PER_DAY)
            }
        })
    }

    /// The year, in UTC.
    #[example("YEAR('2024-05-17T09:30')" => "2024")]
    #[infallible]
    fn year(timestamp: Timestamp) -> i32 { civil(timestamp).0 as i32 }
    #[infallible]
    fn year(date: Date) -> i32 { civil_from_days(date.0.into()).0 as i32 }

    /// The quarter of the year, from 1, in UTC.
    #[example("QUARTER('2024-05-17T09:30')" => "2")]
    #[infallible]
    fn quarter(timestamp: Timestamp) -> i32 { civil(timestamp).1.div_ceil(3) as i32 }
    #[infallible]
    fn quarter(date: Date) -> i32 { civil_from_days(date.0.into()).1.div_ceil(3) as i32 }

    /// The month, from 1, in UTC.
    #[example("MONTH('2024-05-17T09:30')" => "5")]
    #[infallible]
    fn month(timestamp: Timestamp) -> i32 { civil(timestamp).1 as i32 }
    #[infallible]
    fn month(date: Date) -> i32 { civil_from_days(date.0.into()).1 as i32 }

    /// The day of the month, in UTC.
    #[example("DAY('2024-05-17T09:30')" => "17")]
    #[alias("DAYOFMONTH")]
    #[infallible]
    fn day(timestamp: Timestamp) -> i32 { civil(timestamp).2 as i32 }
    #[alias("DAYOFMONTH")]
    #[infallible]
    fn day(date: Date) -> i32 { civil_from_days(date.0.into()).2 as i32 }

    /// The day of the week in UTC, from 1 for Sunday.
    #[example("DAYOFWEEK('2024-05-17T09:30')" => "6")]
    #[infallible]
    fn dayofweek(timestamp: Timestamp) -> i32 { day_of_week(timestamp.0.div_euclid(MILLIS_PER_DAY)) as i32 }
    #[infallible]
    fn dayofweek(date: Date) -> i32 { day_of_week(date.0.into()) as i32 }

    /// The hour, from 0 to 23, in UTC.
    #[example("HOUR('2024-05-17T09:30')" => "9")]
    #[infallible]
    fn hour(timestamp: Timestamp) -> i32 { (timestamp.0.rem_euclid(MILLIS_PER_DAY) / HOUR) as i32 }
    #[infallible]
    fn hour(time: Time) -> i32 { time.0 / HOUR as i32 }

    /// The minute of the hour.
    #[example("MINUTE('2024-05-17T09:30')" => "30")]
    #[infallible]
    fn minute(timestamp: Timestamp) -> i32 { (timestamp.0.rem_euclid(HOUR) / MINUTE) as i32 }
    #[infallible]
    fn minute(time: Time) -> i32 { time.0 / MINUTE as i32 % 60 }

    /// The whole seconds of the minute.
    #[example("SECOND('2024-05-17T09:30:15.9')" => "15")]
    #[infallible]
    fn second(timestamp: Timestamp) -> i32 { (timestamp.0.rem_euclid(MINUTE) / SECOND) as i32 }
    #[infallible]
    fn second(time: Time) -> i32 { time.0 / SECOND as i32 % 60 }
}

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64)
}

fn millis(unit: &TimeUnit, count: i32) -> i64 {
    unit.millis * i64::from(count)
}

fn civil(timestamp: Timestamp) -> (i64, u32, u32) {
    civil_from_days(timestamp.0.div_euclid(MILLIS_PER_DAY))
}

/// Like ksqlDB, this rounds towards 1970.
fn move_date(date: Date, millis: i64) -> Result<Date, String> {
    let days = (i64::from(date.0) * MILLIS_PER_DAY + millis) / MILLIS_PER_DAY;
    days.try_into().map(Date).map_err(|_| "the date is out of range".into())
}

fn move_time(time: Time, millis: i64) -> Time {
    Time((i64::from(time.0) + millis).rem_euclid(MILLIS_PER_DAY) as i32)
}

/// What DATE_TRUNC cuts time into.
enum Period {
    Fixed { millis: i64, origin: i64 },
    Months(u32),
}

impl Prepare for Period {
    fn prepare(name: &str) -> Result<Self, String> {
        const FIRST_MONDAY: i64 = 4 * MILLIS_PER_DAY;
        let every = |millis| Self::Fixed { millis, origin: 0 };
        Ok(match name.to_ascii_lowercase().as_str() {
            "second" => every(SECOND),
            "minute" => every(MINUTE),
            "hour" => every(HOUR),
            "day" => every(MILLIS_PER_DAY),
            "week" => Self::Fixed { millis: 7 * MILLIS_PER_DAY, origin: FIRST_MONDAY },
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => return Err(format!("`{name}` is not a period such as hour, day or month")),
        })
    }
}
