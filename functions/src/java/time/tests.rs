//! The expected texts and times are what Java 17 gives.

use super::*;

/// Friday, 2024-05-17T21:05:09.042Z.
const INSTANT: i64 = 1_715_979_909_042;

fn format(pattern: &str, instant: i64, zone: &str) -> String {
    let (pattern, zone) = (DatePattern::prepare(pattern).unwrap(), Zone::prepare(zone).unwrap());
    pattern.format(&Moment::instant(instant, &zone), &mut String::new()).unwrap().to_owned()
}

/// The instant that `text` spells, in a standard form.
fn parse(pattern: &str, text: &str) -> Option<String> {
    let instant = DatePattern::prepare(pattern).unwrap().parse_instant(text, Zone::utc()).ok()?;
    Some(format("uuuu-MM-dd HH:mm:ss.SSS", instant, "UTC"))
}

#[test]
fn each_letter_is_written_as_in_java() {
    for (pattern, zone, expected) in [
        ("G y yy yyyyy Q QQQ D", "UTC", "AD 2024 24 02024 2 Q2 138"),
        ("M MM MMM MMMM MMMMM E EEEE e w W", "UTC", "5 05 May May M Fri Friday 6 20 3"),
        ("h K k a S SSS SSSSSS n A", "UTC", "9 9 21 PM 0 042 042000 42000000 75909042"),
        ("X x Z ZZZZ ZZZZZ VV z", "UTC", "Z +00 +0000 GMT Z UTC UTC"),
        ("d HH X XX XXX O z", "Asia/Kolkata", "18 02 +0530 +0530 +05:30 GMT+5:30 IST"),
        ("X OOOO zzzz", "America/Denver", "-06 GMT-06:00 Mountain Daylight Time"),
        ("VV z", "UTC+2", "UTC+02:00 UTC+02:00"),
        ("h 'o''clock' '' [pppH]", "Z", "9 o'clock '  21"),
    ] {
        assert_eq!(format(pattern, INSTANT, zone), expected);
    }
}

#[test]
fn the_last_days_of_december_may_be_in_next_years_first_week() {
    assert_eq!(format("yyyy-MM-dd YYYY-ww", 1_735_516_800_000, "UTC"), "2024-12-30 2025-01");
}

#[test]
fn every_timestamp_can_be_written() {
    assert_eq!(format("uuuu-MM-dd", i64::MAX, "Europe/Oslo"), "+292278994-08-17");
    assert_eq!(format("uuuu yyyy G", i64::MIN, "UTC"), "-292275055 +292275056 BC");
}

#[test]
fn a_missing_field_fails_unless_its_section_is_optional() {
    let write = |pattern| {
        let pattern = DatePattern::prepare(pattern).unwrap();
        pattern.format(&Moment::date(0), &mut String::new()).map(str::to_owned)
    };
    assert_eq!(write("yyyy[ HH:mm]").unwrap(), "1970");
    assert!(write("yyyy HH:mm").is_err());
}

#[test]
fn texts_are_read_as_in_java() {
    for (pattern, text, expected) in [
        ("yyyyMMddHHmmssSSS", "20240517210509042", "2024-05-17 21:05:09.042"),
        ("d MMMM yy h a", "7 SEPTEMBER 99 12 am", "2099-09-07 00:00:00.000"),
        ("yyyy-MM-dd", "2023-02-31", "2023-02-28 00:00:00.000"),
        ("yyyy-MM-dd HH:mm", "2023-12-31 24:00", "2024-01-01 00:00:00.000"),
        ("yyyy-MM-dd['T'HH:mm[:ss]][XXX]", "2024-05-17T01:00+05:30", "2024-05-16 19:30:00.000"),
        ("yyyy-MM-dd HH z", "2024-07-01 12 PDT", "2024-07-01 19:00:00.000"),
        ("yyyy-MM-dd HH'['VV']'", "2024-01-01 12[Europe/Oslo]", "2024-01-01 11:00:00.000"),
        ("yyyy-MM-dd HH:mm VV", "2024-03-31 02:30 Europe/Oslo", "2024-03-31 01:30:00.000"),
        ("yyyy-MM-dd HH:mm VV", "2024-10-27 02:30 Europe/Oslo", "2024-10-27 00:30:00.000"),
        ("YYYY-ww-e", "2025-01-2", "2024-12-30 00:00:00.000"),
    ] {
        assert_eq!(parse(pattern, text).as_deref(), Some(expected), "{text}");
    }
}

#[test]
fn texts_that_java_refuses_are_refused() {
    for (pattern, text) in [
        ("yyyy-MM-dd", "2024-5-17"),
        ("yyyy-MM-dd", "2024-13-01"),
        ("yyyy-MM-dd", "2024-05-17 "),
        ("yyyy-MM-dd", "2024-05-é"),
        ("yyyy", "12024"),
        ("y", "99999999999999999999"),
        ("yyyy-DDD", "2023-366"),
        ("EEE yyyy-MM-dd", "Mon 2024-05-17"),
        ("HH:mm", "24:01"),
        ("HH a", "09 PM"),
        ("ss.SSS", "01.5"),
    ] {
        assert_eq!(parse(pattern, text), None, "{text}");
    }
}

#[test]
fn bad_patterns_and_zones_are_refused() {
    for pattern in ["yyyy-MM-ddTHH", "ddd", "'open", "]", "#", "p", &"[".repeat(100_000)] {
        assert!(DatePattern::prepare(pattern).is_err());
    }
    for zone in ["", "Mars/Olympus", "+19:00", "../UTC", "é"] {
        assert!(Zone::prepare(zone).is_err(), "{zone}");
    }
}

#[test]
fn a_lenient_date_takes_other_widths_and_trailing_text() {
    let read = |pattern, text, strictness| {
        DatePattern::prepare(pattern).unwrap().parse_date(text, strictness).ok()
    };
    for (pattern, text) in
        [("yyyy-MM-dd", "1970-2-1"), ("yyyyMMdd", "19700201 am"), ("MMM yyyy", "February 1970")]
    {
        assert_eq!(read(pattern, text, Strictness::Lenient), Some(31), "{text}");
        assert_eq!(read(pattern, text, Strictness::Strict), None, "{text}");
    }
    assert_eq!(read("yyyy-MM-dd HH", "1970-02-01 09", Strictness::Lenient), None);
}
