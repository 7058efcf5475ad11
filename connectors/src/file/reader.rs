//! The sequential half of reading a file: finding its layout, and cutting it into chunks.

use millrace_plans::Source;

use super::chunk::{Chunk, count_line_breaks};
use super::csv::{Header, Search};
use super::framing::Framing;
use super::position::{FilePosition, Place, Sample};
use super::rows::{self, RowDecoder};
use super::{FileError, Input, JSON_EXTENSIONS, split_name};
use crate::MAX_RECORD_BYTES;

/// A run holds a fixed number of chunks, so larger ones cost memory. Smaller ones cost CPU, since
/// each ends an epoch.
const CHUNK_BYTES: usize = 512 << 10;

/// How much of its start shows a file's layout and conventions.
pub(super) const LAYOUT_BYTES: usize = 1 << 20;

/// How much of its start tells a file from another.
const HEAD_BYTES: usize = 64 << 10;

/// Cuts an input into chunks. Those of a file depend only on its bytes and the chunk size.
pub struct FileReader {
    input: Input,
    framing: Framing,
    chunk_bytes: usize,
    /// Bytes that were read and are in no chunk yet, and the place of the first.
    pending: Vec<u8>,
    place: Place,
    ended: bool,
    /// The first bytes of a file that is not live.
    head: Vec<u8>,
    head_sample: Sample,
    /// Lines end in a carriage return alone, as on the first Macs and in Excel for them.
    returns_end_lines: bool,
}

impl FileReader {
    /// Prepares to read plain rows of `source`. `wanted` says which of [`Source::read_columns`] to
    /// build; the others are still checked. A live input is read until its layout shows.
    pub fn rows(
        input: Input,
        source: &Source,
        wanted: &[bool],
    ) -> Result<(Self, RowDecoder), FileError> {
        let columns = rows::file_columns(source);
        let (mut reader, header) =
            Self::open(input, |head, ended| Header::search(head, ended, &columns))?;
        reader.place.records = (wanted.last() == Some(&true)).then_some(0);
        Ok((reader, RowDecoder::new(source, columns, wanted, header)))
    }

    /// Reads until the layout shows. Gives the header that `search` finds, unless the file is JSON.
    pub(super) fn open(
        input: Input,
        search: impl Fn(&[u8], bool) -> Option<Search>,
    ) -> Result<(Self, Option<Header>), FileError> {
        let is_json =
            split_name(&input.name).is_some_and(|(_, it)| JSON_EXTENSIONS.contains(&&*it));
        let mut reader = Self::new(input);
        let search = match is_json {
            true => Search::Json,
            false => reader.read_until(search)?,
        };
        let header = match search {
            Search::Json => {
                reader.framing = reader.read_until(Framing::of_json)?;
                None
            }
            Search::Found(header, len) => {
                reader.framing = header.framing();
                reader.place.bytes = len as u64;
                reader.place.lines = count_line_breaks(&reader.pending[..len]) as u64;
                reader.pending.drain(..len);
                Some(header)
            }
            Search::Failed(cause) => return Err(FileError::new(&reader.input.name, cause)),
        };
        Ok((reader, header))
    }

    /// Prepares to read a file of envelopes, which are each chunk's [`Chunk::raw`] records.
    pub fn envelopes(input: Input) -> Result<Self, FileError> {
        let mut reader = Self::new(input);
        reader.framing = reader.read_until(Framing::of_json)?;
        Ok(reader)
    }

    fn new(input: Input) -> Self {
        Self {
            input,
            framing: Framing::Lines,
            chunk_bytes: CHUNK_BYTES,
            pending: Vec::new(),
            place: Place::default(),
            ended: false,
            head: Vec::new(),
            head_sample: Sample::of(&[]),
            returns_end_lines: false,
        }
    }

    /// Makes chunks of at most `bytes`, but for a record that is longer.
    pub fn with_chunk_size(mut self, bytes: usize) -> Self {
        self.chunk_bytes = bytes.clamp(1, MAX_RECORD_BYTES);
        self
    }

    /// Where the next chunk starts, if another reader of the file can go there without reading
    /// all that comes before.
    pub fn next_position(&self) -> Option<FilePosition> {
        let (start, head) = (self.place, self.head_sample);
        self.input.can_seek().then(|| FilePosition { start, head, chunk: Sample::of(&[]) })
    }

    /// Makes the chunk at `position` the next one. It must not be before any that was taken.
    ///
    /// The file may have grown since. It is an error if its start or that chunk has changed.
    pub fn resume(&mut self, position: &FilePosition) -> Result<(), FileError> {
        let FilePosition { start, head, chunk } = *position;
        let is_same_file = head.starts(&self.head);
        if is_same_file {
            self.skip_to(start)?;
            if !self.ended && self.pending.len() < chunk.len {
                self.read_up_to(chunk.len)?;
            }
        }
        if is_same_file && self.place.bytes == start.bytes && chunk.starts(&self.pending) {
            return Ok(());
        }
        let cause = "it has shrunk or changed since the checkpoint, and may only be added to";
        Err(FileError::new(&self.input.name, cause))
    }

    fn skip_to(&mut self, target: Place) -> Result<(), FileError> {
        let must_count = self.place.records.is_some() && target.records.is_none();
        if !must_count && target.bytes > self.place.bytes && self.input.seek(target.bytes)? {
            self.place = Place { records: self.place.records.and(target.records), ..target };
            self.pending.clear();
            self.ended = false;
        }
        let chunk_bytes = self.chunk_bytes;
        while self.place.bytes < target.bytes {
            self.chunk_bytes = (target.bytes - self.place.bytes).min(chunk_bytes as u64) as usize;
            if self.next_chunk()?.is_none() {
                break;
            }
        }
        self.chunk_bytes = chunk_bytes;
        Ok(())
    }

    /// The next chunk, or `None` at the end. On a live input it waits for one whole record, and
    /// takes any others that have arrived.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>, FileError> {
        let len = self.next_len()?;
        if len == 0 {
            return Ok(None);
        }
        // The larger part stays where it is, and the smaller is copied.
        let bytes = if len >= self.pending.len() / 2 {
            let rest = self.pending.split_off(len);
            std::mem::replace(&mut self.pending, rest)
        } else {
            self.pending.drain(..len).as_slice().to_vec()
        };
        let chunk = Chunk::new(bytes, self.framing, self.place, self.head_sample);
        self.place.bytes += len as u64;
        self.place.lines += chunk.line_breaks as u64;
        if let Some(records) = &mut self.place.records {
            *records += self.framing.frames(&chunk.bytes, true).count() as u64;
        }
        Ok(Some(chunk))
    }

    fn next_len(&mut self) -> Result<usize, FileError> {
        let mut limit = self.chunk_bytes;
        loop {
            let held = self.pending.len();
            if self.ended && held <= limit {
                return Ok(held);
            }
            if held >= limit || self.input.is_live() {
                match self.framing.whole_len(&self.pending[..held.min(limit)]) {
                    0 if held >= limit => limit = self.widen(limit)?,
                    0 => {}
                    len => return Ok(len),
                }
            }
            if held < limit && !self.ended {
                self.read_up_to(limit)?;
            }
        }
    }

    /// Reads until `decide` can tell something from the file's head and whether that is all of it.
    fn read_until<T>(&mut self, decide: impl Fn(&[u8], bool) -> Option<T>) -> Result<T, FileError> {
        let mut limit = LAYOUT_BYTES;
        loop {
            if let Some(decision) = decide(&self.pending, self.ended) {
                return Ok(decision);
            }
            // A file that is one long line is an array, and is too long to wait for.
            if self.pending.len() >= limit
                && self.pending.trim_ascii_start().starts_with(b"[")
                && let Some(decision) = decide(&self.pending, true)
            {
                return Ok(decision);
            }
            if self.pending.len() >= limit {
                limit = self.widen(limit)?;
            }
            self.read_up_to(limit)?;
        }
    }

    /// Reads until `limit` bytes are pending, or on a live input until a record may have ended.
    fn read_up_to(&mut self, limit: usize) -> Result<(), FileError> {
        loop {
            let start = self.pending.len();
            self.ended = self.input.read(limit - start, &mut self.pending)?;
            let new = &mut self.pending[start..];
            if self.place.bytes == 0 && start == 0 && !self.input.is_live() {
                self.returns_end_lines = !new.contains(&b'\n') && new.contains(&b'\r');
                self.head = new[..new.len().min(HEAD_BYTES)].to_vec();
                self.head_sample = Sample::of(&self.head);
            }
            if self.returns_end_lines {
                new.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
            }
            let may_end_record = self.framing == Framing::Objects || new.contains(&b'\n');
            if self.ended || may_end_record || self.pending.len() >= limit {
                return Ok(());
            }
        }
    }

    /// Makes room for a record that does not fit in `limit` bytes.
    fn widen(&self, limit: usize) -> Result<usize, FileError> {
        if limit >= MAX_RECORD_BYTES {
            let (line, mebibytes) = (self.place.lines + 1, MAX_RECORD_BYTES >> 20);
            let cause = format!("the record at line {line} is over the limit of {mebibytes} MiB");
            return Err(FileError::new(&self.input.name, cause));
        }
        Ok(MAX_RECORD_BYTES.min(2 * limit))
    }
}
