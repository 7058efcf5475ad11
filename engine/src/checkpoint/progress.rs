//! What a run stores beside the state of its queries, as a checkpoint's metadata.
//!
//! The fields are a stored format. One that is added needs a default.

use std::collections::BTreeMap;

use millrace_plans::{Query, Source};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Checkpoint;
use crate::input::Bookmark;
use crate::{Job, RunError};

/// How far a run had come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// The first epoch that the state has nothing of.
    pub(crate) epoch: u64,
    /// Where each feed goes on, by its id.
    pub(crate) inputs: BTreeMap<String, Place>,
    /// Where each destination goes on, by its id.
    pub(crate) outputs: BTreeMap<String, Value>,
    /// The rows so far of each SELECT with a LIMIT, by query id.
    pub(crate) limited_rows: BTreeMap<String, u64>,
    /// The input ended, and that caused output. The state is from before the end and `outputs`
    /// from after it, so the run cannot take more input.
    pub(crate) is_final: bool,
    /// Tables are written only at the end of the input.
    pub(crate) emits_final: bool,
    /// The [`QueryPlan`] of each query, by its id.
    pub(crate) plans: BTreeMap<String, Box<RawValue>>,
}

/// Where the merge stands in one feed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) bookmark: Bookmark,
    /// The greatest event time among the records taken, if feeds were merged by time.
    pub(crate) time: i64,
}

/// All that a query's state depends on.
#[derive(Serialize, Deserialize)]
pub(crate) struct QueryPlan {
    pub(crate) query: Query,
    /// Those that it reads, and then its sink.
    pub(crate) sources: Vec<Source>,
}

impl Progress {
    pub(crate) fn of(checkpoint: &Checkpoint) -> Result<Self, RunError> {
        serde_json::from_slice(checkpoint.metadata()).map_err(|error| {
            checkpoint.unreadable(format!("it is not one of `millrace run` ({error})")).into()
        })
    }

    /// Takes on the plans of `job`, and tells the ids of the queries that are added and removed.
    pub(crate) fn adopt_plans(&mut self, job: &Job) -> Result<[Vec<String>; 2], RunError> {
        let mut earlier = std::mem::take(&mut self.plans);
        let mut added = Vec::new();
        for query in &job.queries {
            let plan = query.plan.to_json();
            match earlier.remove(&query.id) {
                None => added.push(query.id.clone()),
                Some(stored) if QueryPlan::is_same(&stored, &plan) => {}
                Some(_) => {
                    return Err(RunError::Unsupported(format!(
                        "query {} has changed since the checkpoint, or a stream or table that it \
                         uses has, and upgrading its state is not supported; run the earlier \
                         plans, or start again with an empty data directory",
                        query.id
                    )));
                }
            }
            self.plans.insert(query.id.clone(), plan);
        }
        self.limited_rows.retain(|id, _| self.plans.contains_key(id));
        Ok([added, earlier.into_keys().collect()])
    }
}

impl QueryPlan {
    fn to_json(&self) -> Box<RawValue> {
        serde_json::value::to_raw_value(self).expect("plans are JSON")
    }

    /// `stored` is read and written anew, since another version may spell the same plan otherwise.
    fn is_same(stored: &RawValue, current: &RawValue) -> bool {
        let mut reader = serde_json::Deserializer::from_str(stored.get());
        reader.disable_recursion_limit();
        Self::deserialize(&mut reader).is_ok_and(|plan| plan.to_json().get() == current.get())
    }
}
