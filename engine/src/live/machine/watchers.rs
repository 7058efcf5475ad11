//! Persistent queries that read the dynamic catalog.
//!
//! What they read depends on the clock and on clients, so it reaches them through the journal, and
//! a restart gives them the same rows again. Nothing is journaled while nothing happens.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc;
use std::time::Duration;

use millrace_columns::Value;
use millrace_connectors::Record;
use millrace_plans::{SourceKind, Tcq};
use serde::{Deserialize, Serialize};

use super::{Machine, Persistent};
use crate::live::dataflow::Reading;
use crate::live::log::Frame;
use crate::live::sequencer::Message;
use crate::live::watching::{index_of, reports, watched};
use crate::live::{Error, QueryState};
use crate::signal::lock;
use crate::watch::{Row, Start, Subscription, batches};

/// Rows of the dynamic catalog for one query, as the journal holds them.
#[derive(Serialize, Deserialize)]
pub(in crate::live) struct Observation {
    query: String,
    greatest_number: i32,
    records: Vec<ObservedRecord>,
}

/// A record whose key and value are JSON.
#[derive(Default, Serialize, Deserialize)]
struct ObservedRecord {
    source: String,
    timestamp: i64,
    offset: i64,
    key: Option<String>,
    value: Option<String>,
}

/// What a restart must know of the rows that a query has had.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Observed {
    /// The query may still hold numbers up to this, so they must not be given out again.
    greatest_number: i32,
    /// The keys of each table, whose rows are deleted if they do not come back.
    keys: BTreeMap<String, BTreeSet<String>>,
}

/// What each query reads of the catalog, and its subscription. There are none while the journal is
/// being replayed.
pub(in crate::live) type Watchers = Option<BTreeMap<String, (Vec<Tcq>, Subscription)>>;

impl Machine {
    /// Brings the watch and the subscriptions in line with the queries.
    pub(super) fn rewatch(&self) {
        let watch = &self.shared.registry.watch;
        let watchers: BTreeMap<_, _> = (self.queries.iter())
            .map(|(id, query)| (id, (query, watched(query.readings()))))
            .filter(|(_, (_, reads))| !reads.is_empty())
            .collect();
        let (mut derived, mut pending) =
            (BTreeSet::new(), Vec::from_iter(watchers.keys().copied()));
        while let Some(id) = pending.pop() {
            if let Some(sink) = &self.queries[id].sink
                && derived.insert(sink.topic.clone())
            {
                pending.extend(self.routes.readers.get(&sink.topic).into_iter().flatten());
            }
        }
        watch.set_derived(derived);
        let Some(subscriptions) = &mut *lock(&self.shared.registry.watchers) else { return };
        subscriptions.retain(|id, (old, subscription)| {
            // A query that has started anew under its old id needs what is live again.
            let is_same = |query: &Persistent| {
                query.standing.observed.greatest_number != 0 || !subscription.has_given_rows()
            };
            watchers.get(id).is_some_and(|(query, new)| old == new && is_same(query))
        });
        for (id, (query, reads)) in watchers {
            let subscribe = || (reads.clone(), self.subscribe(query, reads));
            subscriptions.entry(id.clone()).or_insert_with(subscribe);
        }
    }

    fn subscribe(&self, query: &Persistent, reads: Vec<Tcq>) -> Subscription {
        let Observed { greatest_number, keys } = &query.standing.observed;
        let reset = query.query.settings.get("auto.offset.reset");
        let is_early = reset.is_some_and(|reset| reset == "earliest") && *greatest_number == 0;
        let shared = Arc::downgrade(&self.shared);
        // A write of nothing only gets the sequencer to look at its chores.
        let wake = move || {
            if let Some(shared) = shared.upgrade() {
                shared.send(Message::Write { entries: Vec::new(), done: mpsc::channel().0 });
            }
        };
        let start = if is_early { Start::History } else { Start::Live };
        let mut subscription = self.shared.registry.watch.subscribe(reads, start, wake);
        for (table, keys) in keys.iter().filter_map(|(name, keys)| Tcq::named(name).zip(Some(keys)))
        {
            for key in keys {
                let id = || serde_json::from_str(key).map(Value::String);
                if let Ok(key) = key.parse().map(Value::Integer).or_else(|_| id()) {
                    subscription.has_row(table, key);
                }
            }
        }
        subscription
    }

    /// Says that the journal has been replayed, before any client can read the catalog.
    pub(in crate::live) fn start_watching(&self) {
        let registry = &self.shared.registry;
        let observed = self.queries.values().map(|query| &query.standing.observed);
        observed.for_each(|observed| registry.watch.number_after(observed.greatest_number));
        *lock(&registry.watchers) = Some(BTreeMap::new());
        self.rewatch();
    }

    /// What brings the watchers up to date, and for each the time until more may be due.
    pub(super) fn observations(&self) -> (Vec<Observation>, Vec<Duration>) {
        let (mut entries, mut waits) = (Vec::new(), Vec::new());
        let Some(subscriptions) = &mut *lock(&self.shared.registry.watchers) else {
            return (entries, waits);
        };
        subscriptions.retain(|id, _| self.queries.get(id).is_some_and(|it| it.prepared.is_some()));
        for (id, (_, subscription)) in subscriptions {
            let query = &self.queries[id];
            subscription.set_paused(query.standing.state == QueryState::Paused);
            if query.standing.state != QueryState::Running {
                continue;
            }
            let rows = subscription.take_if_due(&|| reports(&self.shared));
            if !rows.is_empty() {
                query.counters.add(0, 0, subscription.take_dropped());
                entries.push(Observation {
                    query: id.clone(),
                    greatest_number: self.shared.registry.watch.greatest_number(),
                    records: encode(query.readings(), &rows),
                });
            }
            waits.push(subscription.due_in());
        }
        (entries, waits)
    }

    pub(super) fn observe(&mut self, observation: Observation) -> Result<(), Error> {
        let Observation { query: id, greatest_number, records } = observation;
        let Some(Persistent { prepared: Some(prepared), standing, .. }) = self.queries.get_mut(&id)
        else {
            return Ok(());
        };
        standing.observed.greatest_number = greatest_number;
        let mut frames = BTreeMap::<usize, Frame>::new();
        for (rank, ObservedRecord { source, timestamp, offset, key, value }) in (0..).zip(records) {
            let mut sources = prepared.sources.iter().map(|reading| &reading.reader.source);
            let Some(index) = sources.position(|read| read.name == source) else { continue };
            if let Some(key) = &key {
                let keys = standing.observed.keys.entry(source).or_default();
                _ = if value.is_some() { keys.insert(key.clone()) } else { keys.remove(key) };
            }
            let [key, value] = [key, value].map(|text| text.map(String::into_bytes));
            let frame = frames.entry(index).or_default();
            frame.ranks.push(rank);
            frame.records.push(Record { key, value, timestamp, offset, ..Record::default() });
        }
        let frames = frames.into_iter().map(|(index, frame)| (index, Arc::new(frame)));
        self.run_alone(&id, frames.collect(), None)
    }

    /// Shows how far a query that is not running has read.
    pub(super) fn show_places(&self, id: &str) {
        let Persistent { standing, counters, .. } = &self.queries[id];
        let topic = |name: &str| Some(self.session.catalog().source(name)?.topic.clone());
        let places = standing.places.iter().filter_map(|(name, &at)| Some((topic(name)?, at)));
        counters.set_places(places.collect());
    }
}

impl Persistent {
    fn readings(&self) -> &[Reading] {
        self.prepared.as_ref().map_or(&[], |prepared| &prepared.sources)
    }
}

fn encode(sources: &[Reading], rows: &[Row]) -> Vec<ObservedRecord> {
    let mut records: Vec<_> = rows.iter().map(|_| ObservedRecord::default()).collect();
    for (tcq, mut batch) in batches(rows, 0) {
        let source = tcq.source();
        batch.columns.truncate(source.columns.len());
        let encoded = sources[index_of(sources, tcq)].reader.codec.encode(&batch);
        for (record, &rank) in encoded.into_iter().zip(&batch.positions) {
            let Record { key, value, timestamp, .. } = record.expect("JSON holds every value");
            let key = key.filter(|_| source.kind == SourceKind::Table);
            let [key, value] = [key, value].map(|json| String::from_utf8(json?).ok());
            let (source, offset) = (source.name.clone(), rows[rank as usize].offset);
            records[rank as usize] = ObservedRecord { source, timestamp, offset, key, value };
        }
    }
    records
}
