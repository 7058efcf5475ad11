//! Brings the inputs and outputs of a run to where its last checkpoint left them.
//!
//! Whatever can refuse the checkpoint does so before any output is touched.

use millrace_runtime::{Emit, Epoch};

use super::Checkpointing;
use crate::checkpoint::Checkpoint;
use crate::checkpoint::progress::Progress;
use crate::output::Guarantee;
use crate::{Inputs, Job, Observer, Outputs, RunError};

/// What a run starts from.
pub(crate) struct Recovered {
    pub(crate) progress: Progress,
    /// The store has a checkpoint with the plans of this run.
    pub(crate) has_stored_plans: bool,
    pub(crate) restore: Option<Restore>,
}

/// What the workers are to load.
pub(crate) struct Restore {
    pub(crate) checkpoint: Checkpoint,
    /// The ids of the queries that it does not know.
    pub(crate) added: Vec<String>,
}

pub(crate) fn recover(
    job: &Job,
    inputs: &Inputs,
    outputs: &mut Outputs,
    emit: Emit,
    checkpoints: Option<&mut Checkpointing>,
    observer: &mut dyn Observer,
) -> Result<Recovered, RunError> {
    let emits_final = emit == Emit::Final;
    let progress = Progress { epoch: Epoch::FIRST.0, emits_final, ..Progress::default() };
    let mut recovered = Recovered { progress, has_stored_plans: false, restore: None };
    let mut guarantee = Guarantee::AtLeastOnce;
    if let Some(checkpoints) = checkpoints {
        guarantee = checkpoints.guarantee;
        let mut committed = None;
        for destination in outputs.destinations.iter_mut().filter(|to| to.is_transactional()) {
            committed = committed.max(destination.committed()?);
        }
        match checkpoints.store.recover(committed)? {
            Some(checkpoint) => recovered = resume(job, inputs, emits_final, checkpoint, observer)?,
            None => _ = recovered.progress.adopt_plans(job)?,
        }
    }
    for destination in &mut outputs.destinations {
        let mark = destination.id().and_then(|id| recovered.progress.outputs.get(id));
        destination.start(mark, guarantee)?;
    }
    Ok(recovered)
}

fn resume(
    job: &Job,
    inputs: &Inputs,
    emits_final: bool,
    checkpoint: Checkpoint,
    observer: &mut dyn Observer,
) -> Result<Recovered, RunError> {
    let mut progress = Progress::of(&checkpoint)?;
    if progress.emits_final != emits_final {
        let was = if emits_final { "without" } else { "with" };
        return Err(RunError::Unsupported(format!(
            "the checkpoint was taken {was} --emit final, and changing that is not supported"
        )));
    }
    let [added, removed] = progress.adopt_plans(job)?;
    for feed in &inputs.feeds {
        if let Some(place) = progress.inputs.get(&feed.id) {
            feed.resume(&place.bookmark.place)?;
        }
    }
    observer.noted(&format!("resuming from checkpoint {}", checkpoint.id()));
    for id in &added {
        observer.noted(&format!("query {id} is new, and sees only the input from here on"));
    }
    for id in &removed {
        observer.noted(&format!("query {id} is gone, and its state is dropped"));
    }
    let has_stored_plans = added.is_empty() && removed.is_empty();
    Ok(Recovered { progress, has_stored_plans, restore: Some(Restore { checkpoint, added }) })
}
