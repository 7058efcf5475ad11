//! Arrangements, and the joins that read them.
//!
//! When one record reaches both sides of a join, the right side takes it first.

use serde::{Deserialize, Serialize};

use crate::is_default;

/// Turns a table's upserts into changes. Holds the latest row of each key, as an arrangement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Upsert {
    /// The table's key, with its window bounds if it has them.
    pub key: Vec<String>,
}

/// Passes rows on, and holds them indexed by `key` for joins to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Arrange {
    /// The join key. With no columns, every row matches every row of the other side.
    pub key: Vec<String>,
    /// A NULL in the key equals NULL. Otherwise such a row matches nothing and is not held.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nulls_match: bool,
    /// When a [`Join`] may forget a row. Its stream time is the lesser of its two sides'.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expiry: Option<Expiry>,
}

/// A promise that a row can affect no result once stream time has passed `column + after_ms`.
/// Forgetting it then frees memory and retracts nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Expiry {
    /// A BIGINT or TIMESTAMP column. A row in which it is NULL is kept.
    pub column: String,
    /// How long after that time the row still matters.
    pub after_ms: i64,
}

/// Joins each row of a stream to the rows that the right side, an arrangement, holds when it
/// arrives. Emits a stream with the left row's timestamp, and holds nothing itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct LookupJoin {
    /// Inner, left, semi or anti.
    pub kind: JoinKind,
    /// The stream's columns that must equal the arrangement's key.
    pub key: Vec<String>,
    /// The output.
    pub columns: Vec<JoinColumn>,
}

/// Joins two arranged streams where their timestamps are close, and emits a stream with the
/// greater timestamp. A side forgets rows older than its newest by more than
/// `before_ms + after_ms + grace_ms`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct WindowJoin {
    /// Inner, left, right or full.
    pub kind: JoinKind,
    /// How much earlier than the left row a right row may be.
    pub before_ms: i64,
    /// How much later it may be.
    pub after_ms: i64,
    /// How long to wait for rows that are out of order.
    pub grace_ms: i64,
    /// An outer join pads an unmatched row at once, as ksqlDB does without GRACE PERIOD, and not
    /// when its window and the grace have passed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pad_at_once: bool,
    /// The output.
    pub columns: Vec<JoinColumn>,
}

/// Keeps the join of two arrangements up to date: a change on either side changes the joined
/// rows. An inner join of two streams emits a stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// Any kind.
    pub kind: JoinKind,
    /// The timestamp of a joined row.
    pub timestamp: JoinTimestamp,
    /// For ksqlDB's foreign-key join, the left table's key. A right change rewrites its
    /// dependents in that key's order, and a left deletion always writes a tombstone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_primary_key: Option<Vec<String>>,
    /// The output.
    pub columns: Vec<JoinColumn>,
}

/// Which rows a join emits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum JoinKind {
    /// Matching pairs.
    Inner,
    /// Those, and unmatched left rows padded with NULL.
    Left,
    /// Those, and unmatched right rows padded with NULL.
    Right,
    /// Those, and the unmatched rows of both sides.
    Full,
    /// Each left row that has a match, once.
    Semi,
    /// Each left row that has none.
    Anti,
}

/// Where a joined row gets its timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum JoinTimestamp {
    /// The greater of the two rows'. Only for sides that are streams or have no equal rows.
    Greater,
    /// That of the change that caused it.
    Change,
}

/// One output column of a join. With both sides named, it is the left row's value, or the right
/// row's when there is no left row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct JoinColumn {
    /// Its name.
    pub name: String,
    /// The left column that it comes from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left: Option<String>,
    /// The right column that it comes from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub right: Option<String>,
}
