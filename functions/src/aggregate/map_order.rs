//! Maps are equal whatever the order of their entries, but their packed bytes are not. The
//! functions that tell values apart by their bytes put the entries in one order first.

use arrow_array::ArrayRef;
use millrace_columns::Value;
use millrace_plans::SqlType;

/// The column with the entries of each of its maps sorted, at any depth.
pub(super) fn with_sorted_maps(column: &ArrayRef, ty: &SqlType) -> ArrayRef {
    if !holds_maps(ty) {
        return column.clone();
    }
    let mut values: Vec<_> = (0..column.len()).map(|row| Value::at(column, ty, row)).collect();
    values.iter_mut().for_each(sort_maps);
    Value::column(ty, &values)
}

pub(super) fn holds_maps(ty: &SqlType) -> bool {
    match ty {
        SqlType::Map(..) => true,
        SqlType::Array(element) => holds_maps(element),
        SqlType::Struct(fields) => fields.iter().any(|field| holds_maps(&field.ty)),
        _ => false,
    }
}

fn sort_maps(value: &mut Value) {
    match value {
        Value::Array(values) | Value::Struct(values) => values.iter_mut().for_each(sort_maps),
        Value::Map(entries) => {
            entries.iter_mut().flat_map(|(key, value)| [key, value]).for_each(sort_maps);
            entries.sort_by(|(a, _), (b, _)| crate::order::compare(a, b));
        }
        _ => {}
    }
}
