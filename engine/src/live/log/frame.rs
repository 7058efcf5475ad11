//! What one epoch writes to one topic, and its bytes.

use millrace_columns::packed::{write_bytes, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_connectors::{Header, Record};

/// Records in order, each with the rank of the input record that caused it.
///
/// Ranks line up the records of different topics within an epoch, so that a query sees a record
/// and all that other queries made of it before it sees the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::live) struct Frame {
    pub ranks: Vec<u32>,
    pub records: Vec<Record>,
}

impl Frame {
    /// Records at consecutive ranks from `first`.
    pub(in crate::live) fn ranked(first: usize, records: Vec<Record>) -> Self {
        Self { ranks: (first as u32..).take(records.len()).collect(), records }
    }

    /// Deals `records` out to `count` frames by the index that each comes with, and keeps their order.
    pub(in crate::live) fn dealt(count: usize, records: Vec<(usize, Record)>) -> Vec<Self> {
        let mut frames = vec![Self::default(); count];
        for (rank, (index, record)) in (0..).zip(records) {
            frames[index].ranks.push(rank);
            frames[index].records.push(record);
        }
        frames
    }

    pub(in crate::live) fn len(&self) -> usize {
        self.records.len()
    }

    /// The records of all `frames` by rank. At one rank, an earlier frame's come first.
    pub(in crate::live) fn merge(mut frames: Vec<Self>) -> Self {
        if frames.len() <= 1 {
            return frames.pop().unwrap_or_default();
        }
        let pairs = frames.into_iter().flat_map(|frame| frame.ranks.into_iter().zip(frame.records));
        let mut pairs: Vec<_> = pairs.collect();
        pairs.sort_by_key(|(rank, _)| *rank);
        let (ranks, records) = pairs.into_iter().unzip();
        Self { ranks, records }
    }

    pub(super) fn encode(&self, epoch: u64) -> Vec<u8> {
        let mut out = Vec::new();
        write_int(epoch as i64, &mut out);
        for (&rank, record) in self.ranks.iter().zip(&self.records) {
            write_placed(rank, record, &mut out);
        }
        out
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Checked<(u64, Self)> {
        let (bytes, mut frame) = (&mut bytes, Self::default());
        let epoch = stored::count(bytes)?.max(0) as u64;
        while !bytes.is_empty() {
            let (rank, record) = read_placed(bytes)?;
            frame.ranks.push(rank);
            frame.records.push(record);
        }
        Ok((epoch, frame))
    }
}

/// Writes a number, and a record with its place.
pub(in crate::live) fn write_placed(number: u32, record: &Record, out: &mut Vec<u8>) {
    write_int(number.into(), out);
    write_int(record.partition.into(), out);
    write_int(record.offset, out);
    write_record(record, out);
}

pub(in crate::live) fn read_placed(bytes: &mut &[u8]) -> Checked<(u32, Record)> {
    let [number, partition, offset] = stored::ints(bytes)?;
    Ok((number as u32, Record { partition: partition as i32, offset, ..read_record(bytes)? }))
}

/// Writes all of a record but its place.
pub(in crate::live) fn write_record(record: &Record, out: &mut Vec<u8>) {
    let write_nullable = |bytes: &Option<Vec<u8>>, out: &mut Vec<u8>| match bytes {
        Some(bytes) => write_bytes(bytes, out),
        None => out.push(0),
    };
    write_int(record.timestamp, out);
    write_nullable(&record.key, out);
    write_nullable(&record.value, out);
    write_int(record.headers.len() as i64, out);
    for header in &record.headers {
        write_bytes(header.key.as_bytes(), out);
        write_nullable(&header.value, out);
    }
}

pub(in crate::live) fn read_record(bytes: &mut &[u8]) -> Checked<Record> {
    let nullable = |bytes: &mut &[u8]| Ok(stored::nullable_string(bytes)?.map(<[u8]>::to_vec));
    let (timestamp, key, value) = (stored::int(bytes)?, nullable(bytes)?, nullable(bytes)?);
    let headers = stored::list(bytes, |bytes| {
        Ok(Header { key: stored::text(bytes)?.to_owned(), value: nullable(bytes)? })
    })?;
    Ok(Record { key, value, headers, timestamp, ..Record::default() })
}
