//! Brings the inputs and outputs of a run to where its last checkpoint left them.
//!
//! Whatever can refuse the checkpoint does so before any output is touched.

use millrace_runtime::{Emit, Epoch};

use super::upgrade::Resuming;
use crate::checkpoint::Checkpoint;
use crate::checkpoint::progress::Progress;
use crate::output::Guarantee;
use crate::{Inputs, Job, Observer, Outputs, RunError, RunOptions, Supervision};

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
    options: RunOptions,
    supervision: &mut Supervision,
    observer: &mut dyn Observer,
) -> Result<Recovered, RunError> {
    let emits_final = options.emit == Emit::Final;
    let mut progress = Progress { epoch: Epoch::FIRST.0, emits_final, ..Progress::default() };
    let (mut guarantee, mut last, mut upgraded) = (Guarantee::AtLeastOnce, None, None);
    if let Some(checkpoints) = &mut supervision.checkpoints {
        guarantee = checkpoints.guarantee;
        let mut committed = None;
        for destination in outputs.destinations.iter_mut().filter(|to| to.is_transactional()) {
            committed = committed.max(destination.committed()?);
        }
        last = checkpoints.store.recover(committed)?;
    }
    if let Some((checkpoint, checkpoints)) = last.as_ref().zip(supervision.checkpoints.as_ref()) {
        progress = Progress::of(checkpoint)?;
        if progress.emits_final != emits_final {
            let was = if emits_final { "without" } else { "with" };
            return Err(RunError::Unsupported(format!(
                "the checkpoint was taken {was} --emit final, and changing that is not supported"
            )));
        }
        let resuming = Resuming { job, inputs, options, supervision, checkpoints };
        upgraded = resuming.upgrade(checkpoint, &mut progress, observer)?;
        for feed in &inputs.feeds {
            if let Some(place) = progress.inputs.get(&feed.id) {
                feed.resume(&place.bookmark.place)?;
            }
        }
        observer.noted(&format!("resuming from checkpoint {}", checkpoint.id()));
    }
    for destination in &mut outputs.destinations {
        let mark = destination.id().and_then(|id| progress.outputs.get(id));
        destination.start(mark, guarantee)?;
    }
    let Some(checkpoints) = &mut supervision.checkpoints else {
        return Ok(Recovered { progress, has_stored_plans: false, restore: None });
    };
    if let Some(upgraded) = upgraded {
        last = Some(upgraded.commit(job, outputs, &mut progress, &mut checkpoints.store)?);
    }
    let added = progress.add_plans(job);
    for id in added.iter().filter(|_| last.is_some()) {
        observer.noted(&format!("query {id} is new, and sees only the input from here on"));
    }
    let has_stored_plans = last.is_some() && added.is_empty();
    let restore = last.map(|checkpoint| Restore { checkpoint, added });
    Ok(Recovered { progress, has_stored_plans, restore })
}
