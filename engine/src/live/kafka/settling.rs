//! Waits for records to go round: to Kafka, back through the queries, and to Kafka again.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use millrace_compiler::Session;

use super::Kafka;
use crate::live::mirrors::{Positions, State, has_reached};
use crate::live::shared::Shared;
use crate::live::{Error, QueryState};

/// How long a statement waits for what is only nice to have: that `latest` leaves out all that was
/// written before it, and that a small backlog is read before the answer.
pub(super) const MOMENT: Duration = Duration::from_secs(3);

impl Kafka {
    /// Waits until all that is written has been read back, and all that comes of it likewise.
    pub(super) fn settle(&self, shared: &Shared) -> Result<(), Error> {
        let deadline = Instant::now() + self.config.settings.timeout();
        let wait = |is_reached: &dyn Fn(&State) -> bool| {
            let left = deadline.saturating_duration_since(Instant::now());
            let what = "the records are in Kafka, but the queries do not reflect them";
            shared
                .mirrors
                .wait(left, is_reached)
                .then_some(())
                .ok_or_else(|| self.delayed(shared, what))
        };
        // Under load there is always more, but what was there at the start is through by then.
        let mut rounds = 0..=longest_chain(&shared.catalog().session) + 1;
        let mut read = None;
        while rounds.next().is_some() {
            let place = shared.mirrors.state().applying;
            wait(&|state| state.applied >= place && state.has_shipped(place))?;
            let written = shared.mirrors.state().written.clone();
            if read.as_ref() == Some(&written) {
                break;
            }
            wait(&|state| state.has_read(&written))?;
            read = Some(written);
        }
        Ok(())
    }
}

pub(super) fn skip_to_end(kafka: &Kafka, shared: &Shared, topics: &[String]) -> Result<(), Error> {
    let is_followed = |topic: &&String| shared.mirrors.has(topic) && kafka.find(topic).is_some();
    let topics: Vec<_> = topics.iter().filter(is_followed).cloned().collect();
    if !topics.is_empty() {
        kafka.check_reachable()?;
        let ends = kafka.ends(&topics)?;
        shared.mirrors.wait(MOMENT, |state| state.has_read(&ends));
    }
    Ok(())
}

/// Gives the queries that have begun to catch up since `earlier` a moment to finish.
pub(super) fn let_catch_up(shared: &Shared, earlier: &[String]) {
    let mut begun = catching_up(shared);
    begun.retain(|id| !earlier.contains(id));
    shared.mirrors.wait(MOMENT, |state| {
        let is_behind = |id: &String| state.places.backlogs.contains_key(id);
        begun.is_empty() || (state.unsettled.is_empty() && !begun.iter().any(is_behind))
    });
}

/// The queries that are reading a backlog from Kafka, or waiting to.
pub(super) fn catching_up(shared: &Shared) -> Vec<String> {
    let mut ids: Vec<_> = shared.mirrors.state().places.backlogs.keys().cloned().collect();
    ids.retain(|id| {
        shared.registry.describe(id).is_some_and(|it| it.state == QueryState::CatchingUp)
    });
    ids
}

impl State {
    fn has_read(&self, goals: &Positions) -> bool {
        goals.iter().all(|(topic, goal)| {
            self.places
                .heads
                .get(topic)
                .is_none_or(|head| head.is_empty() || has_reached(head, goal))
        })
    }
}

/// The most queries that a record can pass through.
fn longest_chain(session: &Session) -> usize {
    let topic = |name: &str| session.catalog().source(name).map(|source| &source.topic);
    let edges = session.queries().flat_map(|query| {
        query.scans().filter_map(move |scan| topic(&scan.source).zip(topic(query.sink.as_ref()?)))
    });
    let edges: Vec<_> = edges.collect();
    let mut reached: BTreeSet<_> = edges.iter().map(|(from, _)| *from).collect();
    let lengthen = |_: &usize| {
        reached = edges.iter().filter(|(from, _)| reached.contains(from)).map(|it| it.1).collect();
        !reached.is_empty()
    };
    (0..edges.len()).take_while(lengthen).count()
}
