//! What goes into a decoder and what comes out, whatever the format and wherever the bytes were.

use millrace_columns::Batch;

/// The most bytes that one record of a file may have.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// A record as a topic holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The key's bytes, followed by the window's if the key has one.
    pub key: Option<Vec<u8>>,
    /// The value's bytes. For a table, `None` is a deletion.
    pub value: Option<Vec<u8>>,
    /// The headers, in order. A key may repeat.
    pub headers: Vec<Header>,
    /// Milliseconds since 1970.
    pub timestamp: i64,
    /// The partition that it was read from.
    pub partition: i32,
    /// Its place in that partition.
    pub offset: i64,
}

/// A [`Record`] whose bytes are held elsewhere.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the fields are those of a `Record`")]
pub struct RecordRef<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
    pub timestamp: i64,
    pub partition: i32,
    pub offset: i64,
}

impl RecordRef<'_> {
    /// A copy that holds its own bytes.
    pub fn to_record(self) -> Record {
        let Self { key, value, headers, timestamp, partition, offset } = self;
        let [key, value] = [key, value].map(|part| part.map(<[u8]>::to_vec));
        Record { key, value, headers: headers.to_vec(), timestamp, partition, offset }
    }
}

impl<'a> From<&'a Record> for RecordRef<'a> {
    #[inline]
    fn from(record: &'a Record) -> Self {
        let &Record { ref key, ref value, ref headers, timestamp, partition, offset } = record;
        Self { key: key.as_deref(), value: value.as_deref(), headers, timestamp, partition, offset }
    }
}

/// One header of a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// Its name.
    pub key: String,
    /// Its bytes.
    pub value: Option<Vec<u8>>,
}

/// Decoded records.
#[derive(Clone, Debug)]
pub struct Decoded {
    /// One row for each record, with the columns of [`millrace_plans::Source::read_columns`]. A
    /// rejected record keeps its place as a row of NULLs, so that rows and records count alike.
    pub batch: Batch,
    /// The records that could not be decoded, in order.
    pub rejects: Vec<BadRecord>,
}

/// A record that could not be decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRecord {
    /// The index of its placeholder in the batch.
    pub row: usize,
    /// What is wrong with it.
    pub cause: String,
    /// The bytes at fault: a file's record, or a topic record's key or value.
    pub raw: Vec<u8>,
}
