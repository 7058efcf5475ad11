//! MASK and its kin, which hide a text's content and keep its shape.

use crate::declare::*;
use crate::java::utf16;

scalar_functions! {
    /// Replaces capital letters by `X`, small letters by `x`, digits by `n` and all else by `-`; or
    /// by the first characters of four given texts, of which a NULL leaves that kind unmasked.
    #[example("MASK('Flat 4b')" => "'Xxxx-nx'")]
    #[example("MASK('Flat 4b', '*', '*', '#', NULL)" => "'**** #*'")]
    fn mask(text: &str) -> Result<String, String> { mask(text, Part::AllButLeft, 0, USUAL) }
    fn mask(
        text: &str, upper: Option<&str>, lower: Option<&str>, digit: Option<&str>, other: Option<&str>
    ) -> Result<String, String> {
        mask(text, Part::AllButLeft, 0, [upper, lower, digit, other])
    }

    /// Like `MASK`, for only the first `count` characters.
    #[example("MASK_LEFT('4000-1234', 4)" => "'nnnn-1234'")]
    fn mask_left(text: &str, count: i32) -> Result<String, String> { mask(text, Part::Left, count, USUAL) }
    fn mask_left(
        text: &str, count: i32,
        upper: Option<&str>, lower: Option<&str>, digit: Option<&str>, other: Option<&str>
    ) -> Result<String, String> {
        mask(text, Part::Left, count, [upper, lower, digit, other])
    }

    /// Like `MASK`, for only the last `count` characters.
    #[example("MASK_RIGHT('4000-1234', 2)" => "'4000-12nn'")]
    fn mask_right(text: &str, count: i32) -> Result<String, String> { mask(text, Part::Right, count, USUAL) }
    fn mask_right(
        text: &str, count: i32,
        upper: Option<&str>, lower: Option<&str>, digit: Option<&str>, other: Option<&str>
    ) -> Result<String, String> {
        mask(text, Part::Right, count, [upper, lower, digit, other])
    }

    /// Like `MASK`, for all but the first `count` characters.
    #[example("MASK_KEEP_LEFT('4000-1234', 2)" => "'40nn-nnnn'")]
    fn mask_keep_left(text: &str, count: i32) -> Result<String, String> {
        mask(text, Part::AllButLeft, count, USUAL)
    }
    fn mask_keep_left(
        text: &str, count: i32,
        upper: Option<&str>, lower: Option<&str>, digit: Option<&str>, other: Option<&str>
    ) -> Result<String, String> {
        mask(text, Part::AllButLeft, count, [upper, lower, digit, other])
    }

    /// Like `MASK`, for all but the last `count` characters.
    #[example("MASK_KEEP_RIGHT('4000-1234', 4)" => "'nnnn-1234'")]
    fn mask_keep_right(text: &str, count: i32) -> Result<String, String> {
        mask(text, Part::AllButRight, count, USUAL)
    }
    fn mask_keep_right(
        text: &str, count: i32,
        upper: Option<&str>, lower: Option<&str>, digit: Option<&str>, other: Option<&str>
    ) -> Result<String, String> {
        mask(text, Part::AllButRight, count, [upper, lower, digit, other])
    }
}

/// The masks of capital letters, small letters, digits and other characters.
type Masks<'a> = [Option<&'a str>; 4];

const USUAL: Masks = [Some("X"), Some("x"), Some("n"), Some("-")];

/// The part to mask.
enum Part {
    Left,
    Right,
    AllButLeft,
    AllButRight,
}

fn mask(text: &str, part: Part, count: i32, masks: Masks) -> Result<String, String> {
    let count = usize::try_from(count).map_err(|_| format!("the count {count} is negative"))?;
    if masks.contains(&Some("")) {
        return Err("a mask is empty".into());
    }
    let [upper, lower, digit, other] = masks.map(|mask| mask?.chars().next());
    let units = utf16::len(text);
    let hidden = match part {
        Part::Left => 0..count,
        Part::Right => units.saturating_sub(count)..units,
        Part::AllButLeft => count..units,
        Part::AllButRight => 0..units.saturating_sub(count),
    };
    let mut position = 0;
    let masked = text.chars().map(|c| {
        let mask = match c {
            _ if !hidden.contains(&position) => None,
            _ if c.is_uppercase() => upper,
            _ if c.is_lowercase() => lower,
            _ if c.is_numeric() => digit,
            _ => other,
        };
        position += c.len_utf16();
        mask.unwrap_or(c)
    });
    Ok(masked.collect())
}
