//! Reads [packed](crate::packed) bytes that come from a disk, and so may be anything.
//!
//! A checksum shows that a file is as it was written, and not that millrace wrote it. The readers of
//! packed rows trust their input, so whatever is loaded must pass through here first. Each function
//! takes what it reads off the front of `bytes`.

use std::fmt;

use arrow_schema::DataType;

use crate::packed::{NULL, ZERO, read_int};

/// More than can ever be counted, with room left to add such counts up.
const MAX_COUNT: i64 = 1 << 56;

/// What is wrong with stored bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

/// What is read from stored bytes.
pub type Checked<T> = Result<T, Malformed>;

const CUT_SHORT: Malformed = Malformed("it is cut short");

/// An integer or a NULL.
#[inline]
pub fn nullable_int(bytes: &mut &[u8]) -> Checked<Option<i64>> {
    let digits = match *bytes.first().ok_or(CUT_SHORT)? {
        NULL => 0,
        tag @ ZERO.. => tag - ZERO,
        tag => ZERO - 1 - tag,
    };
    require(digits <= 8, "a number has an unknown tag")?;
    require(usize::from(digits) < bytes.len(), CUT_SHORT.0)?;
    Ok(read_int(bytes))
}

/// An integer.
#[inline]
pub fn int(bytes: &mut &[u8]) -> Checked<i64> {
    nullable_int(bytes)?.ok_or(Malformed("a number is missing"))
}

/// Several integers.
#[inline]
pub fn ints<const N: usize>(bytes: &mut &[u8]) -> Checked<[i64; N]> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = int(bytes)?;
    }
    Ok(numbers)
}

/// A number of rows, which will be added to. Retractions can make it negative.
#[inline]
pub fn count(bytes: &mut &[u8]) -> Checked<i64> {
    let count = int(bytes)?;
    require((-MAX_COUNT..=MAX_COUNT).contains(&count), "a count is out of range")?;
    Ok(count)
}

/// A 128-bit integer.
pub fn wide(bytes: &mut &[u8]) -> Checked<i128> {
    let [high, low] = ints(bytes)?;
    Ok((i128::from(high) << 64).wrapping_add(low.into()))
}

/// A byte string or a NULL.
#[inline]
pub fn nullable_string<'a>(bytes: &mut &'a [u8]) -> Checked<Option<&'a [u8]>> {
    let Some(len) = nullable_int(bytes)? else { return Ok(None) };
    let len = usize::try_from(len).map_err(|_| Malformed("a length is negative"))?;
    bytes.split_off(..len).map(Some).ok_or(CUT_SHORT)
}

/// A byte string.
#[inline]
pub fn string<'a>(bytes: &mut &'a [u8]) -> Checked<&'a [u8]> {
    nullable_string(bytes)?.ok_or(Malformed("a value is missing"))
}

/// A byte string that is UTF-8.
pub fn text<'a>(bytes: &mut &'a [u8]) -> Checked<&'a str> {
    utf8(string(bytes)?)
}

/// A length, and then so many items, each of which must take at least a byte.
pub fn list<'a, T, C: FromIterator<T>>(
    bytes: &mut &'a [u8],
    mut item: impl FnMut(&mut &'a [u8]) -> Checked<T>,
) -> Checked<C> {
    (0..int(bytes)?).map(|_| item(bytes)).collect()
}

/// The bytes of one packed value of type `ty`.
pub fn value<'a>(ty: &DataType, bytes: &mut &'a [u8]) -> Checked<&'a [u8]> {
    let start = *bytes;
    match ty {
        _ if bytes.first() == Some(&NULL) => *bytes = &bytes[1..],
        DataType::Decimal128(..) => _ = wide(bytes)?,
        DataType::Utf8View => _ = text(bytes)?,
        DataType::BinaryView => _ = string(bytes)?,
        DataType::List(element) => {
            let len = int(bytes)?;
            require(len >= 0, "a length is negative")?;
            (0..len).try_for_each(|_| value(element.data_type(), bytes).map(drop))?;
        }
        DataType::Struct(fields) => {
            bytes.split_off_first().ok_or(CUT_SHORT)?;
            fields.iter().try_for_each(|field| value(field.data_type(), bytes).map(drop))?;
        }
        _ => _ = int(bytes)?,
    }
    Ok(&start[..start.len() - bytes.len()])
}

/// Gives back `packed`, if it is just one row of these types.
pub fn row<'a>(types: &[DataType], packed: &'a [u8]) -> Checked<&'a [u8]> {
    let mut rest = packed;
    types.iter().try_for_each(|ty| value(ty, &mut rest).map(drop))?;
    require(rest.is_empty(), "a row has more values than columns")?;
    Ok(packed)
}

/// The parts of an entry that is a sort key, a packed row, and the key's length in four bytes.
pub fn sorted_row(entry: &[u8]) -> Checked<(&[u8], &[u8])> {
    let (parts, len) = entry.split_last_chunk().ok_or(CUT_SHORT)?;
    parts.split_at_checked(u32::from_le_bytes(*len) as usize).ok_or(CUT_SHORT)
}

/// `bytes` as text.
pub fn utf8(bytes: &[u8]) -> Checked<&str> {
    str::from_utf8(bytes).map_err(|_| Malformed("a text is not UTF-8"))
}

/// Fails with `cause` unless the `condition` holds.
#[inline]
pub fn require(condition: bool, cause: &'static str) -> Checked<()> {
    if condition { Ok(()) } else { Err(Malformed(cause)) }
}

impl fmt::Display for Malformed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

impl From<Malformed> for String {
    fn from(malformed: Malformed) -> Self {
        malformed.0.to_owned()
    }
}
