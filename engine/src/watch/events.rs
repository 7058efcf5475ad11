//! Events, and the rows that readers get for them, laid out as [`Tcq`] says.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Int32Array, Int64Array};
use millrace_columns::{Batch, Flags, Value};
use millrace_plans::{SourceKind, Tcq};

use super::QueryFacts;
use super::operators::OperatorFacts;

#[derive(Clone)]
pub(super) struct Event {
    pub time: i64,
    pub what: Happening,
}

#[derive(Clone)]
pub(super) enum Happening {
    Query { qrynum: i32, kind: char, query: Arc<QueryFacts> },
    Operator { opnum: i32, kind: char, numqrs: usize, qid: i32, operator: Arc<OperatorFacts> },
    Queue { opid: i32, is_input: bool, kind: QueueEvent, records: u64 },
}

/// What happens at a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum QueueEvent {
    Enqueue,
    /// There was no room.
    Refusal,
    Dequeue,
    /// There was nothing to dequeue.
    Nothing,
}

/// A row of a stream, or a change to a table.
pub(crate) struct Row {
    pub source: Tcq,
    pub time: i64,
    /// One for each of the source's columns.
    pub values: Vec<Value>,
    pub is_deletion: bool,
    /// Counts the rows that its reader has had.
    pub offset: i64,
}

impl Event {
    pub(super) fn stream(&self) -> Tcq {
        match self.what {
            Happening::Query { .. } => Tcq::Queries,
            Happening::Operator { .. } => Tcq::Operators,
            Happening::Queue { .. } => Tcq::Queues,
        }
    }

    /// Orders the events of one stream.
    pub(super) fn number(&self) -> i32 {
        match self.what {
            Happening::Query { qrynum: number, .. } | Happening::Operator { opnum: number, .. } => {
                number
            }
            Happening::Queue { .. } => 0,
        }
    }

    pub(super) fn row(&self, base: i32) -> Row {
        let time = Value::Timestamp(self.time);
        let number = |number: i32| Value::Integer(base.wrapping_add(number));
        let values = match &self.what {
            Happening::Query { qrynum, kind, query } => vec![
                time,
                number(*qrynum),
                number(query.qid),
                text(*kind),
                text(&query.statement),
                text(&query.id),
            ],
            Happening::Operator { opnum, kind, numqrs, qid, operator } => vec![
                time,
                number(*opnum),
                number(operator.opid),
                Value::Integer(*numqrs as i32),
                text(*kind),
                number(*qid),
                text(operator.exact_text()),
                text(operator.opkind),
                text(&operator.opdesc),
            ],
            Happening::Queue { opid, is_input, kind, records } => {
                let kind = match kind {
                    QueueEvent::Enqueue => 'E',
                    QueueEvent::Refusal => 'F',
                    QueueEvent::Dequeue => 'D',
                    QueueEvent::Nothing => 'N',
                };
                let side = if *is_input { 'I' } else { 'O' };
                vec![time, number(*opid), text(side), text(kind), count(*records)]
            }
        };
        Row { source: self.stream(), time: self.time, values, is_deletion: false, offset: 0 }
    }
}

/// A batch in the read columns of each source that has any of `rows`. They keep their order, at
/// the positions from `first` on.
pub(crate) fn batches(rows: &[Row], first: u64) -> impl Iterator<Item = (Tcq, Batch)> {
    let mut by_source = BTreeMap::<Tcq, (Vec<u64>, Vec<&Row>)>::new();
    for (position, row) in (first..).zip(rows) {
        let (positions, rows) = by_source.entry(row.source).or_default();
        positions.push(position);
        rows.push(row);
    }
    by_source.into_iter().map(|(tcq, (positions, rows))| {
        let declared = tcq.source().columns.iter().enumerate();
        let mut columns: Vec<_> = declared
            .map(|(at, column)| Value::column(&column.ty, rows.iter().map(|row| &row.values[at])))
            .collect();
        columns.push(Arc::new(Int32Array::from_value(0, rows.len())));
        columns.push(Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.offset))));
        let flags = Flags::column(rows.iter().map(|row| match tcq.source().kind {
            SourceKind::Stream => Flags::NULL_KEY,
            SourceKind::Table if row.is_deletion => Flags::NULL_VALUE,
            SourceKind::Table => Flags::NONE,
        }));
        let times: Vec<_> = rows.iter().map(|row| row.time).collect();
        (tcq, Batch { flags, positions: positions.into(), ..Batch::new(columns, times) })
    })
}

pub(super) fn text(text: impl Into<String>) -> Value {
    Value::String(text.into())
}

pub(super) fn count(count: u64) -> Value {
    Value::Bigint(count as i64)
}
