//! The part of a share key that a plan does not tell: where an arrangement began to read, and
//! which other plans have filled it since.

use std::collections::BTreeMap;
use std::fmt::Debug;

use millrace_plans::{Op, Query};
use serde::{Deserialize, Serialize};

use super::{Front, Role};

/// A digest of the past of each of a query's arrangements, by the step's name.
///
/// Equal steps that have read to the same place hold the same rows if their digests are equal. So
/// it must be stored with the query's state. The default is for queries that all start together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Lineage(BTreeMap<String, u64>);

impl Lineage {
    /// That of a query that starts without state. `place` says where it starts in each source.
    pub fn new<P: Debug>(query: &Query, place: impl Fn(&str) -> P) -> Self {
        let begin = |(name, past): (&str, Past)| (name.to_owned(), digest(place(past.source)));
        Self(arrangements(query).into_iter().map(begin).collect())
    }

    /// That of `new`, which takes over the state of `old` at `place` in each source.
    pub fn upgraded<P: Debug>(&self, old: &Query, new: &Query, place: impl Fn(&str) -> P) -> Self {
        let earlier = arrangements(old);
        let carry = |(name, past): (&str, Past)| {
            let digest = match earlier.get(name) {
                Some(before) if before.ops == past.ops => self.of(name),
                Some(before) => digest((self.of(name), &before.ops, place(past.source))),
                None => digest((&new.id, name, place(past.source))),
            };
            (name.to_owned(), digest)
        };
        Self(arrangements(new).into_iter().map(carry).collect())
    }

    pub(super) fn of(&self, step: &str) -> u64 {
        self.0.get(step).copied().unwrap_or(0)
    }
}

/// An arrangement's source, and every step from there.
struct Past<'a> {
    source: &'a str,
    ops: Vec<&'a Op>,
}

/// A plan that does not hold together has none, for it will not run.
fn arrangements(query: &Query) -> BTreeMap<&str, Past<'_>> {
    let steps = &query.steps;
    if millrace_plans::step_outputs(steps, &[]).is_err() {
        return BTreeMap::new();
    }
    let front = Front::without_filters(steps);
    let past = |stage: usize| {
        let chains = front.ancestry(stage).flat_map(|stage| match &stage.role {
            Role::Arrangement(chain) => &chain[..],
            Role::Source | Role::Filter(_) => &[],
        });
        let ops = chains.map(|&step| &steps[step].op).collect();
        Past { source: front.source_of(steps, stage), ops }
    };
    let stages = front.stages.iter().enumerate().filter(|(_, stage)| stage.parent.is_some());
    stages.map(|(index, stage)| (steps[stage.step].name.as_str(), past(index))).collect()
}

/// A later version may spell `facts` otherwise, which costs sharing but no result.
fn digest(facts: impl Debug) -> u64 {
    xxhash_rust::xxh3::xxh3_64(format!("{facts:?}").as_bytes())
}
