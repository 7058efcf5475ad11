//! The ways in which people and spreadsheets write numbers, dates and truth values in files.
//!
//! Each is turned into the plain spelling that a topic would hold. Some can be read two ways
//! (`1,234`, `01/02/2024`): those are settled by the rest of the file, or refused.

use std::borrow::Cow;
use std::ops::Range;

use millrace_plans::SqlType;

use crate::scalar::excerpt;
use crate::{number, temporal};

/// The years 1970 to 2099, as spreadsheets count days.
const SERIALS: Range<i64> = 25_569..73_051;
/// The years 2001 to 2286 in seconds. In milliseconds they are all early in 1970.
const SECONDS: Range<i64> = 1_000_000_000..10_000_000_000;
/// The start of the year 10000, from which our own files have a number for a DATE.
const FIRST_DAY_WITHOUT_TEXT: i64 = 2_932_897;

/// What is known of one file's conventions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Spelling {
    /// The character between a number's whole part and its fraction.
    pub decimal_mark: Option<char>,
    /// Whether `01/02/2024` starts with the day.
    pub day_first: Option<bool>,
    /// Some TIMESTAMP is a small number that can only be milliseconds, as in data made for a test.
    pub counts_from_zero: bool,
}

impl Spelling {
    /// The conventions on which all of `samples` that show one agree.
    pub(crate) fn learn<'a>(samples: impl IntoIterator<Item = (&'a str, &'a SqlType)>) -> Self {
        fn agreed<T: Copy + PartialEq>(votes: &[T]) -> Option<T> {
            votes.first().copied().filter(|first| votes.iter().all(|vote| vote == first))
        }
        let (mut marks, mut orders, mut counts_from_zero) = (Vec::new(), Vec::new(), false);
        for (text, ty) in samples {
            counts_from_zero |= *ty == SqlType::Timestamp
                && text.trim().parse().is_ok_and(|n| n < SECONDS.start && !SERIALS.contains(&n));
            match ty {
                SqlType::Date | SqlType::Timestamp => orders.extend(temporal::is_day_first(text)),
                _ if ty.is_numeric() => marks.extend(evident_mark(text.trim())),
                _ => {}
            }
        }
        Self { decimal_mark: agreed(&marks), day_first: agreed(&orders), counts_from_zero }
    }

    /// The integer of a date or a time, if `ty` is one and `text` spells it out.
    #[inline]
    pub(crate) fn moment(self, text: &str, ty: &SqlType) -> Result<Option<i64>, String> {
        match ty {
            SqlType::Date | SqlType::Time | SqlType::Timestamp => {
                match temporal::parse(text, ty, self.day_first)? {
                    None => self.check_count(text, ty).map(|()| None),
                    moment => Ok(moment),
                }
            }
            _ => Ok(None),
        }
    }

    /// Refuses a number that a topic would count from 1970, if a file may well mean another count.
    fn check_count(self, text: &str, ty: &SqlType) -> Result<(), String> {
        const SERIAL: &str = "it may be a spreadsheet's serial date";
        let whole = text.split_once(['.', ',']).map_or(text, |(whole, _)| whole);
        let (doubt, fix) = match (ty, whole.parse()) {
            (SqlType::Date, Ok(0..FIRST_DAY_WITHOUT_TEXT)) => (
                SERIAL,
                "write it as YYYY-MM-DD, or read days since 1970 as an INTEGER with FROM_DAYS",
            ),
            (SqlType::Timestamp, Ok(_)) if self.counts_from_zero => return Ok(()),
            (SqlType::Timestamp, Ok(count)) if SERIALS.contains(&count) => {
                (SERIAL, "write it as YYYY-MM-DD hh:mm:ss")
            }
            (SqlType::Timestamp, Ok(count)) if SECONDS.contains(&count) => (
                "it may count seconds and not milliseconds",
                "read seconds as a BIGINT with FROM_UNIXTIME(n * 1000)",
            ),
            _ => return Ok(()),
        };
        Err(format!("{} is ambiguous: {doubt}; {fix}", excerpt(text)))
    }

    /// `text` without its thousands separators, if it would otherwise pass for a plain number and
    /// be misread: `1.234` among decimal commas.
    #[inline]
    pub(crate) fn ungrouped<'a>(self, text: &'a str, ty: &SqlType) -> Cow<'a, str> {
        let grouped = self.decimal_mark == Some(',') && ty.is_numeric() && is_grouped(text, '.');
        if grouped { text.replace('.', "").into() } else { text.into() }
    }

    /// The plain spelling of `text`, or `None` if it is no value of type `ty`.
    pub(crate) fn respell(self, text: &str, ty: &SqlType) -> Result<Option<String>, String> {
        let text = text.trim();
        Ok(match ty {
            SqlType::Boolean => match text.to_ascii_lowercase().as_str() {
                "true" | "t" | "yes" | "y" | "1" => Some("true".to_owned()),
                "false" | "f" | "no" | "n" | "0" => Some("false".to_owned()),
                _ => None,
            },
            SqlType::Integer | SqlType::Bigint => self.number(text)?.and_then(|plain| {
                let number = number::parse_decimal(&plain).ok()?;
                // A spreadsheet's `1.23457E+12` has lost digits that no reader can bring back.
                let exact = number.is_integer() && number.fractional_digit_count() >= 0;
                exact.then(|| number.with_scale(0).to_plain_string())
            }),
            SqlType::Double => match text.to_ascii_lowercase().as_str() {
                "nan" | "inf" | "-inf" | "infinity" | "-infinity" => {
                    text.parse().ok().map(number::java_double)
                }
                _ => self.number(text)?,
            },
            SqlType::Decimal { .. } => self.number(text)?,
            _ => Some(text.to_owned()),
        })
    }

    /// The plain spelling of the number that a numeric column reads `text` as, if it reads one.
    pub(crate) fn plain_number(self, text: &str) -> Result<Option<String>, String> {
        let ungrouped = self.ungrouped(text, &SqlType::Double);
        match number::parse_decimal(&ungrouped) {
            Ok(_) => Ok(Some(ungrouped.into_owned())),
            Err(_) => self.number(text),
        }
    }

    fn number(self, text: &str) -> Result<Option<String>, String> {
        let text = text.replace('\u{2212}', "-");
        let mark = match evident_mark(&text).or(self.decimal_mark) {
            Some(mark) => mark,
            None if is_grouped(&text, ',') => {
                return Err(format!(
                    "{} is ambiguous: its comma may group thousands or start a fraction; \
                     save numbers without separators and with a decimal point",
                    excerpt(&text)
                ));
            }
            None => '.',
        };
        let (whole, fraction) = text.split_once(mark).unwrap_or((&text, ""));
        let separator = whole.chars().find(|c| ",.' \u{a0}\u{202f}\u{2019}".contains(*c));
        let whole = match separator {
            Some(separator) if is_grouped(whole, separator) => whole.replace(separator, ""),
            _ => whole.to_owned(),
        };
        let plain = if fraction.is_empty() { whole } else { format!("{whole}.{fraction}") };
        Ok(number::parse_decimal(&plain).is_ok().then_some(plain))
    }
}

/// True for the ways in which databases, R and spreadsheets write a NULL that is not a string.
pub(crate) fn is_null(text: &str) -> bool {
    ["", "null", "\\N", "na", "n/a", "#n/a"]
        .iter()
        .any(|word| text.trim().eq_ignore_ascii_case(word))
}

/// The decimal mark, if `text` is a number that can be read in only one way.
fn evident_mark(text: &str) -> Option<char> {
    let last = text.chars().rfind(|c| matches!(c, '.' | ','))?;
    let other = if last == '.' { ',' } else { '.' };
    match (text.matches(last).count(), is_grouped(text, last)) {
        (1, true) => None,
        (1, false) => text.ends_with(|c: char| c.is_ascii_digit()).then_some(last),
        (_, grouped) => grouped.then_some(other),
    }
}

/// True for digits in groups of three, such as `-12,345`.
fn is_grouped(text: &str, separator: char) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let Some((first, rest)) = unsigned.split_once(separator) else { return false };
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && is_digits(first)
        && rest.split(separator).all(|group| group.len() == 3 && is_digits(group))
}
