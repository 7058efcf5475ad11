//! Reads the fields of a text by a pattern. Case is ignored.

use super::format::ZONE_ID_OFFSET;
use super::{DatePattern, Field, Item, NameStyle, Number, OffsetStyle, Sign, Zone};

/// The fields that a text gave, before they are checked and combined.
#[derive(Clone, Default)]
pub(super) struct Parsed {
    fields: [Option<i64>; Field::COUNT],
    pub offset_seconds: Option<i32>,
    pub zone: Option<Zone>,
    strictness: Strictness,
}

/// How closely a text must follow its pattern.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Strictness {
    #[default]
    Strict,
    /// Numbers may have any width, names may be short or full, and more text may follow.
    Lenient,
}

impl Parsed {
    pub(super) fn get(&self, field: Field) -> Option<i64> {
        self.fields[field as usize]
    }

    pub(super) fn has_date(&self) -> bool {
        self.fields[..Field::AmPm as usize].iter().any(Option::is_some)
    }

    /// A field may be given twice, but not with two values.
    fn set(&mut self, field: Field, value: i64) -> Option<()> {
        (*self.fields[field as usize].get_or_insert(value) == value).then_some(())
    }
}

impl DatePattern {
    /// Reads `text`, and gives what `resolve` makes of its fields.
    pub(super) fn parse<R>(
        &self,
        text: &str,
        strictness: Strictness,
        resolve: impl FnOnce(&Parsed) -> Result<R, &'static str>,
    ) -> Result<R, String> {
        let (mut parsed, mut rest) = (Parsed { strictness, ..Parsed::default() }, Text(text));
        let outcome = match rest.items(&self.items, &mut parsed) {
            Some(()) if rest.0.is_empty() || strictness == Strictness::Lenient => {
                resolve(&parsed).map_err(String::from)
            }
            _ if rest.0.is_empty() => Err("it ends too early".into()),
            _ => Err(format!("`{}` is unexpected", rest.0)),
        };
        outcome.map_err(|cause| format!("`{text}` does not fit `{}`: {cause}", self.source))
    }
}

/// The offset in seconds that all of `text` spells: `+2`, `+02`, `-0330` or `+05:30`.
pub(super) fn whole_offset(text: &str) -> Option<i32> {
    if text.len() == 2 {
        return Text(text).short_offset();
    }
    let style = OffsetStyle { colons: text.contains(':'), min_parts: 1, ..ZONE_ID_OFFSET };
    let mut rest = Text(text);
    rest.offset(&style).filter(|_| rest.0.is_empty())
}

const MAX_OFFSET_SECONDS: i64 = 18 * 3600;

/// The unread part of a text.
#[derive(Clone, Copy)]
struct Text<'a>(&'a str);

impl Text<'_> {
    fn items(&mut self, items: &[Item], parsed: &mut Parsed) -> Option<()> {
        items.iter().try_for_each(|item| self.item(item, parsed))
    }

    fn item(&mut self, item: &Item, parsed: &mut Parsed) -> Option<()> {
        let is_lenient = parsed.strictness == Strictness::Lenient;
        match item {
            Item::Literal(text) => self.eat(text)?,
            Item::Number(number @ Number { reserved_digits: 0, .. }) if is_lenient => {
                parsed.set(number.field, self.digits(self.count_digits(usize::MAX).max(1))?)?;
            }
            Item::Number(number) => parsed.set(number.field, self.number(number)?)?,
            Item::ShortYear(field) => parsed.set(*field, 2000 + self.digits(2)?)?,
            Item::Fraction(digits) => {
                parsed.set(Field::Nano, self.digits(*digits)? * 10_i64.pow(9 - *digits as u32))?;
            }
            Item::Name(field, style) => {
                let styles =
                    if is_lenient { &[NameStyle::Full, NameStyle::Short][..] } else { &[*style] };
                parsed.set(*field, styles.iter().find_map(|&style| self.name(*field, style))?)?;
            }
            Item::Offset(style) => parsed.offset_seconds = Some(self.offset(style)?),
            Item::GmtOffset { full } => {
                self.eat("GMT")?;
                parsed.offset_seconds = Some(match (self.0.starts_with(['+', '-']), full) {
                    (false, _) => 0,
                    (true, true) => self.offset(&ZONE_ID_OFFSET)?,
                    (true, false) => self.short_offset()?,
                });
            }
            Item::ZoneId | Item::ZoneName { .. } => {
                let (zone, len) = Zone::at_start_of(self.0)?;
                (parsed.zone, self.0) = (Some(zone), &self.0[len..]);
            }
            Item::Optional(section) => {
                let (mut rest, mut extended) = (*self, parsed.clone());
                if rest.items(section, &mut extended).is_some() {
                    (*self, *parsed) = (rest, extended);
                }
            }
            Item::Padded(width, item) => {
                let (padded, rest) = self.0.split_at_checked(*width)?;
                let mut content = Text(padded.trim_start_matches(' '));
                content.item(item, parsed).filter(|()| content.0.is_empty())?;
                self.0 = rest;
            }
        }
        Some(())
    }

    fn eat(&mut self, expected: &str) -> Option<()> {
        let (start, rest) = self.0.split_at_checked(expected.len())?;
        start.eq_ignore_ascii_case(expected).then(|| self.0 = rest)
    }

    fn name(&mut self, field: Field, style: NameStyle) -> Option<i64> {
        let (first, mut names) = field.names(style);
        Some(first + names.position(|name| self.eat(name).is_some())? as i64)
    }

    fn sign(&mut self) -> Option<i64> {
        self.eat("+").map(|()| 1).or_else(|| self.eat("-").map(|()| -1))
    }

    fn count_digits(&self, most: usize) -> usize {
        self.0.bytes().take(most).take_while(u8::is_ascii_digit).count()
    }

    /// Exactly `count` digits.
    fn digits(&mut self, count: usize) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(count)?;
        let value = digits.bytes().try_fold(0_i64, |value, byte| {
            value.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
        })?;
        self.0 = rest;
        Some(value)
    }

    fn number(&mut self, number: &Number) -> Option<i64> {
        let sign = if number.sign == Sign::Never { None } else { self.sign() };
        let available = self.count_digits(number.max_digits + number.reserved_digits);
        let count = available.saturating_sub(number.reserved_digits).max(number.min_digits);
        let needs_plus = number.sign == Sign::IfNegativeOrWide && count > number.min_digits;
        if sign != Some(-1) && sign.is_some() != needs_plus {
            return None;
        }
        Some(self.digits(count)? * sign.unwrap_or(1))
    }

    fn offset(&mut self, style: &OffsetStyle) -> Option<i32> {
        let mut rest = *self;
        let offset = rest.sign().and_then(|sign| {
            let hours = rest.digits(2)?;
            rest.offset_after_hours(sign, hours, style)
        });
        match offset {
            Some(_) => *self = rest,
            None => self.eat(style.zero)?,
        }
        offset.or(Some(0))
    }

    /// An offset whose hour may have one digit.
    fn short_offset(&mut self) -> Option<i32> {
        let sign = self.sign()?;
        let hours = self.digits(self.count_digits(2).max(1))?;
        self.offset_after_hours(sign, hours, &OffsetStyle { min_parts: 1, ..ZONE_ID_OFFSET })
    }

    fn offset_after_hours(&mut self, sign: i64, hours: i64, style: &OffsetStyle) -> Option<i32> {
        let mut seconds = hours * 3600;
        for (index, unit) in (1..style.max_parts).zip([60, 1]) {
            let mut rest = *self;
            let separator = rest.eat(if style.colons { ":" } else { "" });
            match separator.and_then(|()| rest.digits(2)).filter(|&part| part < 60) {
                Some(part) => (seconds, *self) = (seconds + part * unit, rest),
                None if index < style.min_parts => return None,
                None => break,
            }
        }
        (seconds <= MAX_OFFSET_SECONDS).then_some((sign * seconds) as i32)
    }
}
