//! A run of whole records, and where in its file each one is.

use std::ops::Range;
use std::sync::OnceLock;

use arrow_buffer::Buffer;

use super::framing::Framing;
use super::position::{FilePosition, Place, Sample};

/// Some whole records of a file, not yet decoded. The strings of its rows will point into it.
#[derive(Debug)]
pub struct Chunk {
    pub(super) bytes: Buffer,
    pub(super) framing: Framing,
    pub(super) start: Place,
    /// The start of the file.
    head: Sample,
    pub(super) line_breaks: usize,
    /// Each record's line and bytes. Few chunks are ever asked, so it is worked out on demand.
    index: OnceLock<Vec<(u64, Range<usize>)>>,
}

impl Chunk {
    pub(super) fn new(bytes: Vec<u8>, framing: Framing, start: Place, head: Sample) -> Self {
        let line_breaks = count_line_breaks(&bytes);
        Self { bytes: bytes.into(), framing, start, head, line_breaks, index: OnceLock::new() }
    }

    /// Where another reader of the file can go on with this chunk.
    pub fn position(&self) -> FilePosition {
        FilePosition { start: self.start, head: self.head, chunk: Sample::of(&self.bytes) }
    }

    /// Where the chunk lies in the file's text: after decompression, and in UTF-8 without a
    /// byte-order mark.
    pub fn byte_range(&self) -> Range<u64> {
        self.start.bytes..self.start.bytes + self.bytes.len() as u64
    }

    /// The number of records, good and bad.
    pub fn record_count(&self) -> usize {
        self.index().len()
    }

    /// The line of the file, counted from 1, on which the record `row` starts.
    pub fn line(&self, row: usize) -> u64 {
        self.index()[row].0
    }

    /// The bytes of the record `row`, without a line ending.
    pub fn raw(&self, row: usize) -> &[u8] {
        &self.bytes[self.index()[row].1.clone()]
    }

    fn index(&self) -> &[(u64, Range<usize>)] {
        self.index.get_or_init(|| {
            let (mut line, mut counted) = (self.start.lines + 1, 0);
            let records = self.framing.frames(&self.bytes, true).map(|frame| {
                line += count_line_breaks(&self.bytes[counted..frame.record.start]) as u64;
                counted = frame.record.start;
                (line, frame.record)
            });
            records.collect()
        })
    }
}

pub(super) fn count_line_breaks(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
