//! An application made ready to run: its queries type-checked and put in order, and for each
//! source that they read, what to decode and who writes it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use millrace_connectors::{TopicCodec, Topics};
use millrace_plans::{
    Application, InsertedRow, PROCESSING_LOG, Query, Select, Source, Tcq, processing_log,
    quote_name,
};
use millrace_runtime::{Overview, Program};

use crate::RunError;
use crate::checkpoint::progress::QueryPlan;
use crate::source::ReadSource;

/// Everything about a run that does not depend on its inputs and outputs.
pub struct Job {
    /// Every stream and table that the application declares.
    pub(crate) declared: Vec<Source>,
    /// The sources that some query reads.
    pub(crate) sources: Vec<Arc<ReadSource>>,
    /// A query comes after those that it reads. Otherwise they are in order of id.
    pub(crate) queries: Vec<JobQuery>,
    pub(crate) sinks: Vec<Sink>,
    pub(crate) inserted_rows: Vec<InsertedRow>,
    /// The processing log's index in `sources`, if a query reads it.
    pub(crate) log: Option<usize>,
    pub(crate) topics: Topics,
}

/// A query, and its place among the others.
pub(crate) struct JobQuery {
    pub(crate) id: String,
    /// Its SQL.
    pub(crate) statement: String,
    pub(crate) plan: QueryPlan,
    pub(crate) program: Arc<Program>,
    /// An index in [`Job::sinks`].
    pub(crate) sink: usize,
    /// The indexes in [`Job::sources`] of the sources that it reads.
    pub(crate) reads: Vec<usize>,
    /// Likewise, of the sources on its sink's topic.
    pub(crate) feeds: Vec<usize>,
    /// It reads the processing log, directly or through other queries.
    pub(crate) follows_log: bool,
    /// It reads the dynamic catalog, likewise.
    pub(crate) is_watcher: bool,
}

/// A stream or table that queries write, or the result of a bare SELECT.
pub struct Sink {
    /// Its name, columns and formats.
    pub source: Source,
    /// For a bare SELECT, the columns that it names.
    pub selected: Option<Vec<String>>,
    pub(crate) limit: Option<u64>,
    pub(crate) is_pull: bool,
    pub(crate) codec: Arc<TopicCodec>,
}

impl Job {
    /// Prepares the queries of `application`, and `selects` beside them.
    pub fn new(
        application: &Application,
        selects: &[Select],
        topics: &Topics,
    ) -> Result<Self, RunError> {
        let log = processing_log();
        let built_in =
            |name: &str| Tcq::named(name).map(Tcq::source).or((name == log.name).then_some(&log));
        let declared: HashMap<_, _> = application.sources().map(|it| (&*it.name, it)).collect();
        let lookup = |name: &str| declared.get(name).copied().or_else(|| built_in(name));
        let find = |name: &str| {
            let missing = || RunError::Plan(format!("no plan creates {}", quote_name(name)));
            lookup(name).ok_or_else(missing)
        };

        // A query without a sink only keeps a table for lookups, and a run makes none.
        let mut writers = Vec::new();
        for query in application.queries() {
            if let Some(sink) = &query.sink {
                writers.push((query, find(sink)?));
            }
        }
        let mut queries: Vec<_> = in_order(writers, &lookup)?;
        let persistent = queries.len();
        queries.extend(selects.iter().map(|select| (&select.query, &select.result)));

        let mut columns_in_use = BTreeMap::<&str, Vec<&str>>::new();
        for scan in queries.iter().flat_map(|(query, _)| query.scans()) {
            let names = scan.columns.iter().map(|column| column.name.as_str());
            columns_in_use.entry(&scan.source).or_default().extend(names);
        }
        let mut job = Self {
            declared: application.sources().cloned().collect(),
            sources: Vec::new(),
            queries: Vec::new(),
            sinks: Vec::new(),
            inserted_rows: application.rows.clone(),
            log: columns_in_use
                .keys()
                .position(|name| *name == PROCESSING_LOG && application.source(name).is_none()),
            topics: topics.clone(),
        };
        for (index, (name, columns)) in columns_in_use.into_iter().enumerate() {
            job.sources.push(Arc::new(ReadSource::new(index, find(name)?, &columns, topics)?));
        }
        let plans = application.plans.iter().filter_map(|it| Some((&it.query.as_ref()?.id, it)));
        let plans: HashMap<_, _> = plans.collect();
        for (index, (query, sink)) in queries.into_iter().enumerate() {
            let select = index.checked_sub(persistent).map(|index| &selects[index]);
            let program = Program::new(query, Some(sink), &lookup)
                .and_then(|program| match select {
                    Some(select) => program.ordered_by(&select.order),
                    None => Ok(program),
                })
                .map_err(|error| RunError::Plan(format!("query {}: {error}", query.id)))?;
            let plan = plans.get(&query.id);
            let planned = || plan.map(|plan| plan.statement.join("\n")).unwrap_or_default();
            let statement = select.map_or_else(planned, |select| select.statement.clone());
            job.add_query(query, statement, program, sink, select)?;
        }
        Ok(job)
    }

    /// The sinks, each after those that it is computed from, and then the SELECTs' results.
    pub fn sinks(&self) -> &[Sink] {
        &self.sinks
    }

    /// What the queries share, if they start together.
    pub fn overview(&self) -> Overview {
        Overview::of(self.queries.iter().map(|query| &*query.program))
    }

    /// True if a query reads the dynamic catalog.
    pub fn is_watched(&self) -> bool {
        self.queries.iter().any(|query| query.is_watcher)
    }

    /// The sources that queries read from `topic`.
    pub(crate) fn sources_on(&self, topic: &str) -> impl Iterator<Item = &Arc<ReadSource>> {
        self.sources.iter().filter(move |read| read.source.topic == topic)
    }

    fn add_query(
        &mut self,
        query: &Query,
        statement: String,
        program: Program,
        sink: &Source,
        select: Option<&Select>,
    ) -> Result<(), RunError> {
        let is_scanned =
            |read: &&Arc<ReadSource>| query.scans().any(|scan| scan.source == read.source.name);
        let reads: Vec<_> = self.sources.iter().filter(is_scanned).map(|read| read.index).collect();
        let follows_log = reads.iter().any(|source| {
            let mut writers = self.queries.iter().filter(|other| other.feeds.contains(source));
            self.log == Some(*source) || writers.any(|writer| writer.follows_log)
        });
        let is_watcher = reads.iter().any(|source| {
            let mut writers = self.queries.iter().filter(|other| other.feeds.contains(source));
            self.sources[*source].tcq().is_some() || writers.any(|writer| writer.is_watcher)
        });
        let known = self.sinks.iter().position(|known| known.source.name == sink.name);
        let sink_index = known.filter(|_| select.is_none()).unwrap_or(self.sinks.len());
        if sink_index == self.sinks.len() {
            self.sinks.push(Sink {
                source: sink.clone(),
                selected: select.map(|select| select.shown.clone()),
                limit: select.and_then(|select| select.limit),
                is_pull: select.is_some_and(|select| select.is_pull),
                codec: codec(sink, &self.topics)?,
            });
        }
        let feeds = self.sources_on(&sink.topic).filter(|_| select.is_none());
        let feeds = feeds.map(|read| read.index).collect();
        let (id, program) = (query.id.clone(), Arc::new(program));
        let read = reads.iter().map(|&source| &self.sources[source].source);
        let plan =
            QueryPlan { query: query.clone(), sources: read.chain([sink]).cloned().collect() };
        self.queries.push(JobQuery {
            id,
            statement,
            plan,
            program,
            sink: sink_index,
            reads,
            feeds,
            // The log's readers are watched, so the log cannot wait for those who watch.
            follows_log: follows_log || is_watcher,
            is_watcher,
        });
        Ok(())
    }
}

/// The codec of the records of `source`.
pub(crate) fn codec(source: &Source, topics: &Topics) -> Result<Arc<TopicCodec>, RunError> {
    let refuse = |error| RunError::Plan(format!("{}: {error}", quote_name(&source.name)));
    TopicCodec::new(source, topics).map(Arc::new).map_err(refuse)
}

type Writer<'a> = (&'a Query, &'a Source);

/// Sorts queries a topic at a time: the writers of a topic go together, in order of id, once all
/// that any of them reads is complete.
fn in_order<'a>(
    mut waiting: Vec<Writer<'a>>,
    lookup: &dyn Fn(&str) -> Option<&'a Source>,
) -> Result<Vec<Writer<'a>>, RunError> {
    waiting.sort_by_key(|(query, _)| natural_order(&query.id));
    let topics =
        |query: &'a Query| query.scans().filter_map(|scan| Some(&*lookup(&scan.source)?.topic));
    let reads = |query: &'a Query, topic: &str| topics(query).any(|read| read == topic);
    let mut sorted = Vec::new();
    while !waiting.is_empty() {
        let incomplete: HashSet<&str> = waiting.iter().map(|(_, sink)| &*sink.topic).collect();
        let blocked: HashSet<&str> = (waiting.iter())
            .filter(|(query, _)| topics(query).any(|topic| incomplete.contains(topic)))
            .map(|(_, sink)| sink.topic.as_str())
            .collect();
        let before = sorted.len();
        sorted.extend(waiting.extract_if(.., |(_, sink)| !blocked.contains(&sink.topic.as_str())));
        if sorted.len() == before {
            // Queries that merely read the cycle are not to blame for it.
            let is_read = |all: &[Writer<'a>], sink: &Source| {
                all.iter().any(|(reader, _)| reads(reader, &sink.topic))
            };
            while let Some(end) = waiting.iter().position(|(_, sink)| !is_read(&waiting, sink)) {
                waiting.remove(end);
            }
            let ids: Vec<&str> = waiting.iter().map(|(query, _)| query.id.as_str()).collect();
            let ids = ids.join(", ");
            return Err(RunError::Plan(format!(
                "queries form a cycle through their topics: {ids}"
            )));
        }
    }
    Ok(sorted)
}

/// A key that puts `INSERTQUERY_S_2` before `INSERTQUERY_S_10`.
fn natural_order(id: &str) -> (&str, usize, &str) {
    let stem = id.trim_end_matches(|character: char| character.is_ascii_digit());
    (stem, id.len(), id)
}
