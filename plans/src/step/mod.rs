//! The steps of a query: what each one emits, and what state it holds.
//!
//! Rows move between steps in one of three [shapes](Shape). A *null-valued* row is a record
//! without a value: only its key columns mean anything. A *change* to a table is the retraction of
//! the old row, if there was one, followed by the new row or a null-valued one.

mod aggregate;
mod join;
mod output;

pub use aggregate::*;
pub use join::*;
pub use output::*;
use serde::{Deserialize, Serialize};

use crate::{Column, Expr, SourceKind, SqlType, TimestampColumn, is_default};

/// One operator of a query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// Its role in the query, and unique there. With the query id, it names the step's state, so
    /// it must not change when an unrelated step comes or goes.
    pub name: String,
    /// The earlier steps that it reads. A join's left side comes first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: Vec<String>,
    /// What it does.
    pub op: Op,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs, reason = "a variant with its own type is described there")]
pub enum Op {
    Scan(Scan),
    Values(Values),
    /// Keeps the rows for which the expression is true, and drops null-valued ones. A table's row
    /// that stops passing is therefore deleted.
    Filter(Expr),
    Project(Project),
    /// Emits a row for each result of the table functions, zipped and padded with NULL, with the
    /// results as extra columns. Drops null-valued rows.
    Explode(Vec<TableCall>),
    /// Replaces each row's timestamp with the time in a column.
    Stamp(TimestampColumn),
    /// Rejects as late the rows whose timestamp is more than `grace_ms` behind stream time, which
    /// lets later steps expire their state.
    DropLate {
        grace_ms: i64,
    },
    /// Emits the rows of all its inputs, which have the same columns.
    Union,
    Expire(Expire),
    Upsert(Upsert),
    Arrange(Arrange),
    LookupJoin(LookupJoin),
    WindowJoin(WindowJoin),
    Join(Join),
    Aggregate(Aggregate),
    Running(Running),
    TopN(TopN),
    /// Emits a row when its first copy arrives, and retracts it when its last copy leaves. Holds
    /// each distinct row with a count.
    Distinct,
    /// Adds a STRING `column` that tells rows apart: a hash of the row and the number of the
    /// copy. Holds a count for each distinct row.
    Identify {
        column: String,
    },
    /// Nets the changes that one input record causes, and pairs what is left by `key`, which must
    /// identify a row. A sink then sees no passing state and no unchanged row.
    Consolidate {
        key: Vec<String>,
    },
    Recurse(Recurse),
}

/// Reads a stream, or a table's upserts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Scan {
    /// The stream or table.
    pub source: String,
    /// Which of the two it is.
    pub kind: SourceKind,
    /// The columns in use: any of the source's [read columns](crate::Source::read_columns), and
    /// ROWTIME. Decoders build no others.
    pub columns: Vec<Column>,
    /// Rejects the records that have no key, as ksqlDB does for a table.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reject_null_keys: bool,
}

/// Emits constant rows as a stream, before any input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Values {
    /// The columns, which may be none.
    pub columns: Vec<Column>,
    /// One constant expression for each row and column.
    pub rows: Vec<Vec<Expr>>,
}

/// Computes new columns from each row. An expression that fails gives NULL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Project {
    /// The whole output.
    pub columns: Vec<Projection>,
    /// The rows get a new key, so one whose record had a null key no longer has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rekey: bool,
}

/// One output column of a [`Project`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Projection {
    /// Its name.
    pub name: String,
    /// Its value. For a null-valued row, anything but a bare column is NULL unless `from_key`.
    pub expr: Expr,
    /// The expression reads only key columns, so it is computed for null-valued rows too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_key: bool,
}

/// A call of a table function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct TableCall {
    /// The column of its results.
    pub name: String,
    /// The function's declared name.
    pub function: String,
    /// Its arguments.
    pub args: Vec<Expr>,
    /// The type of one result.
    #[serde(rename = "type")]
    pub ty: SqlType,
}

/// Passes on a stream or a table's upserts, and adds a null-valued row for each key that has had
/// no row for `ttl_ms` of stream time. The upsert, aggregate or top-N step that reads it then
/// deletes that key's row, group or partition. Holds a deadline for each key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Expire {
    /// The key of the step that reads it.
    pub key: Vec<String>,
    /// The time to live.
    pub ttl_ms: i64,
}

/// WITH RECURSIVE: the least set of rows that holds the first input and all that `body` derives
/// from it. Holds the rows of every round, so that a deletion can withdraw what followed from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Recurse {
    /// UNION, as opposed to UNION ALL.
    pub distinct: bool,
    /// The query stops with an error if rows still change after this many rounds.
    pub max_rounds: u32,
    /// The recursive term; its last step has the first input's columns. These steps read one
    /// another, the enclosing step's inputs, and the rows so far by the enclosing step's own
    /// name. They are filters, projections, unions, distincts, arrangements and joins.
    pub body: Vec<Step>,
}
