//! What each step of a run has done and cost.

use std::time::Duration;

use super::operators::Operator;
use super::{Report, Watch};
use crate::signal::lock;

/// The totals of one operator, on all workers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepSummary {
    /// The ids of the queries that use it, oldest first.
    pub queries: Vec<String>,
    /// Its name in the plan. A sink and a grouped filter have none.
    pub step: Option<String>,
    /// What it does, in words.
    pub description: String,
    /// The rows that it took.
    pub rows_in: u64,
    /// The rows that it gave.
    pub rows_out: u64,
    /// The time spent in it.
    pub busy: Duration,
    /// The most rows, groups or keys that it was seen to hold.
    pub state_rows: u64,
    /// An estimate of the most memory that they took.
    pub state_bytes: u64,
}

impl Watch {
    /// The live operators, each under the oldest of its queries.
    pub(super) fn steps(&self, reports: &[Report]) -> Vec<StepSummary> {
        let state = lock(&self.state);
        let mut operators: Vec<_> = state.operators.values().collect();
        operators.sort_by_key(|operator| operator.readers.values().min());
        let summary = |operator: &Operator| {
            let mut queries: Vec<_> = operator.readers.keys().cloned().collect();
            queries.sort_by_key(|id| operator.readers[id]);
            let own = reports.iter().find(|report| queries.first() == Some(&report.id));
            let reading = operator.completed(own);
            StepSummary {
                queries,
                step: operator.facts.step.as_ref().map(|step| step.name.clone()),
                description: operator.facts.opdesc.clone(),
                rows_in: reading.rows_in,
                rows_out: reading.rows_out,
                busy: reading.busy,
                state_rows: operator.peak.state_rows,
                state_bytes: operator.peak.state_bytes,
            }
        };
        operators.into_iter().map(summary).collect()
    }
}
