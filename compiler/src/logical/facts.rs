//! What is known about a node's rows, derived from its operation and its inputs' facts.
//!
//! Facts may be incomplete but never wrong: a missing one costs state or a made-up key.

use millrace_plans::{
    Aggregate, JoinKind, ROWTIME, Ranking, SourceKind, SqlType, TopN, Window, WindowBounds,
};

use super::{Id, Join, Method, Node, Operation, Scan, Shared, Subquery};

/// Joins multiply their sides' keys, so the list is cut off.
const MAX_KEYS: usize = 32;

#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    /// No row is ever retracted.
    pub append_only: bool,
    /// The rows come from a stream or table, and not from constants alone.
    pub reads_source: bool,
    /// The rows depend on the rows so far of a recursion that they are part of.
    pub is_recursive: bool,
    /// Sets of columns that no two rows agree on, best first. An empty one means at most one row.
    pub keys: Vec<Vec<Id>>,
    /// The columns that hold the row's timestamp.
    pub event_times: Vec<Id>,
    /// Window bounds, each with how long after it, in stream time, its rows can still change.
    pub closing: Vec<(Id, i64)>,
}

impl Facts {
    pub(super) fn of(operation: &Operation, inputs: &[Node]) -> Self {
        let input = || inputs[0].facts.clone();
        let append_only = inputs.iter().all(|input| input.facts.append_only);
        let only_keys = |append_only, keys| Self { append_only, keys, ..Self::default() };
        let mut facts = match operation {
            Operation::Scan(scan) => Self::of_scan(scan),
            Operation::Unit => only_keys(true, vec![Vec::new()]),
            Operation::Shared(shared) => Self::of_shared(shared),
            Operation::Filter(_)
            | Operation::Compute(_)
            | Operation::DropLate { .. }
            | Operation::Running(_) => input(),
            Operation::Explode(_) => Self { keys: Vec::new(), ..input() },
            Operation::Union(union) => only_keys(append_only, union.keys.clone()),
            Operation::Join(join) => Self::of_join(join, &inputs[0].facts, &inputs[1].facts),
            Operation::Subquery(subquery) => {
                only_keys(append_only && matches!(subquery, Subquery::Exists), input().keys)
            }
            Operation::Aggregate { aggregate, bounds } => {
                Self::of_aggregate(aggregate, bounds, &inputs[0].facts)
            }
            Operation::TopN(top) => Self::of_top_n(top, &inputs[0].facts),
            Operation::Distinct(columns) => {
                let mut facts = input().renamed(|id| columns.contains(id).then(|| id.clone()));
                facts.keys.push(columns.clone());
                facts
            }
            Operation::Recurse { union, distinct, .. } => {
                only_keys(false, distinct.then(|| union.columns.clone()).into_iter().collect())
            }
            Operation::RowsSoFar { .. } => Self { is_recursive: true, ..Self::default() },
        };
        facts.reads_source |= matches!(operation, Operation::Scan(_))
            || inputs.iter().any(|input| input.facts.reads_source);
        facts.is_recursive |= !matches!(operation, Operation::Recurse { .. })
            && inputs.iter().any(|input| input.facts.is_recursive);
        facts.keys.truncate(MAX_KEYS);
        facts
    }

    /// True if no two rows agree on all of `columns`.
    pub(crate) fn is_unique(&self, columns: &[Id]) -> bool {
        self.keys.iter().any(|key| key.iter().all(|id| columns.contains(id)))
    }

    /// How long after the time in `column` the rows that have it can still change.
    pub(crate) fn closes_after(&self, column: &str) -> Option<i64> {
        self.closing.iter().find(|(id, _)| id == column).map(|&(_, after_ms)| after_ms)
    }

    /// The facts about the columns that `rename` keeps.
    fn renamed(&self, rename: impl Fn(&Id) -> Option<Id>) -> Self {
        let closing = self.closing.iter().filter_map(|(id, after)| Some((rename(id)?, *after)));
        Self {
            append_only: self.append_only,
            reads_source: self.reads_source,
            is_recursive: self.is_recursive,
            keys: self.keys.iter().filter_map(|key| key.iter().map(&rename).collect()).collect(),
            event_times: self.event_times.iter().filter_map(&rename).collect(),
            closing: closing.collect(),
        }
    }

    fn of_scan(Scan { source, columns, .. }: &Scan) -> Self {
        if source.kind == SourceKind::Table {
            let id = |index: usize| columns[index].0.clone();
            let key = source.key_indexes().into_iter().map(id).collect();
            return Self { keys: vec![key], ..Self::default() };
        }
        let declared = source.timestamp.as_ref().map(|timestamp| timestamp.column.as_str());
        let times = columns.iter().filter(|(_, column)| {
            let is_time = matches!(column.ty, SqlType::Bigint | SqlType::Timestamp);
            is_time && (column.name == ROWTIME || Some(column.name.as_str()) == declared)
        });
        let event_times = times.map(|(id, _)| id.clone()).collect();
        Self { append_only: true, event_times, ..Self::default() }
    }

    fn of_shared(Shared { columns, facts, .. }: &Shared) -> Self {
        facts.renamed(|id| Some(columns.iter().find(|(_, inner)| inner == id)?.0.clone()))
    }

    fn of_join(join: &Join, left: &Self, right: &Self) -> Self {
        let only_grows = matches!(join.kind, JoinKind::Inner | JoinKind::Semi);
        let keys = join_keys(join, left, right);
        match join.method {
            Method::Lookup => Self { keys, ..left.clone() },
            Method::Window { .. } => Self { append_only: true, ..Self::default() },
            Method::Tables { .. } | Method::Maintained(_) => {
                let append_only = only_grows && left.append_only && right.append_only;
                Self { append_only, keys, ..Self::default() }
            }
        }
    }

    fn of_aggregate(aggregate: &Aggregate, bounds: &[Id], input: &Self) -> Self {
        let group = &aggregate.group;
        let Some(Window { bounds: extent, grace_ms, emit_final, .. }) = aggregate.window else {
            let closing = input.closing.iter().filter(|(id, _)| group.contains(id));
            let closing = closing.cloned().collect();
            return Self { keys: vec![group.clone()], closing, ..Self::default() };
        };
        let closing = match extent {
            WindowBounds::Tumbling { size_ms } | WindowBounds::Hopping { size_ms, .. } => {
                bounds.iter().cloned().zip([size_ms.saturating_add(grace_ms), grace_ms]).collect()
            }
            WindowBounds::Session { .. } => Vec::new(),
        };
        // Either bound identifies a window among those of its group.
        let keys = bounds.iter().map(|bound| group.iter().chain([bound]).cloned().collect());
        Self { append_only: emit_final, keys: keys.collect(), closing, ..Self::default() }
    }

    fn of_top_n(top: &TopN, input: &Self) -> Self {
        let mut keys = input.keys.clone();
        if top.ranking == Ranking::RowNumber {
            if top.limit.is_some_and(|limit| limit.saturating_sub(top.offset) <= 1) {
                keys.insert(0, top.partition.clone());
            } else if let Some(rank) = &top.rank_column {
                keys.push(top.partition.iter().chain([rank]).cloned().collect());
            }
        }
        let closing = input.closing.iter().filter(|(id, _)| top.partition.contains(id));
        Self { keys, closing: closing.cloned().collect(), ..Self::default() }
    }
}

fn join_keys(join: &Join, left: &Facts, right: &Facts) -> Vec<Vec<Id>> {
    if join.only_filters() {
        return left.keys.clone();
    }
    // Rows that are padded on opposite sides may agree in every column.
    if join.kind == JoinKind::Full {
        return Vec::new();
    }
    let [left_columns, right_columns] = join.key_columns();
    let [pads_right, pads_left] = join.keeps_unmatched();
    let mut keys = Vec::new();
    if !pads_left && right.is_unique(&right_columns) {
        keys.extend_from_slice(&left.keys);
    }
    if !pads_right && left.is_unique(&left_columns) && join.method != Method::Lookup {
        keys.extend_from_slice(&right.keys);
    }
    for left_key in &left.keys {
        keys.extend(right.keys.iter().map(|right_key| [&left_key[..], right_key].concat()));
    }
    if join.kind == JoinKind::Inner {
        // A key may as well be spelt with the columns that its own are equal to.
        let respelt: Vec<_> = keys
            .iter()
            .flat_map(|key| {
                [
                    respell(key, &right_columns, &left_columns),
                    respell(key, &left_columns, &right_columns),
                ]
            })
            .collect();
        for key in respelt {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
    }
    keys
}

fn respell(key: &[Id], from: &[Id], to: &[Id]) -> Vec<Id> {
    let spell =
        |id: &Id| from.iter().position(|other| other == id).map_or(id, |at| &to[at]).clone();
    super::exprs::distinct(key.iter().map(spell))
}
