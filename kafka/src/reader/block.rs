//! Records that share their memory, so that none costs an allocation of its own.

use std::ops::Range;
use std::sync::Arc;

use millrace_connectors::{Header, RecordRef};

use crate::batch::Stored;

/// Consecutive records of one partition.
#[derive(Default)]
pub struct Block {
    partition: i32,
    entries: Vec<Entry>,
    /// The batches that the records came in, decompressed. They have less than 4 GiB.
    bytes: Vec<u8>,
    headers: Vec<Header>,
}

struct Entry {
    offset: i64,
    timestamp: i64,
    key: Range<u32>,
    value: Range<u32>,
    headers: Range<u32>,
}

/// The place that stands for null.
const NULL: Range<u32> = u32::MAX..u32::MAX;

impl Block {
    /// An empty one, with room for so many bytes.
    pub(super) fn new(partition: i32, bytes: usize) -> Self {
        Self { partition, bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// Adds the records of `batch` whose offsets are `wanted`.
    pub(super) fn append(&mut self, batch: &Stored, wanted: Range<i64>) -> Result<(), String> {
        let Self { entries, bytes, headers, .. } = self;
        let place =
            |part: Option<Range<usize>>| part.map_or(NULL, |it| it.start as u32..it.end as u32);
        batch.unpack(bytes, |bytes, record| {
            if !wanted.contains(&record.offset) {
                return;
            }
            let first_header = headers.len() as u32;
            for (name, value) in record.headers {
                // A name that is not UTF-8 is mended, as Java's client does.
                let key = String::from_utf8_lossy(&bytes[name]).into_owned();
                headers.push(Header { key, value: value.map(|value| bytes[value].to_vec()) });
            }
            entries.push(Entry {
                offset: record.offset,
                timestamp: record.timestamp,
                key: place(record.key),
                value: place(record.value),
                headers: first_header..headers.len() as u32,
            });
        })
    }

    /// The bytes that it holds.
    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> RecordRef<'_> {
        let &Entry { offset, timestamp, ref key, ref value, ref headers } = &self.entries[index];
        let part = |place: &Range<u32>| self.bytes.get(place.start as usize..place.end as usize);
        let (key, value) = (part(key), part(value));
        let headers = &self.headers[headers.start as usize..headers.end as usize];
        RecordRef { key, value, headers, timestamp, partition: self.partition, offset }
    }

    /// The records, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = RecordRef<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}

/// Records of several partitions in one order, each with the index of its topic.
#[derive(Default)]
pub struct Merged {
    blocks: Vec<(usize, Arc<Block>)>,
    /// An index into `blocks`, and one into that block.
    order: Vec<(u32, u32)>,
}

impl Merged {
    /// Gives the number by which [`Self::push`] knows `block`.
    pub(super) fn add_block(&mut self, topic: usize, block: &Arc<Block>) -> u32 {
        self.blocks.push((topic, block.clone()));
        self.blocks.len() as u32 - 1
    }

    pub(super) fn push(&mut self, block: u32, record: usize) {
        self.order.push((block, record as u32));
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// True if there are none.
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// The record at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> (usize, RecordRef<'_>) {
        let (block, record) = self.order[index];
        let (topic, block) = &self.blocks[block as usize];
        (*topic, block.get(record as usize))
    }

    /// The records, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, RecordRef<'_>)> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The records of one topic, in order.
    pub fn of_topic(&self, topic: usize) -> impl Iterator<Item = RecordRef<'_>> + Clone {
        self.iter().filter_map(move |(own, record)| (own == topic).then_some(record))
    }
}

#[cfg(test)]
mod tests {
    use millrace_connectors::Record;

    use super::*;
    use crate::batch::{Compression, samples};

    fn records() -> [Record; 3] {
        let headers = vec![Header { key: "trace".into(), value: None }];
        let record = |offset| Record { offset, timestamp: 9 - offset, ..Record::default() };
        [
            Record { key: Some(b"k".into()), ..record(4) },
            Record { key: Some(Vec::new()), value: Some(vec![7; 200]), headers, ..record(5) },
            Record { value: Some(Vec::new()), ..record(6) },
        ]
    }

    fn read(batch: Vec<u8>, wanted: Range<i64>) -> Result<Vec<Record>, String> {
        let mut block = Block::default();
        let batch = Stored::take(&mut &*batch)?.ok_or("it is cut short")?;
        batch.check_crc()?;
        block.append(&batch, wanted)?;
        Ok(block.iter().map(RecordRef::to_record).collect())
    }

    #[test]
    fn null_and_empty_stay_apart_in_every_compression() {
        let records = records();
        for compression in Compression::ALL {
            let batch = samples::batch(4, records.iter().map(Into::into), compression, None);
            assert_eq!(read(batch.clone(), 0..9).unwrap(), records);
            assert_eq!(read(batch, 5..6).unwrap(), records[1..2]);
        }
    }

    #[test]
    fn damage_is_found_by_the_checksum_and_never_panics_behind_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for compression in Compression::ALL {
            let batch = samples::batch(4, records().iter().map(Into::into), compression, None);
            for _ in 0..500 {
                let mut damaged = batch.clone();
                damaged[random.usize(21..batch.len())] ^= random.u8(1..);
                assert_eq!(read(damaged.clone(), 0..9), Err("its checksum is wrong".into()));
                samples::sign(&mut damaged);
                assert!(read(damaged, 0..9).unwrap_or_default().len() <= 3);
            }
        }
    }
}
