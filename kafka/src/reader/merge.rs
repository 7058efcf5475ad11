//! Interleaves partitions: of their next records, the one with the earliest event time goes first.
//!
//! A partition with nothing at hand holds the others back if the broker has more for it, and not
//! if it has caught up. So a backlog is merged in one way only, and a quiet partition stalls
//! nothing. The rule has no memory, so a reader that resumes goes on as the first one would have.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use millrace_connectors::Record;

use crate::KafkaError;

/// One merge stops at either limit.
const MAX_RECORDS: usize = 8192;
const MAX_BYTES: usize = 4 << 20;

/// Where the records of a partition come from.
pub(super) trait Supply {
    /// Some of the records that have arrived. It does not wait.
    fn take(&mut self) -> Result<Vec<Record>, KafkaError>;

    /// True unless all that the partition is known to hold has been taken.
    fn is_lagging(&self) -> bool;
}

/// A partition, and the records that are taken from it and not yet merged.
pub(super) struct Lane<S> {
    pub(super) topic: usize,
    pub(super) supply: S,
    waiting: VecDeque<(i64, Record)>,
}

impl<S> Lane<S> {
    pub(super) fn new(topic: usize, supply: S) -> Self {
        Self { topic, supply, waiting: VecDeque::new() }
    }

    pub(super) fn next_offset(&self) -> Option<i64> {
        self.waiting.front().map(|(_, record)| record.offset)
    }
}

/// The next records whose order is settled, with their topics. An earlier lane wins a tie.
pub(super) fn merge<S: Supply>(
    lanes: &mut [Lane<S>],
    event_times: &mut dyn FnMut(usize, &[Record]) -> Vec<i64>,
) -> Result<Vec<(usize, Record)>, KafkaError> {
    let has_rivals = lanes.len() > 1;
    let mut next_time = |lane: &mut Lane<S>| -> Result<Option<i64>, KafkaError> {
        if lane.waiting.is_empty() {
            let records = lane.supply.take()?;
            let needs_times = has_rivals && !records.is_empty();
            let times = if needs_times {
                event_times(lane.topic, &records)
            } else {
                vec![0; records.len()]
            };
            lane.waiting.extend(times.into_iter().zip(records));
        }
        Ok(lane.waiting.front().map(|(time, _)| *time))
    };

    let (mut heads, mut is_held) = (BinaryHeap::new(), false);
    for (index, lane) in lanes.iter_mut().enumerate() {
        match next_time(lane)? {
            Some(time) => heads.push(Reverse((time, index))),
            None => is_held |= lane.supply.is_lagging(),
        }
    }
    let (mut merged, mut bytes) = (Vec::new(), 0);
    while !is_held && merged.len() < MAX_RECORDS && bytes < MAX_BYTES {
        let Some(Reverse((_, index))) = heads.pop() else { break };
        let lane = &mut lanes[index];
        let (_, record) = lane.waiting.pop_front().expect("a lane in the heap has a record");
        bytes += record.value.as_ref().map_or(0, Vec::len);
        merged.push((lane.topic, record));
        match next_time(lane)? {
            Some(time) => heads.push(Reverse((time, index))),
            None => is_held = lane.supply.is_lagging(),
        }
    }
    Ok(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives one record at a time, of those that have arrived.
    struct Scripted {
        times: VecDeque<i64>,
        arrived: usize,
    }

    impl Supply for Scripted {
        fn take(&mut self) -> Result<Vec<Record>, KafkaError> {
            let count = self.arrived.min(1);
            self.arrived -= count;
            let record = |timestamp| Record { timestamp, ..Record::default() };
            Ok(self.times.drain(..count).map(record).collect())
        }

        fn is_lagging(&self) -> bool {
            !self.times.is_empty()
        }
    }

    fn lane(topic: usize, times: &[i64], arrived: usize) -> Lane<Scripted> {
        Lane::new(topic, Scripted { times: times.iter().copied().collect(), arrived })
    }

    fn merged(lanes: &mut [Lane<Scripted>]) -> Vec<(usize, i64)> {
        let mut times = |_, records: &[Record]| records.iter().map(|it| it.timestamp).collect();
        let records = merge(lanes, &mut times).unwrap();
        records.into_iter().map(|(topic, record)| (topic, record.timestamp)).collect()
    }

    #[test]
    fn partitions_keep_their_own_order_and_the_first_wins_ties() {
        let lanes = &mut [lane(0, &[2, 9, 1], 3), lane(1, &[2, 3, 10], 3)];
        assert_eq!(merged(lanes), [(0, 2), (1, 2), (1, 3), (0, 9), (0, 1), (1, 10)]);
    }

    #[test]
    fn a_lagging_partition_holds_the_others_and_an_idle_one_does_not() {
        let lanes = &mut [lane(0, &[1, 5, 7], 3), lane(1, &[2, 3], 1), lane(2, &[], 0)];
        assert_eq!(merged(lanes), [(0, 1), (1, 2)]);
        assert_eq!(merged(lanes), []);
        lanes[1].supply.arrived = 1;
        assert_eq!(merged(lanes), [(1, 3), (0, 5), (0, 7)]);
    }
}
