//! `+`, `-`, `*`, `/` and `%`. Integers wrap as in Java, and decimals follow ksqlDB's rules, which
//! make a result wide enough that it cannot overflow.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Zero};
use millrace_columns::{Value, decimal_column};
use millrace_plans::{Operator, SqlType};

use super::either_null;
use crate::decimal::{Shape, divide_rounding, power_of_ten};
use crate::eval::{Call, Operand, Rows};

const DIVISION_BY_ZERO: &str = "division by zero";

/// The type of the result for two numbers of one kind, unless it would have too many digits.
pub(super) fn result(operator: Operator, left: &SqlType, right: &SqlType) -> Option<SqlType> {
    if !matches!(left, SqlType::Decimal { .. }) {
        return Some(left.clone());
    }
    let (left, right) = (Shape::of(left), Shape::of(right));
    let common = left.union(right);
    let (whole, scale) = match operator {
        Operator::Multiply => (left.whole() + right.whole() + 1, left.scale + right.scale),
        Operator::Divide => (left.whole() + right.scale, (left.scale + right.precision + 1).max(6)),
        Operator::Remainder => (left.whole().min(right.whole()), common.scale),
        _ => (common.whole() + 1, common.scale),
    };
    Shape { precision: whole + scale, scale }.to_type()
}

pub(super) fn apply(operator: Operator, call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    use Operator::*;
    let operands = [&call.operands[0], &call.operands[1]];
    macro_rules! integers {
        ($ty:ty) => {
            Arc::new(match operator {
                Add => each::<$ty>(operands, rows, |a, b| a.wrapping_add(b)),
                Subtract => each::<$ty>(operands, rows, |a, b| a.wrapping_sub(b)),
                Multiply => each::<$ty>(operands, rows, |a, b| a.wrapping_mul(b)),
                Divide => dividing::<$ty>(operands, rows, |a, b| a.wrapping_div(b)),
                _ => dividing::<$ty>(operands, rows, |a, b| a.wrapping_rem(b)),
            })
        };
    }
    match call.result {
        SqlType::Integer => integers!(Int32Type),
        SqlType::Bigint | SqlType::Timestamp => integers!(Int64Type),
        SqlType::Double => Arc::new(match operator {
            Add => each::<Float64Type>(operands, rows, |a, b| a + b),
            Subtract => each(operands, rows, |a, b| a - b),
            Multiply => each(operands, rows, |a, b| a * b),
            Divide => each(operands, rows, |a, b| a / b),
            _ => each(operands, rows, |a, b| a % b),
        }),
        _ => decimals(operator, operands, call.result, rows),
    }
}

fn decimals(
    operator: Operator,
    operands: [&Operand<'_>; 2],
    ty: &SqlType,
    rows: &mut Rows<'_>,
) -> ArrayRef {
    let [left, right, result] = [operands[0].ty, operands[1].ty, ty].map(Shape::of);
    if !result.is_narrow() || !left.union(right).is_narrow() {
        return wide_decimals(operator, operands, ty, rows);
    }
    // Nothing can overflow but what lies under a NULL, for which wrapping is as good as anything.
    let [up_left, up_right] =
        [left, right].map(|s| power_of_ten(left.union(right).scale - s.scale));
    let align = |a: i128, b: i128| (a.wrapping_mul(up_left), b.wrapping_mul(up_right));
    decimal_column(match operator {
        Operator::Multiply => each::<Decimal128Type>(operands, rows, i128::wrapping_mul),
        Operator::Divide => {
            let up = power_of_ten(result.scale + right.scale - left.scale);
            dividing(operands, rows, |a: i128, b| divide_rounding(a.wrapping_mul(up), b))
        }
        Operator::Remainder => dividing(operands, rows, |a, b| {
            let (a, b) = align(a, b);
            a.checked_rem(b).unwrap_or(0)
        }),
        _ => {
            let sign = if operator == Operator::Add { 1 } else { -1 };
            each(operands, rows, |a, b| {
                let (a, b) = align(a, b);
                a.wrapping_add(b.wrapping_mul(sign))
            })
        }
    })
}

fn wide_decimals(
    operator: Operator,
    [left, right]: [&Operand<'_>; 2],
    ty: &SqlType,
    rows: &mut Rows<'_>,
) -> ArrayRef {
    let mut results = vec![Value::Null; rows.len()];
    for (row, result) in results.iter_mut().enumerate() {
        if !rows.is_live(row) {
            continue;
        }
        let (Value::Decimal(a), Value::Decimal(b)) = (left.value(row), right.value(row)) else {
            continue;
        };
        if let Err(cause) = crate::decimal::pay_for([&a, &b], Shape::of(ty)) {
            rows.fail(row, cause);
            continue;
        }
        *result = Value::Decimal(match operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            _ if b.is_zero() => {
                rows.fail(row, DIVISION_BY_ZERO.to_owned());
                continue;
            }
            Operator::Divide => quotient(a, b, Shape::of(ty).scale + 1),
            _ => a % b,
        });
    }
    Value::column(ty, &results)
}

/// `a / b` cut off at `scale` digits, which may be more than `BigDecimal`'s own division gives.
fn quotient(a: BigDecimal, b: BigDecimal, scale: u32) -> BigDecimal {
    let ((a, a_scale), (b, b_scale)) = (a.into_bigint_and_scale(), b.into_bigint_and_scale());
    let up = BigInt::from(10).pow((i64::from(scale) + b_scale - a_scale) as u32);
    BigDecimal::new(a * up / b, scale.into())
}

/// Applies `f` to every row, live or not, in a loop that the compiler can vectorise.
fn each<T: ArrowPrimitiveType>(
    [left, right]: [&Operand<'_>; 2],
    rows: &Rows<'_>,
    f: impl Fn(T::Native, T::Native) -> T::Native,
) -> PrimitiveArray<T> {
    let [a, b] =
        [left, right].map(|operand| &operand.vector.array.as_primitive::<T>().values()[..]);
    let values: Vec<_> = match (left.vector.is_scalar, right.vector.is_scalar) {
        (true, true) => vec![f(a[0], b[0]); rows.len()],
        (true, false) => b.iter().map(|b| f(a[0], *b)).collect(),
        (false, true) => {
            let b = b[0];
            a.iter().map(|a| f(*a, b)).collect()
        }
        (false, false) => a.iter().zip(b).map(|(a, b)| f(*a, *b)).collect(),
    };
    PrimitiveArray::new(values.into(), either_null(left, right, rows.len()))
}

/// Like [`each`], but a row whose divisor is zero fails.
fn dividing<T: ArrowPrimitiveType>(
    operands: [&Operand<'_>; 2],
    rows: &mut Rows<'_>,
    f: impl Fn(T::Native, T::Native) -> T::Native,
) -> PrimitiveArray<T> {
    let zero = T::Native::default();
    let result = each::<T>(operands, rows, |a, b| if b == zero { zero } else { f(a, b) });
    let divisor = &operands[1].vector;
    let divisors = divisor.array.as_primitive::<T>().values();
    if divisors.contains(&zero) {
        for (row, value) in result.iter().enumerate() {
            if value.is_some() && divisors[row & divisor.mask()] == zero && rows.is_live(row) {
                rows.fail(row, DIVISION_BY_ZERO.to_owned());
            }
        }
    }
    result
}

pub(super) fn negate(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let (operand, column) = (&call.operands[0], call.operands[0].column(rows));
    fn map<T: ArrowPrimitiveType>(
        column: &ArrayRef,
        f: impl Fn(T::Native) -> T::Native,
    ) -> PrimitiveArray<T> {
        column.as_primitive::<T>().unary(f)
    }
    match call.result {
        SqlType::Integer => Arc::new(map::<Int32Type>(&column, i32::wrapping_neg)),
        SqlType::Bigint => Arc::new(map::<Int64Type>(&column, i64::wrapping_neg)),
        SqlType::Double => Arc::new(map::<Float64Type>(&column, |value| -value)),
        ty if Shape::of(ty).is_narrow() => decimal_column(map(&column, i128::wrapping_neg)),
        ty => {
            let negated = |row| match operand.value(row) {
                Value::Decimal(number) => Value::Decimal(-number),
                null => null,
            };
            Value::column(ty, &(0..rows.len()).map(negated).collect::<Vec<_>>())
        }
    }
}
