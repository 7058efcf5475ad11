//! Comparisons and IN. Doubles compare as Java's primitives do, so NaN equals nothing; within an
//! array, a map or a struct, NULL equals NULL.

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteViewType, Decimal128Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, GenericByteViewArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use millrace_columns::packed;
use millrace_plans::SqlType;

use super::either_null;
use crate::decimal::{Shape, power_of_ten};
use crate::eval::{Call, Operand, Rows, boolean_column};
use crate::order::Ordered;

/// From this many constants on, IN looks a value up instead of comparing it with each.
const MIN_HASHED_MEMBERS: usize = 24;

/// The longest value that lies inside its view, padded with zeros.
const MAX_INLINE_BYTES: u32 = 12;

/// The comparisons from which the others follow, by swapping operands or negating.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Test {
    Equal,
    Less,
    LessOrEqual,
}

pub(super) fn operands_in_order(
    test: Test,
    order: [usize; 2],
    call: &Call<'_>,
    rows: &mut Rows<'_>,
) -> ArrayRef {
    let [left, right] = order.map(|index| &call.operands[index]);
    boolean_column(compare(test, left, right, rows.len()), either_null(left, right, rows.len()))
}

/// The rows that pass the test. Those with a NULL operand may or may not be among them.
pub(crate) fn compare(
    test: Test,
    left: &Operand<'_>,
    right: &Operand<'_>,
    len: usize,
) -> BooleanBuffer {
    let (a, b) = (&left.vector.array, &right.vector.array);
    let (a_mask, b_mask) = (left.vector.mask(), right.vector.mask());
    match left.ty {
        SqlType::Integer | SqlType::Date | SqlType::Time => {
            primitives::<Int32Type>(test, left, right, len)
        }
        SqlType::Bigint | SqlType::Timestamp => primitives::<Int64Type>(test, left, right, len),
        SqlType::Double => primitives::<Float64Type>(test, left, right, len),
        SqlType::Decimal { .. } if Shape::of(left.ty).union(Shape::of(right.ty)).is_narrow() => {
            let scales = [left, right].map(|operand| Shape::of(operand.ty).scale);
            let [a_up, b_up] = scales.map(|scale| power_of_ten(scales[0].max(scales[1]) - scale));
            let [a, b] = [a, b].map(|array| array.as_primitive::<Decimal128Type>().values());
            by_row(test, len, |row| {
                (a[row & a_mask].wrapping_mul(a_up), b[row & b_mask].wrapping_mul(b_up))
            })
        }
        SqlType::Boolean => {
            let (a, b) = (a.as_boolean(), b.as_boolean());
            by_row(test, len, |row| (a.value(row & a_mask), b.value(row & b_mask)))
        }
        SqlType::String => {
            views(test, (a.as_string_view(), a_mask), (b.as_string_view(), b_mask), len)
        }
        SqlType::Bytes => {
            views(test, (a.as_binary_view(), a_mask), (b.as_binary_view(), b_mask), len)
        }
        _ => BooleanBuffer::collect_bool(len, |row| {
            test.passes(Ordered(&left.value(row)), Ordered(&right.value(row)))
        }),
    }
}

/// The rows whose operands are equal or both NULL.
pub(crate) fn not_distinct(left: &Operand<'_>, right: &Operand<'_>, len: usize) -> BooleanBuffer {
    let [a, b] = [left, right].map(|operand| {
        operand.vector.nulls(len).unwrap_or_else(|| NullBuffer::new_valid(len)).into_inner()
    });
    &(&compare(Test::Equal, left, right, len) & &(&a & &b)) | &!&(&a | &b)
}

impl Test {
    #[inline]
    fn passes<T: PartialOrd>(self, left: T, right: T) -> bool {
        match self {
            Self::Equal => left == right,
            Self::Less => left < right,
            Self::LessOrEqual => left <= right,
        }
    }
}

fn by_row<T: PartialOrd>(test: Test, len: usize, pair: impl Fn(usize) -> (T, T)) -> BooleanBuffer {
    BooleanBuffer::collect_bool(len, |row| {
        let (left, right) = pair(row);
        test.passes(left, right)
    })
}

fn primitives<T: ArrowPrimitiveType>(
    test: Test,
    left: &Operand<'_>,
    right: &Operand<'_>,
    len: usize,
) -> BooleanBuffer {
    /// 64 rows of an operand at a time, so that one loop of a fixed length serves scalars too.
    struct Blocks<'a, N> {
        values: &'a [N],
        spare: [N; 64],
        is_scalar: bool,
    }
    impl<N: Copy> Blocks<'_, N> {
        #[inline]
        fn get(&mut self, block: usize) -> &[N; 64] {
            if !self.is_scalar {
                let rest = &self.values[block * 64..];
                match rest.first_chunk() {
                    Some(whole) => return whole,
                    None => self.spare[..rest.len()].copy_from_slice(rest),
                }
            }
            &self.spare
        }
    }
    fn pack<N: Copy>(a: &[N; 64], b: &[N; 64], passes: impl Fn(N, N) -> bool) -> u64 {
        (0..64).fold(0, |bits, index| bits | u64::from(passes(a[index], b[index])) << index)
    }
    let [mut a, mut b] = [left, right].map(|Operand { vector, .. }| {
        let values = &vector.array.as_primitive::<T>().values()[..];
        let spare = [values.first().copied().unwrap_or_default(); 64];
        Blocks { values, spare, is_scalar: vector.is_scalar }
    });
    let words = (0..len.div_ceil(64)).map(|block| match test {
        Test::Equal => pack(a.get(block), b.get(block), |a, b| a == b),
        Test::Less => pack(a.get(block), b.get(block), |a, b| a < b),
        Test::LessOrEqual => pack(a.get(block), b.get(block), |a, b| a <= b),
    });
    BooleanBuffer::new(words.collect::<Vec<_>>().into(), 0, len)
}

fn views<T: ByteViewType>(
    test: Test,
    (a, a_mask): (&GenericByteViewArray<T>, usize),
    (b, b_mask): (&GenericByteViewArray<T>, usize),
    len: usize,
) -> BooleanBuffer {
    let bytes = |row: usize| -> (&[u8], &[u8]) {
        (a.value(row & a_mask).as_ref(), b.value(row & b_mask).as_ref())
    };
    if test != Test::Equal {
        return by_row(test, len, bytes);
    }
    // A view starts with the length and the first four bytes, which settle most rows.
    let (a_views, b_views) = (&a.views()[..], &b.views()[..]);
    BooleanBuffer::collect_bool(len, |row| {
        let (a, b) = (a_views[row & a_mask], b_views[row & b_mask]);
        if a as u32 <= MAX_INLINE_BYTES || a as u64 != b as u64 {
            return a == b;
        }
        let (a, b) = bytes(row);
        a == b
    })
}

/// True if any member equals the value; otherwise NULL if any operand is.
pub(super) fn is_in(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let (len, value, members) = (rows.len(), &call.operands[0], &call.operands[1..]);
    let can_hash = members.len() >= MIN_HASHED_MEMBERS
        && !value.ty.is_nested()
        && *value.ty != SqlType::Double;
    let (mut constants, mut found) = (hashbrown::HashSet::new(), BooleanBuffer::new_unset(len));
    let mut unknown = value.vector.nulls(len);
    for member in members {
        let nulls = member.vector.nulls(len);
        if can_hash && member.vector.is_scalar && nulls.is_none() {
            constants.insert(packed::Rows::pack([&member.vector.array], 1).get(0).to_vec());
            continue;
        }
        let equal = compare(Test::Equal, value, member, len);
        found = &found | &nulls.as_ref().map_or(equal.clone(), |nulls| &equal & nulls.inner());
        unknown = NullBuffer::union(unknown.as_ref(), nulls.as_ref());
    }
    if !constants.is_empty() {
        let keys = packed::Rows::pack([&value.column(rows)], len);
        found = &found | &BooleanBuffer::collect_bool(len, |row| constants.contains(keys.get(row)));
    }
    if let Some(nulls) = value.vector.nulls(len) {
        found = &found & nulls.inner();
    }
    let nulls = unknown.map(|known| NullBuffer::new(known.inner() | &found));
    boolean_column(found, nulls)
}
