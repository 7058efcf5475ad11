//! Signs, powers, logarithms and trigonometry.
//!
//! As in Java, an argument outside a function's domain gives NaN or an infinity, not a failure.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::Sign;

use crate::declare::*;

scalar_functions! {
    /// The absolute value, in the argument's type. The least integer has none, and stays as it is.
    #[example("ABS(-7)" => "7")]
    #[example("ABS(-1.50)" => "1.50")]
    #[infallible]
    fn abs(value: i32) -> i32 { value.wrapping_abs() }
    #[infallible]
    fn abs(value: i64) -> i64 { value.wrapping_abs() }
    fn abs(value: BigDecimal) -> BigDecimal { value.abs() }
    #[infallible]
    fn abs(value: f64) -> f64 { value.abs() }

    /// -1, 0 or 1, as the value is negative, zero or positive.
    #[example("SIGN(-0.2)" => "-1")]
    #[infallible]
    fn sign(value: i64) -> i32 { value.signum() as i32 }
    #[infallible]
    fn sign(value: BigDecimal) -> i32 {
        match value.sign() {
            Sign::Minus => -1,
            Sign::NoSign => 0,
            Sign::Plus => 1,
        }
    }
    #[infallible]
    fn sign(value: f64) -> i32 { i32::from(value > 0.0) - i32::from(value < 0.0) }

    /// The remainder of a division, with the sign of `dividend`. Like `%`, it fails if an exact
    /// `divisor` is zero.
    #[example("MOD(-17, 5)" => "-2")]
    #[example("MOD(5.5, 2.0)" => "1.5")]
    fn r#mod(dividend: i32, divisor: i32) -> Result<i32, String> {
        if divisor == 0 { Err(DIVISION_BY_ZERO.into()) } else { Ok(dividend.wrapping_rem(divisor)) }
    }
    fn r#mod(dividend: i64, divisor: i64) -> Result<i64, String> {
        if divisor == 0 { Err(DIVISION_BY_ZERO.into()) } else { Ok(dividend.wrapping_rem(divisor)) }
    }
    #[returns(|types| {
        let shape = crate::decimal::Shape::of(&types[0]).union(crate::decimal::Shape::of(&types[1]));
        shape.to_type().ok_or_else(|| "the result has too many digits".into())
    })]
    fn r#mod(dividend: BigDecimal, divisor: BigDecimal) -> Result<BigDecimal, String> {
        if divisor.sign() == Sign::NoSign { Err(DIVISION_BY_ZERO.into()) } else { Ok(dividend % divisor) }
    }
    #[infallible]
    fn r#mod(dividend: f64, divisor: f64) -> f64 { dividend % divisor }

    /// The square root.
    #[example("SQRT(6.25)" => "2.5E0")]
    #[infallible]
    fn sqrt(value: f64) -> f64 { value.sqrt() }

    /// The cube root.
    #[example("CBRT(-8)" => "-2E0")]
    #[infallible]
    fn cbrt(value: f64) -> f64 { value.cbrt() }

    /// `base` raised to `exponent`.
    #[example("POWER(2, 10)" => "1024E0")]
    #[alias("POW")]
    #[infallible]
    fn power(base: f64, exponent: f64) -> f64 {
        // C gives 1 for these, and Java NaN.
        if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) }
    }

    /// Euler's number raised to `exponent`.
    #[example("EXP(0)" => "1E0")]
    #[infallible]
    fn exp(exponent: f64) -> f64 { exponent.exp() }

    /// The natural logarithm.
    #[example("LN(1)" => "0E0")]
    #[infallible]
    fn ln(value: f64) -> f64 { value.ln() }

    /// The logarithm to `base`. Without one it is the **natural** logarithm, as in ksqlDB.
    #[example("LOG(2, 8)" => "3E0")]
    #[infallible]
    fn log(value: f64) -> f64 { value.ln() }
    #[infallible]
    fn log(base: f64, value: f64) -> f64 {
        if base <= 0.0 || base == 1.0 { f64::NAN } else { value.ln() / base.ln() }
    }

    /// The logarithm to base 10.
    #[example("LOG10(1000)" => "3E0")]
    #[infallible]
    fn log10(value: f64) -> f64 { value.log10() }

    /// The logarithm to base 2.
    #[example("LOG2(0.25)" => "-2E0")]
    #[infallible]
    fn log2(value: f64) -> f64 { value.log2() }

    /// The ratio of a circle's circumference to its diameter.
    #[example("ROUND(PI(), 4)" => "3.1416E0")]
    #[infallible]
    fn pi() -> f64 { std::f64::consts::PI }

    /// Converts radians to degrees.
    #[example("DEGREES(PI())" => "180E0")]
    #[infallible]
    fn degrees(radians: f64) -> f64 { radians.to_degrees() }

    /// Converts degrees to radians.
    #[example("RADIANS(180)" => "PI()")]
    #[infallible]
    fn radians(degrees: f64) -> f64 { degrees.to_radians() }

    /// The sine.
    #[example("SIN(PI() / 2)" => "1E0")]
    #[infallible]
    fn sin(radians: f64) -> f64 { radians.sin() }

    /// The cosine.
    #[example("COS(PI())" => "-1E0")]
    #[infallible]
    fn cos(radians: f64) -> f64 { radians.cos() }

    /// The tangent.
    #[example("ROUND(TAN(1), 3)" => "1.557E0")]
    #[infallible]
    fn tan(radians: f64) -> f64 { radians.tan() }

    /// The cotangent.
    #[example("ROUND(COT(1), 3)" => "0.642E0")]
    #[infallible]
    fn cot(radians: f64) -> f64 { 1.0 / radians.tan() }

    /// The inverse of the sine, in radians.
    #[example("ASIN(1)" => "PI() / 2")]
    #[infallible]
    fn asin(value: f64) -> f64 { value.asin() }

    /// The inverse of the cosine, in radians.
    #[example("ACOS(-1)" => "PI()")]
    #[infallible]
    fn acos(value: f64) -> f64 { value.acos() }

    /// The inverse of the tangent, in radians.
    #[example("ATAN(1)" => "PI() / 4")]
    #[infallible]
    fn atan(value: f64) -> f64 { value.atan() }

    /// The angle of the point (`x`, `y`), in radians from -π to π.
    #[example("ATAN2(0, -3)" => "PI()")]
    #[infallible]
    fn atan2(y: f64, x: f64) -> f64 { y.atan2(x) }

    /// The hyperbolic sine.
    #[example("ROUND(SINH(1), 3)" => "1.175E0")]
    #[infallible]
    fn sinh(value: f64) -> f64 { value.sinh() }

    /// The hyperbolic cosine.
    #[example("ROUND(COSH(1), 3)" => "1.543E0")]
    #[infallible]
    fn cosh(value: f64) -> f64 { value.cosh() }

    /// The hyperbolic tangent.
    #[example("ROUND(TANH(1), 3)" => "0.762E0")]
    #[infallible]
    fn tanh(value: f64) -> f64 { value.tanh() }

    /// A random number of at least 0 and less than 1.
    #[example("FLOOR(RANDOM())" => "0E0")]
    #[alias("RAND")]
    #[volatile]
    #[infallible]
    fn random() -> f64 { fastrand::f64() }

    /// The great-circle distance between two points that are given in degrees. `unit` is `'KM'`,
    /// the default, or `'MILES'`. A coordinate that is out of range fails.
    #[example("ROUND(GEO_DISTANCE(59.91, 10.75, 55.68, 12.57))" => "483")]
    #[example("ROUND(GEO_DISTANCE(0, 0, 0, 1, 'miles'))" => "69")]
    fn geo_distance(lat1: f64, lon1: f64, lat2: f64, lon2: f64) -> Result<f64, String> {
        Ok(central_angle(lat1, lon1, lat2, lon2)? * EarthRadius::KILOMETRES.0)
    }
    fn geo_distance(
        lat1: f64, lon1: f64, lat2: f64, lon2: f64, unit: Option<&EarthRadius>
    ) -> Result<f64, String> {
        Ok(central_angle(lat1, lon1, lat2, lon2)? * unit.unwrap_or(&EarthRadius::KILOMETRES).0)
    }
}

const DIVISION_BY_ZERO: &str = "division by zero";

/// The radius of the Earth in some unit.
struct EarthRadius(f64);

impl EarthRadius {
    const KILOMETRES: Self = Self(6371.0);
    const MILES: Self = Self(3959.0);
}

impl Prepare for EarthRadius {
    fn prepare(unit: &str) -> Result<Self, String> {
        match unit.to_lowercase().as_str() {
            "km" | "kilometer" | "kilometers" | "kilometre" | "kilometres" => Ok(Self::KILOMETRES),
            "mi" | "mile" | "miles" => Ok(Self::MILES),
            _ => Err(format!("`{unit}` is not a unit of distance; use KM or MILES")),
        }
    }
}

/// The angle between two points as seen from the Earth's centre, by the haversine formula.
fn central_angle(lat1: f64, lon1: f64, lat2: f64, lon2: f64) -> Result<f64, String> {
    if lat1.abs().max(lat2.abs()) > 90.0 || lon1.abs().max(lon2.abs()) > 180.0 {
        return Err("latitudes run from -90 to 90, and longitudes from -180 to 180".into());
    }
    let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
    let across = haversine(lon2 - lon1) * lat1.to_radians().cos() * lat2.to_radians().cos();
    Ok(2.0 * (haversine(lat2 - lat1) + across).sqrt().asin())
}
