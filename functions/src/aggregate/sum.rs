//! COUNT, SUM, AVG and SUM_LIST: the functions whose state is one running total.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryViewArray, Decimal128Array, Float64Array,
    Int32Array, Int64Array,
};
use arrow_buffer::{ScalarBuffer, i256};
use bigdecimal::num_bigint::BigInt;
use millrace_columns::packed::{write_bytes, write_int, write_wide};
use millrace_columns::stored::{self, Checked};
use millrace_columns::{NARROW_DECIMAL_DIGITS, decimal_column};
use millrace_plans::SqlType;

use super::fold::Fold;
use super::{Built, Request};

pub(super) fn count(request: &Request) -> Built {
    Count.build(request)
}

pub(super) fn sum(request: &Request) -> Built {
    match &request.types[0] {
        SqlType::Array(element) => sum_of::<true>(element, request),
        ty => sum_of::<false>(ty, request),
    }
}

fn sum_of<const LISTS: bool>(ty: &SqlType, request: &Request) -> Built {
    let overflow = format!("the sum `{}` has outgrown {ty}; cast it wider", request.call.name);
    match *ty {
        SqlType::Integer => totals::<Numbers<Int32Type>, i64, _, LISTS>(
            request,
            |total, _| *total as i32,
            |totals| Ok(Arc::new(Int32Array::from(totals))),
        ),
        SqlType::Bigint => {
            totals::<Numbers<Int64Type>, i64, _, LISTS>(request, |total, _| *total, bigints)
        }
        SqlType::Decimal { precision: precision @ ..=NARROW_DECIMAL_DIGITS, .. } => {
            let bound = 10_u128.pow(precision);
            totals::<Numbers<Decimal128Type>, i256, _, LISTS>(
                request,
                |total, _| total.to_i128().unwrap_or(i128::MAX),
                move |totals| match totals.iter().all(|total| total.unsigned_abs() < bound) {
                    true => Ok(decimal_column(Decimal128Array::from(totals))),
                    false => Err(overflow.clone()),
                },
            )
        }
        SqlType::Decimal { precision, .. } => {
            let bound = BigInt::from(10).pow(precision);
            totals::<WideDecimals, BigInt, _, LISTS>(
                request,
                |total, _| total.clone(),
                move |totals| {
                    if totals.iter().any(|total| total.magnitude() >= bound.magnitude()) {
                        return Err(overflow.clone());
                    }
                    let digits = totals.iter().map(BigInt::to_signed_bytes_be);
                    Ok(Arc::new(BinaryViewArray::from_iter_values(digits)))
                },
            )
        }
        _ => totals::<Numbers<Float64Type>, f64, _, LISTS>(request, |total, _| *total, doubles),
    }
}

pub(super) fn average(request: &Request) -> Built {
    let mean = |total: f64, values: i64| if values == 0 { 0.0 } else { total / values as f64 };
    // ksqlDB adds integers in their own width, and they wrap. Standard SQL must not.
    let exact = request.call.null_if_empty;
    match request.types[0] {
        SqlType::Integer => totals::<Numbers<Int32Type>, i64, _, false>(
            request,
            move |&total, values| {
                mean(if exact { total as f64 } else { f64::from(total as i32) }, values)
            },
            doubles,
        ),
        SqlType::Bigint => totals::<Numbers<Int64Type>, i128, _, false>(
            request,
            move |&total, values| {
                let wrapped = total as i64;
                let has_wrapped = i128::from(wrapped) != total;
                mean(if exact && has_wrapped { total as f64 } else { wrapped as f64 }, values)
            },
            doubles,
        ),
        _ => totals::<Numbers<Float64Type>, f64, _, false>(
            request,
            move |&total, values| mean(total, values),
            doubles,
        ),
    }
}

pub(super) fn bigints(results: Vec<i64>) -> Result<ArrayRef, String> {
    Ok(Arc::new(Int64Array::from(results)))
}

pub(super) fn doubles(results: Vec<f64>) -> Result<ArrayRef, String> {
    Ok(Arc::new(Float64Array::from(results)))
}

/// The slot already counts a group's values, so COUNT holds nothing more.
struct Count;

impl Fold for Count {
    type State = ();
    type Input<'a> = ();
    type Output = Vec<i64>;

    fn input(&self, _: &[ArrayRef], _: &[u64]) {}
    fn add(&self, _: &mut (), _: &(), _: usize) {}
    fn remove(&self, _: &mut (), _: &(), _: usize) {}
    fn merge(&self, _: &mut (), _: ()) {}
    fn save(&self, _: &(), _: &mut Vec<u8>) {}

    fn load(&self, _: &mut &[u8]) -> Checked<()> {
        Ok(())
    }

    #[inline]
    fn emit(&self, _: &(), values: i64, output: &mut Vec<i64>) {
        output.push(values);
    }

    fn finish(&self, output: Vec<i64>) -> Result<ArrayRef, String> {
        bigints(output)
    }
}

/// Adds the values of a column `A` into totals `T`. With `LISTS`, each row is an array of them.
/// `result` reads a total and its number of values, and `column` lays the results out.
fn totals<A: Addends, T: Total + From<A::Value>, R: 'static, const LISTS: bool>(
    request: &Request,
    result: impl Fn(&T, i64) -> R + 'static,
    column: impl Fn(Vec<R>) -> Result<ArrayRef, String> + 'static,
) -> Built {
    let column = Box::new(column);
    Sum::<A, T, R, _, LISTS> { result, column, types: PhantomData }.build(request)
}

struct Sum<A, T, R, ReadTotal, const LISTS: bool> {
    result: ReadTotal,
    column: Box<dyn Fn(Vec<R>) -> Result<ArrayRef, String>>,
    types: PhantomData<(A, T)>,
}

struct SumInput<'a, A> {
    addends: A,
    /// The offsets of each row's array, and the elements.
    lists: Option<(&'a [i32], &'a ArrayRef)>,
}

impl<A: Addends> SumInput<'_, A> {
    #[inline]
    fn total<T: Total + From<A::Value>, const LISTS: bool>(&self, row: usize) -> T {
        let Some((offsets, elements)) = self.lists.filter(|_| LISTS) else {
            return self.addends.get(row).into();
        };
        let mut total = T::default();
        (offsets[row] as usize..offsets[row + 1] as usize)
            .filter(|&index| elements.is_valid(index))
            .for_each(|index| total.increase(self.addends.get(index).into()));
        total
    }
}

impl<A, T, R, ReadTotal, const LISTS: bool> Fold for Sum<A, T, R, ReadTotal, LISTS>
where
    A: Addends,
    T: Total + From<A::Value>,
    R: 'static,
    ReadTotal: Fn(&T, i64) -> R + 'static,
{
    type State = T;
    type Input<'a> = SumInput<'a, A>;
    type Output = Vec<R>;

    fn input<'a>(&self, args: &'a [ArrayRef], _: &[u64]) -> SumInput<'a, A> {
        let lists = args[0].as_list_opt::<i32>().map(|list| (list.value_offsets(), list.values()));
        SumInput { addends: A::read(lists.map_or(&args[0], |(_, elements)| elements)), lists }
    }

    #[inline]
    fn add(&self, total: &mut T, input: &SumInput<A>, row: usize) {
        total.increase(input.total::<T, LISTS>(row));
    }

    #[inline]
    fn remove(&self, total: &mut T, input: &SumInput<A>, row: usize) {
        total.decrease(input.total::<T, LISTS>(row));
    }

    fn merge(&self, into: &mut T, from: T) {
        into.increase(from);
    }

    #[inline]
    fn emit(&self, total: &T, values: i64, output: &mut Vec<R>) {
        output.push((self.result)(total, values));
    }

    fn finish(&self, output: Vec<R>) -> Result<ArrayRef, String> {
        (self.column)(output)
    }

    fn save(&self, total: &T, out: &mut Vec<u8>) {
        total.save(out);
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<T> {
        T::load(bytes)
    }
}

/// A column of numbers.
trait Addends: 'static {
    type Value;
    fn read(column: &ArrayRef) -> Self;
    fn get(&self, row: usize) -> Self::Value;
}

struct Numbers<T: ArrowPrimitiveType>(ScalarBuffer<T::Native>);

impl<T: ArrowPrimitiveType> Addends for Numbers<T> {
    type Value = T::Native;

    fn read(column: &ArrayRef) -> Self {
        Self(column.as_primitive::<T>().values().clone())
    }

    #[inline]
    fn get(&self, row: usize) -> T::Native {
        self.0[row]
    }
}

struct WideDecimals(BinaryViewArray);

impl Addends for WideDecimals {
    type Value = BigInt;

    fn read(column: &ArrayRef) -> Self {
        Self(column.as_binary_view().clone())
    }

    fn get(&self, row: usize) -> BigInt {
        BigInt::from_signed_bytes_be(self.0.value(row))
    }
}

/// A number that can be added to and saved.
pub(super) trait Total: Default + 'static {
    fn increase(&mut self, by: Self);
    fn decrease(&mut self, by: Self);
    fn save(&self, out: &mut Vec<u8>);
    fn load(bytes: &mut &[u8]) -> Checked<Self>;
}

macro_rules! total {
    ($ty:ty, $add:path, $subtract:path, $save:expr, $load:expr) => {
        impl Total for $ty {
            #[inline]
            fn increase(&mut self, by: Self) {
                *self = $add(std::mem::take(self), by);
            }

            #[inline]
            fn decrease(&mut self, by: Self) {
                *self = $subtract(std::mem::take(self), by);
            }

            fn save(&self, out: &mut Vec<u8>) {
                let save: fn(&Self, &mut Vec<u8>) = $save;
                save(self, out);
            }

            fn load(bytes: &mut &[u8]) -> Checked<Self> {
                let load: fn(&mut &[u8]) -> Checked<Self> = $load;
                load(bytes)
            }
        }
    };
}

total!(i64, i64::wrapping_add, i64::wrapping_sub, |total, out| write_int(*total, out), stored::int);
total!(
    i128,
    i128::wrapping_add,
    i128::wrapping_sub,
    |total, out| write_wide(*total, out),
    stored::wide
);
total!(
    i256,
    i256::wrapping_add,
    i256::wrapping_sub,
    |total, out| {
        let (low, high) = total.to_parts();
        write_wide(low as i128, out);
        write_wide(high, out);
    },
    |bytes| Ok(i256::from_parts(stored::wide(bytes)? as u128, stored::wide(bytes)?))
);
total!(
    f64,
    std::ops::Add::add,
    std::ops::Sub::sub,
    |total, out| write_int(total.to_bits() as i64, out),
    |bytes| Ok(f64::from_bits(stored::int(bytes)? as u64))
);
total!(
    BigInt,
    std::ops::Add::add,
    std::ops::Sub::sub,
    |total, out| write_bytes(&total.to_signed_bytes_be(), out),
    |bytes| stored::string(bytes).map(BigInt::from_signed_bytes_be)
);
