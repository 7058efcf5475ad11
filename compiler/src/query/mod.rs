//! Plans a SELECT: syntax tree, then bound logical plan, then optimiser, then steps.

use millrace_plans::{KeyWindow, SourceColumn, SourceKind, Step};

/// What takes the rows of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// CREATE STREAM … AS, INSERT INTO (a stream), or CREATE TABLE … AS.
    Sink(SourceKind),
    /// A bare SELECT, which need not select its key.
    User,
}

/// A query's steps, and what they produce.
#[derive(Clone, Debug)]
pub(crate) struct PlannedQuery {
    /// The last one has `columns`, then WINDOWSTART and WINDOWEND if there is a `window`.
    pub steps: Vec<Step>,
    /// The kind of the result, which is that of a [`Target::Sink`].
    pub kind: SourceKind,
    /// The result's columns, keys first.
    pub columns: Vec<SourceColumn>,
    /// The window that the result's keys carry.
    pub window: Option<KeyWindow>,
    /// The source whose formats and partition count a sink inherits, if the query reads any.
    pub leftmost_source: Option<String>,
    /// The query is beyond ksqlDB's dialect, so its key was inferred and may need a key format
    /// other than the inherited one.
    pub key_is_inferred: bool,
    /// For [`Target::User`], the columns that were selected, in order.
    pub shown: Vec<String>,
    /// For [`Target::User`], a LIMIT without ORDER BY.
    pub limit: Option<u64>,
    /// What the user should know, though the query is valid.
    pub warnings: Vec<crate::diagnostic::Diagnostic>,
}
