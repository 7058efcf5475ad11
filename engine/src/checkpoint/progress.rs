//! What a run stores beside the state of its queries, as a checkpoint's metadata.
//!
//! The fields are a stored format. One that is added needs a default.

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use millrace_plans::upgrade::Version as QueryPlan;
use millrace_runtime::{Epoch, Lineage};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Checkpoint;
use crate::input::Bookmark;
use crate::job::JobQuery;
use crate::watch::Numbering;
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
    /// The past of each query's arrangements, by its id.
    #[serde(default)]
    pub(crate) lineages: BTreeMap<String, Lineage>,
    /// The ids of the queries that the last command asked to rebuild, and that it has rebuilt.
    #[serde(default)]
    pub(crate) rebuilt: BTreeSet<String>,
    /// Present once a query has read the dynamic catalog.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) numbering: Option<Numbering>,
}

/// Where the merge stands in one feed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) bookmark: Bookmark,
    /// The greatest event time among the records taken, if feeds were merged by time.
    pub(crate) time: i64,
}

impl Progress {
    pub(crate) fn of(checkpoint: &Checkpoint) -> Result<Self, RunError> {
        let progress: Self = serde_json::from_slice(checkpoint.metadata()).map_err(|error| {
            checkpoint.unreadable(format!("it is not one of `millrace run` ({error})"))
        })?;
        match progress.epoch >= Epoch::FIRST.0 && Epoch(progress.epoch).is_plausible() {
            true => Ok(progress),
            false => Err(checkpoint.unreadable("its epoch is out of range").into()),
        }
    }

    pub(crate) fn to_metadata(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("progress is JSON")
    }

    /// Where each input goes on, by its id.
    pub(crate) fn bookmarks(&self) -> BTreeMap<String, Bookmark> {
        self.inputs.iter().map(|(feed, place)| (feed.clone(), place.bookmark.clone())).collect()
    }

    /// The queries that the state is of.
    pub(crate) fn versions(&self) -> serde_json::Result<Vec<QueryPlan>> {
        let read = |stored: &RawValue| {
            let mut reader = serde_json::Deserializer::from_str(stored.get());
            reader.disable_recursion_limit();
            QueryPlan::deserialize(&mut reader)
        };
        self.plans.values().map(|stored| read(stored)).collect()
    }

    /// Takes on the plans of `queries`, whose state is upgraded, and tells the ids of the others.
    pub(crate) fn upgrade_plans(&mut self, queries: &[&JobQuery]) -> Vec<String> {
        let plans = queries.iter().map(|query| (query.id.clone(), to_json(&query.plan))).collect();
        let earlier = std::mem::replace(&mut self.plans, plans);
        self.limited_rows.retain(|id, _| self.plans.contains_key(id));
        self.lineages.retain(|id, _| self.plans.contains_key(id));
        earlier.into_keys().filter(|id| !self.plans.contains_key(id)).collect()
    }

    /// Takes on the queries of `job` that it lacks, and tells their ids.
    pub(crate) fn add_plans(&mut self, job: &Job) -> Vec<String> {
        let mut added = Vec::new();
        for JobQuery { id, plan, .. } in &job.queries {
            if !self.plans.contains_key(id) {
                self.plans.insert(id.clone(), to_json(plan));
                self.lineages.insert(id.clone(), Lineage::new(&plan.query, |_| self.epoch));
                added.push(id.clone());
            }
        }
        added
    }
}

fn to_json(plan: &QueryPlan) -> Box<RawValue> {
    serde_json::value::to_raw_value(plan).expect("plans are JSON")
}
