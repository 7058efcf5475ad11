//! The columns that decoders write into.
//!
//! Unlike Arrow's builders, these can take a row back, so a decoder writes each value as it meets
//! it and a bad record costs the good ones nothing. They also fill gaps with NULL by themselves:
//! a decoder says which row it is at with [`ColumnBuilder::seek`], and ignores what a record lacks.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use bigdecimal::{BigDecimal, ToPrimitive};
use millrace_columns::{
    NARROW_DECIMAL_DIGITS, Value, decimal_column, list_column, struct_column, unread_column,
};
use millrace_plans::{Column, SqlType};

use crate::number;
use crate::views::Views;

/// One column in the making. Each `push` must suit the column's type.
pub(crate) struct ColumnBuilder<'a> {
    ty: &'a SqlType,
    wanted: bool,
    len: usize,
    /// The rows that are NULL, in order. Keeping the exceptions makes a present value free.
    nulls: Vec<usize>,
    values: Values<'a>,
}

/// With a tag of its own, telling the variants apart is one comparison.
#[repr(u8)]
enum Values<'a> {
    /// No query reads the column, so its values are checked and dropped.
    Unread,
    Boolean(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Float64(Vec<f64>),
    Decimal(Vec<i128>),
    Views(Views<'a>),
    /// The offsets, and the elements of an array or the keys and values of a map.
    List(Vec<i32>, Vec<ColumnBuilder<'a>>),
    Struct(Vec<ColumnBuilder<'a>>),
}

/// Builders for `columns`. Strings that lie in `input` will point into it and are not copied.
pub(crate) fn builders<'a>(
    columns: &'a [Column],
    wanted: impl IntoIterator<Item = bool>,
    rows: usize,
    input: Option<&'a Buffer>,
) -> Vec<ColumnBuilder<'a>> {
    let build =
        |(column, wanted): (&'a Column, _)| ColumnBuilder::new(&column.ty, wanted, rows, input);
    columns.iter().zip(wanted).map(build).collect()
}

/// Takes back whatever was written to `row` and later, which leaves them NULL.
pub(crate) fn roll_back(columns: &mut [ColumnBuilder], row: usize) {
    columns.iter_mut().for_each(|column| column.truncate(row));
}

impl<'a> ColumnBuilder<'a> {
    fn new(ty: &'a SqlType, wanted: bool, rows: usize, input: Option<&'a Buffer>) -> Self {
        let child = |ty| Self::new(ty, wanted, rows, input);
        let values = match ty {
            SqlType::Array(element) => Values::List(vec![0], vec![child(element)]),
            SqlType::Map(key, value) => Values::List(vec![0], vec![child(key), child(value)]),
            SqlType::Struct(fields) => {
                Values::Struct(fields.iter().map(|field| child(&field.ty)).collect())
            }
            _ if !wanted => Values::Unread,
            SqlType::Boolean => Values::Boolean(Vec::with_capacity(rows)),
            SqlType::Integer | SqlType::Date | SqlType::Time => {
                Values::Int32(Vec::with_capacity(rows))
            }
            SqlType::Bigint | SqlType::Timestamp => Values::Int64(Vec::with_capacity(rows)),
            SqlType::Double => Values::Float64(Vec::with_capacity(rows)),
            SqlType::Decimal { precision: ..=NARROW_DECIMAL_DIGITS, .. } => {
                Values::Decimal(Vec::with_capacity(rows))
            }
            SqlType::Decimal { .. } | SqlType::String | SqlType::Bytes => {
                Values::Views(Views::new(rows, input))
            }
        };
        Self { ty, wanted, len: 0, nulls: Vec::new(), values }
    }

    pub(crate) fn ty(&self) -> &'a SqlType {
        self.ty
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.wanted
    }

    /// The number of rows written.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Makes `row` the next to be written, by adding NULLs or by taking rows back.
    #[inline]
    pub(crate) fn seek(&mut self, row: usize) -> &mut Self {
        if self.len != row {
            self.resize(row);
        }
        self
    }

    #[cold]
    fn resize(&mut self, len: usize) {
        self.truncate(len);
        (self.len..len).for_each(|_| self.push_null());
    }

    fn truncate(&mut self, len: usize) {
        // A row that failed halfway has left values in the children alone, so they always follow.
        let len = len.min(self.len);
        self.len = len;
        while self.nulls.pop_if(|row| *row >= len).is_some() {}
        match &mut self.values {
            Values::Unread => {}
            Values::Boolean(values) => values.truncate(len),
            Values::Int32(values) => values.truncate(len),
            Values::Int64(values) => values.truncate(len),
            Values::Float64(values) => values.truncate(len),
            Values::Decimal(values) => values.truncate(len),
            Values::Views(values) => values.truncate(len),
            Values::List(offsets, children) => {
                offsets.truncate(len + 1);
                roll_back(children, offsets[len] as usize);
            }
            Values::Struct(fields) => roll_back(fields, len),
        }
    }

    pub(crate) fn push_null(&mut self) {
        if self.wanted {
            self.nulls.push(self.len);
        }
        match &mut self.values {
            Values::Unread | Values::Struct(_) => {}
            Values::Boolean(values) => values.push(false),
            Values::Int32(values) => values.push(0),
            Values::Int64(values) => values.push(0),
            Values::Float64(values) => values.push(0.0),
            Values::Decimal(values) => values.push(0),
            Values::Views(values) => values.push_empty(),
            Values::List(offsets, _) => offsets.push(offsets[self.len]),
        }
        self.len += 1;
    }

    #[inline]
    pub(crate) fn push_boolean(&mut self, value: bool) {
        if let Values::Boolean(values) = &mut self.values {
            values.push(value);
        }
        self.len += 1;
    }

    /// Adds an INTEGER, BIGINT, DATE, TIME or TIMESTAMP, whose range the caller has checked.
    #[inline(always)]
    pub(crate) fn push_integer(&mut self, value: i64) {
        match &mut self.values {
            Values::Int64(values) => values.push(value),
            Values::Int32(values) => values.push(value as i32),
            _ => {}
        }
        self.len += 1;
    }

    #[inline]
    pub(crate) fn push_double(&mut self, value: f64) {
        if let Values::Float64(values) = &mut self.values {
            values.push(value);
        }
        self.len += 1;
    }

    #[inline(always)]
    pub(crate) fn push_string(&mut self, value: &str) {
        self.push_view(value.as_bytes());
    }

    pub(crate) fn push_bytes(&mut self, value: &[u8]) {
        assert!(*self.ty != SqlType::String, "a STRING column holds only UTF-8");
        self.push_view(value);
    }

    #[inline(always)]
    fn push_view(&mut self, value: &[u8]) {
        if let Values::Views(values) = &mut self.values {
            values.push(value);
        }
        self.len += 1;
    }

    /// Adds a DECIMAL of at most 38 digits, which the caller has fitted to the type.
    #[inline]
    pub(crate) fn push_unscaled(&mut self, value: i128) {
        if let Values::Decimal(values) = &mut self.values {
            values.push(value);
        }
        self.len += 1;
    }

    /// Adds a DECIMAL, unless it would lose a digit.
    pub(crate) fn push_decimal(&mut self, value: &BigDecimal) -> Result<(), String> {
        let &SqlType::Decimal { precision, scale } = self.ty else {
            return Err(format!("a DECIMAL is not a valid {}", self.ty));
        };
        let unscaled = number::fit_decimal(value, precision, scale)?;
        match unscaled.to_i128().filter(|_| precision <= NARROW_DECIMAL_DIGITS) {
            Some(narrow) => self.push_unscaled(narrow),
            None => self.push_bytes(&unscaled.to_signed_bytes_be()),
        }
        Ok(())
    }

    /// Adds an ARRAY, a MAP or a STRUCT, whose contents `fill` writes. It gets the elements, or
    /// the keys and the values, or the fields.
    pub(crate) fn push_nested<E: From<String>>(
        &mut self,
        fill: impl FnOnce(&mut [Self]) -> Result<(), E>,
    ) -> Result<(), E> {
        match &mut self.values {
            Values::List(offsets, children) => {
                fill(children)?;
                let end = i32::try_from(children[0].len);
                offsets.push(end.map_err(|_| "the batch has too many elements".to_owned())?);
            }
            Values::Struct(fields) => fill(fields)?,
            _ => return Err(format!("a nested value is not a valid {}", self.ty).into()),
        }
        self.len += 1;
        Ok(())
    }

    /// Adds a value of the column's type.
    pub(crate) fn push_value(&mut self, value: &Value) -> Result<(), String> {
        let row = self.len;
        match (value, self.ty) {
            (Value::Null, _) => self.push_null(),
            (Value::Boolean(value), SqlType::Boolean) => self.push_boolean(*value),
            (Value::Integer(value), SqlType::Integer)
            | (Value::Date(value), SqlType::Date)
            | (Value::Time(value), SqlType::Time) => self.push_integer((*value).into()),
            (Value::Bigint(value), SqlType::Bigint)
            | (Value::Timestamp(value), SqlType::Timestamp) => self.push_integer(*value),
            (Value::Double(value), SqlType::Double) => self.push_double(*value),
            (Value::Decimal(value), _) => self.push_decimal(value)?,
            (Value::String(value), SqlType::String) => self.push_string(value),
            (Value::Bytes(value), SqlType::Bytes) => self.push_bytes(value),
            (Value::Array(values), SqlType::Array(_)) => self.push_nested(|children| {
                values.iter().try_for_each(|value| children[0].push_value(value))
            })?,
            (Value::Map(entries), SqlType::Map(..)) => self.push_nested(|children| {
                entries.iter().try_for_each(|(key, value)| {
                    children[0].push_value(key)?;
                    children[1].push_value(value)
                })
            })?,
            (Value::Struct(values), SqlType::Struct(_)) => self.push_nested(|fields| {
                let mut pairs = fields.iter_mut().zip(values);
                pairs.try_for_each(|(field, value)| field.seek(row).push_value(value))
            })?,
            (_, ty) => return Err(format!("the value is not a valid {ty}")),
        }
        Ok(())
    }

    /// The column, with `len` rows.
    pub(crate) fn finish(mut self, len: usize) -> ArrayRef {
        if !self.wanted {
            return unread_column(len);
        }
        self.seek(len);
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(len);
            valid.append_n(len, true);
            self.nulls.iter().for_each(|&row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        let finish_all = |children: Vec<Self>, len| -> Vec<ArrayRef> {
            children.into_iter().map(|child| child.finish(len)).collect()
        };
        match self.values {
            Values::Unread => unread_column(len),
            Values::Boolean(values) => Arc::new(BooleanArray::new(values.into(), nulls)),
            Values::Int32(values) => Arc::new(Int32Array::new(values.into(), nulls)),
            Values::Int64(values) => Arc::new(Int64Array::new(values.into(), nulls)),
            Values::Float64(values) => Arc::new(Float64Array::new(values.into(), nulls)),
            Values::Decimal(values) => decimal_column(Decimal128Array::new(values.into(), nulls)),
            Values::Views(values) if *self.ty == SqlType::String => {
                // SAFETY: only `push_string` writes to a STRING column, and it takes UTF-8.
                Arc::new(unsafe { values.finish(nulls).to_string_view_unchecked() })
            }
            Values::Views(values) => Arc::new(values.finish(nulls)),
            Values::List(offsets, children) => {
                let count = offsets[len] as usize;
                let mut children = finish_all(children, count);
                let elements = match self.ty {
                    SqlType::Map(..) => struct_column(count, children, None),
                    _ => children.remove(0),
                };
                list_column(OffsetBuffer::new(offsets.into()), elements, nulls)
            }
            Values::Struct(fields) => struct_column(len, finish_all(fields, len), nulls),
        }
    }
}
