//! Fetches records into the journal: at the heads for all running queries, and from its own
//! offsets for each query that is catching up.
//!
//! One thread does both in turns, so the heads stand still while a query reads up to them. The
//! machine's offsets are the truth, and a reader that is anywhere else is replaced.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use millrace_compiler::Session;
use millrace_kafka::{KafkaError, Partition};

use super::reading::{Reading, merged_topics};
use super::{Kafka, Part, RETRY, change, is_stopped, pause};
use crate::live::journal::{Entry, Fetched, MirrorChange};
use crate::live::mirrors::{Positions, State, TopicOffsets};
use crate::live::shared::Shared;
use crate::live::{Error, QueryState};

/// Nothing is fetched while this much waits for Kafka.
const OUTBOX_BYTES: usize = 64 << 20;
/// How many queries catch up at once. Each has a consumer of its own.
const BACKLOGS: usize = 8;
/// How long an idle turn takes, when no query is catching up and when one is.
const POLL: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(1)];

pub(super) fn run(kafka: &Kafka, shared: &Shared) -> Result<(), Error> {
    let mut ingress = Ingress { kafka, shared, lanes: BTreeMap::new(), trouble: None };
    let has_room =
        |state: &State| state.outbox.iter().map(|it| it.bytes).sum::<usize>() < OUTBOX_BYTES;
    while shared.mirrors.wait(Duration::MAX, has_room) && !is_stopped(shared) {
        ingress.turn()?;
        kafka.report(Part::Ingress, ingress.trouble.as_ref());
        if ingress.trouble.take().is_some() {
            pause(shared, RETRY);
        }
    }
    Ok(())
}

struct Ingress<'a> {
    kafka: &'a Kafka,
    shared: &'a Shared,
    /// By the query that is behind, or `None` for the heads.
    lanes: BTreeMap<Option<String>, Lane>,
    trouble: Option<KafkaError>,
}

struct Lane {
    reading: Reading,
    /// Where the machine is, if it has taken all that was read.
    at: Positions,
    /// The catalog that gave the topics their event times.
    session: Arc<Session>,
}

impl Ingress<'_> {
    fn turn(&mut self) -> Result<(), Error> {
        let (behind, mut heads) = (self.behind(), self.heads());
        self.lanes.retain(|query, _| query.as_ref().is_none_or(|id| behind.contains(id)));
        heads.retain(|_, offsets| !offsets.is_empty());
        let mut has_moved = self.step(None, heads, None, Duration::ZERO)?;
        // A query that is behind must read faster than its sources grow.
        for id in behind.iter().flat_map(|id| [id, id]) {
            let at = self.shared.mirrors.state().places.backlogs.get(id).cloned();
            let Some(at) = at else { continue };
            has_moved |= self.step(Some(id.clone()), at, Some(self.heads()), Duration::ZERO)?;
        }
        if !has_moved {
            let wait = POLL[usize::from(!behind.is_empty())];
            match self.lanes.get(&None).map(|lane| lane.at.clone()) {
                Some(heads) => _ = self.step(None, heads, None, wait)?,
                None => pause(self.shared, wait),
            }
        }
        Ok(())
    }

    fn heads(&self) -> Positions {
        self.shared.mirrors.state().places.heads.clone()
    }

    /// The queries whose turn it is. One that reads what another is still catching up on waits for
    /// that, so that its sources are whole when they are merged.
    fn behind(&self) -> Vec<String> {
        let mut waiting = self.shared.progress().lagging.clone();
        let backlogs = {
            let state = self.shared.mirrors.state();
            waiting.extend(state.unsettled.iter().cloned());
            state.places.backlogs.clone()
        };
        let is_due = |(id, at): &(String, Positions)| {
            let state = self.shared.registry.describe(id).map(|query| query.state);
            let has_begun = self.lanes.contains_key(&Some(id.clone()));
            state == Some(QueryState::CatchingUp)
                && (has_begun || !at.keys().any(|topic| waiting.contains(topic)))
        };
        let mut due: Vec<_> = backlogs.into_iter().filter(is_due).map(|(id, _)| Some(id)).collect();
        due.sort_by_key(|id| !self.lanes.contains_key(id));
        due.into_iter().flatten().take(BACKLOGS).collect()
    }

    /// Journals one slice from `at`, and tells whether there was one.
    fn step(
        &mut self,
        query: Option<String>,
        at: Positions,
        limit: Option<Positions>,
        timeout: Duration,
    ) -> Result<bool, Error> {
        match self.fetch(&query, at, limit, timeout) {
            Ok(Some(fetched)) => self.shared.submit(vec![Entry::Fetched(fetched)])().map(|()| true),
            Ok(None) => Ok(false),
            Err(error) => self.recover(query, error).map(|()| false),
        }
    }

    fn fetch(
        &mut self,
        query: &Option<String>,
        at: Positions,
        limit: Option<Positions>,
        timeout: Duration,
    ) -> Result<Option<Fetched>, KafkaError> {
        let session = self.shared.catalog().session.clone();
        let topics = || merged_topics(self.shared, &session, at.keys());
        let mut lane = match self.lanes.remove(query).filter(|lane| lane.at == at) {
            Some(lane) => lane,
            None if at.is_empty() => return Ok(None),
            None => {
                let reading = Reading::open(self.kafka, topics(), &at, limit.as_ref())?;
                Lane { reading, at: at.clone(), session: session.clone() }
            }
        };
        if !Arc::ptr_eq(&lane.session, &session) {
            let topics = topics();
            if !topics.iter().map(|it| &it.name).eq(lane.reading.topics.iter().map(|it| &it.name)) {
                return Ok(None);
            }
            (lane.reading.topics, lane.session) = (topics, session);
        }
        if let Some(limit) = &limit {
            lane.reading.reader.raise_limit(&Partition::flatten(limit));
        }
        let records = lane.reading.read(self.kafka, timeout)?;
        let topics: Vec<_> = lane.reading.topics.iter().map(|topic| topic.name.clone()).collect();
        let (mut reached, mut moves) = (lane.reading.positions(), Vec::new());
        for (index, topic) in topics.iter().enumerate() {
            let before = lane.at.entry(topic.clone()).or_default();
            for (partition, to) in reached.remove(topic).unwrap_or_default() {
                let from = before.insert(partition, to);
                moves.extend((from != Some(to)).then_some((index, partition, from, to)));
            }
        }
        self.lanes.insert(query.clone(), lane);
        Ok((!moves.is_empty()).then(|| Fetched { query: query.clone(), topics, moves, records }))
    }

    /// Records that are gone fail the queries that needed them. All else is waited out.
    fn recover(&mut self, query: Option<String>, error: KafkaError) -> Result<(), Error> {
        let cause = error.to_string();
        let (topic, restart) = match (error, query) {
            (
                KafkaError::LostOffsets { .. }
                | KafkaError::Truncated { .. }
                | KafkaError::Refused(_),
                Some(id),
            ) => return change(self.shared, MirrorChange::Fail { queries: vec![id], cause }),
            (
                KafkaError::LostOffsets { partition, .. } | KafkaError::Truncated { partition, .. },
                None,
            ) => {
                let ends = self.kafka.ends(std::slice::from_ref(&partition.topic));
                (partition.topic, ends)
            }
            (other, _) => (String::new(), Err(other)),
        };
        match restart {
            // Nothing reads it now, and a new query gets the past by itself.
            Ok(mut ends) => {
                let offsets: TopicOffsets = ends.remove(&topic).unwrap_or_default();
                self.kafka.config.patience.warn(&cause);
                change(self.shared, MirrorChange::Lose { topic, offsets, cause })
            }
            Err(error) => {
                self.trouble = Some(error);
                Ok(())
            }
        }
    }
}
