//! The precision and scale of exact numbers.

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use millrace_columns::NARROW_DECIMAL_DIGITS;
use millrace_plans::{MAX_DECIMAL_PRECISION, SqlType};

/// The digits of a DECIMAL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub precision: u32,
    pub scale: u32,
}

impl Shape {
    /// The shape of a DECIMAL, or the one that an integer takes in decimal arithmetic.
    pub(crate) fn of(ty: &SqlType) -> Self {
        match *ty {
            SqlType::Decimal { precision, scale } => Self { precision, scale },
            SqlType::Integer => Self { precision: 10, scale: 0 },
            _ => Self { precision: 19, scale: 0 },
        }
    }

    /// The digits before the point.
    pub(crate) fn whole(self) -> u32 {
        self.precision.saturating_sub(self.scale)
    }

    /// True if a column holds it as an `i128`.
    pub(crate) fn is_narrow(self) -> bool {
        self.precision <= NARROW_DECIMAL_DIGITS
    }

    /// The least shape that holds every value of both.
    pub(crate) fn union(self, other: Self) -> Self {
        let scale = self.scale.max(other.scale);
        Self { precision: self.whole().max(other.whole()) + scale, scale }
    }

    /// The DECIMAL of this shape, unless it has too many digits.
    pub(crate) fn to_type(self) -> Option<SqlType> {
        let Self { precision, scale } = self;
        (precision <= MAX_DECIMAL_PRECISION)
            .then_some(SqlType::Decimal { precision: precision.max(1), scale })
    }
}

/// Rounds half away from zero to the shape's scale, and fails if the whole part does not fit.
pub(crate) fn fit(number: &BigDecimal, shape: Shape) -> Result<BigDecimal, String> {
    let whole_digits = |number: &BigDecimal| {
        (number.digits() as i64).saturating_sub(number.fractional_digit_count())
    };
    pay_for([number], shape)?;
    let scale = i64::from(shape.scale);
    // These two tests come first so that an exponent such as 1e999999999 is never expanded.
    if number.is_zero() || whole_digits(number) < -scale {
        return Ok(BigDecimal::new(0.into(), scale));
    }
    let fits = |number: &BigDecimal| whole_digits(number) <= i64::from(shape.whole());
    (fits(number).then(|| number.with_scale_round(scale, RoundingMode::HalfUp)))
        .filter(|rounded| rounded.is_zero() || fits(rounded))
        .ok_or_else(|| overflow(number, shape))
}

/// The room that the digits take.
pub(crate) fn bytes(number: &BigDecimal) -> usize {
    number.as_bigint_and_scale().0.bits() as usize / 8
}

/// Spends what it takes to make a result of this shape from `numbers`. That grows with the square
/// of their digits, and is nothing for the decimals of everyday use.
pub(crate) fn pay_for<const N: usize>(
    numbers: [&BigDecimal; N],
    shape: Shape,
) -> Result<(), String> {
    let length = numbers.map(bytes).iter().sum::<usize>() + shape.scale as usize / 2;
    match length.saturating_mul(length) >> 12 {
        0 => Ok(()),
        steps => crate::budget::spend(steps),
    }
}

pub(crate) fn overflow(number: impl std::fmt::Display, shape: Shape) -> String {
    format!("{number} does not fit in DECIMAL({}, {})", shape.precision, shape.scale)
}

/// Ten to a power of at most 38.
pub(crate) fn power_of_ten(exponent: u32) -> i128 {
    10i128.pow(exponent)
}

/// The quotient, rounded half away from zero.
#[inline]
pub(crate) fn divide_rounding(dividend: i128, divisor: i128) -> i128 {
    // Most values are small, and 64-bit division is several times faster.
    let (a, b) = (dividend.unsigned_abs(), divisor.unsigned_abs());
    let quotient = match (u64::try_from(a), u64::try_from(b)) {
        (Ok(a), Ok(b)) => u128::from(a / b),
        _ => a / b,
    };
    let remainder = a - quotient * b;
    let rounded = (quotient + u128::from(remainder >= b - remainder)) as i128;
    if (dividend < 0) == (divisor < 0) { rounded } else { rounded.wrapping_neg() }
}
