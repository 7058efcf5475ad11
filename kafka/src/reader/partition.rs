//! One partition's end of the consumer: its records, and whether more are due.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use millrace_connectors::Record;
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError as NativeError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};

use super::merge::Supply;
use super::{ReadOptions, native};
use crate::client::{Consumer, Witness};
use crate::offsets::to_list;
use crate::{Cluster, KafkaError, Partition};

/// The most records that leave the queue at once.
const REFILL: usize = 1024;

pub(super) struct PartitionReader {
    pub(super) partition: Partition,
    /// The offset after those that have left the queue.
    pub(super) next: i64,
    /// The offset to stop at.
    end: Option<i64>,
    /// No record at or after this offset is taken, for now.
    pub(super) limit: i64,
    /// A record that has left the queue, and is beyond the limit.
    held: Option<Record>,
    /// The partition had reached this offset before it was first fetched. Compaction may have left
    /// nothing that shows so.
    reached: i64,
    /// The broker had nothing more that is committed, and no record has come since.
    is_at_end: bool,
    skips_lost_offsets: bool,
    queue: PartitionQueue<Witness>,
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
        let queue = consumer.split_partition_queue(&partition.topic, partition.index);
        let mut queue =
            queue.ok_or_else(|| KafkaError::Refused(format!("cannot read {partition}")))?;
        queue.set_nonempty_callback(move || _ = bell.try_send(()));
        let limit = options.limit.as_ref().map(|all| all.get(&partition).copied().unwrap_or(0));
        let mut reader = Self {
            limit: limit.unwrap_or(i64::MAX),
            held: None,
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
        if let Some(position) = native::position(&self.consumer, &self.partition) {
            self.next = self.next.max(position.min(self.end.unwrap_or(self.limit)));
        }
    }
}

impl Supply for PartitionReader {
    fn take(&mut self) -> Result<Vec<Record>, KafkaError> {
        let mut records = Vec::new();
        while records.len() < REFILL && !self.has_ended() && self.next < self.limit {
            let poll = || Some(self.queue.poll(Duration::ZERO)?.map(|it| to_record(&it)));
            let Some(event) = self.held.take().map(Ok).or_else(poll) else {
                if self.is_lagging() {
                    self.skip_markers();
                }
                break;
            };
            match event {
                Ok(record) if self.end.is_some_and(|end| record.offset >= end) => {
                    self.is_at_end = true
                }
                Ok(record) if record.offset >= self.limit => {
                    (self.next, self.held) = (self.limit, Some(record));
                }
                Ok(record) => {
                    (self.next, self.is_at_end) = (record.offset + 1, false);
                    records.push(record);
                }
                Err(NativeError::PartitionEOF(_)) => {
                    (self.next, self.is_at_end) = (self.next.max(self.reached), true);
                    self.skip_markers();
                }
                Err(NativeError::MessageConsumption(Code::AutoOffsetReset)) => self.recover()?,
                Err(error) => {
                    let doing = format!("read {}", self.partition);
                    self.cluster
                        .patience
                        .tolerate(self.consumer.context().explain(&doing, &error))?;
                }
            }
        }
        Ok(records)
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

fn to_record(message: &BorrowedMessage) -> Record {
    Record {
        key: message.key().map(<[u8]>::to_vec),
        value: message.payload().map(<[u8]>::to_vec),
        headers: native::headers(message),
        timestamp: message.timestamp().to_millis().unwrap_or(-1),
        partition: message.partition(),
        offset: message.offset(),
    }
}
