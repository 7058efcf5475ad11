//! Reads a declared function's arguments from columns.

use std::any::Any as Erased;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, BinaryViewArray, BooleanArray, ListArray, StringViewArray};
use arrow_buffer::NullBuffer;
use bigdecimal::BigDecimal;
use millrace_columns::Value;
use millrace_plans::SqlType;

use super::{Any, Date, Declared, Generic, Map, Miss, Prepare, Time, Timestamp};
use crate::eval::Operand;
use crate::signature::{Parameter, Pattern};

/// What a type adds to a signature.
pub(crate) trait Parameters {
    fn declare(name: &'static str) -> Option<Parameter>;
}

/// The type of an argument of a function for one row.
pub(crate) trait Argument {
    type Reader<'a>;
    /// `Self`, borrowing from the reader.
    type Item<'r>;

    /// Takes its operands off the front.
    fn reader<'a>(operands: &mut &'a [Operand<'a>]) -> Self::Reader<'a>;
    fn read<'r>(reader: &'r mut Self::Reader<'_>, row: usize) -> Result<Self::Item<'r>, Miss>;
}

/// A type that a column holds, and so can also be an element or a variadic argument.
pub(crate) trait Input: Declared {
    type View<'a>;
    type Item<'r>;

    fn view<'a>(column: &'a ArrayRef, ty: &'a SqlType) -> Self::View<'a>;
    fn get<'r>(view: &'r Self::View<'_>, index: usize) -> Self::Item<'r>;
}

/// A column that is ready to be read as `X`.
pub(crate) struct Reader<'a, X: Input> {
    view: X::View<'a>,
    nulls: Option<&'a NullBuffer>,
    /// Turns a row into an index: 0 for a scalar, and all ones otherwise.
    mask: usize,
}

impl<'a, X: Input> Reader<'a, X> {
    pub(crate) fn new(operand: &'a Operand<'a>) -> Self {
        Self { mask: operand.vector.mask(), ..Self::of(&operand.vector.array, operand.ty) }
    }

    fn of(column: &'a ArrayRef, ty: &'a SqlType) -> Self {
        Self { view: X::view(column, ty), nulls: column.nulls(), mask: usize::MAX }
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<X::Item<'_>> {
        let index = row & self.mask;
        self.nulls.is_none_or(|nulls| nulls.is_valid(index)).then(|| X::get(&self.view, index))
    }
}

fn next<'a>(operands: &mut &'a [Operand<'a>]) -> &'a Operand<'a> {
    operands.split_off_first().expect("the signature has been checked")
}

/// Lets each [`Input`] be an argument. A blanket impl would clash with the one for [`Prepare`].
macro_rules! arguments {
    ($([$($generics:tt)*] $ty:ty),* $(,)?) => {$(
        impl<$($generics)*> Parameters for $ty {
            fn declare(name: &'static str) -> Option<Parameter> {
                Some(Parameter::new(name, <$ty>::pattern()))
            }
        }

        impl<$($generics)*> Argument for $ty {
            type Reader<'a> = Reader<'a, Self>;
            type Item<'r> = <Self as Input>::Item<'r>;

            fn reader<'a>(operands: &mut &'a [Operand<'a>]) -> Self::Reader<'a> {
                Reader::new(next(operands))
            }

            #[inline]
            fn read<'r>(
                reader: &'r mut Self::Reader<'_>,
                row: usize,
            ) -> Result<<Self as Input>::Item<'r>, Miss> {
                reader.get(row).ok_or(Miss::Null)
            }
        }
    )*};
}

arguments! {
    [] bool, [] i32, [] i64, [] f64, [] Date, [] Time, [] Timestamp, [] BigDecimal, [] &str,
    [] &[u8], [] Any<'_>, [const NAME: char] Generic<NAME>, [X: Input] Vec<Option<X>>,
    [Key: Input, X: Input] Map<Option<Key>, Option<X>>,
}

macro_rules! exact_types {
    ($($ty:ty => $sql:ident),*) => {$(
        impl Declared for $ty {
            fn pattern() -> Pattern {
                Pattern::Exact(SqlType::$sql)
            }
        }
    )*};
}

exact_types! {
    bool => Boolean, i32 => Integer, i64 => Bigint, f64 => Double, Date => Date, Time => Time,
    Timestamp => Timestamp, &str => String, String => String, Cow<'_, str> => String, &[u8] => Bytes,
    Vec<u8> => Bytes
}

macro_rules! primitive_inputs {
    ($($ty:ty: $native:ty, $arrow:ty, $wrap:expr;)*) => {$(
        impl Input for $ty {
            type View<'a> = &'a [$native];
            type Item<'r> = Self;

            fn view<'a>(column: &'a ArrayRef, _: &'a SqlType) -> &'a [$native] {
                column.as_primitive::<$arrow>().values()
            }

            #[inline]
            fn get(view: &&[$native], index: usize) -> Self {
                $wrap(view[index])
            }
        }
    )*};
}

primitive_inputs! {
    i32: i32, Int32Type, i32::from;
    i64: i64, Int64Type, i64::from;
    f64: f64, Float64Type, f64::from;
    Date: i32, Int32Type, Date;
    Time: i32, Int32Type, Time;
    Timestamp: i64, Int64Type, Timestamp;
}

macro_rules! array_inputs {
    ($($ty:ty: $item:ty, $array:ty, $downcast:ident;)*) => {$(
        impl Input for $ty {
            type View<'a> = &'a $array;
            type Item<'r> = $item;

            fn view<'a>(column: &'a ArrayRef, _: &'a SqlType) -> &'a $array {
                column.$downcast()
            }

            #[inline]
            fn get<'r>(view: &'r &$array, index: usize) -> Self::Item<'r> {
                view.value(index)
            }
        }
    )*};
}

array_inputs! {
    bool: bool, BooleanArray, as_boolean;
    &str: &'r str, StringViewArray, as_string_view;
    &[u8]: &'r [u8], BinaryViewArray, as_binary_view;
}

/// The types that are read through a [`Value`].
macro_rules! value_inputs {
    ($([$($generics:tt)*] $ty:ty: $item:ty, $pattern:expr, $wrap:expr;)*) => {$(
        impl<$($generics)*> Declared for $ty {
            fn pattern() -> Pattern {
                $pattern
            }
        }

        impl<$($generics)*> Input for $ty {
            type View<'a> = (&'a ArrayRef, &'a SqlType);
            type Item<'r> = $item;

            fn view<'a>(column: &'a ArrayRef, ty: &'a SqlType) -> Self::View<'a> {
                (column, ty)
            }

            #[allow(clippy::needless_lifetimes, reason = "some items borrow for it")]
            fn get<'r>((column, ty): &'r Self::View<'_>, index: usize) -> $item {
                $wrap(Value::at(column.as_ref(), ty, index), *ty)
            }
        }
    )*};
}

value_inputs! {
    [const NAME: char] Generic<NAME>: Self, Pattern::Variable(NAME), |value, _| Generic(value);
    [] Any<'_>: Any<'r>, Pattern::Any, |value, ty| Any { value, ty };
    [] BigDecimal: Self, Pattern::Decimal, |value, _| match value {
        Value::Decimal(number) => number,
        other => unreachable!("{other:?} is no decimal"),
    };
}

/// The indexes, among a list column's elements, of those of one row.
pub(crate) fn element_range(list: &ListArray, index: usize) -> Range<usize> {
    list.value_offsets()[index] as usize..list.value_offsets()[index + 1] as usize
}

impl<X: Input> Input for Vec<Option<X>> {
    type View<'a> = (&'a ListArray, Reader<'a, X>);
    type Item<'r> = Vec<Option<X::Item<'r>>>;

    fn view<'a>(column: &'a ArrayRef, ty: &'a SqlType) -> Self::View<'a> {
        let SqlType::Array(element) = ty else { unreachable!("{ty} is no array") };
        (column.as_list(), Reader::of(column.as_list::<i32>().values(), element))
    }

    fn get<'r>((list, elements): &'r Self::View<'_>, index: usize) -> Self::Item<'r> {
        element_range(list, index).map(|index| elements.get(index)).collect()
    }
}

impl<Key: Input, X: Input> Input for Map<Option<Key>, Option<X>> {
    type View<'a> = (&'a ListArray, Reader<'a, Key>, Reader<'a, X>);
    type Item<'r> = Map<Option<Key::Item<'r>>, Option<X::Item<'r>>>;

    fn view<'a>(column: &'a ArrayRef, ty: &'a SqlType) -> Self::View<'a> {
        let SqlType::Map(key, value) = ty else { unreachable!("{ty} is no map") };
        let entries = column.as_list::<i32>().values().as_struct();
        (column.as_list(), Reader::of(entries.column(0), key), Reader::of(entries.column(1), value))
    }

    fn get<'r>((list, keys, values): &'r Self::View<'_>, index: usize) -> Self::Item<'r> {
        Map(element_range(list, index).map(|index| (keys.get(index), values.get(index))).collect())
    }
}

impl<X: Parameters> Parameters for Option<X> {
    fn declare(name: &'static str) -> Option<Parameter> {
        X::declare(name)
    }
}

impl<X: Argument> Argument for Option<X> {
    type Reader<'a> = X::Reader<'a>;
    type Item<'r> = Option<X::Item<'r>>;

    fn reader<'a>(operands: &mut &'a [Operand<'a>]) -> Self::Reader<'a> {
        X::reader(operands)
    }

    #[inline]
    fn read<'r>(reader: &'r mut Self::Reader<'_>, row: usize) -> Result<Self::Item<'r>, Miss> {
        match X::read(reader, row) {
            Err(Miss::Null) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// The remaining arguments, of which there may be none.
pub(crate) type Variadic<X> = smallvec::SmallVec<[Option<X>; 8]>;

impl<X: Declared> Parameters for Variadic<X> {
    fn declare(name: &'static str) -> Option<Parameter> {
        Some(Parameter { is_variadic: true, ..Parameter::new(name, X::pattern()) })
    }
}

impl<X: Input> Argument for Variadic<X> {
    type Reader<'a> = Vec<Reader<'a, X>>;
    type Item<'r> = Variadic<X::Item<'r>>;

    fn reader<'a>(operands: &mut &'a [Operand<'a>]) -> Self::Reader<'a> {
        std::mem::take(operands).iter().map(Reader::new).collect()
    }

    #[inline]
    fn read<'r>(readers: &'r mut Self::Reader<'_>, row: usize) -> Result<Self::Item<'r>, Miss> {
        Ok(readers.iter().map(|reader| reader.get(row)).collect())
    }
}

/// The outcome of [`Prepare::prepare`], whatever its type.
pub(crate) type Preparation = Result<Box<dyn Erased + Send + Sync>, String>;

pub(crate) struct PreparedReader<'a, P> {
    constant: Option<Result<&'a P, &'a String>>,
    texts: Reader<'a, &'static str>,
    last: Option<(String, Result<P, String>)>,
}

impl<P: Prepare> Parameters for &P {
    fn declare(name: &'static str) -> Option<Parameter> {
        let prepare = |text: &str| -> Preparation { Ok(Box::new(P::prepare(text)?)) };
        Some(Parameter { prepare: Some(prepare), ..Parameter::new(name, P::pattern()) })
    }
}

impl<P: Prepare> Argument for &P {
    type Reader<'a> = PreparedReader<'a, P>;
    type Item<'r> = &'r P;

    fn reader<'a>(operands: &mut &'a [Operand<'a>]) -> Self::Reader<'a> {
        let operand = next(operands);
        let constant = operand.prepared.and_then(|prepared| {
            prepared.as_ref().map(|erased| erased.downcast_ref::<P>()).transpose()
        });
        PreparedReader { constant, texts: Reader::new(operand), last: None }
    }

    #[inline]
    fn read<'r>(reader: &'r mut Self::Reader<'_>, row: usize) -> Result<&'r P, Miss> {
        let prepared = match reader.constant {
            Some(constant) => constant,
            None => {
                let text = reader.texts.get(row).ok_or(Miss::Null)?;
                reader.last.take_if(|(last, _)| last != text);
                reader.last.get_or_insert_with(|| (text.to_owned(), P::prepare(text))).1.as_ref()
            }
        };
        prepared.map_err(|cause| Miss::Failed(cause.clone()))
    }
}

macro_rules! buffers {
    ($($buffer:ty),*) => {$(
        impl Parameters for &mut $buffer {
            fn declare(_: &'static str) -> Option<Parameter> {
                None
            }
        }

        impl Argument for &mut $buffer {
            type Reader<'a> = $buffer;
            type Item<'r> = &'r mut $buffer;

            fn reader<'a>(_: &mut &'a [Operand<'a>]) -> $buffer {
                <$buffer>::new()
            }

            #[inline]
            fn read<'r>(buffer: &'r mut Self::Reader<'_>, _: usize) -> Result<Self::Item<'r>, Miss> {
                buffer.clear();
                Ok(buffer)
            }
        }
    )*};
}

buffers!(String, Vec<u8>);

/// A lambda, spelt `Lambda<fn(T) -> U>`. Only a kernel for whole columns can call one.
pub(crate) struct Lambda<F>(PhantomData<F>);

macro_rules! lambdas {
    ($(($($param:ident),*)),*) => {$(
        impl<$($param: Declared,)* R: Declared> Parameters for Lambda<fn($($param),*) -> R> {
            fn declare(name: &'static str) -> Option<Parameter> {
                let pattern = Pattern::Lambda(vec![$($param::pattern()),*], Box::new(R::pattern()));
                Some(Parameter::new(name, pattern))
            }
        }
    )*};
}

lambdas!((A), (A, B), (A, B, C));
