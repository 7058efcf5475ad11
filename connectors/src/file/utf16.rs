//! UTF-16, which Windows tools write by default, read as UTF-8.

use std::collections::VecDeque;
use std::io::{self, Read};

/// No UTF-8 has this byte. It stands for a broken character, so that only its record is rejected.
const INVALID: u8 = 0xff;

pub(super) struct Utf16Reader<R> {
    inner: R,
    unit: fn([u8; 2]) -> u16,
    /// The start of a character whose end has not been read.
    undecoded: Vec<u8>,
    decoded: VecDeque<u8>,
}

impl<R: Read> Utf16Reader<R> {
    /// `unit` gives the byte order.
    pub(super) fn new(inner: R, unit: fn([u8; 2]) -> u16) -> Self {
        Self { inner, unit, undecoded: Vec::new(), decoded: VecDeque::new() }
    }

    fn decode(&mut self) {
        let (mut pairs, _) = self.undecoded.as_chunks();
        if let Some((&last, rest)) = pairs.split_last()
            && (0xd800..0xdc00).contains(&(self.unit)(last))
        {
            pairs = rest;
        }
        for character in char::decode_utf16(pairs.iter().map(|&pair| (self.unit)(pair))) {
            match character {
                Ok(character) => self.decoded.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
                Err(_) => self.decoded.push_back(INVALID),
            }
        }
        self.undecoded.drain(..2 * pairs.len());
    }
}

impl<R: Read> Read for Utf16Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.is_empty() {
            let mut block = [0; 16 << 10];
            let read = self.inner.read(&mut block)?;
            if read == 0 {
                self.decoded.extend(self.undecoded.drain(..).map(|_| INVALID));
                break;
            }
            self.undecoded.extend_from_slice(&block[..read]);
            self.decode();
        }
        self.decoded.read(buffer)
    }
}
