//! Compiles the letters of a date pattern.

use std::iter::{Peekable, from_fn};
use std::str::Chars;

use super::{Field, Item, NameStyle, Number, OffsetStyle, Sign};

const MAX_DIGITS: usize = 19;
const MAX_SECTION_DEPTH: usize = 32;

type Letters<'a> = Peekable<Chars<'a>>;

pub(super) fn compile(pattern: &str) -> Result<Vec<Item>, String> {
    section(&mut pattern.chars().peekable(), 0)
}

/// The items up to the `]` that closes an optional section, or to the end.
fn section(rest: &mut Letters, depth: usize) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    while let Some(next) = rest.next() {
        let item = match next {
            '[' if depth == MAX_SECTION_DEPTH => return Err("its sections nest too deeply".into()),
            '[' => Item::Optional(section(rest, depth + 1)?),
            ']' if depth == 0 => return Err("a `]` has no `[`".into()),
            ']' => break,
            '{' | '}' | '#' => return Err(format!("`{next}` must be in single quotes")),
            '\'' => Item::Literal(quoted(rest)?),
            'p' => {
                let width = run_length('p', rest);
                let letter = rest.next().ok_or("`p` must come before a field")?;
                Item::Padded(width, Box::new(field(letter, run_length(letter, rest))?))
            }
            letter if letter.is_ascii_alphabetic() => field(letter, run_length(letter, rest))?,
            other => Item::Literal(other.into()),
        };
        items.push(item);
    }
    reserve_adjacent_digits(&mut items);
    Ok(items)
}

fn run_length(letter: char, rest: &mut Letters) -> usize {
    1 + from_fn(|| rest.next_if_eq(&letter)).count()
}

/// The text after an opening quote. Two quotes stand for one, inside quotes or not.
fn quoted(rest: &mut Letters) -> Result<String, String> {
    let mut text = String::new();
    loop {
        match rest.next().ok_or("a quote is not closed")? {
            '\'' if rest.next_if_eq(&'\'').is_none() => break,
            other => text.push(other),
        }
    }
    Ok(if text.is_empty() { "'".into() } else { text })
}

fn field(letter: char, count: usize) -> Result<Item, String> {
    let number = |field, max_digits, sign| {
        Item::Number(Number { field, min_digits: count, max_digits, sign, reserved_digits: 0 })
    };
    let small = |field| match count {
        1 => number(field, MAX_DIGITS, Sign::IfNegative),
        _ => number(field, count, Sign::Never),
    };
    let name = |field| match count {
        ..=3 => Item::Name(field, NameStyle::Short),
        4 => Item::Name(field, NameStyle::Full),
        _ => Item::Name(field, NameStyle::Narrow),
    };
    let year = |field| match count {
        2 => Item::ShortYear(field),
        1 | 3 => number(field, MAX_DIGITS, Sign::IfNegative),
        _ => number(field, MAX_DIGITS, Sign::IfNegativeOrWide),
    };
    Ok(match (letter, count) {
        ('G', ..=5) => name(Field::Era),
        ('u', ..=MAX_DIGITS) => year(Field::Year),
        ('y', ..=MAX_DIGITS) => year(Field::YearOfEra),
        ('Y', ..=MAX_DIGITS) => year(Field::WeekYear),
        ('Q' | 'q', ..=2) => small(Field::Quarter),
        ('Q' | 'q', ..=5) => name(Field::Quarter),
        ('M' | 'L', ..=2) => small(Field::Month),
        ('M' | 'L', ..=5) => name(Field::Month),
        ('w', ..=2) => number(Field::WeekOfYear, 2, Sign::Never),
        ('W', 1) => number(Field::WeekOfMonth, 1, Sign::Never),
        ('F', 1) => small(Field::AlignedDayOfWeek),
        ('D', 1) => small(Field::DayOfYear),
        ('D', ..=3) => number(Field::DayOfYear, 3, Sign::Never),
        ('d', ..=2) => small(Field::DayOfMonth),
        ('g', ..=MAX_DIGITS) => number(Field::ModifiedJulianDay, MAX_DIGITS, Sign::IfNegative),
        ('e', ..=2) | ('c', 1) => number(Field::DayOfWeek, count, Sign::Never),
        ('E' | 'e', ..=5) | ('c', 3..=5) => name(Field::DayOfWeek),
        ('a', 1) => name(Field::AmPm),
        ('H', ..=2) => small(Field::Hour),
        ('k', ..=2) => small(Field::ClockHour),
        ('K', ..=2) => small(Field::HourOfAmPm),
        ('h', ..=2) => small(Field::ClockHourOfAmPm),
        ('m', ..=2) => small(Field::Minute),
        ('s', ..=2) => small(Field::Second),
        ('S', ..=9) => Item::Fraction(count),
        ('A', ..=MAX_DIGITS) => number(Field::MilliOfDay, MAX_DIGITS, Sign::Never),
        ('N', ..=MAX_DIGITS) => number(Field::NanoOfDay, MAX_DIGITS, Sign::Never),
        ('n', ..=MAX_DIGITS) => number(Field::Nano, MAX_DIGITS, Sign::Never),
        ('V', 2) => Item::ZoneId,
        ('z', ..=4) => Item::ZoneName { full: count == 4 },
        ('O', 1 | 4) | ('Z', 4) => Item::GmtOffset { full: count == 4 },
        ('X', ..=5) | ('Z', 5) => offset(count, "Z"),
        ('x', 1) => offset(1, "+00"),
        ('x', 2 | 4) => offset(count, "+0000"),
        ('x', 3 | 5) => offset(count, "+00:00"),
        ('Z', ..=3) => offset(2, "+0000"),
        ('B' | 'v', _) => return Err(format!("the letter `{letter}` is not supported")),
        _ => {
            let letters = letter.to_string().repeat(count);
            return Err(format!("`{letters}` is no field; put plain text in single quotes"));
        }
    })
}

/// The offset that `count` letters `X` stand for.
fn offset(count: usize, zero: &'static str) -> Item {
    let (min_parts, max_parts) = (count.min(2), if count < 4 { 2 } else { 3 });
    Item::Offset(OffsetStyle { zero, colons: matches!(count, 3 | 5), min_parts, max_parts })
}

fn reserve_adjacent_digits(items: &mut [Item]) {
    let mut following = 0;
    for item in items.iter_mut().rev() {
        following = match item {
            Item::Number(number) => {
                number.reserved_digits = following;
                let is_fixed = number.min_digits == number.max_digits;
                if is_fixed { following + number.min_digits } else { 0 }
            }
            Item::ShortYear(_) => following + 2,
            Item::Fraction(digits) => following + *digits,
            _ => 0,
        };
    }
}
