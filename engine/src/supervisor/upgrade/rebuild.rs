//! Computes the state of some queries anew, in a run of its own over the input that has been read.
//!
//! The queries that they read run beside them, and all of that run's output is dropped but for the
//! last rows of the rebuilt tables. So no sink gets a second copy of its past.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use millrace_columns::Batch;
use millrace_connectors::EncodedRows;
use millrace_plans::upgrade::{Consent, Version, has_same_keys};
use millrace_plans::{Application, SourceKind, quote_name};
use millrace_runtime::{Emit, corrections};

use super::{ByQuery, Resuming, Upgraded, application, history};
use crate::checkpoint::progress::Progress;
use crate::signal::lock;
use crate::{
    Checkpointing, Destination, Encoder, Job, OnError, Outputs, RunError, RunOptions, Supervision,
    run_supervised,
};

impl Resuming<'_> {
    /// Gives the queries called `ids` their new state and rows. `old` are the checkpoint's queries.
    pub(super) fn rebuild(
        &self,
        ids: &[String],
        old: &[Version],
        progress: &mut Progress,
        upgraded: &mut Upgraded,
    ) -> Result<(), RunError> {
        let new = Vec::from_iter(self.job.queries.iter().map(|query| &query.plan));
        let job = self.job_for(ids, &new)?;
        let old_topics = old.iter().flat_map(|had| &had.sources).map(|source| &*source.topic);
        let old_topics: BTreeSet<&str> = old_topics.collect();
        history::check(&job, self.job, self.inputs, progress).map_err(|cause| {
            RunError::Upgrade(format!("cannot rebuild {}: {cause}", ids.join(", ")))
        })?;
        let scratch = self.checkpoints.store.scratch()?;
        let checkpoints = Checkpointing {
            store: scratch.open()?,
            interval: Duration::MAX,
            guarantee: self.checkpoints.guarantee,
            consent: Consent::default(),
        };
        let tables = self.replay(&job, ids, progress, &old_topics, Some(checkpoints))?;

        // The old plans tell which keys a table has, so that those that are gone can be deleted.
        let sinks = |id: &String| {
            let sink =
                |all: &[&'_ Version]| all.iter().find(|it| it.query.id == *id)?.sink().cloned();
            (sink(&Vec::from_iter(old)), sink(&new).expect("a rebuilt query has a sink"))
        };
        let may_lose_keys = |id: &&String| match sinks(id) {
            (Some(had), has) => has_same_keys(&had, &has),
            (None, _) => false,
        };
        let losing: Vec<_> = ids.iter().filter(may_lose_keys).cloned().collect();
        let old_job = self.job_for(&losing, &Vec::from_iter(old))?;
        let old_tables = match old_job.queries.iter().all(|query| new.contains(&&query.plan)) {
            true => ByQuery::new(),
            false => self.replay(&old_job, &losing, progress, &old_topics, None)?,
        };
        for (id, rows) in &tables {
            let (had, has) = sinks(id);
            let written = old_tables.get(id).map_or(&[][..], |rows| rows);
            let rows = corrections((had.as_ref().unwrap_or(&has), written), (&has, rows), true);
            upgraded.rows.insert(id.clone(), rows);
        }

        let checkpoint = scratch.open()?.recover(None)?.expect("a run ends with a checkpoint");
        upgraded.state.retain(|id, _| !ids.contains(id));
        checkpoint.read(|piece| {
            // Only the replay keeps whole tables for its end.
            if ids.contains(&piece.query) && piece.step != "/final" {
                upgraded.state.entry(piece.query.clone()).or_default().push(piece);
            }
        })?;
        history::adopt(progress, Progress::of(&checkpoint)?, &job, &old_topics);
        Ok(())
    }

    /// The job of the queries called `ids`, and of those among `all` that they read.
    fn job_for(&self, ids: &[String], all: &[&Version]) -> Result<Job, RunError> {
        let (mut needed, mut rest): (Vec<&Version>, Vec<&Version>) =
            all.iter().partition(|version| ids.contains(&version.query.id));
        let mut next = 0;
        while let Some(&reader) = needed.get(next) {
            let read = reader.query.scans().filter_map(|scan| reader.source(&scan.source));
            let topics: Vec<_> = read.map(|source| &source.topic).collect();
            let is_read =
                |it: &mut &Version| it.sink().is_some_and(|it| topics.contains(&&it.topic));
            needed.extend(rest.extract_if(.., is_read));
            next += 1;
        }
        let plans = application(needed, &self.job.declared).plans;
        Job::new(
            &Application { plans, rows: self.job.inserted_rows.clone() },
            &[],
            &self.job.topics,
        )
    }

    /// Runs `job` up to where `progress` stands, and gives the tables that `ids` then hold.
    fn replay(
        &self,
        job: &Job,
        ids: &[String],
        progress: &Progress,
        old_topics: &BTreeSet<&str>,
        checkpoints: Option<Checkpointing>,
    ) -> Result<ByQuery<Batch>, RunError> {
        let inputs = history::inputs(job, self.inputs, progress, old_topics)?;
        let (mut outputs, mut tables) = (Outputs::default(), Vec::new());
        for query in job.queries.iter().filter(|query| ids.contains(&query.id)) {
            if job.sinks[query.sink].source.kind == SourceKind::Table {
                let table = Arc::new(Gather::default());
                outputs.add(Nowhere, [(query.sink, table.clone() as _)]);
                tables.push((query.id.clone(), table));
            }
        }
        // Its bad records were reported when they were first read.
        let options = RunOptions { emit: Emit::Final, on_error: OnError::Skip, ..self.options };
        let supervision = Supervision {
            checkpoints,
            memory_limit: self.supervision.memory_limit,
            stop: self.supervision.stop.clone(),
        };
        if run_supervised(job, inputs, outputs, options, supervision, &mut ())?.is_interrupted {
            let names = Vec::from_iter(ids.iter().map(|id| quote_name(id))).join(", ");
            let message = format!("stopped while rebuilding {names}; the checkpoint is as it was");
            return Err(RunError::Upgrade(message));
        }
        Ok(tables
            .into_iter()
            .map(|(id, table)| (id, std::mem::take(&mut *lock(&table.0))))
            .collect())
    }
}

/// Keeps rows as they are, and gives no bytes for them.
#[derive(Default)]
struct Gather(Mutex<Vec<Batch>>);

impl Encoder for Gather {
    fn encode(&self, rows: &Batch, _: &mut Vec<(usize, String)>) -> EncodedRows {
        lock(&self.0).push(rows.clone());
        EncodedRows { bytes: Vec::new(), ends: vec![0; rows.len()] }
    }
}

struct Nowhere;

impl Destination for Nowhere {
    fn write(&mut self, _: &[u8]) -> Result<(), RunError> {
        Ok(())
    }

    fn flush(&mut self) -> Result<(), RunError> {
        Ok(())
    }
}
