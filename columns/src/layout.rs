//! How each SQL type is laid out in Arrow.
//!
//! Only physical types are used, and the [`SqlType`] travels beside the column:
//!
//! | SQL | Arrow |
//! |---|---|
//! | BOOLEAN, DOUBLE | `Boolean`, `Float64` |
//! | INTEGER, DATE, TIME | `Int32` |
//! | BIGINT, TIMESTAMP | `Int64` |
//! | DECIMAL up to 38 digits | `Decimal128(38, 0)`, holding the unscaled value |
//! | wider DECIMAL | `BinaryView`: the unscaled value, big-endian two's complement |
//! | STRING, BYTES | `Utf8View`, `BinaryView`, so that filters and decoders copy no text |
//! | ARRAY, STRUCT | `List`, `Struct` |
//! | MAP | `List` of `Struct(key, value)`, because a ksqlDB map may have a null key |

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Decimal128Array, ListArray, NullArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use millrace_plans::SqlType;

/// The most digits that a DECIMAL can have and still be held as an `i128`.
pub const NARROW_DECIMAL_DIGITS: u32 = 38;

/// The Arrow type of every DECIMAL that fits an `i128`.
pub const NARROW_DECIMAL: DataType = DataType::Decimal128(38, 0);

/// The Arrow type of a column of `ty`.
pub fn arrow_type(ty: &SqlType) -> DataType {
    match ty {
        SqlType::Boolean => DataType::Boolean,
        SqlType::Integer | SqlType::Date | SqlType::Time => DataType::Int32,
        SqlType::Bigint | SqlType::Timestamp => DataType::Int64,
        SqlType::Double => DataType::Float64,
        SqlType::Decimal { precision: ..=NARROW_DECIMAL_DIGITS, .. } => NARROW_DECIMAL,
        SqlType::Decimal { .. } | SqlType::Bytes => DataType::BinaryView,
        SqlType::String => DataType::Utf8View,
        SqlType::Array(element) => DataType::List(item(arrow_type(element))),
        SqlType::Map(key, value) => {
            DataType::List(item(DataType::Struct(fields([key, value].map(|ty| arrow_type(ty))))))
        }
        SqlType::Struct(columns) => {
            DataType::Struct(fields(columns.iter().map(|column| arrow_type(&column.ty))))
        }
    }
}

fn item(element: DataType) -> FieldRef {
    Arc::new(Field::new("", element, true))
}

/// Fields have no names in Arrow: the SQL type has them, so renaming one costs nothing.
fn fields(types: impl IntoIterator<Item = DataType>) -> Fields {
    types.into_iter().map(item).collect()
}

/// A column of `len` NULLs of type `ty`.
pub fn null_column(ty: &SqlType, len: usize) -> ArrayRef {
    arrow_array::new_null_array(&arrow_type(ty), len)
}

/// Stands in for a column that no query reads. It costs nothing to filter or move.
pub fn unread_column(len: usize) -> ArrayRef {
    Arc::new(NullArray::new(len))
}

/// A narrow DECIMAL column of these unscaled values.
pub fn decimal_column(unscaled: Decimal128Array) -> ArrayRef {
    Arc::new(unscaled.with_data_type(NARROW_DECIMAL))
}

/// An ARRAY column; or a MAP column, if `elements` is a struct column of keys and values.
pub fn list_column(
    offsets: OffsetBuffer<i32>,
    elements: ArrayRef,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(ListArray::new(item(elements.data_type().clone()), offsets, elements, nulls))
}

/// A STRUCT column of `len` rows.
pub fn struct_column(len: usize, columns: Vec<ArrayRef>, nulls: Option<NullBuffer>) -> ArrayRef {
    if columns.is_empty() {
        return Arc::new(StructArray::new_empty_fields(len, nulls));
    }
    let fields = fields(columns.iter().map(|column| column.data_type().clone()));
    Arc::new(StructArray::new(fields, columns, nulls))
}
