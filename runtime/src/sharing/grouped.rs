//! The grouped filter: one pass over an epoch's rows finds the queries that each may matter to.
//!
//! A query that gets no rows hears only of progress.

use std::sync::Arc;

use arrow_array::{Array, Int64Array};
use millrace_columns::Batch;
use millrace_columns::sortable::{Direction, SortKeys};
use millrace_functions::Evaluator;

use super::UserId;
use super::guard::Guard;
use super::index::Index;
use crate::dataflow::Operator;
use crate::ledger::Meter;
use crate::{Epoch, Outlet};

pub(crate) struct Grouped {
    subject: Evaluator,
    /// The rows are a source's, and lack the column ROWTIME.
    adds_rowtime: bool,
    members: Vec<Member>,
    /// `None` when the members have changed.
    index: Option<Index>,
    frontier: Option<Epoch>,
    meter: Meter,
}

/// One filter step of one query.
pub(crate) struct Member {
    pub id: UserId,
    pub guard: Guard,
    /// The columns that the step takes.
    pub columns: Vec<usize>,
    pub outlet: Box<dyn Outlet>,
}

impl Grouped {
    pub(super) fn new(subject: Evaluator, adds_rowtime: bool, meter: Meter) -> Self {
        let frontier = Some(Epoch::START);
        Self { subject, adds_rowtime, members: Vec::new(), index: None, frontier, meter }
    }

    pub(crate) fn add(&mut self, mut member: Member) {
        member.outlet.progress(self.frontier);
        self.members.push(member);
        self.index = None;
    }

    pub(super) fn remove(&mut self, id: &UserId) -> Option<Member> {
        self.index = None;
        Some(self.members.remove(self.members.iter().position(|member| member.id == *id)?))
    }

    /// The rows that each member may need. `None` if all are to get every row.
    fn candidates(&mut self, batch: &Batch) -> Option<Vec<Vec<u32>>> {
        // One predicate is evaluated faster than it is looked up.
        if self.members.len() == 1 {
            return None;
        }
        let mut failures = Vec::new();
        let values = self.subject.evaluate(&batch.columns, batch.len(), &mut failures);
        if !failures.is_empty() {
            return None;
        }
        let guards = self.members.iter().map(|member| &member.guard);
        let index = self.index.get_or_insert_with(|| Index::new(guards));
        let keys = SortKeys::new([(&values, self.subject.sql_type(), Direction::default())]);
        let mut candidates = vec![Vec::new(); self.members.len()];
        let mut key = Vec::new();
        for row in 0..batch.len() as u32 {
            let mut add = |member: u32| {
                let rows: &mut Vec<u32> = &mut candidates[member as usize];
                if rows.last() != Some(&row) {
                    rows.push(row);
                }
            };
            if values.is_null(row as usize) {
                index.nulls.iter().for_each(|&member| add(member));
            } else {
                key.clear();
                keys.write(row as usize, &mut key);
                index.find(&key, add);
            }
        }
        Some(candidates)
    }
}

impl Operator for Grouped {
    fn process(&mut self, _: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let mut batch = inputs.remove(0);
        if self.adds_rowtime {
            batch.columns.push(Arc::new(Int64Array::new(batch.timestamps.clone(), None)));
        }
        let mut candidates = self.candidates(&batch).into_iter().flatten();
        let mut given = 0;
        for member in &mut self.members {
            let rows = match candidates.next() {
                Some(rows) if rows.is_empty() => continue,
                Some(rows) if rows.len() < batch.len() => batch.select(&member.columns).take(rows),
                _ => batch.select(&member.columns),
            };
            given += rows.len();
            member.outlet.rows(rows);
        }
        self.meter.count(0, given);
        Ok(Batch::default())
    }

    fn advance(&mut self, frontier: Option<Epoch>) {
        self.frontier = frontier;
        self.members.iter_mut().for_each(|member| member.outlet.progress(frontier));
    }
}
