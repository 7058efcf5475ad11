//! Applies the journal's entries, one at a time, to the catalog, the topics and the queries.
//!
//! Nothing here may depend on the clock or on a client, because a restart applies the same entries
//! again and must come to the same result.

mod folding;
mod lifecycle;
mod mirror;
mod processing_log;
mod propagate;
mod snapshot;
mod upgrade;
mod watchers;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_compiler::Session;
use millrace_plans::{Query, Source};
use millrace_runtime::Lineage;
use serde::{Deserialize, Serialize};
pub(super) use snapshot::{Saved, Snapshot};
pub(super) use watchers::{Observation, Watchers};

use super::dataflow::Prepared;
use super::journal::{Action, Control, Entry};
use super::log::Frame;
use super::runtime::Runtime;
use super::shared::Shared;
use super::validator::is_dedicated;
use super::{Counters, Error, QueryState};

/// How many commands [`super::Engine::commands`] remembers.
const COMMANDS_KEPT: usize = 1_000;

pub(super) struct Machine {
    shared: Arc<Shared>,
    /// The catalog, without properties.
    session: Session,
    /// What ALTER SYSTEM has set, oldest first.
    system: Vec<(String, String)>,
    queries: BTreeMap<String, Persistent>,
    runtimes: BTreeMap<RuntimeId, Runtime>,
    routes: Routes,
    /// The queries that are catching up, and those that have an idle timeout.
    behind: BTreeSet<String>,
    timed: BTreeSet<String>,
    /// The last epoch that was given out.
    epoch: u64,
    /// A dataflow has started or stopped, so the next checkpoint cannot build on the last.
    needs_full_save: bool,
    /// Files and directories to remove after the next checkpoint.
    garbage: Vec<PathBuf>,
}

/// The id of the query that a runtime is dedicated to, or `None` for the shared one.
type RuntimeId = Option<String>;

struct Persistent {
    query: Arc<Query>,
    sink: Option<Source>,
    /// `None` if it has no dataflow: it has failed, or it only keeps a table for pull queries.
    prepared: Option<Arc<Prepared>>,
    standing: Standing,
    counters: Arc<Counters>,
    /// When it last got a record or a tick. It decides only when to journal the next tick.
    last_input: Instant,
}

/// What a checkpoint keeps of a query, beside its plan and its operators' state.
#[derive(Clone, Serialize, Deserialize)]
struct Standing {
    state: QueryState,
    /// Unless it is running, the place of the next frame of each source.
    places: BTreeMap<String, u64>,
    /// The greatest event time or tick that it has had.
    latest_time: Option<i64>,
    #[serde(default)]
    lineage: Lineage,
    #[serde(default)]
    observed: watchers::Observed,
}

/// Which way records flow between topics.
#[derive(Default)]
struct Routes {
    /// The ids of the queries that read each topic.
    readers: HashMap<String, Vec<String>>,
    /// For each topic that queries write, a number greater than those of the topics they read.
    levels: HashMap<String, usize>,
}

impl Machine {
    pub(super) fn apply(&mut self, entry: Entry) -> Result<(), Error> {
        match entry {
            Entry::Append(runs) => {
                let mut rank = 0;
                let frames = runs.into_iter().map(|(topic, records)| {
                    let frame = Frame::ranked(rank, records);
                    rank += frame.len();
                    (topic, frame)
                });
                self.append(frames.filter_map(|frame| self.post(None, frame)).collect())
            }
            Entry::Fetched(fetched) => self.take_fetched(fetched),
            Entry::Control(Control::Mirror(change)) => self.change_mirrors(change),
            Entry::Control(Control::CreateTopics(topics)) => {
                topics.into_iter().for_each(|topic| self.shared.log.create(topic));
                Ok(())
            }
            Entry::Control(Control::CatchUp { query, records }) => self.catch_up(&query, records),
            Entry::Control(Control::Observe(observation)) => self.observe(observation),
            Entry::Control(Control::Rebuild { query }) => self.rebuild(&query),
            Entry::Control(Control::Tick { query, time }) => self.tick(&query, time),
            Entry::Control(Control::Command { status, action }) => {
                self.perform(action)?;
                self.shared.advance(|progress| {
                    progress.commands.push_back(status);
                    if progress.commands.len() > COMMANDS_KEPT {
                        progress.commands.pop_front();
                    }
                });
                Ok(())
            }
        }
    }

    fn perform(&mut self, action: Action) -> Result<(), Error> {
        match action {
            Action::Define { changes, delete_topic, from_start } => {
                self.define(changes, delete_topic.as_deref(), from_start)
            }
            Action::Pause(ids) => ids.iter().try_for_each(|id| self.pause(id)),
            Action::Resume(ids) => ids.iter().try_for_each(|id| self.resume(id)),
            Action::Set { property, value } => {
                self.system.retain(|(earlier, _)| *earlier != property);
                self.system.push((property, value));
                self.publish();
                self.resize_runtimes()
            }
        }
    }

    /// The entries that would help the queries that are behind, or idle. Also gives the time until
    /// the next tick is due.
    pub(super) fn chores(&self, slice_records: usize) -> (Vec<Entry>, Option<Duration>) {
        let catch_up = |id: &String| Control::CatchUp { query: id.clone(), records: slice_records };
        let behind = self.due_to_catch_up().into_iter().filter(|id| !self.has_backlog(id));
        let mut controls: Vec<_> = behind.map(catch_up).collect();
        self.behind.iter().for_each(|id| self.show_places(id));
        let (observations, mut waits) = self.observations();
        controls.extend(observations.into_iter().map(Control::Observe));
        for id in &self.timed {
            let Persistent { prepared, standing, last_input, .. } = &self.queries[id];
            let timeout = prepared.as_ref().and_then(|prepared| prepared.idle_timeout);
            let (Some(timeout), Some(latest), QueryState::Running) =
                (timeout, standing.latest_time, &standing.state)
            else {
                continue;
            };
            let idle = last_input.elapsed();
            if idle >= timeout {
                let time = latest.saturating_add(idle.as_millis() as i64);
                controls.push(Control::Tick { query: id.clone(), time });
            }
            waits.push(timeout.saturating_sub(idle));
        }
        (controls.into_iter().map(Entry::Control).collect(), waits.into_iter().min())
    }

    /// Shows callers the catalog, with the server's properties.
    fn publish(&self) {
        let mut session = self.session.clone();
        for (property, value) in self.shared.config.properties.iter().chain(&self.system) {
            // Each was checked before it was accepted.
            session.set(property, value);
        }
        self.shared.publish(session);
    }

    fn set_state(&mut self, id: &str, state: QueryState) {
        self.shared.registry.set_state(id, &state);
        let has_changed = match state {
            QueryState::CatchingUp => self.behind.insert(id.to_owned()),
            _ => self.behind.remove(id),
        };
        let before = std::mem::replace(&mut self.persistent(id).standing.state, state);
        self.refold(id, &before);
        self.show_places(id);
        if has_changed {
            self.publish_lagging();
        }
    }

    /// Tells pull queries which topics do not reflect all acknowledged writes yet.
    fn publish_lagging(&self) {
        let (mut lagging, mut pending) = (BTreeSet::new(), Vec::from_iter(&self.behind));
        while let Some(id) = pending.pop() {
            if let Some(sink) = self.queries.get(id).and_then(|query| query.sink.as_ref())
                && lagging.insert(sink.topic.clone())
            {
                pending.extend(self.routes.readers.get(&sink.topic).into_iter().flatten());
            }
        }
        self.shared.advance(|progress| progress.lagging = lagging);
    }

    fn persistent(&mut self, id: &str) -> &mut Persistent {
        self.queries.get_mut(id).expect("the query is registered")
    }
}

impl Persistent {
    fn runtime_id(&self) -> RuntimeId {
        is_dedicated(&self.query).then(|| self.query.id.clone())
    }

    /// The topics of [`Prepared::sources`], if it has a dataflow.
    fn topics(&self) -> impl Iterator<Item = &String> {
        let sources = self.prepared.iter().flat_map(|prepared| &prepared.sources);
        sources.map(|reading| &reading.reader.source.topic)
    }
}

impl Routes {
    fn new(queries: &BTreeMap<String, Persistent>) -> Self {
        let mut routes = Self::default();
        let mut edges = Vec::new();
        for (id, query) in queries {
            for topic in query.topics() {
                routes.readers.entry(topic.clone()).or_default().push(id.clone());
                edges.extend(query.sink.iter().map(|sink| (topic, &sink.topic)));
            }
        }
        // No path is longer than this, because cycles are refused.
        for _ in 0..edges.len() {
            let mut has_changed = false;
            for &(from, to) in &edges {
                let level = routes.level(from) + 1;
                if routes.level(to) < level {
                    routes.levels.insert(to.clone(), level);
                    has_changed = true;
                }
            }
            if !has_changed {
                break;
            }
        }
        routes
    }

    fn level(&self, topic: &str) -> usize {
        self.levels.get(topic).copied().unwrap_or(0)
    }
}
