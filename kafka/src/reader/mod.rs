//! Reads all the partitions of some topics as one sequence, in order of event time.
//!
//! Each partition has a queue of its own in librdkafka, which stops fetching for a full one. So a
//! partition that is far ahead in time costs bounded memory while it waits for the others.

mod block;
mod merge;
mod native;
mod partition;
mod queue;

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError as NativeError, RDKafkaErrorCode as Code};

pub use self::block::{Block, Merged};
use self::merge::{Lane, Supply, merge};
use self::partition::PartitionReader;
use crate::client::{self, Consumer};
use crate::offsets::to_list;
use crate::{Cluster, KafkaError, Offsets, Partition};

/// What to read.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The topics, in the order in which they win ties of event time.
    pub topics: Vec<String>,
    /// Where to start. A partition that is not named starts at its first record.
    pub start: Offsets,
    /// Stop at the offsets at which the partitions end now.
    pub stops_at_end: bool,
    /// Give no record at or after these offsets, which the partitions have reached already, until
    /// [`Reader::raise_limit`]. A partition that is not named gives none.
    pub limit: Option<Offsets>,
    /// If records were deleted before they were read, warn and go on.
    pub skips_lost_offsets: bool,
    /// The id of a consumer group that the user may describe. It is neither joined nor changed.
    pub group: String,
}

/// A reader of committed records.
pub struct Reader {
    cluster: Cluster,
    options: ReadOptions,
    /// The numbers of the partitions that it reads.
    range: Range<i32>,
    consumer: Arc<Consumer>,
    /// In the order in which they win ties.
    lanes: Vec<Lane<PartitionReader>>,
    /// Rings when a queue stops being empty.
    bell: (SyncSender<()>, Receiver<()>),
    refreshed: Instant,
}

impl Reader {
    /// Starts fetching. It fails if a partition no longer has the offset to start at.
    pub fn open(cluster: &Cluster, options: ReadOptions) -> Result<Self, KafkaError> {
        Self::open_range(cluster, options, 0..i32::MAX)
    }

    /// Like [`Self::open`], for the partitions whose numbers are in `range`.
    pub fn open_range(
        cluster: &Cluster,
        options: ReadOptions,
        range: Range<i32>,
    ) -> Result<Self, KafkaError> {
        let properties = [
            ("group.id", options.group.as_str()),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
            // A partition whose queue has drained waits out both before it is fetched again.
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "4096"),
        ];
        let consumer = Arc::new(client::create(&cluster.settings, &properties)?);
        let mut partitions = cluster.partitions(&options.topics)?;
        partitions.retain(|partition| range.contains(&partition.index));
        let (lanes, bell, refreshed) = (Vec::new(), sync_channel(1), Instant::now());
        let mut reader =
            Self { cluster: cluster.clone(), options, range, consumer, lanes, bell, refreshed };
        reader.add(&partitions)?;
        Ok(reader)
    }

    /// The next records, each with the index of its topic, or `None` at the end. There are none if
    /// none came within `timeout`. `event_times` gives the times of some records of one topic.
    pub fn read(
        &mut self,
        timeout: Duration,
        event_times: &mut dyn FnMut(usize, &Block) -> Vec<i64>,
    ) -> Result<Option<Merged>, KafkaError> {
        self.serve_events()?;
        self.refresh()?;
        let mut records = merge(&mut self.lanes, event_times)?;
        if records.is_empty() && !self.has_ended() && self.bell.1.recv_timeout(timeout).is_ok() {
            records = merge(&mut self.lanes, event_times)?;
        }
        Ok((!records.is_empty() || !self.has_ended()).then_some(records))
    }

    /// Where a reader would start to get just the records that this one has yet to give.
    pub fn offsets(&self) -> Offsets {
        let next = |lane: &Lane<PartitionReader>| lane.next_offset().unwrap_or(lane.supply.next);
        self.lanes.iter().map(|lane| (lane.supply.partition.clone(), next(lane))).collect()
    }

    /// Moves [`ReadOptions::limit`] on.
    pub fn raise_limit(&mut self, limit: &Offsets) {
        for Lane { supply, .. } in &mut self.lanes {
            supply.limit = limit.get(&supply.partition).copied().unwrap_or(0);
        }
    }

    /// True if it has given all that its partitions are known to hold.
    pub fn is_caught_up(&self) -> bool {
        self.lanes.iter().all(|lane| lane.next_offset().is_none() && !lane.supply.is_lagging())
    }

    fn has_ended(&self) -> bool {
        self.lanes.iter().all(|lane| lane.next_offset().is_none() && lane.supply.has_ended())
    }

    fn add(&mut self, partitions: &[Partition]) -> Result<(), KafkaError> {
        let mut starts = Offsets::new();
        for (partition, bounds) in self.cluster.bounds(partitions)? {
            let topic = self.options.topics.iter().position(|topic| *topic == partition.topic);
            let topic = topic.expect("only the reader's own topics are asked for");
            let bell = self.bell.0.clone();
            let reader = PartitionReader::new(
                &self.cluster,
                &self.consumer,
                &self.options,
                partition,
                bounds,
                bell,
            )?;
            starts.insert(reader.partition.clone(), reader.next);
            self.lanes.push(Lane::new(topic, reader));
        }
        self.lanes.sort_by_key(|lane| (lane.topic, lane.supply.partition.index));
        to_list(starts.iter().map(|(partition, &start)| (partition, Offset::Offset(start))))
            .and_then(|list| self.consumer.incremental_assign(&list))
            .map_err(|error| self.consumer.context().explain("start reading", &error))
    }

    /// Looks for new partitions. That also tells brokers that are away from topics that are quiet.
    fn refresh(&mut self) -> Result<(), KafkaError> {
        if self.refreshed.elapsed() < self.cluster.refresh_interval() {
            return Ok(());
        }
        let mut added = Vec::new();
        for (index, topic) in self.options.topics.iter().enumerate() {
            let known = self.lanes.iter().filter(|lane| lane.topic == index).count();
            match self.cluster.try_partition_count(topic) {
                Ok(count) => {
                    let ours =
                        Partition::all(topic, count).filter(|it| self.range.contains(&it.index));
                    added.extend(ours.skip(known));
                }
                Err(error) => {
                    self.cluster.patience.tolerate(error)?;
                    break;
                }
            }
        }
        self.refreshed = Instant::now();
        if added.is_empty() || self.options.stops_at_end { Ok(()) } else { self.add(&added) }
    }

    /// Takes the events that concern no one partition. librdkafka mends connections by itself.
    fn serve_events(&self) -> Result<(), KafkaError> {
        while let Some(event) = self.consumer.poll(Duration::ZERO) {
            let error = event.expect_err("each partition is given its queue before it is assigned");
            // Brokers close idle connections as a matter of course.
            if error != NativeError::MessageConsumption(Code::BrokerTransportFailure) {
                self.cluster.patience.tolerate(self.consumer.context().explain("read", &error))?;
            }
        }
        Ok(())
    }
}
