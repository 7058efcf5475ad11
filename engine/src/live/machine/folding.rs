//! When a persistent query shares the operators of others: just while it is running.
//!
//! It folds in when it has caught up, and unfolds when it is paused. Either way it holds the same
//! rows before and after, so what is shared when needs no entry in the journal.

use std::collections::{BTreeMap, BTreeSet};

use millrace_plans::{Query, Source, SourceKind, Tcq};
use millrace_runtime::Lineage;

use super::{Machine, Persistent, Standing};
use crate::live::QueryState;
use crate::live::dataflow::Prepared;
use crate::live::mirrors::{TopicOffsets, has_reached};
use crate::signal::lock;

impl Machine {
    /// Folds a query in or unfolds it, if that follows from its change of state.
    pub(super) fn refold(&mut self, id: &str, before: &QueryState) {
        match (before, &self.queries[id].standing.state) {
            (QueryState::CatchingUp, QueryState::Running) => self.fold(id),
            (QueryState::Running, QueryState::Paused) => self.unfold(id),
            _ => {}
        }
    }

    /// Moves a running query to its runtime's common inputs. It drops its copy of each arrangement
    /// that another query has there.
    pub(super) fn fold(&mut self, id: &str) {
        if self.foldable(id).is_some() && self.queries[id].standing.state == QueryState::Running {
            let query = id.to_owned();
            let mut steps = self.call(&None, move |share| {
                share.fold(&query);
                share.worker.shared_steps(&query)
            });
            lock(&self.shared.sharing).set(id, steps.pop().unwrap_or_default());
            self.needs_full_save = true;
        }
    }

    /// Gives a running query inputs of its own, and a copy of each arrangement that it shares.
    fn unfold(&mut self, id: &str) {
        if self.foldable(id).is_some() {
            let query = id.to_owned();
            self.call(&None, move |share| share.unfold(&query));
            lock(&self.shared.sharing).set(id, Vec::new());
            self.needs_full_save = true;
        }
    }

    /// Lets a query that is behind run at once, if all that it has yet to read is in the
    /// arrangements of running queries.
    pub(super) fn import(&mut self, id: &str) {
        let Some(tables) = self.tables_to_load(id).filter(|_| self.behind.contains(id)) else {
            return;
        };
        let (query, tables) = (id.to_owned(), Vec::from_iter(tables.into_iter().cloned()));
        if self.call(&None, move |share| share.can_import(&query, &tables)).pop() == Some(true) {
            self.shared.mirrors.update(|state| state.places.backlogs.remove(id));
            self.set_state(id, QueryState::Running);
        }
    }

    /// The queries that are behind and are to go on. Of those that only load the same tables, just
    /// the one that is furthest does, so that the others may import them.
    pub(super) fn due_to_catch_up(&self) -> BTreeSet<&String> {
        let (mut due, mut leaders) = (BTreeSet::new(), BTreeMap::new());
        for id in &self.behind {
            let Some(tables) = self.tables_to_load(id) else {
                due.insert(id);
                continue;
            };
            let places = &self.queries[id].standing.places;
            let own = (tables.iter().map(|table| places[*table]).collect::<Vec<_>>(), id);
            let leader = leaders.entry(tables).or_insert_with(|| own.clone());
            *leader = own.max(leader.clone());
        }
        due.extend(leaders.into_values().map(|(_, id)| id));
        due
    }

    /// The sources that a query has not read to the end, if it only looks rows up in all of them.
    fn tables_to_load(&self, id: &str) -> Option<Vec<&String>> {
        // The time that a tick moves on from depends on every record read.
        let prepared = self.foldable(id).filter(|prepared| prepared.idle_timeout.is_none())?;
        let mut tables = Vec::new();
        for source in prepared.sources.iter().map(|reading| &reading.reader.source) {
            if !self
                .place(id, &self.queries[id].standing, source)?
                .has_reached(&self.end_of(source)?)
            {
                tables.push(prepared.program.only_looks_up(&source.name).then_some(&source.name)?);
            }
        }
        (!tables.is_empty()).then_some(tables)
    }

    /// What a query runs, if it does so where others may.
    fn foldable(&self, id: &str) -> Option<&Prepared> {
        let query = self.queries.get(id).filter(|query| query.runtime_id().is_none())?;
        // Each reader of the dynamic catalog is given rows of its own.
        let is_watcher = query.query.scans().any(|scan| Tcq::named(&scan.source).is_some());
        query.prepared.as_deref().filter(|_| !is_watcher)
    }

    /// The lineage of `query`, if it starts without state where `standing` says.
    pub(super) fn new_lineage(&self, query: &Query, standing: &Standing) -> Lineage {
        Lineage::new(query, |name| self.origin(&query.id, standing, name))
    }

    /// The lineage of `query`, if it takes over the state of the query with its id now.
    pub(super) fn upgraded_lineage(&self, query: &Query) -> Lineage {
        let Persistent { query: old, standing, .. } = &self.queries[&query.id];
        standing.lineage.upgraded(old, query, |name| self.origin(&query.id, standing, name))
    }

    /// All that decides which rows a query gets of a source from now on.
    fn origin(
        &self,
        id: &str,
        standing: &Standing,
        name: &str,
    ) -> Option<(Place, Option<u64>, &Source)> {
        let source = self.session.catalog().source(name)?;
        let place = self.place(id, standing, source)?;
        // Retention moves the start of a topic in Kafka. Compaction leaves a table as it is.
        let is_whole = source.kind == SourceKind::Table && source.window.is_none();
        let may_move = matches!(&place, Place::Kafka(offsets) if offsets.is_empty() && !is_whole);
        Some((place, may_move.then_some(self.epoch), source))
    }

    /// Where a query's next record of `source` is.
    fn place(&self, id: &str, standing: &Standing, source: &Source) -> Option<Place> {
        match self.end_of(source)? {
            end if standing.state == QueryState::Running => Some(end),
            Place::Log(_) => standing.places.get(&source.name).copied().map(Place::Log),
            Place::Kafka(_) => {
                let backlogs = &self.shared.mirrors.state().places.backlogs;
                backlogs.get(id)?.get(&source.topic).cloned().map(Place::Kafka)
            }
        }
    }

    /// Where the running queries are in `source`.
    fn end_of(&self, source: &Source) -> Option<Place> {
        let head = self.shared.mirrors.state().places.heads.get(&source.topic).cloned();
        let end = || Some(self.shared.log.topic(&source.topic).ok()?.segments.range().end);
        head.map(Place::Kafka).or_else(|| end().map(Place::Log))
    }
}

#[derive(Debug)]
enum Place {
    Log(u64),
    /// With no partitions, the start.
    Kafka(TopicOffsets),
}

impl Place {
    fn has_reached(&self, goal: &Self) -> bool {
        match (self, goal) {
            (Self::Log(place), Self::Log(goal)) => place >= goal,
            (Self::Kafka(offsets), Self::Kafka(goal)) => has_reached(offsets, goal),
            _ => false,
        }
    }
}
