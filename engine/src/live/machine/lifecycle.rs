//! How persistent queries start, change, pause, fail and go.
//!
//! A command changes the catalog first. Then the queries are made to match its plans.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use millrace_compiler::Change;
use millrace_plans::{Plan, Query, Source, SourceKind};
use millrace_runtime::{Epoch, Extent, SavedState};

use super::{Machine, Persistent, Routes, RuntimeId, Standing};
use crate::live::dataflow::{Prepared, source_names};
use crate::live::feed::SLICE_RECORDS;
use crate::live::log::TopicSpec;
use crate::live::runtime::{Round, Runtime, Share, Task};
use crate::live::schemas::register_missing;
use crate::live::validator::{is_dedicated, workers};
use crate::live::{Crew, End, Error, QueryDescription, QueryState, QueryType};
use crate::signal::lock;

impl Machine {
    pub(super) fn define(
        &mut self,
        changes: Vec<Change>,
        delete_topic: Option<&str>,
        from_start: bool,
    ) -> Result<(), Error> {
        let mut plans = Vec::new();
        for change in changes {
            match &change {
                Change::Plan { plan, .. } => plans.push(Plan::clone(plan)),
                Change::DropSource(name) => {
                    let end = End::Failed(Error::bad_statement(format!("`{name}` was dropped")));
                    self.shared.registry.end_where(&end, |query| query.sources.contains(name));
                }
                Change::DropQuery(_) | Change::Type { .. } | Change::Function { .. } => {}
            }
            self.session.apply(change);
        }
        let planned = self.session.plans().filter_map(|plan| Some(&plan.query.as_ref()?.id));
        let planned: HashSet<_> = planned.collect();
        let gone: Vec<_> =
            self.queries.keys().filter(|id| !planned.contains(id)).cloned().collect();
        gone.iter().for_each(|id| self.remove(id));
        if let Some(topic) = delete_topic {
            self.garbage.extend(self.shared.log.delete(topic));
            let end = End::Failed(Error::bad_statement(format!("topic '{topic}' was deleted")));
            self.shared.registry.end_where(&end, |query| query.topics.iter().any(|t| t == topic));
        }
        self.prune_mirrors();
        self.create_topics();
        // Kafka's registry has been told already, and a replay must not depend on it.
        let created = plans.iter().filter_map(|plan| plan.create.as_ref());
        for source in created.filter(|_| self.shared.remote.is_none()) {
            register_missing(&*self.shared.topics.schemas(), source).map_err(Error::failed)?;
        }
        self.publish();
        let watch = self.shared.registry.watch.clone();
        watch.without_scaffolding(|| self.start_queries(&plans, from_start))
    }

    /// Starts or replaces the queries of `plans`.
    fn start_queries(&mut self, plans: &[Plan], from_start: bool) -> Result<(), Error> {
        let (mut started, mut sequels) = (Vec::new(), Vec::new());
        for plan in plans {
            let Some(query) = &plan.query else { continue };
            if self.queries.get(&query.id).is_some_and(|old| old.prepared.is_some()) {
                sequels.push(self.replace(plan, query)?);
            } else {
                let standing = self.first_standing(query, from_start)?;
                self.install(plan, query, standing);
                self.launch(&query.id, false)?;
                started.push(&query.id);
            }
        }
        self.reroute();
        // All are in place before any writes, so that none misses what another catches up on.
        sequels.into_iter().try_for_each(|sequel| self.conclude(sequel))?;
        started.iter().try_for_each(|id| self.run_alone(id, Vec::new(), None))?;
        started.iter().for_each(|id| self.fold(id));
        started.iter().try_for_each(|id| self.catch_up(id, SLICE_RECORDS))
    }

    pub(super) fn create_topics(&self) {
        for Source { topic, partitions, replicas, .. } in self.session.catalog().sources() {
            let [partitions, replicas] = [partitions, replicas].map(|n| n.unwrap_or(1).max(1));
            self.shared.log.create(TopicSpec { name: topic.clone(), partitions, replicas });
        }
    }

    pub(super) fn reroute(&mut self) {
        self.routes = Routes::new(&self.queries);
        self.rewatch();
        self.publish_lagging();
    }

    /// Where a new query begins, as `auto.offset.reset` says.
    fn first_standing(&self, query: &Query, from_start: bool) -> Result<Standing, Error> {
        let (mut places, mut state) = (BTreeMap::new(), QueryState::Running);
        let mut topics = Vec::new();
        for name in source_names(query) {
            let Some(source) = self.session.catalog().source(&name) else { continue };
            let range = self.shared.log.topic(&source.topic)?.segments.range();
            let is_early = match query.settings.get("auto.offset.reset").map(String::as_str) {
                Some("earliest") => true,
                Some("latest") => false,
                _ => from_start || source.kind == SourceKind::Table,
            };
            if is_early && !range.is_empty() && query.sink.is_some() {
                state = QueryState::CatchingUp;
            }
            places.insert(name, if is_early { range.start } else { range.end });
            topics.push((&source.topic, is_early));
        }
        if query.sink.is_some() && self.place_query(&query.id, &topics) {
            state = QueryState::CatchingUp;
        }
        let standing = Standing {
            state,
            places,
            latest_time: None,
            observed: Default::default(),
            lineage: Default::default(),
        };
        Ok(Standing { lineage: self.new_lineage(query, &standing), ..standing })
    }

    /// Registers the query of `plan`, without a dataflow, in place of any with its id.
    pub(super) fn install(&mut self, plan: &Plan, query: &Query, standing: Standing) {
        let (id, catalog) = (&query.id, self.session.catalog());
        let sources = source_names(query);
        let topics = sources.iter().filter_map(|name| Some(catalog.source(name)?.topic.clone()));
        let persistent = Persistent {
            query: Arc::new(query.clone()),
            sink: query.sink.as_ref().and_then(|sink| catalog.source(sink)).cloned(),
            prepared: None,
            counters: self.queries.get(id).map(|old| old.counters.clone()).unwrap_or_default(),
            last_input: Instant::now(),
            standing,
        };
        let state = persistent.standing.state.clone();
        self.shared.registry.put(QueryDescription {
            id: id.clone(),
            query_type: QueryType::Persistent,
            statement: plan.statement.join("\n"),
            query: Some(persistent.query.clone()),
            topics: topics.collect(),
            sources,
            sink: query.sink.clone().or_else(|| Some(plan.create.as_ref()?.name.clone())),
            state: state.clone(),
            is_dedicated: is_dedicated(query),
            counters: persistent.counters.clone(),
        });
        self.queries.insert(id.clone(), persistent);
        self.set_state(id, state);
    }

    /// Starts a registered query's dataflow. A plan that cannot run fails alone.
    pub(super) fn launch(&mut self, id: &str, resumed: bool) -> Result<(), Error> {
        let Persistent { query, sink, standing, .. } = &self.queries[id];
        if query.sink.is_none() || matches!(standing.state, QueryState::Error(_)) {
            return Ok(());
        }
        let sink = sink.as_ref().ok_or_else(|| Error::failed("its sink does not exist"));
        let parts = sink.and_then(|sink| {
            let prepared = Prepared::new(&self.shared, &self.session, query, sink)?;
            let prepared = Prepared { lineage: standing.lineage.clone(), ..prepared };
            Ok((Arc::new(prepared), self.shared.reader(sink)?.codec.clone()))
        });
        let (prepared, codec) = match parts {
            Ok(parts) => parts,
            Err(error) => {
                self.fail(id, error.message);
                return Ok(());
            }
        };
        let (runtime, emit) = (self.queries[id].runtime_id(), self.shared.config.emit);
        if !self.runtimes.contains_key(&runtime) {
            let site = self.shared.registry.watch.site(None);
            let crew = self.crew(&runtime);
            let network = crew.as_ref().map(|crew| crew.network(self.shared.topics.schemas()));
            self.runtimes
                .insert(runtime.clone(), Runtime::start(self.workers(), site, network, crew)?);
            self.shared.progress().statistics.runtime_starts += 1;
        }
        if prepared.idle_timeout.is_some() {
            self.timed.insert(id.to_owned());
        }
        self.persistent(id).prepared = Some(prepared.clone());
        self.needs_full_save = true;
        self.call(&runtime, move |share| share.start(&prepared, &codec, emit, resumed));
        // It folds in before its state is loaded, and so loads none that another query has. A new
        // query must wait until its constant rows are joined to empty tables.
        if resumed {
            self.fold(id);
        }
        Ok(())
    }

    /// Moves the queries of each runtime that has the wrong number of workers to a new one.
    pub(super) fn resize_runtimes(&mut self) -> Result<(), Error> {
        let workers = self.workers();
        let is_misfit = |query: &Persistent| {
            let runtime = self.runtimes.get(&query.runtime_id());
            query.prepared.is_some() && runtime.is_some_and(|old| old.workers() != workers)
        };
        let ids = self.queries.iter().filter(|(_, query)| is_misfit(query));
        let ids: Vec<_> = ids.map(|(id, _)| id.clone()).collect();
        let states: Vec<_> = ids.iter().map(|id| self.save_and_stop(id)).collect();
        self.runtimes.retain(|_, runtime| runtime.workers() == workers);
        ids.iter().zip(states).try_for_each(|(id, state)| self.relaunch(id, state))
    }

    fn workers(&self) -> usize {
        let set = workers(self.shared.catalog().session.settings()).ok().flatten();
        set.filter(|_| self.shared.config.crew.is_none())
            .unwrap_or(self.shared.config.workers.get())
    }

    /// The other processes that `runtime` has workers in. A dedicated one has none.
    fn crew(&self, runtime: &RuntimeId) -> Option<Arc<Crew>> {
        self.shared.config.crew.clone().filter(|_| runtime.is_none())
    }

    pub(super) fn save_and_stop(&mut self, id: &str) -> Vec<SavedState> {
        let (runtime, query) = (self.queries[id].runtime_id(), id.to_owned());
        let saved = self.call(&runtime, move |share| share.save(Extent::All, Some(&query)));
        self.stop(id);
        saved.into_iter().flatten().collect()
    }

    pub(super) fn relaunch(&mut self, id: &str, state: Vec<SavedState>) -> Result<(), Error> {
        self.launch(id, true)?;
        let loaded = self.call(&self.queries[id].runtime_id(), move |share| {
            state.iter().try_for_each(|piece| share.restore(piece))
        });
        match loaded.into_iter().collect() {
            Ok(()) => self.settle(id),
            Err(cause) => self.fail(id, cause),
        }
        Ok(())
    }

    /// Brings a dataflow that was given saved state up to the present epoch.
    pub(super) fn settle(&mut self, id: &str) {
        if self.queries[id].prepared.is_some() {
            let task = Task { query: id.to_owned(), inputs: Vec::new(), tick: None };
            let (round, epoch) =
                (Round { inputs: Vec::new(), tasks: vec![task] }, Epoch(self.epoch));
            self.call(&self.queries[id].runtime_id(), move |share| drop(share.run(&round, epoch)));
        }
    }

    pub(super) fn pause(&mut self, id: &str) -> Result<(), Error> {
        let Some(query) = self.queries.get_mut(id) else { return Ok(()) };
        match query.standing.state {
            QueryState::Running => {
                for reading in query.prepared.iter().flat_map(|prepared| &prepared.sources) {
                    let Source { name, topic, .. } = &reading.reader.source;
                    let end = self.shared.log.topic(topic)?.segments.range().end;
                    query.standing.places.insert(name.clone(), end);
                }
                let topics = self.queries[id].topics().map(|topic| (topic, false));
                self.place_query(id, &topics.collect::<Vec<_>>());
            }
            QueryState::CatchingUp => {}
            QueryState::Paused | QueryState::Error(_) => return Ok(()),
        }
        self.set_state(id, QueryState::Paused);
        Ok(())
    }

    pub(super) fn resume(&mut self, id: &str) -> Result<(), Error> {
        if self.queries.get(id).is_none_or(|query| query.standing.state != QueryState::Paused) {
            return Ok(());
        }
        self.set_state(id, QueryState::CatchingUp);
        self.catch_up(id, SLICE_RECORDS)
    }

    pub(super) fn fail(&mut self, id: &str, cause: String) {
        self.stop(id);
        self.set_state(id, QueryState::Error(cause));
    }

    fn remove(&mut self, id: &str) {
        self.stop(id);
        self.behind.remove(id);
        self.queries.remove(id);
        self.shared.registry.remove(id);
    }

    /// Ends a query's dataflow, if it has one, and any runtime that is dedicated to it.
    pub(super) fn stop(&mut self, id: &str) {
        if self.persistent(id).prepared.take().is_none() {
            return;
        }
        self.timed.remove(id);
        lock(&self.shared.sharing).set(id, Vec::new());
        self.needs_full_save = true;
        match (self.queries[id].runtime_id(), id.to_owned()) {
            (None, query) => drop(self.call(&None, move |share| share.stop(&query))),
            (dedicated, _) => drop(self.runtimes.remove(&dedicated)),
        }
    }

    /// What each worker of a runtime gives for `work`. Nothing, if there is no such runtime.
    pub(super) fn call<T: Send + 'static>(
        &mut self,
        runtime: &RuntimeId,
        work: impl Fn(&mut Share) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        let Some(reply) = self.runtimes.get(runtime).map(|runtime| runtime.call(work)) else {
            return Vec::new();
        };
        reply().unwrap_or_else(|| {
            self.abandon(runtime);
            Vec::new()
        })
    }

    /// Fails the queries of a runtime in which a worker has panicked.
    pub(super) fn abandon(&mut self, runtime: &RuntimeId) {
        if let Some(crew) = self.crew(runtime) {
            crew.halt();
        }
        self.runtimes.remove(runtime);
        let is_lost =
            |query: &Persistent| query.prepared.is_some() && query.runtime_id() == *runtime;
        let lost = self.queries.iter().filter(|(_, query)| is_lost(query));
        for id in lost.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.fail(
                &id,
                "a worker of its runtime panicked; this is a bug in millrace".to_owned(),
            );
        }
    }
}
