//! The dynamic catalog: what the engine knows of itself, as rows of the `tcq_` streams and tables.
//!
//! ```text
//! workers ──probes──▶ watch ──subscriptions──▶ the queries that watch
//! queries, clients ────┘
//! ```
//!
//! Nothing is stored or encoded. Each reader gets the events in an inbox of its own, and queue
//! events are made only while there is an inbox for them. A *watcher* is a query that reads the
//! catalog, directly or not. Its operators make no queue events, so watching cannot feed itself.

mod analysis;
mod events;
mod numbering;
mod operators;
mod probe;
mod run;
mod status;
mod subscription;
mod tables;
mod tally;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::SystemTime;

pub use analysis::StepSummary;
use events::{Event, Happening};
pub(crate) use events::{QueueEvent, Row, batches};
use millrace_plans::Tcq;
pub(crate) use numbering::Numbering;
use operators::Operator;
pub(crate) use probe::{Probe, Site};
pub(crate) use run::{Lookout, RunWatch};
pub(crate) use status::Signs;
pub use status::Status;
use subscription::Inbox;
pub(crate) use subscription::{Start, Subscription};
pub(crate) use tables::Report;

use crate::signal::lock;

/// How many events of queries and operators are kept for readers that start from the past.
const HISTORY: usize = 10_000;

type Wake = Box<dyn Fn() + Send + Sync>;

/// The queries and operators of one engine or run, and those who watch them.
#[derive(Default)]
pub(crate) struct Watch {
    state: Mutex<State>,
    /// A worker has measured its operators.
    measured: Condvar,
    /// Some inbox takes queue events.
    hears_queues: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    queries: HashMap<String, Query>,
    /// By opid.
    operators: BTreeMap<i32, Operator>,
    sites: BTreeMap<u64, probe::Workers>,
    /// Changes to the operators of persistent queries, while some are starting.
    held: Option<Vec<probe::Change>>,
    /// The topics that watchers write.
    derived: BTreeSet<String>,
    history: VecDeque<Event>,
    inboxes: BTreeMap<u64, Inbox>,
    last: Numbers,
    /// Is added to every number that a reader sees.
    base: i32,
    /// The time of the last event. No later one has an earlier time, so none is late for a window.
    time: i64,
    /// The queue events that were made, whether or not they reached an inbox.
    queue_events: u64,
}

#[derive(Default)]
struct Numbers {
    qrynum: i32,
    qid: i32,
    opnum: i32,
    opid: i32,
    /// Of sites and inboxes.
    handle: u64,
}

struct Query {
    facts: Arc<QueryFacts>,
    entry: Event,
    topics: Vec<String>,
    is_watcher: bool,
    /// The operator that stands for its client's queue.
    client: Option<i32>,
}

struct QueryFacts {
    id: String,
    qid: i32,
    statement: String,
}

impl Watch {
    /// Notes a query that reads `topics`. One that has its id exits first, and passes on its qid.
    pub(crate) fn enter(&self, id: &str, statement: &str, topics: &[String]) {
        let state = &mut *lock(&self.state);
        let qid = state.exit(id).unwrap_or_else(|| next(&mut state.last.qid));
        let facts = Arc::new(QueryFacts { id: id.into(), qid, statement: statement.into() });
        let entry = state.announce_query('E', &facts);
        let is_watcher = watches(topics, &state.derived);
        let query = Query { facts, entry, topics: topics.to_vec(), is_watcher, client: None };
        state.queries.insert(id.to_owned(), query);
    }

    pub(crate) fn exit(&self, id: &str) {
        lock(&self.state).exit(id);
    }

    /// Says which topics come from the dynamic catalog, directly or not.
    pub(crate) fn set_derived(&self, topics: BTreeSet<String>) {
        let State { queries, derived, .. } = &mut *lock(&self.state);
        if *derived != topics {
            queries.values_mut().for_each(|it| it.is_watcher = watches(&it.topics, &topics));
            *derived = topics;
        }
    }

    pub(crate) fn has(&self, id: &str) -> bool {
        lock(&self.state).queries.contains_key(id)
    }

    pub(crate) fn is_watcher(&self, id: &str) -> bool {
        lock(&self.state).is_watcher(id)
    }

    /// Notes what has happened at the input of the operator `opid`.
    pub(crate) fn queue_event(&self, opid: i32, kind: QueueEvent, records: usize) {
        if self.hears_queues.load(Ordering::Relaxed) {
            lock(&self.state).queue_event(now(), opid, true, kind, records as u64);
        }
    }

    #[cfg(test)]
    pub(crate) fn queue_events_made(&self) -> u64 {
        lock(&self.state).queue_events
    }

    /// No number that a reader has seen is greater than this.
    pub(crate) fn greatest_number(&self) -> i32 {
        let state = lock(&self.state);
        state.base.wrapping_add(state.last.qrynum.max(state.last.opnum))
    }

    /// Has all numbers be greater than `number`. It must come before the first reader.
    pub(crate) fn number_after(&self, number: i32) {
        let state = &mut *lock(&self.state);
        state.base = state.base.max(number);
    }
}

impl State {
    fn exit(&mut self, id: &str) -> Option<i32> {
        let query = self.queries.remove(id)?;
        query.client.inspect(|&opid| self.leave(opid, id));
        self.announce_query('X', &query.facts);
        Some(query.facts.qid)
    }

    /// A query that has gone has no more to tell.
    fn is_watcher(&self, id: &str) -> bool {
        self.queries.get(id).is_none_or(|query| query.is_watcher)
    }

    fn announce_query(&mut self, kind: char, facts: &Arc<QueryFacts>) -> Event {
        let qrynum = next(&mut self.last.qrynum);
        self.announce(Happening::Query { qrynum, kind, query: facts.clone() })
    }

    fn announce(&mut self, what: Happening) -> Event {
        let event = Event { time: self.stamp(now()), what };
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(event.clone());
        self.inboxes.values_mut().for_each(|inbox| inbox.offer(&event));
        event
    }

    fn queue_event(
        &mut self,
        time: i64,
        opid: i32,
        is_input: bool,
        kind: QueueEvent,
        records: u64,
    ) {
        self.queue_events += 1;
        if self.operators.get(&opid).is_some_and(|operator| self.is_watched(operator)) {
            let what = Happening::Queue { opid, is_input, kind, records };
            let event = Event { time: self.stamp(time), what };
            self.inboxes.values_mut().for_each(|inbox| inbox.offer(&event));
        }
    }

    fn is_watched(&self, operator: &Operator) -> bool {
        operator.readers.keys().any(|id| !self.is_watcher(id))
    }

    fn stamp(&mut self, time: i64) -> i64 {
        self.time = self.time.max(time);
        self.time
    }

    fn new_handle(&mut self) -> u64 {
        self.last.handle += 1;
        self.last.handle
    }
}

fn watches(topics: &[String], derived: &BTreeSet<String>) -> bool {
    topics.iter().any(|topic| Tcq::on_topic(topic).is_some() || derived.contains(topic))
}

fn next(number: &mut i32) -> i32 {
    *number = number.wrapping_add(1);
    *number
}

/// Milliseconds since 1970.
pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
