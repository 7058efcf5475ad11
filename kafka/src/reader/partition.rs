//! One partition: what has been fetched of it, and whether more is due.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::PartitionData;

use super::committed::Committed;
use super::fetcher::Route;
use super::merge::Supply;
use super::{Block, ReadOptions};
use crate::batch::Stored;
use crate::{Cluster, KafkaError, Partition};

/// A block takes no further batch once it has this much.
const BLOCK_BYTES: usize = 256 << 10;

/// A new leader may know of fewer records than the old one had shown, until its followers have fetched.
const SHORTFALL_PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct PartitionReader {
    pub(super) partition: Partition,
    pub(super) route: Route,
    /// The offset after those that have been given.
    pub(super) next: i64,
    /// The offset to stop at.
    end: Option<i64>,
    /// No record at or after this offset is taken, for now.
    pub(super) limit: i64,
    /// Since when the broker has had the partition end before `end` or `limit`.
    short_since: Option<Instant>,
    /// The committed batches that are fetched and not yet given, and their bytes.
    waiting: VecDeque<Stored>,
    waiting_bytes: usize,
    /// The offset after the last batch that was fetched, and that batch's leader epoch or -1.
    fetched: (i64, i32),
    /// Where the committed records ended when the broker last said.
    stable: i64,
    /// How many times as large the last block was as its batches, rounded up.
    inflation: usize,
    skips_lost_offsets: bool,
    cluster: Cluster,
}

impl PartitionReader {
    /// For `partition`, which holds the offsets in `bounds`.
    pub(super) fn new(
        cluster: &Cluster,
        options: &ReadOptions,
        partition: Partition,
        bounds: Range<i64>,
    ) -> Result<Self, KafkaError> {
        let limit = options.limit.as_ref().map(|all| all.get(&partition).copied().unwrap_or(0));
        let next = options.start.get(&partition).copied().unwrap_or(bounds.start);
        let mut reader = Self {
            partition,
            route: Route::default(),
            next,
            end: options.stops_at_end.then_some(bounds.end),
            limit: limit.unwrap_or(i64::MAX),
            short_since: None,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            fetched: (next, -1),
            stable: bounds.end,
            inflation: 1,
            skips_lost_offsets: options.skips_lost_offsets,
            cluster: cluster.clone(),
        };
        reader.keep_within(&bounds)?;
        reader.next = reader.fetched.0;
        Ok(reader)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.next >= end) || self.is_fetched() && self.waiting.is_empty()
    }

    /// True if there is an end, and nothing before it is left to fetch. An open transaction is not
    /// waited for.
    pub(super) fn is_fetched(&self) -> bool {
        self.end.is_some_and(|end| self.fetched.0 >= end.min(self.stable))
    }

    /// True if the broker is known to have committed records that are not fetched.
    pub(super) fn is_behind(&self) -> bool {
        self.fetched.0 < self.stable
    }

    pub(super) fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    /// Its part of a request. With the leader epoch, a broker can tell that our records are gone.
    pub(super) fn request(&self, has_epoch: bool) -> FetchPartition {
        FetchPartition::default()
            .with_partition(self.partition.index)
            .with_fetch_offset(self.fetched.0)
            .with_last_fetched_epoch(if has_epoch { self.fetched.1 } else { -1 })
    }

    /// Takes a broker's answer to [`Self::request`], which has no error.
    pub(super) fn receive(&mut self, answer: PartitionData) -> Result<(), KafkaError> {
        let end = answer.diverging_epoch.end_offset;
        if (0..self.fetched.0).contains(&end) {
            let (partition, wanted) = (self.partition.clone(), self.fetched.0);
            return Err(KafkaError::Truncated { partition, wanted, end });
        }
        if end >= 0 {
            // Nothing is missing, and the broker would say the same again.
            self.fetched.1 = -1;
            return Ok(());
        }
        let mut committed = Committed::new(answer.aborted_transactions.unwrap_or_default());
        let mut bytes = answer.records.as_deref().unwrap_or_default();
        while let Some(batch) = Stored::take(&mut bytes).map_err(self.blame(self.fetched.0))? {
            if self.cluster.tuning.checks_crcs {
                batch.check_crc().map_err(self.blame(self.fetched.0))?;
            }
            let is_admitted = committed.admits(&batch).map_err(self.blame(self.fetched.0))?;
            if batch.offsets().end > self.fetched.0 {
                self.fetched = (batch.offsets().end, batch.leader_epoch());
                if is_admitted {
                    self.waiting_bytes += batch.size();
                    self.waiting.push_back(batch);
                }
            }
        }
        self.note_end(answer.high_watermark, answer.last_stable_offset)
    }

    fn note_end(&mut self, end: i64, stable: i64) -> Result<(), KafkaError> {
        let known = self.end.or(Some(self.limit).filter(|limit| *limit < i64::MAX));
        let Some(wanted) = known.filter(|known| end < *known) else {
            // A broker that has no transactions may leave the stable offset out.
            (self.stable, self.short_since) = (if stable < 0 { end } else { stable }, None);
            return Ok(());
        };
        if self.short_since.get_or_insert_with(Instant::now).elapsed() < SHORTFALL_PATIENCE {
            return Ok(());
        }
        Err(KafkaError::Truncated { partition: self.partition.clone(), wanted, end })
    }

    /// The broker has called the offset out of range.
    pub(super) fn recover(&mut self) -> Result<(), KafkaError> {
        let bounds = self.cluster.bounds(std::slice::from_ref(&self.partition))?;
        self.fetched.1 = -1;
        self.keep_within(&bounds[&self.partition].clone())
    }

    fn keep_within(&mut self, bounds: &Range<i64>) -> Result<(), KafkaError> {
        let (partition, wanted) = (self.partition.clone(), self.fetched.0);
        if wanted > bounds.end {
            return Err(KafkaError::Truncated { partition, wanted, end: bounds.end });
        }
        if wanted < bounds.start {
            let loss = KafkaError::LostOffsets { partition, wanted, first: bounds.start };
            if !self.skips_lost_offsets {
                return Err(loss);
            }
            self.cluster.patience.warn(&loss.to_string());
            self.fetched.0 = bounds.start;
        }
        Ok(())
    }

    /// Moves past the transaction markers and aborted records after the last record. Otherwise
    /// they would count as lag, and one day as lost.
    fn skip_markers(&mut self, stop: i64) {
        let ahead = self.waiting.front().map_or(self.fetched.0, |batch| batch.offsets().start);
        self.next = self.next.max(ahead.min(stop));
    }

    fn blame(&self, offset: i64) -> impl FnOnce(String) -> KafkaError {
        move |cause| {
            let place = format!("offset {offset} of {}", self.partition);
            KafkaError::Refused(format!("cannot read the batch at {place}: {cause}"))
        }
    }
}

impl Supply for PartitionReader {
    fn take(&mut self) -> Result<Block, KafkaError> {
        let stop = self.end.unwrap_or(i64::MAX).min(self.limit);
        let Some(first) = self.waiting.front().filter(|_| self.next < stop) else {
            self.skip_markers(stop);
            return Ok(Block::default());
        };
        let room = (self.inflation * self.waiting_bytes).min(2 * BLOCK_BYTES);
        let mut block = Block::new(self.partition.index, room.max(self.inflation * first.size()));
        let mut packed = 0;
        while let Some(batch) = self.waiting.front()
            && self.next < stop
            && (block.is_empty() || block.size() < BLOCK_BYTES)
        {
            let offsets = batch.offsets();
            block.append(batch, self.next..stop).map_err(self.blame(offsets.start))?;
            (self.next, packed) = (self.next.max(offsets.end.min(stop)), packed + batch.size());
            // A batch that the limit cuts is unpacked again when that moves on.
            if offsets.end <= stop {
                self.waiting_bytes -= batch.size();
                self.waiting.pop_front();
            }
        }
        self.inflation = block.size().div_ceil(packed).clamp(1, 16);
        self.skip_markers(stop);
        Ok(block)
    }

    fn is_lagging(&self) -> bool {
        if self.limit < i64::MAX {
            return self.next < self.limit;
        }
        !self.has_ended() && (!self.waiting.is_empty() || self.is_behind())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Offsets;
    use crate::batch::{Compression, samples};

    /// An answer with one record at each of `offsets`.
    fn answer(offsets: Range<i64>, end: i64) -> PartitionData {
        let batch = |at| samples::batch(at, [Default::default()], Compression::None, None);
        PartitionData::default()
            .with_records(Some(offsets.flat_map(batch).collect()))
            .with_high_watermark(end)
            .with_last_stable_offset(end)
    }

    #[test]
    fn a_new_leader_that_knows_less_for_a_moment_ends_nothing_and_skips_nothing() {
        let (_mock, cluster) = crate::tests::brokers(1);
        let partition = Partition { topic: "t".into(), index: 0 };
        for limit in [None, Some(Offsets::from([(partition.clone(), 4)]))] {
            let stops_at_end = limit.is_none();
            let options = ReadOptions { stops_at_end, limit, ..crate::tests::whole_topic() };
            let mut reader =
                PartitionReader::new(&cluster, &options, partition.clone(), 0..4).unwrap();
            let mut offsets = Vec::new();
            for answer in [answer(0..2, 4), answer(2..2, 2), answer(2..5, 5)] {
                assert!(reader.is_lagging() && !reader.is_fetched());
                reader.receive(answer).unwrap();
                offsets.extend(reader.take().unwrap().iter().map(|record| record.offset));
            }
            assert_eq!((offsets, reader.is_lagging()), (vec![0, 1, 2, 3], false));
        }
    }

    #[test]
    fn records_that_a_new_leader_has_replaced_are_an_error() {
        let (_mock, cluster) = crate::tests::brokers(1);
        let (partition, options) =
            (Partition { topic: "t".into(), index: 0 }, crate::tests::whole_topic());
        let mut reader = PartitionReader::new(&cluster, &options, partition.clone(), 0..9).unwrap();
        reader.receive(answer(0..5, 9)).unwrap();
        let mut diverged = answer(0..0, 9);
        diverged.diverging_epoch.end_offset = 3;
        let error = KafkaError::Truncated { partition, wanted: 5, end: 3 };
        assert_eq!(reader.receive(diverged), Err(error));
    }
}
