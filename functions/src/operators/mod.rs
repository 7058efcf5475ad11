//! The operators: which types each takes, and its kernel.

mod arithmetic;
mod collections;
mod comparison;
mod text;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::{BooleanBuffer, NullBuffer};
pub(crate) use collections::distinct_keys;
pub(crate) use comparison::{Test, compare, not_distinct};
use millrace_plans::{Expr, Operator, SqlType};

use crate::eval::{Call, Operand, Rows, boolean_column};
use crate::registry::Kernel;

/// The type of an operator's result, if it takes operands of exactly these types.
pub fn operator_type(operator: Operator, operands: &[SqlType]) -> Option<SqlType> {
    use Operator::*;
    use SqlType::{Bigint, Boolean, Decimal, Integer, String, Timestamp};
    let all_equal = |types: &[SqlType], step| types.iter().step_by(step).all(|ty| *ty == types[0]);
    let are_alike = matches!(operands, [Decimal { .. }, Decimal { .. }]) || all_equal(operands, 1);
    match (operator, operands) {
        (Add | Subtract, [Timestamp, Bigint]) => Some(Timestamp),
        (Add | Subtract | Multiply | Divide | Remainder, [left, right]) => {
            (are_alike && left.is_numeric()).then(|| arithmetic::result(operator, left, right))?
        }
        (Negate, [value]) => value.is_numeric().then(|| value.clone()),
        (Concat, [String, String]) => Some(String),
        (Equal | NotEqual | IsDistinctFrom, [_, _]) => are_alike.then_some(Boolean),
        (Less | LessOrEqual | Greater | GreaterOrEqual, [left, _]) => {
            (are_alike && !left.is_nested()).then_some(Boolean)
        }
        (In, [_, _, ..]) => are_alike.then_some(Boolean),
        (IsNull, [_]) | (Not, [Boolean]) => Some(Boolean),
        (Like, [String, String] | [String, String, String]) => Some(Boolean),
        (Subscript, [SqlType::Array(element), Integer]) => Some((**element).clone()),
        (Subscript, [SqlType::Map(key, value), index]) => {
            (**key == *index).then(|| (**value).clone())
        }
        (Array, [first, ..]) => all_equal(operands, 1).then(|| SqlType::array(first.clone())),
        (Map, [key, value, ..]) => {
            let is_regular = all_equal(operands, 2) && all_equal(&operands[1..], 2);
            (is_regular && operands.len().is_multiple_of(2))
                .then(|| SqlType::map(key.clone(), value.clone()))
        }
        _ => None,
    }
}

/// True for `ARRAY[]` and `MAP()`, which have whatever type of array or map the plan claims.
pub(crate) fn is_empty_collection(operator: Operator, operands: &[SqlType], ty: &SqlType) -> bool {
    operands.is_empty()
        && matches!(
            (operator, ty),
            (Operator::Array, SqlType::Array(_)) | (Operator::Map, SqlType::Map(..))
        )
}

pub(crate) fn kernel(operator: Operator) -> Kernel {
    use Operator::*;
    use comparison::operands_in_order as test;
    match operator {
        Add => |call, rows| arithmetic::apply(Add, call, rows),
        Subtract => |call, rows| arithmetic::apply(Subtract, call, rows),
        Multiply => |call, rows| arithmetic::apply(Multiply, call, rows),
        Divide => |call, rows| arithmetic::apply(Divide, call, rows),
        Remainder => |call, rows| arithmetic::apply(Remainder, call, rows),
        Negate => arithmetic::negate,
        Equal => |call, rows| test(Test::Equal, [0, 1], call, rows),
        NotEqual => |call, rows| not(&test(Test::Equal, [0, 1], call, rows)),
        Less => |call, rows| test(Test::Less, [0, 1], call, rows),
        LessOrEqual => |call, rows| test(Test::LessOrEqual, [0, 1], call, rows),
        Greater => |call, rows| test(Test::Less, [1, 0], call, rows),
        GreaterOrEqual => |call, rows| test(Test::LessOrEqual, [1, 0], call, rows),
        IsDistinctFrom => |call, rows| {
            boolean_column(!&not_distinct(&call.operands[0], &call.operands[1], rows.len()), None)
        },
        In => comparison::is_in,
        IsNull => is_null,
        Not => |call, rows| not(&call.operands[0].column(rows)),
        Concat => text::concat,
        Like => text::like,
        Subscript => collections::subscript,
        Array => collections::array,
        Map => collections::map,
    }
}

/// False if the operator fails no row. Running into a limit of size does not count.
pub(crate) fn can_fail(operator: Operator, args: &[Expr]) -> bool {
    let is_nonzero = |expr: &Expr| {
        matches!(expr, Expr::Literal(literal)
            if literal.value.as_ref().is_none_or(|text| text.parse() != Ok(0.0)))
    };
    matches!(operator, Operator::Divide | Operator::Remainder)
        && !args.last().is_some_and(is_nonzero)
}

fn not(column: &ArrayRef) -> ArrayRef {
    boolean_column(!column.as_boolean().values(), column.nulls().cloned())
}

fn is_null(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let nulls = call.operands[0].vector.nulls(rows.len());
    let none = || BooleanBuffer::new_unset(rows.len());
    boolean_column(nulls.map_or_else(none, |nulls| !nulls.inner()), None)
}

/// The rows in which either operand is NULL.
fn either_null(left: &Operand<'_>, right: &Operand<'_>, len: usize) -> Option<NullBuffer> {
    NullBuffer::union(left.vector.nulls(len).as_ref(), right.vector.nulls(len).as_ref())
}
