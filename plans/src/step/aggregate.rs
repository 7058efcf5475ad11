//! The steps that summarise or rank groups of rows.

use serde::{Deserialize, Serialize};

use crate::{Expiry, Expr, SqlType, is_default};

/// The most hopping windows that one record may fall in.
pub const MAX_WINDOWS_PER_RECORD: i64 = 100_000;

/// Keeps one row for each group and window, and emits a change for each change of its input.
/// Its columns are `group`, then WINDOWSTART and WINDOWEND if there is a window, then
/// `aggregates`. Holds the accumulators of each group, until its window closes.
///
/// With neither group columns nor a window, the single row is there from the start and stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Aggregate {
    /// The input columns to group by.
    pub group: Vec<String>,
    /// Only for a stream.
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: Option<Window>,
    /// The results.
    pub aggregates: Vec<AggregateCall>,
    /// Rejects the rows with a NULL in `group`, as ksqlDB does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reject_null_groups: bool,
    /// A group that loses its last row stays, as in ksqlDB.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_empty_groups: bool,
}

/// A call of an aggregate function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct AggregateCall {
    /// The column of its result.
    pub name: String,
    /// The function's declared name.
    pub function: String,
    /// What it reads from each row, then its literal parameters. `COUNT(*)` has none.
    pub args: Vec<Expr>,
    /// The type of its result.
    #[serde(rename = "type")]
    pub ty: SqlType,
    /// Equal arguments count once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub distinct: bool,
    /// Only rows for which this is true count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub filter: Option<Expr>,
    /// The result is NULL while no argument but NULL has counted, as for SUM in standard SQL.
    #[serde(default, skip_serializing_if = "is_default")]
    pub null_if_empty: bool,
    /// The most elements that a collecting function keeps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: Option<u32>,
}

/// How an aggregate divides time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// The windows' extent.
    pub bounds: WindowBounds,
    /// How long past its end a window takes rows, in stream time.
    pub grace_ms: i64,
    /// How long past its start a window stays readable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retention_ms: Option<i64>,
    /// Emits each window once, when it closes, which makes the output a stream.
    #[serde(default, skip_serializing_if = "is_default")]
    pub emit_final: bool,
}

/// The extent of windows, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum WindowBounds {
    /// `[start, start + size)` for each multiple of the size from 0.
    Tumbling { size_ms: i64 },
    /// `[start, start + size)` for each multiple of the advance from 0.
    Hopping { size_ms: i64, advance_ms: i64 },
    /// `[first, last]` of rows that are at most the gap apart.
    Session { gap_ms: i64 },
}

/// Adds to each row of a stream the aggregates of its partition so far, in arrival order. LAG is
/// one of them. Holds the accumulators of each partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Running {
    /// Empty when all rows form one partition.
    pub partition: Vec<String>,
    /// The extra columns.
    pub aggregates: Vec<AggregateCall>,
}

/// Keeps the leading rows of each partition, with the input's columns and then `rank_column`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct TopN {
    /// Empty when all rows compete in one partition.
    pub partition: Vec<String>,
    /// What makes a row lead.
    pub order: Vec<SortKey>,
    /// How rows are numbered.
    pub ranking: Ranking,
    /// The order of rows that `order` leaves equal.
    pub ties: Ties,
    /// Rows numbered up to this are left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offset: u64,
    /// The greatest number that is kept. Without it, one change may renumber a whole partition.
    pub limit: Option<u64>,
    /// A BIGINT column for the number, if it is wanted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rank_column: Option<String>,
    /// Holds only the leading rows, which is enough for a stream. Otherwise it holds every row,
    /// because retracting a leader promotes one that was never emitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leaders_only: bool,
    /// When a partition may be forgotten. The column is one of `partition`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expiry: Option<Expiry>,
}

/// One column of an ORDER BY.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct SortKey {
    /// The column.
    pub column: String,
    /// Greatest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub descending: bool,
    /// NULL comes before all values, whatever the direction.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nulls_first: bool,
}

/// SQL's three ways to number ordered rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Ranking {
    /// 1, 2, 3, 4.
    RowNumber,
    /// 1, 2, 2, 4.
    Rank,
    /// 1, 2, 2, 3.
    DenseRank,
}

/// The order of rows that sort equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Ties {
    /// By their contents, so that arrival order cannot change the answer.
    Row,
    /// The earlier arrival leads. Only for a stream.
    Earlier,
    /// The later arrival leads. Only for a stream.
    Later,
}
