//! What the live engine tells the dynamic catalog about its queries.

mod lag;

use std::collections::BTreeMap;

use millrace_columns::Batch;
use millrace_plans::{SourceKind, Tcq};

use super::dataflow::Reading;
use super::feed::SLICE_RECORDS;
use super::shared::Shared;
use super::{Engine, QueryDescription, QueryState, QueryType};
use crate::watch::{Report, Status, batches, now};

impl Engine {
    /// What `query` is doing and why, as `tcq_query_state` has it.
    pub fn status_of(&self, query: &QueryDescription) -> Status {
        Survey::new(&self.shared).report(query).status
    }
}

/// Those of `sources` that are in the dynamic catalog.
pub(super) fn watched(sources: &[Reading]) -> Vec<Tcq> {
    sources.iter().filter_map(|reading| reading.reader.tcq()).collect()
}

/// The index in `sources` of one that [`watched`] gave.
pub(super) fn index_of(sources: &[Reading], tcq: Tcq) -> usize {
    let found = sources.iter().position(|reading| reading.reader.tcq() == Some(tcq));
    found.expect("a query is sent only what it reads")
}

/// What `source` holds for a pull query.
pub(super) fn present_rows(shared: &Shared, source: Tcq) -> Vec<Batch> {
    let watch = &shared.registry.watch;
    if source == Tcq::OperatorState {
        watch.measure();
    }
    let is_table = source.source().kind == SourceKind::Table;
    let rows = watch.rows(source, &if is_table { reports(shared) } else { Vec::new() });
    batches(&rows, 0).map(|(_, batch)| batch).collect()
}

pub(super) fn reports(shared: &Shared) -> Vec<Report> {
    let survey = Survey::new(shared);
    shared.registry.describe_all().iter().map(|query| survey.report(query)).collect()
}

/// What bears on every query's status.
struct Survey<'a> {
    shared: &'a Shared,
    now: i64,
    /// Why records are not flowing to or from Kafka.
    trouble: Option<String>,
    busy_since: BTreeMap<Option<String>, i64>,
}

impl<'a> Survey<'a> {
    fn new(shared: &'a Shared) -> Self {
        let trouble = shared.remote.as_ref().and_then(|remote| remote.trouble());
        Self { shared, now: now(), trouble, busy_since: shared.registry.watch.busy_since() }
    }

    fn report(&self, query: &QueryDescription) -> Report {
        let lag = match (query.query_type, &query.state) {
            (QueryType::Print, _) | (_, QueryState::Error(_)) => None,
            _ if self.shared.remote.is_some() => lag::behind_heads(self.shared, &query.id),
            (QueryType::Persistent, QueryState::Running) => Some(0),
            _ => lag::of(self.shared, &query.counters.places()),
        };
        let waiting = self.shared.registry.waiting_rows(&query.id);
        Report {
            id: query.id.clone(),
            query_type: match query.query_type {
                QueryType::Persistent => "PERSISTENT",
                QueryType::TransientPush | QueryType::ScalablePush | QueryType::Print => "PUSH",
                QueryType::StreamPull | QueryType::TablePull => "PULL",
            },
            status: self.status(query, lag.unwrap_or(0), waiting),
            sink: query.sink.clone(),
            lag,
            rows_in: query.counters.read(),
            rows_out: query.counters.written(),
            rows_rejected: query.counters.rejected(),
            waiting: waiting as u64,
        }
    }

    fn status(&self, query: &QueryDescription, lag: u64, waiting: usize) -> Status {
        let is_persistent = query.query_type == QueryType::Persistent;
        let since = self.busy_since.get(&(!is_persistent).then(|| query.id.clone()));
        let room = self.shared.config.limits.queued_rows;
        if let QueryState::Error(cause) = &query.state {
            Status::new("ERROR", cause)
        } else if let Some(failure) = self.shared.failure() {
            Status::new("BLOCKED", failure.message)
        } else if query.state == QueryState::Paused {
            Status::new("PAUSED", "it keeps its state and its place until RESUME")
        } else if let Some(trouble) = &self.trouble {
            Status::new("BLOCKED", trouble)
        } else if waiting > room / 2 {
            let reason = format!("its client has yet to read {waiting} rows, and {room} may wait");
            Status::new("SLOW_CLIENT", reason)
        } else if let Some(stalled) = since.and_then(|&since| Status::stalled(self.now, since)) {
            stalled
        } else if query.state == QueryState::CatchingUp || lag > SLICE_RECORDS as u64 {
            Status::new("CATCHING_UP", format!("it has yet to read {lag} records"))
        } else if is_persistent && query.query.as_ref().is_some_and(|plan| plan.sink.is_none()) {
            // It only keeps a table for pull queries, and reads nothing until one comes.
            Status::RUNNING
        } else {
            let is_watcher = self.shared.registry.watch.is_watcher(&query.id);
            let own = query.counters.signs().status(self.now, query.query.as_deref(), is_watcher);
            if own.name == "IDLE" { self.blame_writers(query, own) } else { own }
        }
    }

    /// Adds to the reason of an idle query those that should be writing its sources.
    fn blame_writers(&self, query: &QueryDescription, mut status: Status) -> Status {
        for source in &query.sources {
            for QueryDescription { id, state, .. } in self.shared.registry.writers_of(source) {
                let what = match state {
                    QueryState::Paused => "is paused",
                    QueryState::Error(_) => "has failed",
                    QueryState::Running | QueryState::CatchingUp => continue,
                };
                *status.reason.get_or_insert_default() +=
                    &format!("; {id}, which writes {source}, {what}");
            }
        }
        status
    }
}
