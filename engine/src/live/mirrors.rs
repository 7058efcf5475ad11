//! What the engine knows of topics that live in Kafka: how far it has read them, and what it has
//! yet to write to them.
//!
//! A topic of the log is a mirror if it has a head. Only records that were fetched go into it.
//! What is written to it goes to the outbox instead, and comes back once Kafka has it.

#![cfg_attr(not(feature = "kafka"), allow(dead_code))]

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use millrace_connectors::Record;
use serde::{Deserialize, Serialize};

use crate::signal::lock;

/// For each partition of one topic, the offset to read next.
pub(super) type TopicOffsets = BTreeMap<i32, i64>;
/// The same, by topic.
pub(super) type Positions = BTreeMap<String, TopicOffsets>;

#[derive(Default)]
pub(super) struct Mirrors {
    state: Mutex<State>,
    changed: Condvar,
}

/// What a checkpoint keeps.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Places {
    /// How far running queries have read. A topic that Kafka has lost has no partitions.
    pub heads: Positions,
    /// How far each query that is paused or catching up has. It has yet to begin a partition that
    /// is not named.
    pub backlogs: BTreeMap<String, Positions>,
}

#[derive(Default)]
pub(super) struct State {
    pub places: Places,
    /// A parcel stays until its transaction is committed.
    pub outbox: VecDeque<Arc<Parcel>>,
    /// Places in the journal: the end of the entry that is being applied, of the last one that is
    /// synced and applied, and of the last one whose results Kafka has.
    pub applying: u64,
    pub applied: u64,
    pub shipped: u64,
    /// The offsets after the last records that this process wrote.
    pub written: Positions,
    /// The topics that may still lack the results of a query that has caught up, and the number
    /// of times that one has.
    pub unsettled: BTreeSet<String>,
    pub catch_ups: u64,
    /// Nothing more will be read or written.
    pub is_stopped: bool,
}

/// What one entry of the journal made one writer write.
pub(super) struct Parcel {
    /// Where that entry ends.
    pub place: u64,
    /// `None` for the rows of a plan directory.
    pub query: Option<String>,
    pub topic: String,
    pub window_bytes: u8,
    pub records: Vec<Record>,
    pub bytes: usize,
}

impl Mirrors {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Changes the state, and tells those who [`Self::wait`].
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_all();
        result
    }

    /// False if the time ran out first, or the engine stopped.
    pub(super) fn wait(&self, timeout: Duration, is_reached: impl Fn(&State) -> bool) -> bool {
        let keeps_waiting = |state: &mut State| !is_reached(state) && !state.is_stopped;
        let waited = self.changed.wait_timeout_while(self.state(), timeout, keeps_waiting);
        is_reached(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    pub(super) fn has(&self, topic: &str) -> bool {
        self.state().places.heads.contains_key(topic)
    }
}

impl State {
    /// Queues `records` for Kafka, unless a replay has made them and Kafka has them already.
    pub(super) fn post(
        &mut self,
        query: Option<&str>,
        topic: String,
        window_bytes: u8,
        records: Vec<Record>,
    ) {
        if self.applying > self.shipped && !records.is_empty() {
            let parts = records.iter().flat_map(|record| [&record.key, &record.value]).flatten();
            let bytes = size_of_val(&records[..]) + parts.map(Vec::len).sum::<usize>();
            let (place, query) = (self.applying, query.map(str::to_owned));
            self.outbox.push_back(Arc::new(Parcel {
                place,
                query,
                topic,
                window_bytes,
                records,
                bytes,
            }));
        }
    }

    /// True if Kafka has all that the journal's entries up to `place` made queries write.
    pub(super) fn has_shipped(&self, place: u64) -> bool {
        self.outbox.front().is_none_or(|parcel| parcel.place > place)
    }
}

/// True if a reader `at` these offsets has no more to read before `goal`.
pub(super) fn has_reached(at: &TopicOffsets, goal: &TopicOffsets) -> bool {
    goal.iter().all(|(partition, goal)| at.get(partition).unwrap_or(&0) >= goal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_posts_only_what_comes_after_the_mark() {
        let mut state = State { shipped: 20, ..State::default() };
        for place in [10, 20, 30] {
            state.applying = place;
            state.post(Some("Q"), "t".to_owned(), 0, vec![Record::default()]);
        }
        assert_eq!(state.outbox.len(), 1);
        assert!(state.has_shipped(29) && !state.has_shipped(30));
    }
}
