//! Records that share their memory, so that none costs an allocation of its own.

use std::ops::Range;
use std::sync::Arc;

use millrace_connectors::{Header, RecordRef};

/// Consecutive records of one partition.
#[derive(Default)]
pub struct Block {
    partition: i32,
    entries: Vec<Entry>,
    /// Each record's key, and then its value.
    bytes: Vec<u8>,
    headers: Vec<Header>,
}

struct Entry {
    offset: i64,
    timestamp: i64,
    start: usize,
    key_len: u32,
    value_len: u32,
    headers: Range<u32>,
}

/// The length that stands for null. Kafka's own lengths have 31 bits.
const NULL: u32 = u32::MAX;

impl Block {
    /// Makes room for `records` with `bytes` of keys and values in all.
    pub(super) fn reserve(&mut self, records: usize, bytes: usize) {
        self.entries.reserve_exact(records);
        self.bytes.reserve_exact(bytes);
    }

    pub(super) fn push(&mut self, record: RecordRef) {
        let (start, first_header) = (self.bytes.len(), self.headers.len() as u32);
        let [key_len, value_len] = [record.key, record.value].map(|part| {
            self.bytes.extend_from_slice(part.unwrap_or_default());
            part.map_or(NULL, |bytes| bytes.len() as u32)
        });
        self.headers.extend_from_slice(record.headers);
        let RecordRef { partition, offset, timestamp, .. } = record;
        let headers = first_header..self.headers.len() as u32;
        self.entries.push(Entry { offset, timestamp, start, key_len, value_len, headers });
        self.partition = partition;
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> RecordRef<'_> {
        let &Entry { offset, timestamp, start, key_len, value_len, ref headers } =
            &self.entries[index];
        let part = |start: usize, len| (len != NULL).then(|| &self.bytes[start..][..len as usize]);
        let key = part(start, key_len);
        let value = part(start + key.map_or(0, <[u8]>::len), value_len);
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

#[test]
fn null_and_empty_stay_apart() {
    use millrace_connectors::Record;

    let headers = vec![Header { key: "trace".into(), value: None }];
    let records = [
        Record { key: Some(b"k".into()), offset: 4, ..Record::default() },
        Record { key: Some(Vec::new()), value: Some(b"v".into()), headers, ..Record::default() },
        Record { value: Some(Vec::new()), timestamp: 7, ..Record::default() },
    ];
    let mut block = Block::default();
    records.iter().for_each(|record| block.push(record.into()));
    assert_eq!(Vec::from_iter(block.iter().map(RecordRef::to_record)), records);
}
