//! The operations of a logical plan. Those that have a step of the same meaning reuse its type,
//! with ids in place of column names.

use millrace_plans::{
    Aggregate, AggregateCall, Column, Expiry, Expr, JoinKind, Projection, Running, Source,
    TableCall, TopN,
};

use super::{Facts, Id, Node};

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Scan(Box<Scan>),
    /// One row with no columns, which is what a SELECT without FROM reads.
    Unit,
    Shared(Shared),
    /// Keeps the rows for which every term is true.
    Filter(Vec<Expr>),
    /// Adds columns to the input's.
    Compute(Vec<Projection>),
    Explode(Vec<TableCall>),
    DropLate {
        grace_ms: i64,
    },
    Union(Union),
    Join(Join),
    /// Evaluates the second input, which may be correlated, for each row of the first.
    Subquery(Subquery),
    /// `bounds` are the window's start and end, or empty.
    Aggregate {
        aggregate: Aggregate,
        bounds: Vec<Id>,
    },
    Running(Running),
    TopN(TopN),
    /// The distinct values of these columns, and no other columns.
    Distinct(Vec<Id>),
    /// Its inputs are the base and the recursive term, which `union` pairs with its columns.
    Recurse {
        union: Union,
        distinct: bool,
        max_rounds: u32,
    },
    /// The rows so far of the enclosing [`Operation::Recurse`] whose first column is `of`.
    RowsSoFar {
        of: Id,
        columns: Vec<Id>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Scan {
    pub source: Source,
    /// Each column's id, and the source's column.
    pub columns: Vec<(Id, Column)>,
    pub reject_null_keys: bool,
    /// A table is read as changes, with the old rows, and not as upserts.
    pub needs_old_rows: bool,
}

/// Reads a node that is computed once for all its readers.
#[derive(Clone, Debug)]
pub(crate) struct Shared {
    /// Its place among the [`super::Definitions`].
    pub index: usize,
    /// Each column's id here, and in the shared node.
    pub columns: Vec<(Id, Id)>,
    /// Those of the shared node, in its own ids.
    pub facts: Facts,
}

#[derive(Clone, Debug)]
pub(crate) struct Union {
    pub columns: Vec<Id>,
    /// For each input, the columns that supply `columns`.
    pub branches: Vec<Vec<Id>>,
    /// Keys that are known to hold across the inputs.
    pub keys: Vec<Vec<Id>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Join {
    pub kind: JoinKind,
    pub method: Method,
    /// Pairs of a left and a right column that must be equal.
    pub keys: Vec<(Id, Id)>,
    /// NULL equals NULL in `keys`.
    pub nulls_match: bool,
    /// What else must be true of a pair of rows. The optimiser leaves none.
    pub conditions: Vec<Expr>,
    /// Extra columns that have the left row's value, or the right row's if there is no left row.
    pub merged: Vec<Merged>,
    /// When the left and the right side's rows may be forgotten.
    pub expiry: [Option<Expiry>; 2],
}

#[derive(Clone, Debug)]
pub(crate) struct Merged {
    pub id: Id,
    pub left: Id,
    pub right: Id,
}

/// How a join treats time, which decides its step and what may be moved past it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Method {
    /// Each row of a stream meets a table as it stands on the row's arrival.
    Lookup,
    /// Two streams, WITHIN a time of each other.
    Window { before_ms: i64, after_ms: i64, grace_ms: i64, pad_at_once: bool },
    /// ksqlDB's join of two tables, with the left table's key if it is on a foreign key.
    Tables { left_primary_key: Option<Vec<Id>> },
    /// SQL's join, whose result depends only on what the sides hold.
    Maintained(Lateness),
}

/// How late a row may be at a join that has a range condition on event time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lateness {
    /// No row is too late, so nothing expires by range.
    Any,
    /// No GRACE PERIOD was given.
    Implicit,
    GraceMs(i64),
}

/// What a subquery does to the row that it is evaluated for.
#[derive(Clone, Debug)]
pub(crate) enum Subquery {
    /// Keeps it if there are rows.
    Exists,
    /// Keeps it if there are none.
    NotExists,
    /// Adds this column of the subquery's one row, or NULL if there is none.
    Value { column: Id, may_have_several_rows: bool },
}

/// The grace that ksqlDB assumes, less the window's size, where none is given.
pub(crate) const IMPLICIT_GRACE_MS: i64 = 24 * 60 * 60 * 1000;

impl Join {
    pub(crate) fn new(kind: JoinKind, method: Method) -> Self {
        Self {
            kind,
            method,
            keys: Vec::new(),
            nulls_match: false,
            conditions: Vec::new(),
            merged: Vec::new(),
            expiry: [None, None],
        }
    }

    /// The key columns of the left side and of the right.
    pub(crate) fn key_columns(&self) -> [Vec<Id>; 2] {
        let (left, right) = self.keys.iter().cloned().unzip();
        [left, right]
    }

    /// Whether the left and the right side's unmatched rows reach the result.
    pub(crate) fn keeps_unmatched(&self) -> [bool; 2] {
        use JoinKind::*;
        [matches!(self.kind, Left | Full | Anti), matches!(self.kind, Right | Full)]
    }

    /// True if the result is a subset of the left rows.
    pub(crate) fn only_filters(&self) -> bool {
        matches!(self.kind, JoinKind::Semi | JoinKind::Anti)
    }
}

/// Lists the expressions of `$operation`, by shared or by mutable reference.
macro_rules! exprs {
    ($operation:expr, $iter:ident) => {
        match $operation {
            Operation::Filter(terms) | Operation::Join(Join { conditions: terms, .. }) => {
                terms.$iter().collect()
            }
            Operation::Compute(columns) => {
                columns.$iter().map(|Projection { expr, .. }| expr).collect()
            }
            Operation::Explode(calls) => calls.$iter().flat_map(|call| call.args.$iter()).collect(),
            Operation::Aggregate { aggregate: Aggregate { aggregates, .. }, .. }
            | Operation::Running(Running { aggregates, .. }) => aggregates
                .$iter()
                .flat_map(|AggregateCall { args, filter, .. }| args.$iter().chain(filter))
                .collect(),
            _ => Vec::new(),
        }
    };
}

impl Operation {
    /// The expressions that it evaluates.
    pub(crate) fn exprs(&self) -> Vec<&Expr> {
        exprs!(self, iter)
    }

    /// Like [`Self::exprs`], for rewriting.
    pub(crate) fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        exprs!(self, iter_mut)
    }

    /// The columns that it reads, as opposed to passing them on.
    pub(crate) fn reads(&self) -> Vec<Id> {
        let mut reads = match self {
            Self::Union(union) | Self::Recurse { union, .. } => union.branches.concat(),
            Self::Join(join) => {
                let mut reads = join.key_columns().concat();
                reads.extend(join.merged.iter().flat_map(|m| [m.left.clone(), m.right.clone()]));
                reads.extend(join.expiry.iter().flatten().map(|expiry| expiry.column.clone()));
                if let Method::Tables { left_primary_key: Some(key) } = &join.method {
                    reads.extend_from_slice(key);
                }
                reads
            }
            Self::Aggregate { aggregate, .. } => aggregate.group.clone(),
            Self::Running(running) => running.partition.clone(),
            Self::TopN(top) => {
                let order = top.order.iter().map(|key| &key.column);
                top.partition.iter().chain(order).cloned().collect()
            }
            Self::Distinct(columns) => columns.clone(),
            _ => Vec::new(),
        };
        reads.extend(self.exprs().into_iter().flat_map(Expr::columns).map(str::to_owned));
        reads
    }

    /// The columns that it yields.
    pub(super) fn columns(&self, inputs: &[Node]) -> Vec<Id> {
        let extended = |extra: Vec<Id>| [inputs[0].columns.clone(), extra].concat();
        let results = |calls: &[AggregateCall]| calls.iter().map(|c| c.name.clone()).collect();
        match self {
            Self::Scan(scan) => scan.columns.iter().map(|(id, _)| id.clone()).collect(),
            Self::Unit => Vec::new(),
            Self::Shared(shared) => shared.columns.iter().map(|(id, _)| id.clone()).collect(),
            Self::Filter(_)
            | Self::DropLate { .. }
            | Self::Subquery(Subquery::Exists | Subquery::NotExists) => extended(Vec::new()),
            Self::Subquery(Subquery::Value { column, .. }) => extended(vec![column.clone()]),
            Self::Compute(columns) => extended(columns.iter().map(|c| c.name.clone()).collect()),
            Self::Explode(calls) => extended(calls.iter().map(|c| c.name.clone()).collect()),
            Self::Join(join) if join.only_filters() => extended(Vec::new()),
            Self::Join(join) => {
                let merged = join.merged.iter().map(|merged| &merged.id);
                extended(inputs[1].columns.iter().chain(merged).cloned().collect())
            }
            Self::Aggregate { aggregate, bounds } => {
                [aggregate.group.clone(), bounds.clone(), results(&aggregate.aggregates)].concat()
            }
            Self::Running(running) => extended(results(&running.aggregates)),
            Self::TopN(top) => extended(top.rank_column.iter().cloned().collect()),
            Self::Union(Union { columns, .. })
            | Self::Recurse { union: Union { columns, .. }, .. }
            | Self::Distinct(columns)
            | Self::RowsSoFar { columns, .. } => columns.clone(),
        }
    }
}

/// An aggregate with no window and standard SQL's groups.
pub(crate) fn plain_aggregate(group: Vec<Id>, aggregates: Vec<AggregateCall>) -> Operation {
    let aggregate = Aggregate {
        group,
        window: None,
        aggregates,
        reject_null_groups: false,
        keep_empty_groups: false,
    };
    Operation::Aggregate { aggregate, bounds: Vec::new() }
}
