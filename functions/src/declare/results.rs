//! Collects a declared function's results into a column.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::{
    BinaryViewBuilder, BooleanBuilder, Float64Builder, Int32Builder, Int64Builder,
    StringViewBuilder,
};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use bigdecimal::BigDecimal;
use millrace_columns::{Value, list_column, struct_column};
use millrace_plans::SqlType;

use super::{Date, Declared, Generic, MAX_VALUE_BYTES, Map, Time, Timestamp};
use crate::budget::{self, BYTES_PER_STEP};
use crate::decimal;
use crate::eval::Rows;
use crate::signature::Pattern;

/// The greatest weight that the arrays or maps of one batch's column may have in all.
pub(crate) const MAX_COLUMN_ELEMENTS: usize = 1 << 25;
pub(crate) const TOO_LARGE: &str =
    "the results for one batch of rows are too large; make them smaller or use smaller batches";

/// The most bytes that the STRING or BYTES results of one batch may have in all.
const MAX_COLUMN_BYTES: usize = 1 << 30;

/// The type of the result of a function for one row.
pub(crate) trait Output: Declared {
    type Builder: Builder;

    /// Appends one row, or fails and appends none.
    fn append_to(self, builder: &mut Self::Builder) -> Result<(), String>;
}

pub(crate) trait Builder {
    fn start(ty: &SqlType, capacity: usize) -> Self;
    fn push_null(&mut self);
    fn build(self) -> ArrayRef;
}

macro_rules! arrow_builders {
    ($($builder:ty),*) => {$(
        impl Builder for $builder {
            fn start(_: &SqlType, capacity: usize) -> Self {
                Self::with_capacity(capacity)
            }

            fn push_null(&mut self) {
                self.append_null();
            }

            fn build(mut self) -> ArrayRef {
                Arc::new(self.finish())
            }
        }
    )*};
}

arrow_builders! {
    BooleanBuilder, Int32Builder, Int64Builder, Float64Builder, StringViewBuilder, BinaryViewBuilder
}

macro_rules! outputs {
    ($($ty:ty: $builder:ty, |$value:ident| $content:expr;)*) => {$(
        impl Output for $ty {
            type Builder = $builder;

            #[inline]
            fn append_to(self, builder: &mut $builder) -> Result<(), String> {
                let $value = self;
                builder.append_value($content);
                Ok(())
            }
        }
    )*};
}

outputs! {
    bool: BooleanBuilder, |value| value;
    i32: Int32Builder, |value| value;
    i64: Int64Builder, |value| value;
    f64: Float64Builder, |value| value;
    Date: Int32Builder, |value| value.0;
    Time: Int32Builder, |value| value.0;
    Timestamp: Int64Builder, |value| value.0;
}

/// Builds a STRING or BYTES column, and counts its bytes.
pub(crate) struct Bounded<B> {
    builder: B,
    bytes: usize,
}

impl<B: Builder> Builder for Bounded<B> {
    fn start(ty: &SqlType, capacity: usize) -> Self {
        Self { builder: B::start(ty, capacity), bytes: 0 }
    }

    fn push_null(&mut self) {
        self.builder.push_null();
    }

    fn build(self) -> ArrayRef {
        budget::charge(self.bytes / BYTES_PER_STEP);
        self.builder.build()
    }
}

macro_rules! bounded_outputs {
    ($($ty:ty: $builder:ty),*) => {$(
        impl Output for $ty {
            type Builder = Bounded<$builder>;

            #[inline]
            fn append_to(self, column: &mut Self::Builder) -> Result<(), String> {
                check_built(self.len())?;
                if column.bytes + self.len() > MAX_COLUMN_BYTES {
                    return Err(discarded(self.len() / BYTES_PER_STEP));
                }
                column.bytes += self.len();
                column.builder.append_value(&*self);
                Ok(())
            }
        }
    )*};
}

bounded_outputs! {
    &str: StringViewBuilder, String: StringViewBuilder, Cow<'_, str>: StringViewBuilder,
    &[u8]: BinaryViewBuilder, Vec<u8>: BinaryViewBuilder
}

/// A STRING column, of what `write` puts in an empty buffer for each live row. It returns false for
/// NULL.
pub(crate) fn text_column(
    rows: &mut Rows<'_>,
    mut write: impl FnMut(usize, &mut String) -> bool,
) -> ArrayRef {
    let (mut results, mut text) = (Builder::start(&SqlType::String, rows.len()), String::new());
    for row in 0..rows.len() {
        text.clear();
        let result = (rows.is_live(row) && write(row, &mut text)).then_some(text.as_str());
        if let Err(cause) = push_or_null(result, &mut results) {
            rows.fail(row, cause);
        }
    }
    results.build()
}

/// Fails if a STRING or BYTES of this length would be too long to make.
#[inline]
pub(crate) fn check_length(bytes: usize) -> Result<(), String> {
    if bytes > MAX_VALUE_BYTES {
        return Err(format!("the result would be longer than {} MiB", MAX_VALUE_BYTES >> 20));
    }
    Ok(())
}

/// Fails if `parts`, with so many bytes between them, would be too long to make.
#[inline]
pub(crate) fn check_joined(
    parts: &[Option<impl AsRef<[u8]>>],
    between: usize,
) -> Result<(), String> {
    let lengths = parts.iter().flatten().map(|part| part.as_ref().len() + between);
    check_length(lengths.sum::<usize>().saturating_sub(between))
}

/// Like [`check_length`], for a value that is built already. That work counts though it is lost.
#[inline]
pub(crate) fn check_built(bytes: usize) -> Result<(), String> {
    check_length(bytes).inspect_err(|_| budget::charge(bytes / BYTES_PER_STEP))
}

/// The failure of a value for which its column has no room.
#[cold]
fn discarded(weight: usize) -> String {
    budget::charge(weight);
    TOO_LARGE.to_owned()
}

/// What [`crate::weight`] gives for a column of `value` alone.
pub(crate) fn value_weight(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() / BYTES_PER_STEP,
        Value::Bytes(bytes) => bytes.len() / BYTES_PER_STEP,
        Value::Decimal(number) => decimal::bytes(number) / BYTES_PER_STEP,
        Value::Array(elements) => elements.iter().map(|value| 1 + value_weight(value)).sum(),
        Value::Map(entries) => {
            entries.iter().map(|(key, value)| 1 + value_weight(key) + value_weight(value)).sum()
        }
        Value::Struct(fields) => fields.iter().map(value_weight).sum(),
        _ => 0,
    }
}

pub(crate) struct ValueBuilder {
    ty: SqlType,
    values: Vec<Value>,
    weight: usize,
}

impl ValueBuilder {
    fn push(&mut self, value: Value) -> Result<(), String> {
        let weight = value_weight(&value);
        if self.weight + weight > MAX_COLUMN_ELEMENTS {
            return Err(discarded(weight));
        }
        self.weight += weight;
        self.values.push(value);
        Ok(())
    }
}

impl Builder for ValueBuilder {
    fn start(ty: &SqlType, capacity: usize) -> Self {
        Self { ty: ty.clone(), values: Vec::with_capacity(capacity), weight: 0 }
    }

    fn push_null(&mut self) {
        self.values.push(Value::Null);
    }

    fn build(self) -> ArrayRef {
        budget::charge(self.weight);
        Value::column(&self.ty, &self.values)
    }
}

impl<const NAME: char> Output for Generic<NAME> {
    type Builder = ValueBuilder;

    fn append_to(self, builder: &mut ValueBuilder) -> Result<(), String> {
        builder.push(self.0)
    }
}

/// Rounds to the scale of the result's type, and fails if the whole part does not fit.
impl Output for BigDecimal {
    type Builder = ValueBuilder;

    fn append_to(self, builder: &mut ValueBuilder) -> Result<(), String> {
        builder.push(Value::Decimal(decimal::fit(&self, decimal::Shape::of(&builder.ty))?))
    }
}

impl<X: Declared> Declared for Option<X> {
    fn pattern() -> Pattern {
        X::pattern()
    }
}

impl<X: Output> Output for Option<X> {
    type Builder = X::Builder;

    #[inline]
    fn append_to(self, builder: &mut X::Builder) -> Result<(), String> {
        let Some(value) = self else {
            builder.push_null();
            return Ok(());
        };
        value.append_to(builder)
    }
}

impl<X: Declared> Declared for Result<X, String> {
    fn pattern() -> Pattern {
        X::pattern()
    }
}

impl<X: Output> Output for Result<X, String> {
    type Builder = X::Builder;

    #[inline]
    fn append_to(self, builder: &mut X::Builder) -> Result<(), String> {
        self?.append_to(builder)
    }
}

/// Builds arrays, or maps if `Elements` is an [`EntryBuilder`].
pub(crate) struct ListBuilder<Elements> {
    elements: Elements,
    /// Elements so far. Those of a row that failed half way stay, hidden under its NULL.
    count: usize,
    offsets: Vec<i32>,
    nulls: NullBufferBuilder,
}

impl<Elements: Builder> ListBuilder<Elements> {
    fn push<X>(
        &mut self,
        items: Vec<X>,
        push: impl Fn(X, &mut Elements) -> Result<(), String>,
    ) -> Result<(), String> {
        if self.count + items.len() > MAX_COLUMN_ELEMENTS {
            return Err(discarded(items.len()));
        }
        for item in items {
            self.count += 1;
            push(item, &mut self.elements)?;
        }
        self.offsets.push(self.count as i32);
        self.nulls.append_non_null();
        Ok(())
    }
}

impl<Elements: Builder> Builder for ListBuilder<Elements> {
    fn start(ty: &SqlType, capacity: usize) -> Self {
        let element = if let SqlType::Array(element) = ty { element } else { ty };
        let (elements, nulls) =
            (Elements::start(element, capacity), NullBufferBuilder::new(capacity));
        Self { elements, count: 0, offsets: vec![0], nulls }
    }

    fn push_null(&mut self) {
        self.offsets.push(self.count as i32);
        self.nulls.append_null();
    }

    fn build(mut self) -> ArrayRef {
        budget::charge(self.count);
        let offsets = OffsetBuffer::new(self.offsets.into());
        list_column(offsets, self.elements.build(), self.nulls.finish())
    }
}

/// Appends one row even on failure, which keeps a map's keys and values in step.
fn push_or_null<X: Output>(value: X, builder: &mut X::Builder) -> Result<(), String> {
    value.append_to(builder).inspect_err(|_| builder.push_null())
}

impl<X: Declared> Declared for Vec<X> {
    fn pattern() -> Pattern {
        Pattern::Array(Box::new(X::pattern()))
    }
}

impl<X: Output> Output for Vec<X> {
    type Builder = ListBuilder<X::Builder>;

    fn append_to(self, builder: &mut Self::Builder) -> Result<(), String> {
        builder.push(self, push_or_null)
    }
}

impl<Key: Declared, X: Declared> Declared for Map<Key, X> {
    fn pattern() -> Pattern {
        Pattern::Map(Box::new(Key::pattern()), Box::new(X::pattern()))
    }
}

impl<Key: Output, X: Output> Output for Map<Key, X> {
    type Builder = ListBuilder<EntryBuilder<Key::Builder, X::Builder>>;

    fn append_to(self, builder: &mut Self::Builder) -> Result<(), String> {
        builder.push(self.0, |(key, value), EntryBuilder(keys, values)| {
            push_or_null(key, keys).and(push_or_null(value, values))
        })
    }
}

pub(crate) struct EntryBuilder<Keys, Values>(Keys, Values);

impl<Keys: Builder, Values: Builder> Builder for EntryBuilder<Keys, Values> {
    fn start(ty: &SqlType, capacity: usize) -> Self {
        let SqlType::Map(key, value) = ty else { unreachable!("{ty} is no map") };
        Self(Keys::start(key, capacity), Values::start(value, capacity))
    }

    fn push_null(&mut self) {
        self.0.push_null();
        self.1.push_null();
    }

    fn build(self) -> ArrayRef {
        let keys = self.0.build();
        struct_column(keys.len(), vec![keys, self.1.build()], None)
    }
}
