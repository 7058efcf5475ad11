//! Finds the ends of JSON strings and numbers, many bytes at a time.

const ONES: u64 = u64::MAX / 0xff;
const HIGH_BITS: u64 = ONES * 0x80;

/// The powers of ten that a `u64` holds.
pub(super) const POWERS_OF_TEN: [u64; 20] = {
    let (mut powers, mut index) = ([1; 20], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

/// The index of the first quote, backslash or control character from `at` on, or else the length.
#[inline(always)]
pub(super) fn next_special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk::<32>) {
        let (halves, _) = block.as_chunks();
        let found = specials(&halves[0]) | (specials(&halves[1]) << 16);
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += 32;
    }
    next_special_near_end(bytes, at)
}

#[inline(never)]
fn next_special_near_end(bytes: &[u8], mut at: usize) -> usize {
    let Some(last) = bytes.len().checked_sub(16) else {
        let is_special = |&index: &usize| matches!(bytes[index], b'"' | b'\\' | ..0x20);
        return (at..bytes.len()).find(is_special).unwrap_or(bytes.len());
    };
    while at < bytes.len() {
        // The last block overlaps bytes that are behind us, whose bits are shifted out.
        let start = at.min(last);
        let found = bytes[start..].first_chunk().map_or(0, specials) >> (at - start);
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at = start + 16;
    }
    bytes.len()
}

/// One bit for each byte that is a quote, a backslash or a control character.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn specials(block: &[u8; 16]) -> u32 {
    use std::arch::x86_64::*;
    // SAFETY: every x86-64 processor has SSE2, and the load reads the 16 bytes of `block`.
    unsafe {
        let bytes = _mm_loadu_si128(block.as_ptr().cast());
        let backslashes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'\\' as i8));
        // Flipping one bit swaps the quote with the space, which puts it next to the controls.
        let flipped = _mm_xor_si128(bytes, _mm_set1_epi8(0x02));
        let others = _mm_cmpeq_epi8(flipped, _mm_min_epu8(flipped, _mm_set1_epi8(0x20)));
        _mm_movemask_epi8(_mm_or_si128(backslashes, others)) as u32
    }
}

#[cfg(not(target_arch = "x86_64"))]
use portable_specials as specials;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn portable_specials(block: &[u8; 16]) -> u32 {
    let zeros = |word: u64| !(((word & !HIGH_BITS) + !HIGH_BITS) | word) & HIGH_BITS;
    let bits = |word: u64| {
        let equal = |byte: u8| zeros(word ^ (ONES * u64::from(byte)));
        let found = equal(b'"') | equal(b'\\') | zeros(word & (ONES * 0xe0));
        // The multiplication gathers one bit of each byte in the top byte.
        ((found >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32
    };
    let both = u128::from_le_bytes(*block);
    bits(both as u64) | (bits((both >> 64) as u64) << 8)
}

/// The value and the length of the digits that start `block`, if there are from 1 to 15.
#[inline(always)]
pub(super) fn short_number(block: &[u8; 16]) -> Option<(u64, usize)> {
    let (words, _) = block.as_chunks();
    match leading_digits(words[0]) {
        (_, 0) => None,
        (high, 8) => {
            let (low, count) = leading_digits(words[1]);
            (count < 8).then(|| (high * POWERS_OF_TEN[count] + low, 8 + count))
        }
        short => Some(short),
    }
}

/// The value and the number of the digits that start `bytes`.
#[inline(always)]
fn leading_digits(bytes: [u8; 8]) -> (u64, usize) {
    let word = u64::from_le_bytes(bytes) ^ (ONES * u64::from(b'0'));
    let over_nine = (word.wrapping_add(ONES * 0x76) | word) & HIGH_BITS;
    let count = over_nine.trailing_zeros() / 8;
    // Neighbours are combined in three steps: to two digits, to four, and to eight.
    let word = word.unbounded_shl(64 - 8 * count);
    let pairs = (word.wrapping_mul((10 << 8) + 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul((100 << 16) + 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul((10_000 << 32) + 1) >> 32, count as usize)
}

/// Appends the digits at `at` to `value`, and gives it with their end. Over 19 digits in all wrap.
#[inline(always)]
pub(super) fn digits(bytes: &[u8], mut at: usize, mut value: u64) -> (u64, usize) {
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let (more, count) = leading_digits(*word);
        value = value.wrapping_mul(POWERS_OF_TEN[count]).wrapping_add(more);
        at += count;
        if count < 8 {
            return (value, at);
        }
    }
    while let Some(digit @ b'0'..=b'9') = bytes.get(at) {
        value = value.wrapping_mul(10).wrapping_add((digit - b'0').into());
        at += 1;
    }
    (value, at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_classified_at_every_place() {
        for byte in 0..=u8::MAX {
            let special = byte == b'"' || byte == b'\\' || byte < 0x20;
            for place in 0..16 {
                let mut block = [b'a'; 16];
                block[place] = byte;
                assert_eq!(specials(&block), u32::from(special) << place);
                assert_eq!(portable_specials(&block), u32::from(special) << place);
            }
        }
    }

    #[test]
    fn a_quote_is_found_wherever_it_lies() {
        for len in 1..80 {
            for place in 0..len {
                let mut bytes = vec![b'a'; len];
                bytes[place] = b'"';
                assert_eq!(next_special(&bytes, 0), place);
                assert_eq!(next_special(&bytes, place + 1), len);
            }
        }
    }

    #[test]
    fn digits_are_read_at_every_length() {
        for len in 1..=19 {
            let number = &"9876543210123456789"[..len];
            for rest in ["", ":", "/ and more", "\u{e9} and more"] {
                let text = format!("{number}{rest}");
                assert_eq!(digits(text.as_bytes(), 0, 0), (number.parse().unwrap(), len));
            }
        }
    }
}
