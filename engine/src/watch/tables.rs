//! The rows of the current-state tables, and which of them a reader has yet to hear of.

use std::collections::{BTreeMap, HashMap};

use millrace_columns::Value;
use millrace_plans::Tcq;
use millrace_runtime::Reading;

use super::events::{count, text};
use super::operators::{CLIENT, Operator, SCAN, SINK};
use super::{Row, State, Status, now};

/// What the host of a query knows about it.
pub(crate) struct Report {
    pub id: String,
    pub query_type: &'static str,
    pub status: Status,
    pub sink: Option<String>,
    /// The records that it has yet to read, if that is known.
    pub lag: Option<u64>,
    pub rows_in: u64,
    pub rows_out: u64,
    pub rows_rejected: u64,
    /// The rows that its client has yet to read.
    pub waiting: u64,
}

/// The rows that a reader has, by table and key.
#[derive(Default)]
pub(super) struct Shown(BTreeMap<(Tcq, Key), Vec<Value>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Query(String),
    Operator(i32),
}

/// A row without its time.
struct Entry {
    facts: Vec<Value>,
    figures: Vec<Value>,
    is_watched: bool,
}

impl Shown {
    pub(super) fn assume(&mut self, table: Tcq, key: Value) {
        self.0.insert((table, Key::of(&key)), vec![key]);
    }

    /// The rows of `reads` that are new or have changed, and the deletions.
    ///
    /// A watcher's figures move whenever it is told anything, so they go only with other news.
    pub(super) fn refresh(
        &mut self,
        state: &State,
        reads: &[Tcq],
        reports: &[Report],
    ) -> (Vec<Row>, Vec<Row>) {
        let mut present = BTreeMap::new();
        for &table in reads {
            let entries = match table {
                Tcq::QueryState => state.query_entries(reports),
                Tcq::OperatorState => state.operator_entries(reports),
                Tcq::Queries | Tcq::Operators | Tcq::Queues => continue,
            };
            present.extend(entries.into_iter().map(|it| ((table, Key::of(&it.facts[0])), it)));
        }
        let is_news = |(key, entry): (_, &Entry)| {
            self.0.get(key).is_none_or(|old| {
                !old.starts_with(&entry.facts) || entry.is_watched && !old.ends_with(&entry.figures)
            })
        };
        if present.len() == self.0.len() && !present.iter().any(is_news) {
            return Default::default();
        }
        let time = state.time.max(now());
        let row = |source: Tcq, mut values: Vec<Value>, is_deletion| {
            values.resize(source.source().columns.len() - 1, Value::Null);
            values.push(Value::Timestamp(time));
            Row { source, time, values, is_deletion, offset: 0 }
        };
        let gone = self.0.extract_if(.., |key, _| !present.contains_key(key));
        let deletions = gone.map(|((table, _), old)| row(table, old[..1].to_vec(), true)).collect();
        let mut rows = Vec::new();
        for (key, Entry { facts: mut values, figures, .. }) in present {
            values.extend(figures);
            if self.0.get(&key) != Some(&values) {
                rows.push(row(key.0, values.clone(), false));
                self.0.insert(key, values);
            }
        }
        (rows, deletions)
    }
}

impl Key {
    fn of(value: &Value) -> Self {
        match value {
            Value::String(id) => Self::Query(id.clone()),
            Value::Integer(opid) => Self::Operator(*opid),
            _ => unreachable!("a key is a query's id or an opid"),
        }
    }
}

impl State {
    fn number(&self, number: i32) -> Value {
        Value::Integer(self.base.wrapping_add(number))
    }

    fn query_entries(&self, reports: &[Report]) -> Vec<Entry> {
        let entry = |report: &Report| {
            let query = self.queries.get(&report.id)?;
            let facts = vec![
                text(&report.id),
                self.number(query.facts.qid),
                text(report.query_type),
                text(report.status.name),
                report.status.reason.as_ref().map_or(Value::Null, text),
                report.sink.as_ref().map_or(Value::Null, text),
                text(&query.facts.statement),
            ];
            let mut figures = vec![report.lag.map_or(Value::Null, count)];
            figures.extend([report.rows_in, report.rows_out, report.rows_rejected].map(count));
            Some(Entry { facts, figures, is_watched: !query.is_watcher })
        };
        reports.iter().filter_map(entry).collect()
    }

    fn operator_entries(&self, reports: &[Report]) -> Vec<Entry> {
        let reports: HashMap<_, _> = reports.iter().map(|report| (&report.id, report)).collect();
        let sinks = self.operators.values().filter(|operator| operator.facts.opkind == SINK);
        let sinks: HashMap<_, _> =
            sinks.filter_map(|sink| Some((sink.readers.keys().next()?, sink.facts.opid))).collect();
        let entry = |operator: &Operator| {
            let (own, reader) = (&operator.facts, operator.readers.keys().next());
            let sink = reader.and_then(|id| sinks.get(id)).filter(|_| own.opkind == CLIENT);
            let inputs = operator.inputs.iter().chain(sink).map(|&opid| self.number(opid));
            // A query without a dataflow puts its source's rows straight into its client's queue.
            let reads_source = own.opkind == SCAN || (own.opkind == CLIENT && sink.is_none());
            let facts = vec![
                self.number(own.opid),
                text(own.opkind),
                text(&own.opdesc),
                own.step.as_ref().map_or(Value::Null, |step| text(&step.name)),
                Value::Integer(operator.readers.len() as i32),
                Value::Array(operator.readers.keys().map(text).collect()),
                Value::Array(inputs.collect()),
                own.sources.first().filter(|_| reads_source).map_or(Value::Null, text),
            ];
            let reading = operator.completed(reader.and_then(|id| reports.get(id)).copied());
            let Reading { rows_in, rows_out, busy, state_rows, state_bytes } = reading;
            let mut figures = Vec::from([rows_in, rows_out, state_rows, state_bytes].map(count));
            figures.push(Value::Double(busy.as_micros() as f64 / 1000.0));
            Entry { facts, figures, is_watched: self.is_watched(operator) }
        };
        self.operators.values().map(entry).collect()
    }
}

impl Operator {
    /// Its reading, with what only its query knows: the rows that have left the dataflow.
    pub(super) fn completed(&self, query: Option<&Report>) -> Reading {
        let reading = self.reading();
        match (self.facts.opkind, query) {
            (SINK, Some(query)) => Reading { rows_out: query.rows_out, ..reading },
            (CLIENT, Some(&Report { rows_out: rows_in, waiting: state_rows, .. })) => {
                let rows_out = rows_in.saturating_sub(state_rows);
                Reading { rows_in, rows_out, state_rows, ..reading }
            }
            _ => reading,
        }
    }
}
