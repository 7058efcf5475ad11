//! What the registry's events add up to, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use millrace_engine::live::{
    Counters, Engine, Event, Listener, QueryDescription, QueryState, QueryType, TopicDescription,
};

#[derive(Default)]
pub(crate) struct Metrics(Mutex<Heard>);

#[derive(Default)]
struct Heard {
    by_type: BTreeMap<QueryType, Tally>,
    /// Only these get series of their own, because the ids of the others never repeat.
    persistent: BTreeMap<String, QueryDescription>,
}

#[derive(Default)]
struct Tally {
    created: u64,
    failed: u64,
    removed: u64,
}

impl Listener for Metrics {
    fn notify(&self, event: Event, query: &QueryDescription) {
        let mut heard = self.heard();
        let tally = heard.by_type.entry(query.query_type).or_default();
        match event {
            Event::Created => tally.created += 1,
            Event::Failed => tally.failed += 1,
            Event::Removed => tally.removed += 1,
            Event::Replaced | Event::StateChanged => {}
        }
        match (query.query_type, event) {
            (QueryType::Persistent, Event::Removed) => _ = heard.persistent.remove(&query.id),
            (QueryType::Persistent, _) => {
                _ = heard.persistent.insert(query.id.clone(), query.clone())
            }
            _ => {}
        }
    }
}

impl Metrics {
    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn render(&self, engine: &Engine) -> String {
        let mut page = Page::default();
        self.heard().render(&mut page);

        let topics = engine.topics();
        let by_topic = |value: fn(&TopicDescription) -> u64| {
            topics.iter().map(move |topic| (label("topic", &topic.name), value(topic)))
        };
        page.family(
            "topic_records_total",
            "Records written to a topic",
            by_topic(|topic| topic.records),
        );
        page.family("topic_bytes", "Bytes that a topic holds", by_topic(|topic| topic.bytes));

        let totals = engine.statistics();
        for (name, help, value) in [
            ("appended_records_total", "Records written by clients", totals.appended_records),
            ("journal_syncs_total", "Waits for the disk", totals.journal_syncs),
            ("checkpoints_total", "Checkpoints taken", totals.checkpoints),
            ("healthy", "1 while the engine takes writes", engine.failure().is_none().into()),
        ] {
            page.family(name, help, [(String::new(), value)]);
        }
        page.0
    }
}

impl Heard {
    fn render(&self, page: &mut Page) {
        let by_type = |value: fn(&Tally) -> u64| {
            (self.by_type.iter())
                .map(move |(ty, tally)| (label("type", type_name(*ty)), value(tally)))
        };
        let open = by_type(|tally| tally.created.saturating_sub(tally.removed));
        page.family("queries", "Queries that exist", open);
        page.family("queries_created_total", "Queries started", by_type(|tally| tally.created));
        page.family("queries_failed_total", "Queries that failed", by_type(|tally| tally.failed));

        let states = self.persistent.values().map(|query| {
            (
                format!(
                    "{},{}",
                    label("query", &query.id),
                    label("state", state_name(&query.state))
                ),
                1,
            )
        });
        page.family("query_state", "1 for the state that a persistent query is in", states);
        let by_query = |value: fn(&Counters) -> u64| {
            (self.persistent.iter())
                .map(move |(id, query)| (label("query", id), value(&query.counters)))
        };
        page.family("query_read_total", "Records that a query read", by_query(Counters::read));
        page.family("query_written_total", "Rows that a query wrote", by_query(Counters::written));
        page.family("query_rejected_total", "Records it rejected", by_query(Counters::rejected));
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Adds one metric, which is a counter if its name says so. A sample is labels and a value.
    fn family(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, impl Display)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        _ = writeln!(self.0, "# HELP millrace_{name} {help}.\n# TYPE millrace_{name} {kind}");
        for (labels, value) in samples {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            _ = writeln!(self.0, "millrace_{name}{labels} {value}");
        }
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

fn type_name(query_type: QueryType) -> &'static str {
    match query_type {
        QueryType::Persistent => "persistent",
        QueryType::TransientPush => "transient_push",
        QueryType::ScalablePush => "scalable_push",
        QueryType::StreamPull => "stream_pull",
        QueryType::TablePull => "table_pull",
        QueryType::Print => "print",
    }
}

fn state_name(state: &QueryState) -> &'static str {
    match state {
        QueryState::Running => "running",
        QueryState::CatchingUp => "catching_up",
        QueryState::Paused => "paused",
        QueryState::Error(_) => "error",
    }
}
