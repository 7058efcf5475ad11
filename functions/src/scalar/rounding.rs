//! ROUND, TRUNC, FLOOR and CEIL.

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use millrace_plans::SqlType;

use crate::decimal::Shape;
use crate::declare::*;

scalar_functions! {
    /// The greatest whole number that is not above the value, in the argument's type.
    #[example("FLOOR(-1.5)" => "-2.0")]
    #[infallible]
    fn floor(value: i32) -> i32 { value }
    #[infallible]
    fn floor(value: i64) -> i64 { value }
    fn floor(value: BigDecimal) -> BigDecimal { value.with_scale_round(0, RoundingMode::Floor) }
    #[infallible]
    fn floor(value: f64) -> f64 { value.floor() }

    /// The least whole number that is not below the value, in the argument's type.
    #[example("CEIL(2.1E0)" => "3E0")]
    #[alias("CEILING")]
    #[infallible]
    fn ceil(value: i32) -> i32 { value }
    #[alias("CEILING")]
    #[infallible]
    fn ceil(value: i64) -> i64 { value }
    #[alias("CEILING")]
    fn ceil(value: BigDecimal) -> BigDecimal { value.with_scale_round(0, RoundingMode::Ceiling) }
    #[alias("CEILING")]
    #[infallible]
    fn ceil(value: f64) -> f64 { value.ceil() }

    /// Rounds to `places` digits after the point, or before it if `places` is negative. Halves go
    /// up, towards positive infinity. A DECIMAL gains no digits before the point, so rounding 9.5
    /// as a DECIMAL(2, 1) fails.
    #[example("ROUND(-2.5E0)" => "-2")]
    #[example("ROUND(1.005E0, 2)" => "1.01E0")]
    #[example("ROUND(1250.75, -2)" => "1300.00")]
    #[infallible]
    fn round(value: i64) -> i64 { value }
    #[returns(whole_part)]
    fn round(value: BigDecimal) -> BigDecimal { Rounding::HalfUp.decimal(&value, 0) }
    #[infallible]
    fn round(value: f64) -> i64 {
        let below = value.floor();
        (if value - below >= 0.5 { below + 1.0 } else { below }) as i64
    }
    fn round(value: f64, places: i32) -> f64 { Rounding::HalfUp.double(value, places) }
    fn round(value: BigDecimal, places: i32) -> BigDecimal { Rounding::HalfUp.decimal(&value, places) }

    /// Drops the digits beyond `places` after the point, or before it if `places` is negative.
    #[example("TRUNC(-2.9E0)" => "-2")]
    #[example("TRUNC(8.379, 2)" => "8.370")]
    #[infallible]
    fn trunc(value: i64) -> i64 { value }
    #[returns(whole_part)]
    fn trunc(value: BigDecimal) -> BigDecimal { Rounding::TowardsZero.decimal(&value, 0) }
    #[infallible]
    fn trunc(value: f64) -> i64 { value as i64 }
    fn trunc(value: f64, places: i32) -> f64 { Rounding::TowardsZero.double(value, places) }
    fn trunc(value: BigDecimal, places: i32) -> BigDecimal {
        Rounding::TowardsZero.decimal(&value, places)
    }
}

fn whole_part(types: &[SqlType]) -> Result<SqlType, String> {
    Ok(SqlType::Decimal { precision: Shape::of(&types[0]).whole().max(1), scale: 0 })
}

#[derive(Clone, Copy)]
enum Rounding {
    HalfUp,
    TowardsZero,
}

impl Rounding {
    fn decimal(self, value: &BigDecimal, places: i32) -> BigDecimal {
        let (places, scale) = (i64::from(places), value.fractional_digit_count());
        // The first two cases keep an extreme `places` from becoming a huge power of ten.
        if places >= scale {
            return value.clone();
        }
        if scale - places > value.digits() as i64 {
            return BigDecimal::zero();
        }
        let mode = match self {
            Self::HalfUp if value.is_negative() => RoundingMode::HalfDown,
            Self::HalfUp => RoundingMode::HalfUp,
            Self::TowardsZero => RoundingMode::Down,
        };
        value.with_scale_round(places, mode)
    }

    /// Rounds the digits that the double prints as, so 1.005 is a half although its bits are less.
    fn double(self, value: f64, places: i32) -> f64 {
        self.double_by_scaling(value, places)
            .unwrap_or_else(|| self.double_by_digits(value, places))
    }

    /// Declines where the error of scaling could change the outcome.
    fn double_by_scaling(self, value: f64, places: i32) -> Option<f64> {
        let factor = 10_u64.checked_pow(places.try_into().ok()?)? as f64;
        let scaled = value * factor + if let Self::HalfUp = self { 0.5 } else { 0.0 };
        let is_clear = scaled.abs() < 1e12 && (scaled - scaled.round()).abs() > 1e-3;
        let whole = if let Self::HalfUp = self { scaled.floor() } else { scaled.trunc() };
        // Adding 0.0 turns -0.0 into 0.0.
        is_clear.then(|| whole / factor + 0.0)
    }

    fn double_by_digits(self, value: f64, places: i32) -> f64 {
        let Ok(digits) = format!("{value:e}").parse() else { return value };
        self.decimal(&digits, places).to_scientific_notation().parse().unwrap_or(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scaling_agrees_with_rounding_the_digits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let value = random.i64(-99_999_999..99_999_999) as f64 / 10_f64.powi(random.i32(0..9));
            let places = random.i32(0..12);
            for rounding in [Rounding::HalfUp, Rounding::TowardsZero] {
                let expected = rounding.double_by_digits(value, places);
                assert_eq!(rounding.double(value, places).to_bits(), expected.to_bits(), "{value}");
            }
        }
    }

    #[test]
    fn extreme_arguments_cost_nothing() {
        assert_eq!(Rounding::HalfUp.double(1.5, i32::MAX), 1.5);
        assert_eq!(Rounding::HalfUp.double(1.5e300, i32::MIN), 0.0);
        assert_eq!(Rounding::HalfUp.double(f64::INFINITY, 2), f64::INFINITY);
        assert_eq!(Rounding::HalfUp.double(50.0, -2), 100.0);
    }
}
