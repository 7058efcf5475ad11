//! Which types turn into which without a CAST.

use millrace_plans::{Column, SqlType};

use crate::decimal::Shape;

/// The least type that holds the values of both, if there is one.
///
/// Numbers widen in the order INTEGER, BIGINT, DECIMAL, DOUBLE, also inside arrays, maps and
/// structs. Two structs give the fields of both.
pub fn common_type(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    use SqlType::*;
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Array(left), Array(right)) => SqlType::array(common_type(left, right)?),
        (Map(left_key, left), Map(right_key, right)) => {
            SqlType::map(common_type(left_key, right_key)?, common_type(left, right)?)
        }
        (Struct(left), Struct(right)) => {
            let mut fields: Vec<Column> = left.clone();
            for field in right {
                match fields.iter_mut().find(|known| known.name == field.name) {
                    Some(known) => known.ty = common_type(&known.ty, &field.ty)?,
                    None => fields.push(field.clone()),
                }
            }
            Struct(fields)
        }
        _ if !left.is_numeric() || !right.is_numeric() => return None,
        (Double, _) | (_, Double) => Double,
        (Decimal { .. }, _) | (_, Decimal { .. }) => {
            Shape::of(left).union(Shape::of(right)).to_type()?
        }
        _ => Bigint,
    })
}

/// The DECIMAL that an INTEGER, BIGINT or DECIMAL is in decimal arithmetic.
pub fn as_decimal(ty: &SqlType) -> Option<SqlType> {
    (ty.is_numeric() && *ty != SqlType::Double).then(|| Shape::of(ty).to_type())?
}

/// How far an argument of type `from` is from a parameter of type `to`, if it is accepted at all.
pub(crate) fn widening_cost(from: &SqlType, to: &SqlType) -> Option<u32> {
    use SqlType::*;
    let rank = |ty: &SqlType| match ty {
        Integer => Some(0u32),
        Bigint => Some(1),
        Decimal { .. } => Some(2),
        Double => Some(3),
        _ => None,
    };
    match (from, to) {
        _ if from == to => Some(0),
        (String, Timestamp) => Some(4),
        (String, Date | Time) => Some(5),
        (Array(_), Array(_)) | (Map(..), Map(..)) | (Struct(_), Struct(_)) => {
            (common_type(from, to)? == *to).then_some(1)
        }
        _ => Some(rank(to)?.checked_sub(rank(from)?)?.max(1)),
    }
}
