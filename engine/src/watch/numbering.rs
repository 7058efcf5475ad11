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

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Numbering {
    /// A hash of the queries, in order.
    plans: u64,
    /// The watchers hear of the entries when this epoch is over.
    since: u64,
    present: Keys,
    /// What the watchers hold of the tables until then.
    earlier: Keys,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Keys {
    /// No opid, and no other number, lies outside these.
    numbers: Range<i32>,
    queries: BTreeSet<String>,
}

impl Numbering {
    /// Brings it in line with `job`, whose first epoch is `epoch`.
    pub(super) fn go_on(&mut self, job: &Job, epoch: u64, has_new_watcher: bool) {
        let queries = || job.queries.iter().map(|query| query.program.query());
        let mut hash = Xxh3::new();
        queries().for_each(|it| hash.update(&serde_json::to_vec(it).expect("plans are JSON")));
        if self.is_known(epoch) {
            self.earlier = self.present.clone();
        }
        if self.plans != hash.digest() || has_new_watcher {
            // A query has an operator for each step, at most one more for it, and a sink.
            let most: usize = queries().map(|query| 2 * query.steps.len() + 1).sum();
            let first = self.earlier.numbers.end.max(1);
            let queries = queries().map(|query| query.id.clone()).collect();
            self.present = Keys { numbers: first..first.saturating_add(most as i32), queries };
            (self.plans, self.since) = (hash.digest(), epoch);
        }
    }

    /// True if the watchers have had the entries before `epoch`.
    pub(super) fn is_known(&self, epoch: u64) -> bool {
        epoch > self.since
    }

    /// The number before the first.
    pub(super) fn base(&self) -> i32 {
        self.present.numbers.start - 1
    }

    /// The keys that the watchers may hold from other plans.
    pub(super) fn earlier_rows(&self) -> impl Iterator<Item = (Tcq, Value)> {
        let Keys { numbers, queries } = &self.earlier;
        let opids = numbers.clone().filter(|opid| !self.present.numbers.contains(opid));
        let opids = opids.map(|opid| (Tcq::OperatorState, Value::Integer(opid)));
        let ids = queries.difference(&self.present.queries);
        opids.chain(ids.map(|id| (Tcq::QueryState, Value::String(id.clone()))))
    }
}
