//! Reads all the partitions of some topics as one sequence, in order of event time.
//!
//! A partition is fetched only while little of it is waiting. So one that is far ahead in time
//! costs bounded memory while it waits for the others.

mod block;
mod committed;
mod fetcher;
mod merge;
mod partition;

use std::ops::Range;
use std::time::{Duration, Instant};

pub use self::block::{Block, Merged};
use self::fetcher::Fetcher;
use self::merge::{Lane, Supply, merge};
use self::partition::PartitionReader;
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
}

/// A reader of committed records.
pub struct Reader {
    cluster: Cluster,
    options: ReadOptions,
    /// The numbers of the partitions that it reads.
    range: Range<i32>,
    fetcher: Fetcher,
    /// In the order in which they win ties.
    lanes: Vec<Lane<PartitionReader>>,
    refreshed: Instant,
}

impl Reader {
    /// It fails if a partition no longer has the offset to start at.
    pub fn open(cluster: &Cluster, options: ReadOptions) -> Result<Self, KafkaError> {
        Self::open_range(cluster, options, 0..i32::MAX)
    }

    /// Like [`Self::open`], for the partitions whose numbers are in `range`.
    pub fn open_range(
        cluster: &Cluster,
        options: ReadOptions,
        range: Range<i32>,
    ) -> Result<Self, KafkaError> {
        let fetcher = Fetcher::new(cluster)?;
        let mut partitions = cluster.partitions(&options.topics)?;
        partitions.retain(|partition| range.contains(&partition.index));
        let (lanes, refreshed) = (Vec::new(), Instant::now());
        let mut reader =
            Self { cluster: cluster.clone(), options, range, fetcher, lanes, refreshed };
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
        self.refresh()?;
        self.fetcher.advance(&mut self.lanes, Duration::ZERO)?;
        let mut records = merge(&mut self.lanes, event_times)?;
        if records.is_empty() && !self.has_ended() {
            self.fetcher.advance(&mut self.lanes, timeout)?;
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
        for (partition, bounds) in self.cluster.bounds(partitions)? {
            let topic = self.options.topics.iter().position(|topic| *topic == partition.topic);
            let topic = topic.expect("only the reader's own topics are asked for");
            let reader = PartitionReader::new(&self.cluster, &self.options, partition, bounds)?;
            self.lanes.push(Lane::new(topic, reader));
        }
        self.lanes.sort_by_key(|lane| (lane.topic, lane.supply.partition.index));
        Ok(())
    }

    /// Looks for new partitions and leaders. That also tells brokers that are away from topics that are quiet.
    fn refresh(&mut self) -> Result<(), KafkaError> {
        if self.refreshed.elapsed() < self.cluster.refresh_interval() {
            return Ok(());
        }
        let mut added = Vec::new();
        for (index, topic) in self.options.topics.iter().enumerate() {
            match self.cluster.try_leaders(topic) {
                Ok(leaders) => {
                    let mut known = 0;
                    for Lane { supply, .. } in self.lanes.iter_mut().filter(|it| it.topic == index)
                    {
                        let leader = leaders.get(supply.partition.index as usize);
                        supply.route.announced = leader.copied().flatten();
                        known += 1;
                    }
                    let all = Partition::all(topic, leaders.len() as u32);
                    added.extend(all.filter(|it| self.range.contains(&it.index)).skip(known));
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
}
