//! Chooses how to run a SELECT or a PRINT, and starts it.
//!
//! Only taps run on the sequencer, and they never wait. All else reads the log on a thread of its
//! own or on the caller's, so no client can hold up a write.

mod lookup;
mod pipeline;
mod print;
mod pull;
mod push;
mod ranges;
mod tap;
mod transient;
mod view;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub(super) use lookup::Lookups;
use millrace_columns::Batch;
use millrace_compiler::ast::{Command, StatementKind};
use millrace_compiler::{Outcome, Session, split};
use millrace_plans::{Query, Select, SourceKind, Tcq};
pub(super) use tap::Taps;
pub(super) use view::Views;

use super::dataflow::{Reading, readings};
use super::request::{LiveEnvironment, refusal};
use super::rows::Queue;
use super::shared::{Catalog, STACK_BYTES, Shared};
use super::{
    Counters, End, Engine, Error, Header, QueryDescription, QueryState, QueryType, Request,
    ResultColumn, Rows,
};

impl Engine {
    /// Starts the request's one SELECT or PRINT. A push query misses nothing that is written after
    /// this returns, and a pull query nothing that was acknowledged before it was called.
    pub fn query(&self, request: &Request) -> Result<Rows, Error> {
        let catalog = self.shared.catalog();
        let started = match catalog.lookups.find(request) {
            Some((lookup, key)) => lookup.run(&self.shared, request, &key),
            None => stacker::grow(STACK_BYTES, || start(&self.shared, &catalog, request)),
        };
        started.map_err(|error| error.in_statement(request.sql.trim()))
    }

    /// Like [`Self::query`], but only for a key lookup that has nothing to compile or wait for. It
    /// is cheap enough for a thread that must not block.
    pub fn try_query(&self, request: &Request) -> Option<Result<Rows, Error>> {
        let (lookup, key) = self.shared.catalog().lookups.find(request)?;
        let is_ready = request.consistency_token.is_none() && lookup.is_ready(&self.shared);
        is_ready.then(|| lookup.run(&self.shared, request, &key))
    }
}

fn start(shared: &Arc<Shared>, catalog: &Catalog, request: &Request) -> Result<Rows, Error> {
    let (mut session, mut diagnostics) = (request.session(&catalog.session)?, Vec::new());
    let not_a_query = || Error::bad_statement("a query must be exactly one SELECT or PRINT");
    let texts = split(0, &request.sql);
    let [text] = &texts[..] else { return Err(not_a_query()) };
    let statement = session.parse(text, &mut diagnostics);
    let statement = statement.ok_or_else(|| refusal(&diagnostics, &request.sql))?;
    if let StatementKind::Command(Command::Print { topic, from_beginning, interval, limit }) =
        &statement.kind
    {
        return print::start(shared, request, &topic.text, *from_beginning, *interval, *limit);
    }
    let outcome = session.run(statement, &LiveEnvironment::new(shared), &mut diagnostics);
    let outcome = outcome.ok_or_else(|| refusal(&diagnostics, &request.sql))?;
    let Outcome::Select(select) = outcome else { return Err(not_a_query()) };
    let sources = readings(shared, &session, &select.query)?;
    let selection = Selection { shared, request, session: &session, select: *select, sources };
    if selection.select.is_pull { pull::start(selection, catalog) } else { push::start(selection) }
}

/// A SELECT that is compiled.
struct Selection<'a> {
    shared: &'a Arc<Shared>,
    request: &'a Request,
    session: &'a Session,
    select: Select,
    sources: Vec<Reading>,
}

impl Selection<'_> {
    /// The selected columns, and where each is among the result's.
    fn shown(&self) -> (Vec<ResultColumn>, Vec<usize>) {
        let Select { result, shown, .. } = &self.select;
        let (columns, keys) = (result.record_columns(), result.key_indexes());
        let found = shown.iter().filter_map(|name| columns.iter().position(|c| c.name == *name));
        let describe = |index: usize| {
            let (name, ty) = (columns[index].name.clone(), columns[index].ty.clone());
            (ResultColumn { name, ty, is_key: keys.contains(&index) }, index)
        };
        found.map(describe).unzip()
    }

    fn open(&self, query_type: QueryType, token: Option<String>) -> Result<(Rows, Client), Error> {
        let (columns, shown) = self.shown();
        let sources = self.sources.iter().map(|reading| &reading.reader.source);
        let (sources, topics) = sources.map(|at| (at.name.clone(), at.topic.clone())).unzip();
        let opening = Opening {
            query_type,
            query: Some(Arc::new(self.select.query.clone())),
            sources,
            topics,
            columns,
            shown,
            is_table: self.select.result.kind == SourceKind::Table && !self.select.is_pull,
            limit: self.select.limit,
            token,
        };
        opening.open(self.shared, self.request)
    }
}

/// What it takes to register a client's query.
struct Opening {
    query_type: QueryType,
    query: Option<Arc<Query>>,
    sources: Vec<String>,
    topics: Vec<String>,
    columns: Vec<ResultColumn>,
    shown: Vec<usize>,
    is_table: bool,
    limit: Option<u64>,
    token: Option<String>,
}

impl Opening {
    fn open(self, shared: &Arc<Shared>, request: &Request) -> Result<(Rows, Client), Error> {
        let Self { query_type, query, sources, topics, columns, shown, limit, token, .. } = self;
        let limits = shared.config.limits;
        let id = match (query_type, sources.first()) {
            (QueryType::TablePull, _) | (_, None) => new_id(shared, "query"),
            (_, Some(source)) => new_id(shared, &format!("transient_{source}")),
        };
        let queue =
            Queue::new(self.is_table && !request.drop_tombstones, limit, limits.queued_rows);
        let counters = Arc::new(Counters::default());
        let description = QueryDescription {
            id: id.clone(),
            query_type,
            statement: request.sql.trim().to_owned(),
            query,
            sources,
            sink: None,
            topics,
            state: QueryState::Running,
            is_dedicated: false,
            counters: counters.clone(),
        };
        // An engine that has failed opens no query, but it can still be asked why.
        let is_inquest = query_type == QueryType::TablePull
            && description.topics.iter().all(|topic| Tcq::on_topic(topic).is_some())
            && shared.failure().is_some();
        let register = || shared.registry.open(description, queue.clone(), limits.open_queries);
        let registration = (!is_inquest).then(register).transpose()?;
        let header = Header { query_id: id.clone(), query_type, columns, consistency_token: token };
        let mut rows = Rows::new(header, queue.clone());
        rows.registration = registration;
        Ok((rows, Client { id, queue, shown, counters }))
    }
}

fn panicked() -> Error {
    Error::failed("the query panicked; this is a bug in millrace")
}

fn new_id(shared: &Shared, stem: &str) -> String {
    format!("{stem}_{}", shared.selects.fetch_add(1, Ordering::Relaxed))
}

/// Where a running SELECT puts its rows.
struct Client {
    id: String,
    queue: Arc<Queue>,
    /// The columns of the result that the client gets.
    shown: Vec<usize>,
    counters: Arc<Counters>,
}

impl Client {
    fn send(&self, rows: &Batch, patience: std::time::Duration) {
        if !rows.is_empty() {
            self.counters.add(0, self.queue.push(rows.select(&self.shown), patience), 0);
        }
    }

    /// Runs `work` on a thread of its own, and ends the result as it says.
    fn spawn(
        self,
        shared: &Arc<Shared>,
        work: impl FnOnce(&Shared, &Self) -> Result<End, Error> + Send + 'static,
    ) -> Result<(), Error> {
        let shared = shared.clone();
        let run = move || {
            let result = catch_unwind(AssertUnwindSafe(|| work(&shared, &self)));
            self.finish(&shared, result.unwrap_or_else(|_| Err(panicked())));
        };
        let spawned = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run);
        spawned.map(drop).map_err(|cause| Error::failed(format!("no thread starts: {cause}")))
    }

    /// A client that was cut off may never read again, so its place is freed here.
    fn finish(&self, shared: &Shared, result: Result<End, Error>) {
        self.queue.end(result.unwrap_or_else(End::Failed));
        if let Some(End::Failed(error)) = self.queue.ending() {
            shared.registry.set_state(&self.id, &QueryState::Error(error.message));
            shared.registry.remove(&self.id);
        }
    }
}
