//! The integers inside a record: zigzag, seven bits to a byte.

use std::ops::Range;

#[inline]
pub(crate) fn append(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// How many bytes [`append`] writes.
#[inline]
pub(crate) fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

/// Appends a length and so many bytes, or the length -1 for null.
#[inline]
pub(crate) fn append_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    append(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

/// A place in some bytes. A method gives `None` if they end too soon or make no sense.
pub(crate) struct Cursor<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
}

impl Cursor<'_> {
    #[inline]
    pub(crate) fn integer(&mut self) -> Option<i64> {
        let mut value = 0u64;
        for shift in 0..10 {
            let byte = *self.bytes.get(self.at)?;
            self.at += 1;
            value |= u64::from(byte & 0x7f) << (7 * shift);
            if byte < 0x80 {
                return Some((value >> 1).cast_signed() ^ -(value & 1).cast_signed());
            }
        }
        None
    }

    /// Where the bytes are that [`append_field`] has written.
    #[inline]
    pub(crate) fn field(&mut self) -> Option<Option<Range<usize>>> {
        let Ok(length) = usize::try_from(self.integer()?) else { return Some(None) };
        let start = self.at;
        self.at = start.checked_add(length).filter(|end| *end <= self.bytes.len())?;
        Some(Some(start..self.at))
    }
}

#[test]
fn integers_have_kafkas_bytes() {
    let cases: [(i64, &[u8]); 6] = [
        (0, &[0]),
        (-1, &[1]),
        (63, &[0x7e]),
        (64, &[0x80, 1]),
        (-8193, &[0x81, 0x80, 1]),
        (i64::MIN, &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1]),
    ];
    for (value, bytes) in cases {
        let mut written = Vec::new();
        append(&mut written, value);
        assert_eq!((&*written, size(value)), (bytes, bytes.len()));
        assert_eq!(Cursor { bytes, at: 0 }.integer(), Some(value));
        assert_eq!(Cursor { bytes: &bytes[..bytes.len() - 1], at: 0 }.integer(), None);
    }
}
