//! Plans, and the application that a directory of them describes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Expr, NamedExpr, SortKey, Source, Step, is_default};

/// The version of the plan format that this build writes.
pub const FORMAT_VERSION: u32 = 1;

/// The desired end state of a script: what exists once DROP, ALTER and OR REPLACE have folded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Application {
    /// One plan for each stream, table and INSERT query. Their order has no effect on results.
    pub plans: Vec<Plan>,
    /// The rows of INSERT … VALUES, in the script's order. They come before all other input.
    pub rows: Vec<InsertedRow>,
}

/// What one statement compiles to: a source to create, a query to run, or both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The statement, printed canonically, one line an item. It is for people only.
    pub statement: Vec<String>,
    /// The catalog command: the stream or table to create.
    #[serde(default, skip_serializing_if = "is_default")]
    pub create: Option<Source>,
    /// The query to keep running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub query: Option<Query>,
}

/// A continuous query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// Its name in the registry.
    pub id: String,
    /// The statement that it came from.
    pub kind: QueryKind,
    /// The source that it writes. The last step has that source's
    /// [record columns](Source::record_columns).
    #[serde(default, skip_serializing_if = "is_default")]
    pub sink: Option<String>,
    /// The properties in force that bear on running it. Those that bear on its results are
    /// written into the steps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: BTreeMap<String, String>,
    /// Each step comes after its inputs, and the last one is the result.
    pub steps: Vec<Step>,
}

/// The statements that start a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum QueryKind {
    /// CREATE SOURCE TABLE, which keeps the table's rows and has no sink.
    CreateSource,
    /// CREATE … AS SELECT.
    CreateAs,
    /// INSERT INTO … SELECT.
    Insert,
    /// A bare SELECT, which no plan directory holds.
    Select,
}

/// One row of INSERT … VALUES.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InsertedRow {
    /// The stream or table that gets it.
    pub source: String,
    /// Constant expressions of the columns' types. Columns that are not named are NULL.
    pub values: Vec<NamedExpr>,
    /// ROWTIME, a constant BIGINT, if the statement gives it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timestamp: Option<Expr>,
}

/// A bare SELECT: a query whose rows go to the user.
#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    /// Its SQL, printed canonically.
    pub statement: String,
    /// The query. Its sink is `result`.
    pub query: Query,
    /// Describes the rows as if they went to a stream or table.
    pub result: Source,
    /// The columns of `result` that the user selected, in order. The rest are its key.
    pub shown: Vec<String>,
    /// The order of its final rows, over the columns of `result`. Empty if it asks for none.
    pub order: Vec<SortKey>,
    /// The number of rows after which it ends.
    pub limit: Option<u64>,
    /// It has no EMIT clause, so it asks for a table's rows rather than for its changes.
    pub is_pull: bool,
}

impl Application {
    /// The streams and tables.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.plans.iter().filter_map(|plan| plan.create.as_ref())
    }

    /// The stream or table called `name`.
    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources().find(|source| source.name == name)
    }

    /// The queries.
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.plans.iter().filter_map(|plan| plan.query.as_ref())
    }
}

impl Query {
    /// The steps that read a source.
    pub fn scans(&self) -> impl Iterator<Item = &crate::Scan> {
        self.steps.iter().filter_map(|step| match &step.op {
            crate::Op::Scan(scan) => Some(scan),
            _ => None,
        })
    }
}
