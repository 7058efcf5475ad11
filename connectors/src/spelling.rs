//! The ways in which people and spreadsheets write numbers, dates and truth values in files.
//!
//! Each is turned into the plain spelling that a topic would hold. Some can be read two ways
//! (`1,234`, `01/02/2024`): those are settled by the rest of the file, or refused.

use std::borrow::Cow;

use millrace_plans::SqlType;

use crate::scalar::excerpt;
use crate::{number, temporal};

/// What is known of one file's conventions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Spelling {
    /// The character between a number's whole part and its fraction.
    pub decimal_mark: Option<char>,
    /// Whether `01/02/2024` starts with the day.
    pub day_first: Option<bool>,
}

impl Spelling {
    /// The conventions on which all of `samples` that show one agree.
    pub(crate) fn learn<'a>(samples: impl IntoIterator<Item = (&'a str, &'a SqlType)>) -> Self {
        fn agreed<T: Copy + PartialEq>(votes: &[T]) -> Option<T> {
            votes.first().copied().filter(|first| votes.iter().all(|vote| vote == first))
        }
        let (mut marks, mut orders) = (Vec::new(), Vec::new());
        for (text, ty) in samples {
            match ty {
                SqlType::Date | SqlType::Timestamp => orders.extend(temporal::is_day_first(text)),
                _ if ty.is_numeric() => marks.extend(evident_mark(text.trim())),
                _ => {}
            }
        }
        Self { decimal_mark: agreed(&marks), day_first: agreed(&orders) }
    }

    /// The integer of a date or a time, if `ty` is one and `text` spells it out.
    #[inline]
    pub(crate) fn moment(self, text: &str, ty: &SqlType) -> Result<Option<i64>, String> {
        match ty {
            SqlType::Date | SqlType::Time | SqlType::Timestamp => {
                temporal::parse(text, ty, self.day_first)
            }
            _ => Ok(None),
        }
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

/// True for the ways in which database exports write a NULL that is not a string.
pub(crate) fn is_null(text: &str) -> bool {
    ["", "null", "\\N"].iter().any(|word| text.trim().eq_ignore_ascii_case(word))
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
