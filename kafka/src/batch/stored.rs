//! Reads the batches that a broker gives.

use std::ops::Range;

use super::varint::Cursor;
use super::{Compression, MAGIC, at, attribute};

/// A whole batch, whose records are still compressed. It is a copy, since it may wait far longer
/// than the rest of the response.
pub(crate) struct Stored(Box<[u8]>);

/// A record, as places in the bytes that [`Stored::unpack`] has added to.
pub(crate) struct Unpacked {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Range<usize>>,
    pub value: Option<Range<usize>>,
    /// Each has a name, and perhaps a value.
    pub headers: Vec<(Range<usize>, Option<Range<usize>>)>,
}

impl Stored {
    /// Takes the first batch from `bytes`. A broker may cut the last one short, and that is none.
    pub(crate) fn take(bytes: &mut &[u8]) -> Result<Option<Self>, String> {
        let Some(&magic) = bytes.get(at::MAGIC) else { return Ok(None) };
        if magic != MAGIC {
            return Err(format!(
                "format {magic} is unsupported; Kafka has written format 2 since 0.11"
            ));
        }
        let size = at::LEADER_EPOCH + u32::from_be_bytes(field(bytes, at::LENGTH)) as usize;
        if size < at::RECORDS {
            return Err("it is shorter than its header".into());
        }
        Ok(bytes.split_off(..size).map(|batch| Self(batch.into())))
    }

    pub(crate) fn check_crc(&self) -> Result<(), String> {
        let crc = crc32c::crc32c(&self.0[at::ATTRIBUTES..]).to_be_bytes();
        if crc == field(&self.0, at::CRC) { Ok(()) } else { Err("its checksum is wrong".into()) }
    }

    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }

    /// The offsets that it was written with. Compaction may have removed the record at any of them.
    pub(crate) fn offsets(&self) -> Range<i64> {
        let start = i64::from_be_bytes(field(&self.0, at::BASE_OFFSET));
        let last = i32::from_be_bytes(field(&self.0, at::LAST_OFFSET_DELTA));
        start..start.saturating_add(i64::from(last) + 1)
    }

    pub(crate) fn leader_epoch(&self) -> i32 {
        i32::from_be_bytes(field(&self.0, at::LEADER_EPOCH))
    }

    /// The producer's id, if the batch is part of a transaction.
    pub(crate) fn transaction(&self) -> Option<i64> {
        let producer = i64::from_be_bytes(field(&self.0, at::PRODUCER_ID));
        (self.attributes() & attribute::TRANSACTIONAL != 0).then_some(producer)
    }

    /// True if its record is the broker's own, such as the end of a transaction.
    pub(crate) fn is_control(&self) -> bool {
        self.attributes() & attribute::CONTROL != 0
    }

    /// For a control batch: true if it ends a transaction that was aborted.
    pub(crate) fn is_abort(&self) -> Result<bool, String> {
        let (mut bytes, mut key) = (Vec::new(), None);
        self.unpack(&mut bytes, |_, record| key = record.key)?;
        // The key is a version and a kind, of two bytes each.
        Ok(key.is_some_and(|key| bytes[key].get(2..4) == Some(&[0, 0])))
    }

    /// Adds the bytes of its records to `bytes`, and shows `take` those and each record.
    #[inline]
    pub(crate) fn unpack(
        &self,
        bytes: &mut Vec<u8>,
        mut take: impl FnMut(&[u8], Unpacked),
    ) -> Result<(), String> {
        let (count, start) = (i32::from_be_bytes(field(&self.0, at::COUNT)), bytes.len());
        if count == 0 {
            return Ok(());
        }
        let number = self.attributes() & attribute::COMPRESSION;
        let compression = Compression::ALL.get(usize::from(number));
        compression
            .ok_or_else(|| format!("compression {number} is unsupported"))?
            .decompress(&self.0[at::RECORDS..], bytes)
            .map_err(|error| format!("it cannot be decompressed: {error}"))?;

        let base_offset = self.offsets().start;
        let base_timestamp = i64::from_be_bytes(field(&self.0, at::BASE_TIMESTAMP));
        let append_time = (self.attributes() & attribute::LOG_APPEND_TIME != 0)
            .then(|| i64::from_be_bytes(field(&self.0, at::MAX_TIMESTAMP)));
        let mut cursor = Cursor { bytes, at: start };
        for index in 0..count {
            let mut record = read_record(&mut cursor)
                .ok_or_else(|| format!("its record {index} is malformed"))?;
            record.offset = base_offset.wrapping_add(record.offset);
            record.timestamp = append_time.unwrap_or(base_timestamp.wrapping_add(record.timestamp));
            take(bytes, record);
        }
        if cursor.at < bytes.len() {
            Err("it has more records than it counts".into())
        } else {
            Ok(())
        }
    }

    fn attributes(&self) -> u16 {
        u16::from_be_bytes(field(&self.0, at::ATTRIBUTES))
    }
}

/// Its offset and its timestamp are counted from those of the batch.
#[inline]
fn read_record(batch: &mut Cursor) -> Option<Unpacked> {
    let whole = batch.field()??;
    // The first byte holds attributes, of which there are none.
    let mut cursor = Cursor { bytes: &batch.bytes[..whole.end], at: whole.start + 1 };
    let (timestamp, offset) = (cursor.integer()?, cursor.integer()?);
    let (key, value, mut headers) = (cursor.field()?, cursor.field()?, Vec::new());
    for _ in 0..cursor.integer()? {
        headers.push((cursor.field()??, cursor.field()?));
    }
    Some(Unpacked { offset, timestamp, key, value, headers })
}

fn field<const N: usize>(batch: &[u8], at: usize) -> [u8; N] {
    *batch[at..].first_chunk().expect("the header is there")
}
