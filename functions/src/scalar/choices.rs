//! Functions that choose among their arguments, whatever the type.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;
use millrace_plans::SqlType;

use crate::declare::*;
use crate::eval::{Call, Operand, Rows, gather, mask_nulls};
use crate::operators::{Test, compare};

scalar_functions! {
    /// Its argument. Selecting a key column through it copies the key into the record's value.
    #[example("AS_VALUE(12)" => "12")]
    #[infallible]
    fn as_value(key: T) -> T => first_present;

    /// The first argument that is not NULL.
    #[example("COALESCE(NULL, 'spare', 'last')" => "'spare'")]
    #[infallible]
    fn coalesce(first: T, others: Variadic<T>) -> T => first_present;

    /// Fails the row with this message. `sample` only gives the call its type.
    #[example("CASE WHEN 1 > 2 THEN FAIL('impossible', 0) ELSE 7 END" => "7")]
    fn fail(message: Option<&str>, _sample: Option<T>) -> Result<T, String> {
        Err(message.unwrap_or("no message").to_owned())
    }

    /// The greatest argument that is not NULL.
    #[example("GREATEST(3, NULL, 4.5)" => "4.5")]
    #[returns(ordered)]
    #[infallible]
    fn greatest(first: T, others: Variadic<T>) -> T => extreme::<true>;

    /// `value`, or `fallback` if it is NULL.
    #[example("IFNULL(CAST(NULL AS INT), 0)" => "0")]
    #[infallible]
    fn ifnull(value: T, fallback: T) -> T => first_present;

    /// The least argument that is not NULL.
    #[example("LEAST('pear', NULL, 'fig')" => "'fig'")]
    #[returns(ordered)]
    #[infallible]
    fn least(first: T, others: Variadic<T>) -> T => extreme::<false>;

    /// NULL if the arguments are equal, and otherwise `value`.
    #[example("NULLIF(0, 0)" => "NULL")]
    #[example("NULLIF(5, 0)" => "5")]
    #[infallible]
    fn nullif(value: T, unwanted: T) -> T => unless_equal;
}

fn ordered(types: &[SqlType]) -> Result<SqlType, String> {
    match &types[0] {
        ty if ty.is_nested() => Err(format!("values of {ty} have no order")),
        ty => Ok(ty.clone()),
    }
}

fn is_present(operand: &Operand<'_>, row: usize) -> bool {
    operand.vector.array.is_valid(row & operand.vector.mask())
}

fn first_present(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    if call.operands.len() == 1 || call.operands[0].vector.array.null_count() == 0 {
        return call.operands[0].column(rows);
    }
    let vectors: Vec<_> = call.operands.iter().map(|operand| operand.vector.clone()).collect();
    let choose = |row| call.operands.iter().position(|operand| is_present(operand, row));
    gather(&vectors, (0..rows.len()).map(|row| (choose(row).unwrap_or(0), row)))
}

fn extreme<const GREATEST: bool>(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let mut best = Operand::of(call.operands[0].column(rows), call.result);
    for next in &call.operands[1..] {
        let (low, high) = if GREATEST { (&best, next) } else { (next, &best) };
        let is_better = compare(Test::Less, low, high, rows.len());
        let wins = |row| is_present(next, row) && (is_better.value(row) || !is_present(&best, row));
        let picks = (0..rows.len()).map(|row| (usize::from(wins(row)), row));
        best = Operand::of(gather(&[best.vector.clone(), next.vector.clone()], picks), call.result);
    }
    best.vector.array
}

fn unless_equal(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let equal = crate::operators::not_distinct(&call.operands[0], &call.operands[1], rows.len());
    mask_nulls(&call.operands[0].column(rows), Some(&NullBuffer::new(!&equal)))
}
