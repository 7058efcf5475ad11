//! One partition's end of the consumer: its records, and whether more are due.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError as NativeError, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset};

use super::merge::Supply;
use super::queue::{Message, Queue};
use super::{Block, ReadOptions, native};
use crate::client::Consumer;
use crate::offsets::to_list;
use crate::{Cluster, KafkaError, Partition};

pub(super) struct PartitionReader {
    pub(super) partition: Partition,
    /// The offset after those that have been given.
    pub(super) next: i64,
    /// The offset to stop at.
    end: Option<i64>,
    /// No record at or after this offset is taken, for now.
    pub(super) limit: i64,
    /// The partition had reached this offset before it was first fetched. Compaction may have left
    /// nothing that shows so.
    reached: i64,
    /// The broker had nothing more that is committed, and no record has come since.
    is_at_end: bool,
    skips_lost_offsets: bool,
    queue: Queue,
    consumer: Arc<Consumer>,
    cluster: Cluster,
}

impl PartitionReader {
    /// Gives `partition`, which holds the offsets in `bounds`, a queue that rings `bell`.
    pub(super) fn new(
        cluster: &Cluster,
        consumer: &Arc<Consumer>,
        options: &ReadOptions,
        partition: Partition,
        bounds: Range<i64>,
        bell: SyncSender<()>,
    ) -> Result<Self, KafkaError> {
        let queue = Queue::open(consumer, &partition, bell);
        let queue = queue.ok_or_else(|| KafkaError::Refused(format!("cannot read {partition}")))?;
        let limit = options.limit.as_ref().map(|all| all.get(&partition).copied().unwrap_or(0));
        let mut reader = Self {
            limit: limit.unwrap_or(i64::MAX),
            reached: limit.unwrap_or(0),
            next: options.start.get(&partition).copied().unwrap_or(bounds.start),
            end: options.stops_at_end.then_some(bounds.end),
            is_at_end: false,
            skips_lost_offsets: options.skips_lost_offsets,
            partition,
            queue,
            consumer: consumer.clone(),
            cluster: cluster.clone(),
        };
        reader.keep_within(&bounds)?;
        reader.is_at_end = reader.next == bounds.end;
        Ok(reader)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.end.is_some_and(|end| self.is_at_end || self.next >= end)
    }

    fn keep_within(&mut self, bounds: &Range<i64>) -> Result<(), KafkaError> {
        let (partition, wanted) = (self.partition.clone(), self.next);
        if wanted > bounds.end {
            return Err(KafkaError::Truncated { partition, wanted, end: bounds.end });
        }
        if wanted < bounds.start {
            let loss = KafkaError::LostOffsets { partition, wanted, first: bounds.start };
            if !self.skips_lost_offsets {
                return Err(loss);
            }
            self.cluster.patience.warn(&loss.to_string());
            self.next = bounds.start;
        }
        Ok(())
    }

    /// The broker has called the offset out of range, and librdkafka has stopped fetching.
    fn recover(&mut self) -> Result<(), KafkaError> {
        self.skip_markers();
        let bounds = self.cluster.bounds(std::slice::from_ref(&self.partition))?;
        self.keep_within(&bounds[&self.partition].clone())?;
        to_list([(&self.partition, Offset::Offset(self.next))])
            .and_then(|list| {
                self.consumer.incremental_unassign(&list)?;
                self.consumer.incremental_assign(&list)
            })
            .map_err(|error| self.consumer.context().explain("resume reading", &error))
    }

    /// Moves past the transaction markers and aborted records after the last record. Otherwise
    /// they would count as lag, and one day as lost.
    fn skip_markers(&mut self) {
        if self.queue.taken.is_empty()
            && let Some(position) = native::position(&self.consumer, &self.partition)
        {
            self.next = self.next.max(position.min(self.end.unwrap_or(self.limit)));
        }
    }

    fn may_give(&self) -> bool {
        !self.has_ended() && self.next < self.limit
    }

    /// Adds the record of `message` to `block`, if it has one that is wanted now.
    fn receive(&mut self, message: Message, block: &mut Block) -> Result<(), KafkaError> {
        match message.error() {
            None if self.end.is_some_and(|end| message.offset() >= end) => self.is_at_end = true,
            None if message.offset() >= self.limit => {
                self.next = self.limit;
                self.queue.taken.push_front(message);
            }
            None => {
                (self.next, self.is_at_end) = (message.offset() + 1, false);
                message.read(|record| block.push(record));
            }
            Some((Code::PartitionEOF, _)) => {
                (self.next, self.is_at_end) = (self.next.max(self.reached), true);
                self.skip_markers();
            }
            Some((Code::AutoOffsetReset, _)) => self.recover()?,
            Some((code, reason)) => {
                let (witness, error) =
                    (self.consumer.context(), NativeError::MessageConsumption(code));
                witness.error(error.clone(), &reason);
                let doing = format!("read {}", self.partition);
                self.cluster.patience.tolerate(witness.explain(&doing, &error))?;
            }
        }
        Ok(())
    }
}

impl Supply for PartitionReader {
    fn take(&mut self) -> Result<Block, KafkaError> {
        let mut block = Block::default();
        while block.is_empty() && self.may_give() {
            if self.queue.taken.is_empty() {
                self.queue.refill();
            }
            let taken = &self.queue.taken;
            if taken.is_empty() {
                if self.is_lagging() {
                    self.skip_markers();
                }
                break;
            }
            block.reserve(taken.len(), taken.iter().map(Message::size).sum());
            while self.may_give()
                && let Some(message) = self.queue.taken.pop_front()
            {
                self.receive(message, &mut block)?;
            }
        }
        Ok(block)
    }

    /// The high watermark answers one round trip sooner than the end-of-partition event does.
    fn is_lagging(&self) -> bool {
        if self.limit < i64::MAX {
            return self.next < self.limit;
        }
        let high = || native::known_high_watermark(&self.consumer, &self.partition);
        !self.is_at_end && !self.has_ended() && high().is_none_or(|high| self.next < high)
    }
}
