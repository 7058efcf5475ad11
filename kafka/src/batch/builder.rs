//! Makes batches.

use millrace_connectors::RecordRef;

use super::{Compression, MAGIC, at, attribute, varint};

/// The most that a record adds to its body: its length, its attributes and two deltas.
const RECORD_OVERHEAD: usize = 5 + 1 + 10 + 5;

/// Appends the part of `record` that is the same in any batch: its key, value and headers.
pub(crate) fn append_body(out: &mut Vec<u8>, record: RecordRef) {
    varint::append_field(out, record.key);
    varint::append_field(out, record.value);
    varint::append(out, record.headers.len() as i64);
    for header in record.headers {
        varint::append_field(out, Some(header.key.as_bytes()));
        varint::append_field(out, header.value.as_deref());
    }
}

/// A batch that still takes records.
#[derive(Default)]
pub(crate) struct Builder {
    records: Vec<u8>,
    count: usize,
    base_timestamp: i64,
    max_timestamp: i64,
}

impl Builder {
    pub(crate) fn len(&self) -> usize {
        self.count
    }

    /// A bound on its bytes before compression, once it has `body` too.
    pub(crate) fn size_with(&self, body: &[u8]) -> usize {
        at::RECORDS + self.records.len() + RECORD_OVERHEAD + body.len()
    }

    /// Adds a record whose `body` is from [`append_body`].
    #[inline]
    pub(crate) fn push(&mut self, timestamp: i64, body: &[u8]) {
        if self.count == 0 {
            (self.base_timestamp, self.max_timestamp) = (timestamp, timestamp);
        }
        let deltas = [timestamp.wrapping_sub(self.base_timestamp), self.count as i64];
        let length = 1 + varint::size(deltas[0]) + varint::size(deltas[1]) + body.len();
        varint::append(&mut self.records, length as i64);
        self.records.push(0);
        deltas.into_iter().for_each(|delta| varint::append(&mut self.records, delta));
        self.records.extend_from_slice(body);
        self.count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
    }

    /// Compresses the records, of which there must be some, and starts over.
    pub(crate) fn seal(&mut self, compression: Compression) -> Sealed {
        let mut bytes = Vec::with_capacity(at::RECORDS + self.records.len() / 2);
        bytes.resize(at::RECORDS, 0);
        compression.compress(&self.records, &mut bytes).expect("a vector takes any bytes");
        let (length, count) = ((bytes.len() - at::LEADER_EPOCH) as i32, self.count as i32);
        put(&mut bytes, at::LENGTH, length.to_be_bytes());
        put(&mut bytes, at::LEADER_EPOCH, (-1i32).to_be_bytes());
        put(&mut bytes, at::MAGIC, [MAGIC]);
        put(&mut bytes, at::LAST_OFFSET_DELTA, (count - 1).to_be_bytes());
        put(&mut bytes, at::BASE_TIMESTAMP, self.base_timestamp.to_be_bytes());
        put(&mut bytes, at::MAX_TIMESTAMP, self.max_timestamp.to_be_bytes());
        put(&mut bytes, at::COUNT, count.to_be_bytes());
        self.records.clear();
        self.count = 0;
        Sealed { bytes, compression, count }
    }
}

/// What a broker knows a producer by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub id: i64,
    pub epoch: i16,
}

/// A batch that lacks only its producer, so that it can be sent again by another.
pub(crate) struct Sealed {
    bytes: Vec<u8>,
    compression: Compression,
    pub count: i32,
}

impl Sealed {
    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The whole batch. `sequence` counts the producer's earlier records in the partition.
    pub(crate) fn stamp(&self, by: Identity, sequence: i32, is_transactional: bool) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        let kind = if is_transactional { attribute::TRANSACTIONAL } else { 0 };
        put(&mut bytes, at::ATTRIBUTES, (self.compression as u16 | kind).to_be_bytes());
        put(&mut bytes, at::PRODUCER_ID, by.id.to_be_bytes());
        put(&mut bytes, at::PRODUCER_EPOCH, by.epoch.to_be_bytes());
        put(&mut bytes, at::BASE_SEQUENCE, sequence.to_be_bytes());
        sign(&mut bytes);
        bytes
    }
}

pub(super) fn sign(batch: &mut [u8]) {
    put(batch, at::CRC, crc32c::crc32c(&batch[at::ATTRIBUTES..]).to_be_bytes());
}

fn put<const N: usize>(batch: &mut [u8], at: usize, field: [u8; N]) {
    batch[at..at + N].copy_from_slice(&field);
}
