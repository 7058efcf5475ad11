//! Functions of arrays.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int32Array};
use arrow_buffer::BooleanBuffer;
use millrace_columns::{Value, text};
use millrace_plans::SqlType;

use crate::declare::*;
use crate::eval::{Call, Elements, Rows, boolean_column};
use crate::order::{Ordered, compare};

/// The longest series that GENERATE_SERIES makes.
const MAX_SERIES_LENGTH: i128 = 1_000_000;

type Array = Vec<Option<T>>;

scalar_functions! {
    /// The elements of `left` and then those of `right`. A NULL array counts as empty, unless both
    /// are NULL.
    #[example("ARRAY_CONCAT(ARRAY[1, 2], ARRAY[2])" => "ARRAY[1, 2, 2]")]
    #[example("ARRAY_CONCAT(NULL, ARRAY[7])" => "ARRAY[7]")]
    fn array_concat(left: Option<Array>, right: Option<Array>) -> Option<Array> {
        left.into_iter().chain(right).reduce(|left, right| [left, right].concat())
    }

    /// True if the array has an element that equals `item`, or that is NULL if `item` is. False for
    /// a NULL array.
    #[example("ARRAY_CONTAINS(ARRAY['ash', 'elm'], 'elm')" => "TRUE")]
    #[example("ARRAY_CONTAINS(ARRAY[1, 2], NULL)" => "FALSE")]
    #[infallible]
    fn array_contains(array: Array, item: T) -> bool => contains;

    /// The array without repeats, in order of first appearance.
    #[example("ARRAY_DISTINCT(ARRAY[3, 1, 3, NULL, NULL])" => "ARRAY[3, 1, NULL]")]
    fn array_distinct(array: Array) -> Array {
        distinct(&array, |_| true)
    }

    /// The distinct elements of `left` that are not in `right`.
    #[example("ARRAY_EXCEPT(ARRAY[5, 5, 6, 7], ARRAY[6])" => "ARRAY[5, 7]")]
    fn array_except(left: Array, right: Array) -> Array {
        let excluded: BTreeSet<_> = right.iter().map(key).collect();
        distinct(&left, |element| !excluded.contains(&element))
    }

    /// The distinct elements of `left` that are also in `right`.
    #[example("ARRAY_INTERSECT(ARRAY[5, 6, 6, 7], ARRAY[7, 6])" => "ARRAY[6, 7]")]
    fn array_intersect(left: Array, right: Array) -> Array {
        let included: BTreeSet<_> = right.iter().map(key).collect();
        distinct(&left, |element| included.contains(&element))
    }

    /// The elements as text, with commas between them. A NULL element is spelt `null`.
    #[example("ARRAY_JOIN(ARRAY[1.5, NULL])" => "'1.5,null'")]
    #[returns(joined_type)]
    fn array_join<'a>(array: Vec<Option<Any>>, out: &'a mut String) -> Result<&'a str, String> {
        join(array, ",", out)
    }

    /// The same with another delimiter, or with none if it is NULL.
    #[example("ARRAY_JOIN(ARRAY['a', 'b'], ' or ')" => "'a or b'")]
    #[returns(joined_type)]
    fn array_join<'a>(
        array: Vec<Option<Any>>,
        delimiter: Option<&str>,
        out: &'a mut String,
    ) -> Result<&'a str, String> {
        join(array, delimiter.unwrap_or_default(), out)
    }

    /// The number of elements, NULLs included.
    #[example("ARRAY_LENGTH(ARRAY[4, NULL])" => "2")]
    #[infallible]
    fn array_length(array: Array) -> i32 => length;

    /// The greatest element that is not NULL.
    #[example("ARRAY_MAX(ARRAY[4, NULL, 9])" => "9")]
    #[returns(ordered_element)]
    fn array_max(array: Array) -> Option<T> {
        array.into_iter().flatten().max_by(|a, b| compare(&a.0, &b.0))
    }

    /// The least element that is not NULL.
    #[example("ARRAY_MIN(ARRAY['pear', 'fig'])" => "'fig'")]
    #[returns(ordered_element)]
    fn array_min(array: Array) -> Option<T> {
        array.into_iter().flatten().min_by(|a, b| compare(&a.0, &b.0))
    }

    /// The array without the elements that equal `item`, or without its NULLs if `item` is NULL.
    #[example("ARRAY_REMOVE(ARRAY[8, 9, 8], 8)" => "ARRAY[9]")]
    #[example("ARRAY_REMOVE(ARRAY[8, NULL], NULL)" => "ARRAY[8]")]
    #[infallible]
    fn array_remove(array: Array, item: T) -> Array => remove;

    /// The elements in ascending order, with NULLs last.
    #[example("ARRAY_SORT(ARRAY[2, NULL, 1])" => "ARRAY[1, 2, NULL]")]
    #[returns(ordered_array)]
    fn array_sort(array: Array) -> Array {
        sorted(array, false)
    }

    /// The same in the direction `ASC` or `DESC`, in any case. NULL for any other direction.
    #[example("ARRAY_SORT(ARRAY[2, NULL, 3], 'desc')" => "ARRAY[3, 2, NULL]")]
    #[returns(ordered_array)]
    fn array_sort(array: Array, direction: &str) -> Option<Array> {
        match direction.to_uppercase().as_str() {
            "ASC" | "ASCENDING" => Some(sorted(array, false)),
            "DESC" | "DESCENDING" => Some(sorted(array, true)),
            _ => None,
        }
    }

    /// The distinct elements of both arrays, in order of first appearance.
    #[example("ARRAY_UNION(ARRAY[2, 2, 1], ARRAY[3, 1])" => "ARRAY[2, 1, 3]")]
    fn array_union(left: Array, right: Array) -> Array {
        distinct(&[left, right].concat(), |_| true)
    }

    /// The numbers from `start` to `end`, both included, counting up or down by 1. A series of more
    /// than a million numbers fails.
    #[example("GENERATE_SERIES(3, 1)" => "ARRAY[3, 2, 1]")]
    fn generate_series(start: i32, end: i32) -> Result<Vec<i32>, String> {
        Ok(series(start.into(), end.into(), None)?.map(|number| number as i32).collect())
    }

    fn generate_series(start: i64, end: i64) -> Result<Vec<i64>, String> {
        Ok(series(start, end, None)?.collect())
    }

    /// The same, counting by `step`, which must lead toward `end`.
    #[example("GENERATE_SERIES(0, 25, 10)" => "ARRAY[0, 10, 20]")]
    fn generate_series(start: i32, end: i32, step: i32) -> Result<Vec<i32>, String> {
        Ok(series(start.into(), end.into(), Some(step))?.map(|number| number as i32).collect())
    }

    fn generate_series(start: i64, end: i64, step: i32) -> Result<Vec<i64>, String> {
        Ok(series(start, end, Some(step))?.collect())
    }

    /// The elements from position `from` to position `to`, both included and counted from 1. A NULL
    /// position stands for that end of the array. NULL if either is out of range.
    #[example("SLICE(ARRAY[10, 20, 30], 2, NULL)" => "ARRAY[20, 30]")]
    #[example("SLICE(ARRAY[10, 20, 30], 2, 4)" => "NULL")]
    fn slice(array: Array, from: Option<i32>, to: Option<i32>) -> Option<Array> {
        let start = usize::try_from(from.unwrap_or(1)).ok()?.checked_sub(1)?;
        let end = to.map_or(Ok(array.len()), usize::try_from).ok()?;
        array.get(start..end).map(<[_]>::to_vec)
    }
}

fn key(element: &Option<T>) -> Ordered<'_> {
    Ordered(element.as_ref().map_or(&Value::Null, |element| &element.0))
}

fn distinct<'a>(array: &'a Array, keep: impl Fn(Ordered<'a>) -> bool) -> Array {
    let mut seen = BTreeSet::new();
    array
        .iter()
        .filter(|element| keep(key(element)) && seen.insert(key(element)))
        .cloned()
        .collect()
}

fn sorted(mut array: Array, descending: bool) -> Array {
    array.sort_by(|a, b| key(a).cmp(&key(b)));
    if descending {
        let present = array.partition_point(Option::is_some);
        array[..present].reverse();
    }
    array
}

fn join<'a>(
    array: Vec<Option<Any>>,
    delimiter: &str,
    out: &'a mut String,
) -> Result<&'a str, String> {
    for (index, element) in array.into_iter().enumerate() {
        out.push_str(if index > 0 { delimiter } else { "" });
        match element {
            Some(Any { value, ty }) => text::write_value(&value, ty, out),
            None => out.push_str("null"),
        }
        check_built(out.len())?;
    }
    Ok(out)
}

fn series(start: i64, end: i64, step: Option<i32>) -> Result<impl Iterator<Item = i64>, String> {
    let distance = i128::from(end) - i128::from(start);
    let step = step.map_or(if distance < 0 { -1 } else { 1 }, i128::from);
    if step == 0 || step * distance < 0 {
        return Err(format!("a step of {step} does not lead from {start} to {end}"));
    }
    if distance / step >= MAX_SERIES_LENGTH {
        return Err(format!("the series would have more than {MAX_SERIES_LENGTH} numbers"));
    }
    Ok((0..=distance / step).map(move |index| (i128::from(start) + index * step) as i64))
}

fn ordered_element(types: &[SqlType]) -> Result<SqlType, String> {
    match &types[0] {
        SqlType::Array(element) if !element.is_nested() => Ok((**element).clone()),
        other => Err(format!("the elements of {other} are not simple values")),
    }
}

fn ordered_array(types: &[SqlType]) -> Result<SqlType, String> {
    ordered_element(types).map(SqlType::array)
}

fn joined_type(types: &[SqlType]) -> Result<SqlType, String> {
    ordered_element(types).map(|_| SqlType::String)
}

fn length(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let column = call.operands[0].column(rows);
    let lengths = column.as_list::<i32>().offsets().lengths().map(|length| length as i32);
    Arc::new(Int32Array::new(lengths.collect(), column.nulls().cloned()))
}

/// The elements of the first operand, and which of them match the second.
fn matches(call: &Call<'_>, rows: &Rows<'_>) -> (Elements, BooleanBuffer) {
    let (elements, item) = (Elements::of(&call.operands[0].column(rows), rows), &call.operands[1]);
    let found = elements.matching(&elements.values, item);
    (elements, found)
}

fn contains(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let (elements, found) = matches(call, rows);
    let has_match = |row| elements.range(row).any(|index| found.value(index));
    boolean_column(BooleanBuffer::collect_bool(rows.len(), has_match), None)
}

fn remove(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let (elements, found) = matches(call, rows);
    elements.filter(&!&found)
}
