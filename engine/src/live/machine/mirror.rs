//! Where the machine meets Kafka: it takes what was fetched, and posts what queries write.
//!
//! Running queries all read at the heads. A query that is behind gets records that were fetched
//! for it alone, until it has reached them.

use std::sync::Arc;

use millrace_connectors::Record;
use millrace_plans::SourceKind;

use super::Machine;
use crate::live::journal::{Fetched, MirrorChange};
use crate::live::log::{Frame, TopicSpec};
use crate::live::mirrors::{Positions, TopicOffsets, has_reached};
use crate::live::{End, Error, QueryState};

impl Machine {
    pub(super) fn take_fetched(&mut self, fetched: Fetched) -> Result<(), Error> {
        let Fetched { query, topics, moves, records } = fetched;
        let mut at = {
            let places = &self.shared.mirrors.state().places;
            match &query {
                Some(id) if self.behind.contains(id) => places.backlogs.get(id).cloned(),
                Some(_) => None,
                None => Some(places.heads.clone()),
            }
        };
        // A command may have come between the fetch and now. Then it is all fetched again.
        for (topic, partition, from, to) in moves {
            let offsets = at.as_mut().and_then(|at| at.get_mut(topics.get(topic)?));
            let offsets = offsets.filter(|offsets| query.is_some() || !offsets.is_empty());
            if offsets.is_none_or(|offsets| offsets.insert(partition, to) != from) {
                return Ok(());
            }
        }
        let Some(at) = at else { return Ok(()) };
        let frames = Frame::dealt(topics.len(), records);
        let frames = topics.into_iter().zip(frames).filter(|(_, frame)| frame.len() > 0);
        let Some(id) = query else {
            let frames: Vec<_> = frames.collect();
            if !frames.is_empty() {
                self.append(frames)?;
            }
            self.shared.mirrors.update(|state| state.places.heads = at);
            return Ok(());
        };
        let mut inputs = Vec::new();
        for (name, frame) in frames.map(|(name, frame)| (name, Arc::new(frame))) {
            let sources = self.queries[&id].topics().enumerate().filter(|(_, at)| **at == name);
            inputs.extend(sources.map(|(source, _)| (source, frame.clone())));
        }
        self.shared.mirrors.state().places.backlogs.insert(id.clone(), at);
        self.run_alone(&id, inputs, None)?;
        self.join_heads(&id);
        Ok(())
    }

    pub(super) fn change_mirrors(&mut self, change: MirrorChange) -> Result<(), Error> {
        match change {
            MirrorChange::Follow(topics) => {
                for (topic, offsets) in topics {
                    let head = self.shared.mirrors.state().places.heads.get(&topic).cloned();
                    if head.is_none_or(|head| head.is_empty()) {
                        self.start_mirror(topic, offsets)?;
                    }
                }
            }
            MirrorChange::Lose { topic, offsets, cause } if self.shared.mirrors.has(&topic) => {
                for id in self.routes.readers.get(&topic).cloned().unwrap_or_default() {
                    self.fail_if_live(&id, &cause);
                }
                let end = End::Failed(Error::failed(cause));
                self.shared.registry.end_where(&end, |query| query.topics.contains(&topic));
                self.start_mirror(topic, offsets)?;
            }
            MirrorChange::Lose { .. } => {}
            MirrorChange::Fail { queries, cause } => {
                queries.iter().for_each(|id| self.fail_if_live(id, &cause));
            }
        }
        Ok(())
    }

    fn fail_if_live(&mut self, id: &str, cause: &str) {
        if self.queries.get(id).is_some_and(|query| query.prepared.is_some()) {
            self.fail(id, cause.to_owned());
        }
    }

    /// A new topic in the log makes pull queries load their tables again.
    fn start_mirror(&mut self, topic: String, offsets: TopicOffsets) -> Result<(), Error> {
        let old = self.shared.log.delete(&topic);
        self.shared.log.create(TopicSpec { name: topic.clone(), partitions: 1, replicas: 1 });
        self.shared.log.topic(&topic)?.start_at(offsets.clone());
        self.shared.mirrors.update(|state| {
            state.written.remove(&topic);
            state.places.heads.insert(topic, offsets);
        });
        if let Some(old) = old {
            self.garbage.push(old);
            self.publish();
        }
        Ok(())
    }

    /// Forgets the mirrors that no source is on, and the backlogs of queries that are gone.
    pub(super) fn prune_mirrors(&mut self) {
        let is_used = |topic: &str| self.session.catalog().sources().any(|it| it.topic == topic);
        let unused: Vec<_> = self.shared.mirrors.update(|state| {
            state.places.backlogs.retain(|id, _| self.queries.contains_key(id));
            let unused = state.places.heads.extract_if(.., |topic, _| !is_used(topic));
            unused.map(|(topic, _)| topic).collect()
        });
        self.garbage.extend(unused.iter().filter_map(|topic| self.shared.log.delete(topic)));
    }

    /// Puts a query at the heads of `topics`, or at their starts where they come with `true`. False
    /// if they are not mirrors.
    pub(super) fn place_query(&self, id: &str, topics: &[(&String, bool)]) -> bool {
        let places = &mut self.shared.mirrors.state().places;
        let mut at = Positions::new();
        for &(topic, _) in topics {
            let Some(head) = places.heads.get(topic) else { continue };
            let is_early = topics.contains(&(topic, true));
            at.insert(topic.clone(), if is_early { TopicOffsets::new() } else { head.clone() });
        }
        places.backlogs.remove(id);
        !at.is_empty() && places.backlogs.insert(id.to_owned(), at).is_none()
    }

    pub(super) fn has_backlog(&self, id: &str) -> bool {
        self.shared.mirrors.state().places.backlogs.contains_key(id)
    }

    /// Lets a query that is catching up run, if it has reached the heads.
    pub(super) fn join_heads(&mut self, id: &str) {
        let lagging = self.shared.progress().lagging.clone();
        let has_joined = self.behind.contains(id)
            && self.shared.mirrors.update(|state| {
                let heads = &state.places.heads;
                let is_level =
                    state.places.backlogs.get(id).into_iter().flatten().all(|(topic, at)| {
                        heads.get(topic).is_none_or(|head| has_reached(at, head))
                    });
                if is_level {
                    state.places.backlogs.remove(id);
                    state.unsettled.extend(lagging);
                    state.catch_ups += 1;
                }
                is_level
            });
        if has_joined {
            self.set_state(id, QueryState::Running);
        }
    }

    /// Sends what is for a mirror to the outbox, and gives back what is not.
    pub(super) fn post(
        &self,
        query: Option<&str>,
        (topic, frame): (String, Frame),
    ) -> Option<(String, Frame)> {
        if !self.shared.mirrors.has(&topic) {
            return Some((topic, frame));
        }
        let mut records: Vec<Record> = frame.records;
        let sink = query.and_then(|id| self.queries[id].sink.as_ref());
        if sink.is_some_and(|sink| sink.kind == SourceKind::Table) {
            // A compacted topic refuses a null key, and a row's updates must stay in order.
            records.iter_mut().for_each(|record| _ = record.key.get_or_insert_default());
        }
        let window_bytes = self.shared.catalog().window_bytes(&topic);
        self.shared.mirrors.state().post(query, topic, window_bytes, records);
        None
    }
}
