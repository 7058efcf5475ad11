//! Strings that stay where the decoder found them, in the buffer that was read from the file.

use arrow_array::BinaryViewArray;
use arrow_array::builder::make_view;
use arrow_buffer::{Buffer, NullBuffer};

/// Arrow's views: 4 bytes of length, then either up to 12 bytes of text, or its first 4, the
/// index of a buffer and an offset.
pub(crate) struct Views<'a> {
    views: Vec<u128>,
    /// The bytes of `buffers[0]`, if the decoder's input is a buffer; otherwise empty.
    input: &'a [u8],
    buffers: Vec<Buffer>,
    /// The values that are not in the input, which become the last buffer.
    copies: Vec<u8>,
}

const INLINE_BYTES: usize = 12;
const INLINE_MASKS: [u128; INLINE_BYTES + 1] = {
    let (mut masks, mut len) = ([0; INLINE_BYTES + 1], 0);
    while len <= INLINE_BYTES {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};
const COPY_BUFFER_BYTES: usize = 1 << 30;

impl<'a> Views<'a> {
    pub(crate) fn new(rows: usize, input: Option<&'a Buffer>) -> Self {
        let input = input.filter(|input| u32::try_from(input.len()).is_ok());
        Self {
            views: Vec::with_capacity(rows),
            input: input.map_or(&[], |input| input),
            buffers: input.into_iter().cloned().collect(),
            copies: Vec::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, value: &[u8]) {
        let offset = value.as_ptr().addr().wrapping_sub(self.input.as_ptr().addr());
        let Some(start) = self.input.get(offset..).and_then(<[u8]>::first_chunk) else {
            return self.push_copy(value);
        };
        let start = u128::from_le_bytes(*start);
        let contents = match INLINE_MASKS.get(value.len()) {
            // Reading past the value and masking is cheaper than a copy of variable length.
            Some(mask) => start & mask,
            None => u128::from(start as u32) | ((offset as u128) << 64),
        };
        self.views.push((contents << 32) | u128::from(value.len() as u32));
    }

    fn push_copy(&mut self, value: &[u8]) {
        if self.copies.len() > COPY_BUFFER_BYTES {
            self.buffers.push(std::mem::take(&mut self.copies).into());
        }
        self.views.push(make_view(value, self.buffers.len() as u32, self.copies.len() as u32));
        if value.len() > INLINE_BYTES {
            self.copies.extend_from_slice(value);
        }
    }

    pub(crate) fn push_empty(&mut self) {
        self.views.push(0);
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.views.truncate(len);
    }

    pub(crate) fn finish(mut self, nulls: Option<NullBuffer>) -> BinaryViewArray {
        if !self.copies.is_empty() {
            self.buffers.push(self.copies.into());
        }
        // SAFETY: each view was made from a value and the place in `buffers` that holds it.
        unsafe { BinaryViewArray::new_unchecked(self.views.into(), self.buffers.into(), nulls) }
    }
}
