//! Time zones by the names that Java's `ZoneId` takes, and by their common abbreviations.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::format::{ZONE_ID_OFFSET, write_offset};
use super::parse::whole_offset;
use crate::declare::Prepare;

/// A region such as `Europe/London`, or a fixed offset.
#[derive(Clone)]
pub(crate) struct Zone {
    id: Cow<'static, str>,
    rules: Rules,
}

#[derive(Clone)]
enum Rules {
    Fixed { seconds: i32 },
    Region(TimeZone),
}

/// Longer than any zone's name.
const MAX_NAME_BYTES: usize = 40;

/// An abbreviation, its full name, and a region that uses it.
#[rustfmt::skip]
const NAMES: &[(&str, &str, &str)] = &[
    ("UTC", "Coordinated Universal Time", "Etc/UTC"),
    ("GMT", "Greenwich Mean Time", "Etc/GMT"),
    ("BST", "British Summer Time", "Europe/London"),
    ("WET", "Western European Standard Time", "Europe/Lisbon"),
    ("WEST", "Western European Summer Time", "Europe/Lisbon"),
    ("CET", "Central European Standard Time", "Europe/Paris"),
    ("CEST", "Central European Summer Time", "Europe/Paris"),
    ("EET", "Eastern European Standard Time", "Europe/Bucharest"),
    ("EEST", "Eastern European Summer Time", "Europe/Bucharest"),
    ("MSK", "Moscow Standard Time", "Europe/Moscow"),
    ("SAST", "South Africa Standard Time", "Africa/Johannesburg"),
    ("IST", "India Standard Time", "Asia/Kolkata"),
    ("HKT", "Hong Kong Standard Time", "Asia/Hong_Kong"),
    ("JST", "Japan Standard Time", "Asia/Tokyo"),
    ("KST", "Korean Standard Time", "Asia/Seoul"),
    ("AWST", "Australian Western Standard Time", "Australia/Perth"),
    ("AEST", "Australian Eastern Standard Time", "Australia/Sydney"),
    ("AEDT", "Australian Eastern Daylight Time", "Australia/Sydney"),
    ("NZST", "New Zealand Standard Time", "Pacific/Auckland"),
    ("NZDT", "New Zealand Daylight Time", "Pacific/Auckland"),
    ("HST", "Hawaii-Aleutian Standard Time", "Pacific/Honolulu"),
    ("AKST", "Alaska Standard Time", "America/Anchorage"),
    ("AKDT", "Alaska Daylight Time", "America/Anchorage"),
    ("PST", "Pacific Standard Time", "America/Los_Angeles"),
    ("PDT", "Pacific Daylight Time", "America/Los_Angeles"),
    ("MST", "Mountain Standard Time", "America/Denver"),
    ("MDT", "Mountain Daylight Time", "America/Denver"),
    ("CST", "Central Standard Time", "America/Chicago"),
    ("CDT", "Central Daylight Time", "America/Chicago"),
    ("EST", "Eastern Standard Time", "America/New_York"),
    ("EDT", "Eastern Daylight Time", "America/New_York"),
    ("AST", "Atlantic Standard Time", "America/Halifax"),
    ("ADT", "Atlantic Daylight Time", "America/Halifax"),
];

impl Prepare for Zone {
    fn prepare(text: &str) -> Result<Self, String> {
        Self::named(text).ok_or_else(|| {
            format!("`{text}` is not a time zone; try a name like `Europe/Oslo`, or `+02:00`")
        })
    }
}

impl Zone {
    /// The zone of the functions that are given none. It is not the machine's, because a plan
    /// must compute the same wherever it runs.
    pub(crate) fn utc() -> &'static Self {
        static UTC: Zone = Zone { id: Cow::Borrowed("UTC"), rules: Rules::Fixed { seconds: 0 } };
        &UTC
    }

    fn named(name: &str) -> Option<Self> {
        let prefix =
            ["UTC", "GMT", "UT", ""].into_iter().find(|prefix| name.starts_with(prefix))?;
        let offset = &name[prefix.len()..];
        let seconds =
            if offset.is_empty() && !prefix.is_empty() { Some(0) } else { whole_offset(offset) };
        if let Some(seconds) = seconds {
            let mut id = prefix.to_owned();
            if seconds != 0 || prefix.is_empty() {
                write_offset(seconds, &ZONE_ID_OFFSET, &mut id);
            }
            return Some(Self { id: id.into(), rules: Rules::Fixed { seconds } });
        }
        let known = NAMES.iter().find(|(short, full, _)| {
            name.eq_ignore_ascii_case(short) || name.eq_ignore_ascii_case(full)
        });
        let region = TimeZone::get(known.map_or(name, |(.., region)| region)).ok()?;
        Some(Self { id: region.iana_name()?.to_owned().into(), rules: Rules::Region(region) })
    }

    /// The zone with the longest name that `text` starts with, and that name's length.
    pub(super) fn at_start_of(text: &str) -> Option<(Self, usize)> {
        let ends_word =
            |&len: &usize| !text.as_bytes().get(len).is_some_and(u8::is_ascii_alphanumeric);
        let mut lengths = (1..=text.len().min(MAX_NAME_BYTES)).rev().filter(ends_word);
        lengths.find_map(|len| Some((Self::named(text.get(..len)?)?, len)))
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    /// The seconds by which the zone is ahead of UTC at an instant.
    #[inline]
    pub(crate) fn offset_at(&self, instant: i64) -> i32 {
        match &self.rules {
            Rules::Fixed { seconds } => *seconds,
            Rules::Region(region) => region.to_offset(nearest_timestamp(instant)).seconds(),
        }
    }

    /// The offset of a wall-clock time. Where the clocks change, it is the one from before.
    pub(crate) fn offset_of_local(&self, local: i64) -> i32 {
        let Rules::Region(region) = &self.rules else { return self.offset_at(local) };
        let wall_clock = TimeZone::UTC.to_datetime(nearest_timestamp(local));
        match region.to_ambiguous_timestamp(wall_clock).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. }
            | AmbiguousOffset::Fold { before: offset, .. } => offset.seconds(),
        }
    }

    /// Appends the zone's name at an instant, and tells whether it has one.
    pub(super) fn write_name(&self, instant: i64, full: bool, out: &mut String) -> bool {
        let mut write = |short: &str, offset: i32| {
            // An abbreviation may have several meanings, which their offsets tell apart.
            let means_this =
                |region| Self::named(region).is_some_and(|zone| zone.offset_at(instant) == offset);
            let known = NAMES
                .iter()
                .find(|&&(name, _, region)| full && name == short && means_this(region));
            out.push_str(known.map_or(short, |(_, name, _)| name));
        };
        match &self.rules {
            Rules::Fixed { seconds } => write(&self.id, *seconds),
            Rules::Region(region) => {
                let info = region.to_offset_info(nearest_timestamp(instant));
                if info.abbreviation().starts_with(['+', '-']) {
                    return false;
                }
                write(info.abbreviation(), info.offset().seconds());
            }
        }
        true
    }
}

/// The zone database ends at the years -9999 and 9999.
fn nearest_timestamp(millis: i64) -> Timestamp {
    Timestamp::from_second(millis.div_euclid(1000)).unwrap_or(if millis < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}
