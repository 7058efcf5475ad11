//! Dates and times to and from text, by Java's patterns.

use crate::declare::*;
use crate::java::time::{DatePattern, Moment, Strictness, Zone};

type Text<'a> = Result<&'a str, String>;

scalar_functions! {
    /// Writes a TIMESTAMP as the clocks of `zone` show it, or those of UTC.
    #[example("FORMAT_TIMESTAMP('2024-05-17T09:30', 'EEE d MMM yyyy, h:mm a')" => "'Fri 17 May 2024, 9:30 AM'")]
    #[example("FORMAT_TIMESTAMP('2024-05-17T09:30', 'HH:mm z', 'Europe/Oslo')" => "'11:30 CEST'")]
    #[alias("DATE_FORMAT")]
    fn format_timestamp<'a>(timestamp: Timestamp, pattern: &DatePattern, out: &'a mut String) -> Text<'a> {
        pattern.format(&Moment::instant(timestamp.0, Zone::utc()), out)
    }
    fn format_timestamp<'a>(
        timestamp: Timestamp, pattern: &DatePattern, zone: &Zone, out: &'a mut String
    ) -> Text<'a> {
        pattern.format(&Moment::instant(timestamp.0, zone), out)
    }

    /// Writes a DATE. It fails if the pattern needs a time of day.
    #[example("FORMAT_DATE('2024-05-17', 'dd.MM.yy')" => "'17.05.24'")]
    fn format_date<'a>(date: Date, pattern: &DatePattern, out: &'a mut String) -> Text<'a> {
        pattern.format(&Moment::date(date.0.into()), out)
    }

    /// Writes a TIME. It fails if the pattern needs a date.
    #[example("FORMAT_TIME('21:05:09', 'hh:mm a')" => "'09:05 PM'")]
    fn format_time<'a>(time: Time, pattern: &DatePattern, out: &'a mut String) -> Text<'a> {
        pattern.format(&Moment::time(time.0.into()), out)
    }

    /// Reads a TIMESTAMP. Unless the text names a zone or an offset, it is in `zone`, or in UTC.
    /// Fields that the pattern lacks are those of 1970-01-01 00:00.
    #[example("PARSE_TIMESTAMP('17/05/2024 09:30', 'dd/MM/yyyy HH:mm')" => "CAST('2024-05-17T09:30' AS TIMESTAMP)")]
    #[example("PARSE_TIMESTAMP('20240517', 'yyyyMMdd', 'Asia/Tokyo')" => "CAST('2024-05-16T15:00' AS TIMESTAMP)")]
    fn parse_timestamp(text: &str, pattern: &DatePattern) -> Result<Timestamp, String> {
        pattern.parse_instant(text, Zone::utc()).map(Timestamp)
    }
    fn parse_timestamp(text: &str, pattern: &DatePattern, zone: &Zone) -> Result<Timestamp, String> {
        pattern.parse_instant(text, zone).map(Timestamp)
    }

    /// Reads a DATE, more leniently than the other functions: numbers may have any width, and text
    /// after the date is ignored. It fails if the pattern reads a time other than midnight.
    #[example("PARSE_DATE('2024-5-17T09:30', 'yyyy-MM-dd')" => "CAST('2024-05-17' AS DATE)")]
    #[example("PARSE_DATE('May 17, 2024', 'MMM d, yyyy')" => "CAST('2024-05-17' AS DATE)")]
    fn parse_date(text: &str, pattern: &DatePattern) -> Result<Date, String> {
        pattern.parse_date(text, Strictness::Lenient).map(Date)
    }

    /// Reads a TIME. The text must have an hour and no date.
    #[example("PARSE_TIME('9.05 pm', 'h.mm a')" => "CAST('21:05' AS TIME)")]
    fn parse_time(text: &str, pattern: &DatePattern) -> Result<Time, String> {
        pattern.parse_time(text).map(Time)
    }

    /// The older form of `FORMAT_TIMESTAMP`, for milliseconds since 1970.
    #[example("TIMESTAMPTOSTRING(90000, 'HH:mm:ss', '+01:00')" => "'01:01:30'")]
    fn timestamptostring<'a>(millis: i64, pattern: &DatePattern, out: &'a mut String) -> Text<'a> {
        pattern.format(&Moment::instant(millis, Zone::utc()), out)
    }
    fn timestamptostring<'a>(millis: i64, pattern: &DatePattern, zone: &Zone, out: &'a mut String) -> Text<'a> {
        pattern.format(&Moment::instant(millis, zone), out)
    }

    /// The older form of `PARSE_TIMESTAMP`, which gives milliseconds since 1970.
    #[example("STRINGTOTIMESTAMP('00:01:30', 'HH:mm:ss')" => "90000")]
    fn stringtotimestamp(text: &str, pattern: &DatePattern) -> Result<i64, String> {
        pattern.parse_instant(text, Zone::utc())
    }
    fn stringtotimestamp(text: &str, pattern: &DatePattern, zone: &Zone) -> Result<i64, String> {
        pattern.parse_instant(text, zone)
    }

    /// The older form of `FORMAT_DATE`, for days since 1970.
    #[example("DATETOSTRING(31, 'd MMMM')" => "'1 February'")]
    fn datetostring<'a>(days: i32, pattern: &DatePattern, out: &'a mut String) -> Text<'a> {
        pattern.format(&Moment::date(days.into()), out)
    }

    /// The older form of `PARSE_DATE`, which gives days since 1970. It is strict, and drops a
    /// time of day.
    #[example("STRINGTODATE('1970-032', 'yyyy-DDD')" => "31")]
    fn stringtodate(text: &str, pattern: &DatePattern) -> Result<i32, String> {
        pattern.parse_date(text, Strictness::Strict)
    }
}
