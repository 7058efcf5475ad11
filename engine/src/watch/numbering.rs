//! What a run's checkpoint keeps of the numbers that its watchers have seen.
//!
//! The same plans give the same numbers, so a run that goes on has nothing new to tell. Under other
//! plans everything enters again, with numbers that the watchers' state cannot hold yet.

use std::collections::BTreeSet;
use std::ops::Range;

use millrace_columns::Value;
use millrace_plans::Tcq;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::Job;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Numbering {
    /// A hash of the queries, in order.
    plans: u64,
    /// No opid, and no other number, lies outside these.
    numbers: Range<i32>,
    queries: BTreeSet<String>,
}

impl Numbering {
    /// The numbering of `job`, whose watchers have seen this one unless they are new.
    pub(super) fn next(&self, job: &Job, has_new_watcher: bool) -> Self {
        let queries = || job.queries.iter().map(|query| query.program.query());
        let mut hash = Xxh3::new();
        queries().for_each(|it| hash.update(&serde_json::to_vec(it).expect("plans are JSON")));
        if self.plans == hash.digest() && !has_new_watcher {
            return self.clone();
        }
        // A query has an operator for each step, at most one more for it, and a sink.
        let most: usize = queries().map(|query| 2 * query.steps.len() + 1).sum();
        let first = self.numbers.end.max(1);
        Self {
            plans: hash.digest(),
            numbers: first..first.saturating_add(most as i32),
            queries: queries().map(|query| query.id.clone()).collect(),
        }
    }

    /// The number before the first.
    pub(super) fn base(&self) -> i32 {
        self.numbers.start - 1
    }

    /// The keys that the tables may have under this numbering, and not under `next`.
    pub(super) fn keys_gone_in<'a>(&'a self, next: &'a Self) -> impl Iterator<Item = (Tcq, Value)> {
        let opids = self.numbers.clone().filter(|opid| !next.numbers.contains(opid));
        let opids = opids.map(|opid| (Tcq::OperatorState, Value::Integer(opid)));
        let ids = self.queries.difference(&next.queries);
        opids.chain(ids.map(|id| (Tcq::QueryState, Value::String(id.clone()))))
    }
}
