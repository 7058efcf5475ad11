//! Building arrays and maps, and looking into them.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::OffsetBuffer;
use millrace_columns::{Value, list_column, null_column, struct_column};
use millrace_plans::SqlType;

use crate::declare::{MAX_COLUMN_ELEMENTS, Reader, TOO_LARGE, element_range};
use crate::eval::{Call, Elements, Operand, Rows, Vector, gather, take};
use crate::order::Ordered;

/// An array's element, counted from 1 or from -1 at the end, or a map's value; NULL if absent.
pub(super) fn subscript(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let (collection, index) = (&call.operands[0], &call.operands[1]);
    if matches!(collection.ty, SqlType::Map(..)) {
        let elements = Elements::of(&collection.column(rows), rows);
        let found = elements.matching(&elements.entries()[0], index);
        let find = |row| elements.range(row).find(|entry| found.value(*entry)).map(|at| at as u32);
        return take(&elements.entries()[1], &(0..rows.len()).map(find).collect());
    }
    let (list, positions) = (collection.vector.array.as_list::<i32>(), Reader::<i32>::new(index));
    let find = |row: usize| {
        let (position, row) = (positions.get(row)?, row & collection.vector.mask());
        let mut range = list.is_valid(row).then(|| element_range(list, row))?;
        let skipped = (position.unsigned_abs() as usize).checked_sub(1)?;
        let found = if position > 0 { range.nth(skipped) } else { range.nth_back(skipped) };
        found.map(|index| index as u32)
    };
    take(list.values(), &(0..rows.len()).map(find).collect())
}

pub(super) fn array(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    construct(call, rows, 1, |mut columns| columns.remove(0))
}

pub(super) fn map(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let maps = construct(call, rows, 2, |columns| struct_column(columns[0].len(), columns, None));
    distinct_keys(&maps, call.operands[0].ty, rows, |_, _| {})
}

/// Makes a list of each row's operands, which come in entries of `width`.
fn construct(
    call: &Call<'_>,
    rows: &mut Rows<'_>,
    width: usize,
    entries: fn(Vec<ArrayRef>) -> ArrayRef,
) -> ArrayRef {
    let (len, count) = (rows.len(), call.operands.len() / width);
    let inner: usize = call.operands.iter().map(|operand| operand.vector.weight(len)).sum();
    if len * count + inner > MAX_COLUMN_ELEMENTS {
        rows.fail_from(0, TOO_LARGE);
        return null_column(call.result, len);
    }
    crate::budget::charge(len * count + inner);
    let column = |part: usize| {
        let operands = call.operands[part..].iter().step_by(width);
        let vectors: Vec<Vector> = operands.map(|operand| operand.vector.clone()).collect();
        gather(&vectors, (0..len).flat_map(|row| (0..count).map(move |index| (index, row))))
    };
    let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(count, len));
    list_column(offsets, entries((0..width).map(column).collect()), None)
}

/// Of the entries of a map that share a key, keeps the last, in the place of the first.
/// `on_repeat` hears of each row that has such entries.
pub(crate) fn distinct_keys(
    maps: &ArrayRef,
    key_type: &SqlType,
    rows: &mut Rows<'_>,
    on_repeat: fn(&mut Rows<'_>, usize),
) -> ArrayRef {
    let elements = Elements::of(maps, rows);
    let keys = Operand::of(elements.entries()[0].clone(), key_type);
    elements.rearrange(|row, range, kept| {
        let keys: Vec<Value> = range.clone().map(|entry| keys.value(entry)).collect();
        let mut places = BTreeMap::new();
        for (key, entry) in keys.iter().zip(range) {
            match *places.entry(Ordered(key)).or_insert(kept.len()) {
                place if place == kept.len() => kept.push(entry as u32),
                place => {
                    kept[place] = entry as u32;
                    on_repeat(rows, row);
                }
            }
        }
    })
}
