//! Every live query by id, with indexes by the sources that it reads and writes.
//!
//! This is the one place where queries come, change state and go, so listeners miss nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use millrace_plans::Query;
use serde::{Deserialize, Serialize};

use super::machine::Watchers;
use super::rows::Queue;
use super::{End, Error, ErrorKind};
use crate::signal::lock;
use crate::watch::{Signs, Watch, now};

/// A query as SHOW QUERIES and EXPLAIN see it.
#[derive(Clone, Debug)]
pub struct QueryDescription {
    /// Its id.
    pub id: String,
    /// How it is run.
    pub query_type: QueryType,
    /// Its SQL.
    pub statement: String,
    /// Its steps, sink and settings. PRINT has none.
    pub query: Option<Arc<Query>>,
    /// The streams and tables that it reads.
    pub sources: Vec<String>,
    /// The stream or table that it writes, or that it keeps for a CREATE SOURCE TABLE.
    pub sink: Option<String>,
    /// The topics that it reads.
    pub topics: Vec<String>,
    /// What it is doing.
    pub state: QueryState,
    /// It has a runtime of its own.
    pub is_dedicated: bool,
    /// What it has done since the engine was opened.
    pub counters: Arc<Counters>,
}

/// The ways to run a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum QueryType {
    /// It has a plan in the catalog.
    Persistent,
    /// A push query with a dataflow of its own.
    TransientPush,
    /// A push query that filters and projects records as they are written.
    ScalablePush,
    /// A pull query that reads a stream up to where it ended at the start.
    StreamPull,
    /// A pull query that reads only tables.
    TablePull,
    /// PRINT: one STRING column, with a line for each record.
    Print,
}

/// What a query is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueryState {
    /// It reflects every acknowledged record.
    Running,
    /// It is reading what was written before it started or resumed.
    CatchingUp,
    /// It keeps its state and its place.
    Paused,
    /// It has stopped, for this reason.
    Error(String),
}

/// The totals of one query.
#[derive(Debug, Default)]
pub struct Counters {
    read: AtomicU64,
    written: AtomicU64,
    rejected: AtomicU64,
    signs: Mutex<Signs>,
    /// Its topics, each with the place of the next frame. A running persistent query has no use
    /// for them.
    places: Mutex<Vec<(String, u64)>>,
}

impl Counters {
    /// The records that it was given.
    pub fn read(&self) -> u64 {
        self.read.load(Ordering::Relaxed)
    }

    /// The rows that it gave.
    pub fn written(&self) -> u64 {
        self.written.load(Ordering::Relaxed)
    }

    /// The records and rows that it could not take in full.
    pub fn rejected(&self) -> u64 {
        self.rejected.load(Ordering::Relaxed)
    }

    pub(super) fn add(&self, read: usize, written: usize, rejected: usize) {
        self.read.fetch_add(read as u64, Ordering::Relaxed);
        self.written.fetch_add(written as u64, Ordering::Relaxed);
        self.rejected.fetch_add(rejected as u64, Ordering::Relaxed);
        if read + written + rejected > 0 {
            self.signs().note(now(), read as u64, written as u64, rejected as u64);
        }
    }

    pub(super) fn signs(&self) -> MutexGuard<'_, Signs> {
        lock(&self.signs)
    }

    pub(super) fn places(&self) -> Vec<(String, u64)> {
        lock(&self.places).clone()
    }

    pub(super) fn set_places(&self, places: Vec<(String, u64)>) {
        *lock(&self.places) = places;
    }
}

/// Hears what happens to queries. It is called on the engine's threads, so it must be quick, and
/// must not write to the engine.
pub trait Listener: Send + Sync {
    /// `event` has happened to `query`.
    fn notify(&self, event: Event, query: &QueryDescription);
}

/// What happens to a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It was created or restored.
    Created,
    /// It got a new plan.
    Replaced,
    /// Its state changed to any but [`QueryState::Error`].
    StateChanged,
    /// Its state changed to [`QueryState::Error`].
    Failed,
    /// It is gone.
    Removed,
}

pub(super) struct Registry {
    pub watch: Arc<Watch>,
    pub watchers: Mutex<Watchers>,
    listeners: Vec<Arc<dyn Listener>>,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    queries: BTreeMap<String, QueryDescription>,
    /// The results of the queries that have a client.
    queues: BTreeMap<String, Arc<Queue>>,
    readers: Index,
    writers: Index,
    is_closed: bool,
}

/// Pairs of a source's name and a query's id.
type Index = BTreeSet<(String, String)>;

/// Keeps a client's query in the registry until it is dropped.
pub(super) struct Registration(Arc<Registry>, String);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.remove(&self.1);
    }
}

impl Registry {
    pub(super) fn new(listeners: Vec<Arc<dyn Listener>>) -> Arc<Self> {
        let (watch, watchers, contents) = Default::default();
        Arc::new(Self { watch, watchers, listeners, contents })
    }

    /// Adds a persistent query, or replaces the one with its id.
    pub(super) fn put(&self, query: QueryDescription) {
        let mut contents = lock(&self.contents);
        let old = contents.remove(&query.id);
        self.watch.enter(&query.id, &query.statement, &query.topics);
        contents.insert(query.clone());
        drop(contents);
        self.notify(if old.is_some() { Event::Replaced } else { Event::Created }, &query);
    }

    /// Adds a query that has a client, unless `most` are open.
    pub(super) fn open(
        self: &Arc<Self>,
        query: QueryDescription,
        queue: Arc<Queue>,
        most: usize,
    ) -> Result<Registration, Error> {
        let mut contents = lock(&self.contents);
        if contents.is_closed {
            return Err(Error::closed());
        }
        if contents.queues.len() >= most {
            let message = format!("{most} queries are open, which is the limit; close one first");
            return Err(Error::new(ErrorKind::TooManyQueries, message));
        }
        // A pull query on tables is over too soon to be worth an entry.
        if query.query_type != QueryType::TablePull {
            self.watch.enter(&query.id, &query.statement, &query.topics);
            queue.report_to(&self.watch, self.watch.add_client(&query.id, &query.sources));
        }
        contents.queues.insert(query.id.clone(), queue);
        contents.insert(query.clone());
        drop(contents);
        self.notify(Event::Created, &query);
        Ok(Registration(self.clone(), query.id))
    }

    pub(super) fn set_state(&self, id: &str, state: &QueryState) {
        let mut contents = lock(&self.contents);
        let Some(query) = contents.queries.get_mut(id).filter(|query| query.state != *state) else {
            return;
        };
        query.state = state.clone();
        let query = query.clone();
        drop(contents);
        let has_failed = matches!(state, QueryState::Error(_));
        self.notify(if has_failed { Event::Failed } else { Event::StateChanged }, &query);
    }

    pub(super) fn remove(&self, id: &str) {
        let removed = lock(&self.contents).remove(id);
        if let Some(query) = removed {
            self.watch.exit(id);
            self.notify(Event::Removed, &query);
        }
    }

    /// Ends a client's query. False if `id` is not one.
    pub(super) fn close(&self, id: &str) -> bool {
        self.end(id, End::Closed)
    }

    /// Ends the clients' queries that `is_affected` picks.
    pub(super) fn end_where(&self, end: &End, is_affected: impl Fn(&QueryDescription) -> bool) {
        for query in self.describe_all().into_iter().filter(is_affected) {
            self.end(&query.id, end.clone());
        }
    }

    /// Ends every client's query, and takes no more.
    pub(super) fn shut(&self, end: &End) {
        lock(&self.contents).is_closed = true;
        self.end_where(end, |_| true);
    }

    fn end(&self, id: &str, end: End) -> bool {
        let Some(queue) = lock(&self.contents).queues.get(id).cloned() else { return false };
        self.remove(id);
        queue.end(end);
        true
    }

    /// Wakes the queries that follow a topic on a thread of their own, if it `has_grown`.
    pub(super) fn poke(&self, has_grown: impl Fn(&str) -> bool) {
        let contents = lock(&self.contents);
        for (id, queue) in &contents.queues {
            let query = &contents.queries[id];
            let follows = matches!(query.query_type, QueryType::TransientPush | QueryType::Print);
            if follows && query.topics.iter().any(|topic| has_grown(topic)) {
                queue.poke();
            }
        }
    }

    /// The rows that the client of the query `id` has yet to read.
    pub(super) fn waiting_rows(&self, id: &str) -> usize {
        lock(&self.contents).queues.get(id).map_or(0, |queue| queue.waiting_rows())
    }

    pub(super) fn describe(&self, id: &str) -> Option<QueryDescription> {
        lock(&self.contents).queries.get(id).cloned()
    }

    pub(super) fn describe_all(&self) -> Vec<QueryDescription> {
        lock(&self.contents).queries.values().cloned().collect()
    }

    pub(super) fn readers_of(&self, source: &str) -> Vec<QueryDescription> {
        let contents = lock(&self.contents);
        contents.find(&contents.readers, source)
    }

    pub(super) fn writers_of(&self, source: &str) -> Vec<QueryDescription> {
        let contents = lock(&self.contents);
        contents.find(&contents.writers, source)
    }

    fn notify(&self, event: Event, query: &QueryDescription) {
        self.listeners.iter().for_each(|listener| listener.notify(event, query));
    }
}

impl Contents {
    fn insert(&mut self, query: QueryDescription) {
        let pair = |source: &String| (source.clone(), query.id.clone());
        self.readers.extend(query.sources.iter().map(pair));
        self.writers.extend(query.sink.iter().map(pair));
        self.queries.insert(query.id.clone(), query);
    }

    fn remove(&mut self, id: &str) -> Option<QueryDescription> {
        let query = self.queries.remove(id)?;
        self.queues.remove(id);
        let pair = |source: &String| (source.clone(), query.id.clone());
        query.sources.iter().for_each(|source| _ = self.readers.remove(&pair(source)));
        query.sink.iter().for_each(|sink| _ = self.writers.remove(&pair(sink)));
        Some(query)
    }

    fn find(&self, index: &Index, source: &str) -> Vec<QueryDescription> {
        let pairs = index.range((source.to_owned(), String::new())..);
        pairs
            .take_while(|(name, _)| name == source)
            .map(|(_, id)| self.queries[id].clone())
            .collect()
    }
}
