//! The narrowest type that holds some numbers, with room for those that a sample does not show.

use millrace_plans::SqlType;

use crate::number::split_plain;

/// A DOUBLE is written with at most this many digits, so a number with more never was one.
const DOUBLE_DIGITS: usize = 17;

/// Beyond this a number is no quantity that anybody keeps exactly.
pub(super) const MAX_DIGITS: usize = 100;

/// What some numbers have in common.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Digits {
    /// The most digits before the point, and after it.
    whole: usize,
    scale: usize,
    /// The fewest digits after a point.
    least_scale: Option<usize>,
    exceeds_bigint: bool,
    exceeds_double: bool,
    /// One has an exponent, or is not finite.
    is_floating: bool,
}

impl Digits {
    /// Those of a number in its plain spelling.
    pub(super) fn of(plain: &str) -> Self {
        let Some((_, whole, fraction)) = split_plain(plain) else {
            return Self { is_floating: true, ..Self::default() };
        };
        let significant = whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0');
        Self {
            whole: whole.len(),
            scale: fraction.len(),
            least_scale: (!fraction.is_empty()).then_some(fraction.len()),
            exceeds_bigint: plain.parse::<i64>().is_err(),
            exceeds_double: whole.len() > DOUBLE_DIGITS - 2 || significant.count() > DOUBLE_DIGITS,
            is_floating: false,
        }
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            least_scale: self.least_scale.into_iter().chain(other.least_scale).min(),
            exceeds_bigint: self.exceeds_bigint || other.exceeds_bigint,
            exceeds_double: self.exceeds_double || other.exceeds_double,
            is_floating: self.is_floating || other.is_floating,
        }
    }

    /// An integer is always a BIGINT: the next record may have a larger one.
    pub(super) fn sql_type(self) -> SqlType {
        let Self { whole, scale, .. } = self;
        // Money is written with a fixed number of places, and a measurement as it comes.
        let is_fixed = self.least_scale == Some(scale) && (2..=9).contains(&scale);
        if self.is_floating || whole + scale > MAX_DIGITS {
            SqlType::Double
        } else if scale == 0 && !self.exceeds_bigint {
            SqlType::Bigint
        } else if is_fixed || self.exceeds_double {
            // SUM keeps its argument's type, so three digits are left for it.
            let needed = whole + scale + 3;
            let precision = [18, 38].into_iter().find(|usual| needed <= *usual).unwrap_or(needed);
            SqlType::Decimal { precision: precision as u32, scale: scale as u32 }
        } else {
            SqlType::Double
        }
    }
}
