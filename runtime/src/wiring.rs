//! How a running query is connected to the world: where its rows and its troubles go.

use millrace_columns::Batch;

use crate::Epoch;

/// How much of a table's changelog is written. All three end in the same table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Emit {
    /// One update for each input.
    EveryChange,
    /// At most one update for each key and epoch.
    #[default]
    Batched,
    /// The rows that are left when the input ends, in order.
    Final,
}

/// One worker's connections for one query. All but the callbacks must be the same on every worker.
pub struct Wiring {
    /// What `output` gets of a table.
    pub emit: Emit,
    /// The end of the input closes all windows.
    pub end_closes_windows: bool,
    /// The query goes on from saved state, so it does not emit its constant rows again.
    pub resumed: bool,
    /// Gets the sink's records, as `emit` says. A query without a sink gives it only progress.
    pub output: Option<Box<dyn Outlet>>,
    /// Gets every change, for the queries that read the sink.
    pub readers: Option<Box<dyn Outlet>>,
    /// Hears of rejected records and of failure.
    pub monitor: Box<dyn Monitor>,
}

/// Takes one worker's share of a query's results.
pub trait Outlet {
    /// The new and null-valued rows of one epoch, in order, in the sink's record columns.
    fn rows(&mut self, batch: Batch);

    /// No more rows will come for epochs before `frontier`, or at all if it is `None`.
    fn progress(&mut self, frontier: Option<Epoch>);
}

/// Hears of a query's troubles on one worker, before its outlets' progress passes their epoch.
pub trait Monitor {
    /// Some rows were dropped, or got a NULL in place of a value.
    fn rejected(&mut self, rejects: Vec<Reject>);

    /// The query cannot go on, and its results from this epoch on are incomplete.
    fn failed(&mut self, message: String);
}

/// A row that a step could not take in full.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reject {
    /// The position of the input record behind the row.
    pub position: u64,
    /// The name of the step.
    pub step: String,
    /// The kind of trouble.
    pub cause: RejectCause,
    /// The details.
    pub message: String,
}

/// Why a step rejects a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RejectCause {
    /// Its window had closed.
    Late,
    /// Its table, group or join key is NULL.
    NullKey,
    /// An expression failed.
    Expression,
    /// Its timestamp column holds no valid time.
    Timestamp,
}
