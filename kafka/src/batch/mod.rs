//! Kafka's record batch, the unit in which records are stored and sent. It is a header, and then
//! the records, compressed together. See <https://kafka.apache.org/documentation/#recordbatch>.

mod builder;
mod compression;
mod stored;
pub(crate) mod varint;

pub(crate) use self::builder::{Builder, Identity, Sealed, append_body};
pub(crate) use self::compression::Compression;
pub(crate) use self::stored::Stored;

/// Where each field of the header starts.
mod at {
    pub(super) const BASE_OFFSET: usize = 0;
    /// It counts the bytes after itself.
    pub(super) const LENGTH: usize = 8;
    pub(super) const LEADER_EPOCH: usize = 12;
    pub(super) const MAGIC: usize = 16;
    /// It covers the bytes after itself.
    pub(super) const CRC: usize = 17;
    pub(super) const ATTRIBUTES: usize = 21;
    pub(super) const LAST_OFFSET_DELTA: usize = 23;
    pub(super) const BASE_TIMESTAMP: usize = 27;
    pub(super) const MAX_TIMESTAMP: usize = 35;
    pub(super) const PRODUCER_ID: usize = 43;
    pub(super) const PRODUCER_EPOCH: usize = 51;
    pub(super) const BASE_SEQUENCE: usize = 53;
    pub(super) const COUNT: usize = 57;
    pub(super) const RECORDS: usize = 61;
}

/// The bits of the attributes.
mod attribute {
    pub(super) const COMPRESSION: u16 = 0b111;
    pub(super) const LOG_APPEND_TIME: u16 = 1 << 3;
    pub(super) const TRANSACTIONAL: u16 = 1 << 4;
    pub(super) const CONTROL: u16 = 1 << 5;
}

/// The version of the format, which every Kafka since 0.11 writes.
const MAGIC: u8 = 2;

/// Batches as a broker would store them.
#[cfg(test)]
pub(crate) mod samples {
    use millrace_connectors::RecordRef;

    use super::*;

    pub(crate) fn batch<'a>(
        offset: i64,
        records: impl IntoIterator<Item = RecordRef<'a>>,
        compression: Compression,
        transaction_of: Option<i64>,
    ) -> Vec<u8> {
        let mut builder = Builder::default();
        for record in records {
            let mut body = Vec::new();
            append_body(&mut body, record);
            builder.push(record.timestamp, &body);
        }
        let identity = Identity { id: transaction_of.unwrap_or(-1), epoch: 0 };
        let mut bytes = builder.seal(compression).stamp(identity, 0, transaction_of.is_some());
        bytes[..8].copy_from_slice(&offset.to_be_bytes());
        bytes
    }

    /// The batch that ends a transaction.
    pub(crate) fn marker(offset: i64, producer: i64, is_commit: bool) -> Vec<u8> {
        let record = RecordRef { key: Some(&[0, 0, 0, is_commit.into()]), ..RecordRef::default() };
        let mut bytes = batch(offset, [record], Compression::None, Some(producer));
        bytes[at::ATTRIBUTES + 1] |= attribute::CONTROL as u8;
        sign(&mut bytes);
        bytes
    }

    pub(crate) fn sign(batch: &mut [u8]) {
        builder::sign(batch);
    }
}
