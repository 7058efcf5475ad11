//! Interleaves partitions: of their next records, the one with the earliest event time goes first.
//!
//! A partition with nothing at hand holds the others back if the broker has more for it, and not
//! if it has caught up. So a backlog is merged in one way only, and a quiet partition stalls
//! nothing. The rule has no memory, so a reader that resumes goes on as the first one would have.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use super::{Block, Merged};
use crate::KafkaError;

/// One merge stops at either limit.
const MAX_RECORDS: usize = 8192;
const MAX_BYTES: usize = 4 << 20;

/// Where the records of a partition come from.
pub(super) trait Supply {
    /// Some of the records that have arrived. It does not wait.
    fn take(&mut self) -> Result<Block, KafkaError>;

    /// True unless all that the partition is known to hold has been taken.
    fn is_lagging(&self) -> bool;
}

/// A partition, and the records that are taken from it and not yet merged.
pub(super) struct Lane<S> {
    pub(super) topic: usize,
    pub(super) supply: S,
    block: Arc<Block>,
    /// The event time of each record of `block`, and the index of the next one.
    times: Vec<i64>,
    next: usize,
}

impl<S> Lane<S> {
    pub(super) fn new(topic: usize, supply: S) -> Self {
        Self { topic, supply, block: Arc::default(), times: Vec::new(), next: 0 }
    }

    pub(super) fn next_offset(&self) -> Option<i64> {
        (self.next < self.block.len()).then(|| self.block.get(self.next).offset)
    }
}

/// The next records whose order is settled, with their topics. An earlier lane wins a tie.
pub(super) fn merge<S: Supply>(
    lanes: &mut [Lane<S>],
    event_times: &mut dyn FnMut(usize, &Block) -> Vec<i64>,
) -> Result<Merged, KafkaError> {
    let has_rivals = lanes.len() > 1;
    let mut next_time = |lane: &mut Lane<S>| -> Result<Option<i64>, KafkaError> {
        if lane.next == lane.block.len() {
            let block = lane.supply.take()?;
            let needs_times = has_rivals && !block.is_empty();
            lane.times =
                if needs_times { event_times(lane.topic, &block) } else { vec![0; block.len()] };
            (lane.block, lane.next) = (Arc::new(block), 0);
        }
        Ok(lane.times.get(lane.next).copied())
    };

    let (mut heads, mut is_held) = (BinaryHeap::new(), false);
    for (index, lane) in lanes.iter_mut().enumerate() {
        match next_time(lane)? {
            Some(time) => heads.push(Reverse((time, index))),
            None => is_held |= lane.supply.is_lagging(),
        }
    }
    let (mut merged, mut bytes) = (Merged::default(), 0);
    // For each lane, the number that its block has in `merged`.
    let mut numbers = vec![None; lanes.len()];
    while !is_held && merged.len() < MAX_RECORDS && bytes < MAX_BYTES {
        let Some(mut head) = heads.peek_mut() else { break };
        let Reverse((_, index)) = *head;
        let lane = &mut lanes[index];
        let number = numbers[index].filter(|_| lane.next > 0);
        let number = number.unwrap_or_else(|| merged.add_block(lane.topic, &lane.block));
        numbers[index] = Some(number);
        merged.push(number, lane.next);
        bytes += lane.block.get(lane.next).value.map_or(0, <[u8]>::len);
        lane.next += 1;
        match next_time(lane)? {
            Some(time) => *head = Reverse((time, index)),
            None => {
                PeekMut::pop(head);
                is_held = lane.supply.is_lagging();
            }
        }
    }
    Ok(merged)
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use millrace_connectors::RecordRef;

    use super::*;
    use crate::batch::{Compression, Stored, samples};

    /// Gives one record at a time, of those that have arrived.
    struct Scripted {
        times: VecDeque<i64>,
        arrived: usize,
    }

    impl Supply for Scripted {
        fn take(&mut self) -> Result<Block, KafkaError> {
            let count = self.arrived.min(1);
            self.arrived -= count;
            let mut block = Block::default();
            for timestamp in self.times.drain(..count) {
                let record = RecordRef { timestamp, ..RecordRef::default() };
                let batch = samples::batch(0, [record], Compression::None, None);
                block.append(&Stored::take(&mut &*batch).unwrap().unwrap(), 0..1).unwrap();
            }
            Ok(block)
        }

        fn is_lagging(&self) -> bool {
            !self.times.is_empty()
        }
    }

    fn lane(topic: usize, times: &[i64], arrived: usize) -> Lane<Scripted> {
        Lane::new(topic, Scripted { times: times.iter().copied().collect(), arrived })
    }

    fn merged(lanes: &mut [Lane<Scripted>]) -> Vec<(usize, i64)> {
        let mut times = |_, records: &Block| records.iter().map(|it| it.timestamp).collect();
        let records = merge(lanes, &mut times).unwrap();
        records.iter().map(|(topic, record)| (topic, record.timestamp)).collect()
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
