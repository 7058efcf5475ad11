//! Brings a run's checkpoint to new plans, before the run resumes from it.
//!
//! An upgrade makes the next checkpoint from the last: whole, with the new plans, and committed
//! with its output like any other. So a crash leaves one or the other, and the run that follows
//! knows of no upgrade. Nothing is written until all that can refuse has had its turn.

mod history;
mod rebuild;

use std::collections::{BTreeMap, BTreeSet};

use millrace_columns::Batch;
use millrace_plans::upgrade::{Comparison, Upgrade, Version};
use millrace_plans::{Application, Plan, QueryKind, Source};
use millrace_runtime::{Emit, Epoch, Extent, Lineage, SavedState, migrate, run_offline};

use crate::checkpoint::progress::Progress;
use crate::job::JobQuery;
use crate::output::Commit;
use crate::rejects::Rejecter;
use crate::relay::Relay;
use crate::{
    Checkpoint, Checkpointing, Inputs, Job, Observer, Outputs, RunError, RunOptions, Store,
    Supervision,
};

/// By query id.
type ByQuery<T> = BTreeMap<String, Vec<T>>;

/// The run that is about to resume.
pub(crate) struct Resuming<'a> {
    pub(crate) job: &'a Job,
    pub(crate) inputs: &'a Inputs,
    pub(crate) options: RunOptions,
    pub(crate) supervision: &'a Supervision,
    pub(crate) checkpoints: &'a Checkpointing,
}

/// An upgrade that is computed, and has touched nothing yet.
pub(crate) struct Upgraded {
    state: ByQuery<SavedState>,
    /// What each query is to write, so that its sink agrees with its state.
    rows: ByQuery<Batch>,
}

impl Resuming<'_> {
    /// Upgrades `checkpoint` in memory, and `progress` with it, unless it needs no upgrade.
    pub(crate) fn upgrade(
        &self,
        checkpoint: &Checkpoint,
        progress: &mut Progress,
        observer: &mut dyn Observer,
    ) -> Result<Option<Upgraded>, RunError> {
        let mut old = progress.versions().map_err(|cause| checkpoint.unreadable(cause))?;
        let new = Vec::from_iter(self.job.queries.iter().map(|query| &query.plan));
        // A bare SELECT is known only by its number, so one that differs is another.
        let count = old.len();
        old.retain(|had| had.query.kind != QueryKind::Select || new.contains(&had));
        let new_application = application(new.iter().copied(), &[]);
        let comparison = Comparison::new(&application(&old, &[]), &new_application)
            .map_err(|error| checkpoint.unreadable(error))?;
        let named = comparison.permit(&new_application, &self.checkpoints.consent);
        let named = BTreeSet::from_iter(named.map_err(RunError::Upgrade)?);
        let changed: BTreeMap<_, _> =
            comparison.upgrades().map(|(query, upgrade)| (&query.id, upgrade)).collect();
        // The command that has rebuilt a query may be run again, as after a crash.
        let is_due = |id: &&String| changed.contains_key(id) || !progress.rebuilt.contains(*id);
        let rebuilt: Vec<_> = named.iter().filter(is_due).cloned().collect();
        let is_remembered = std::mem::replace(&mut progress.rebuilt, named.clone()) == named;
        let is_kept = |had: &Version| new.iter().any(|has| has.query.id == had.query.id);
        let all_stay = old.len() == count && old.iter().all(is_kept);
        if changed.is_empty() && rebuilt.is_empty() && all_stay && is_remembered {
            return Ok(None);
        }
        if (progress.is_final || progress.emits_final) && changed.len() + rebuilt.len() > 0 {
            return Err(RunError::Unsupported(
                "upgrading a run that writes final results at the end of its input is not \
                 supported; start again with an empty data directory"
                    .to_owned(),
            ));
        }

        let mut upgraded = Upgraded { state: ByQuery::new(), rows: ByQuery::new() };
        checkpoint
            .read(|piece| upgraded.state.entry(piece.query.clone()).or_default().push(piece))?;
        let earlier = |id: &String| old.iter().find(|had| had.query.id == *id);
        for query in &self.job.queries {
            let (id, has, epoch) = (&query.id, &query.plan.query, progress.epoch);
            if rebuilt.contains(id) {
                progress.lineages.insert(id.clone(), Lineage::new(has, |_| (id, epoch)));
            } else if let Some((had, upgrade)) = earlier(id).zip(changed.get(id)) {
                upgraded.migrate(query, had, upgrade, observer)?;
                let lineage = progress.lineages.entry(id.clone()).or_default();
                *lineage = lineage.upgraded(&had.query, has, |_| epoch);
            }
        }
        if !rebuilt.is_empty() {
            observer
                .noted(&format!("rebuilding {} from the start of the input", rebuilt.join(", ")));
            self.rebuild(&rebuilt, &old, progress, &mut upgraded)?;
        }
        // The queries that are new start when the run does.
        let goes_on =
            |query: &&JobQuery| earlier(&query.id).is_some() || rebuilt.contains(&query.id);
        let going_on: Vec<_> = self.job.queries.iter().filter(goes_on).collect();
        self.pass_on(&going_on, &mut upgraded, progress)?;
        upgraded.state.retain(|id, _| going_on.iter().any(|query| query.id == *id));
        for id in progress.upgrade_plans(&going_on) {
            observer.noted(&format!("query {id} is gone, and its state is dropped"));
        }
        Ok(Some(upgraded))
    }

    /// Gives what the upgrade writes to the queries downstream, as it would any other update.
    fn pass_on(
        &self,
        queries: &[&JobQuery],
        upgraded: &mut Upgraded,
        progress: &mut Progress,
    ) -> Result<(), RunError> {
        let mut waiting: Vec<(String, Batch)> = Vec::new();
        for query in queries {
            let sink = &self.job.sinks[query.sink];
            let is_read = |(name, _): &&(String, Batch)| {
                query.plan.query.scans().any(|it| it.source == *name)
            };
            let inputs: Vec<_> = waiting.iter().filter(is_read).cloned().collect();
            let rows = upgraded.rows.entry(query.id.clone()).or_default();
            if !inputs.is_empty() {
                let state = upgraded.state.entry(query.id.clone()).or_default();
                let emit = match self.options.emit {
                    Emit::Batched if sink.is_pull && !self.inputs.is_live() => Emit::Final,
                    emit => emit,
                };
                let first = Epoch(progress.epoch);
                let outcome = run_offline(&query.program, Some(state), &inputs, first, emit);
                let outcome = outcome.map_err(|message| failure(query, message))?;
                progress.epoch += inputs.len() as u64;
                *state = outcome.state;
                rows.extend(outcome.rows.into_iter().filter(|_| sink.limit.is_none()));
            }
            for reader in query.feeds.iter().map(|&source| &self.job.sources[source]) {
                let relay =
                    Relay::new(Rejecter::Input, &sink.source, sink.codec.clone(), reader.clone());
                let carried = rows.iter().map(|rows| relay.carry(rows, &mut Vec::new()));
                waiting.extend(carried.map(|rows| (reader.source.name.clone(), rows)));
            }
        }
        Ok(())
    }
}

impl Upgraded {
    fn migrate(
        &mut self,
        query: &JobQuery,
        old: &Version,
        upgrade: &Upgrade,
        observer: &mut dyn Observer,
    ) -> Result<(), RunError> {
        let id = &query.id;
        let state = self.state.remove(id).unwrap_or_default();
        let migrated =
            migrate(upgrade, old, &query.plan, state).map_err(|it| failure(query, it))?;
        self.state.insert(id.clone(), migrated.state);
        self.rows.insert(id.clone(), migrated.corrections);
        observer.noted(&format!(
            "query {id} has changed, and its state is {}",
            upgrade.verdict.as_str()
        ));
        Ok(())
    }

    /// Writes the rows to `outputs`, which are started, and commits the checkpoint with them.
    pub(crate) fn commit(
        self,
        job: &Job,
        outputs: &mut Outputs,
        progress: &mut Progress,
        store: &mut Store,
    ) -> Result<Checkpoint, RunError> {
        for query in &job.queries {
            let Some(route) = outputs.routes.iter().find(|it| it.sink == query.sink) else {
                continue;
            };
            for rows in self.rows.get(&query.id).into_iter().flatten() {
                let mut failures = Vec::new();
                let encoded = route.encoder.encode(rows, &mut failures);
                if let Some((_, message)) = failures.pop() {
                    return Err(failure(query, message));
                }
                outputs.destinations[route.destination].write(&encoded.bytes)?;
            }
        }
        outputs.prepare(progress)?.into_iter().try_for_each(|sync| sync())?;
        let pieces = self.state.into_values().flatten().collect();
        let id = store.stage(Extent::All, &progress.to_metadata(), pieces)?;
        let commit = Commit { id, bookmarks: &progress.bookmarks() };
        outputs.destinations.iter_mut().try_for_each(|to| to.commit(&commit))?;
        store.commit()?;
        Ok(store.recover(None)?.expect("a checkpoint was just committed"))
    }
}

/// The persistent queries of `versions`, with the sources that they use and the `declared` ones.
fn application<'a>(
    versions: impl IntoIterator<Item = &'a Version>,
    declared: &'a [Source],
) -> Application {
    let plan = |create, query| Plan { statement: Vec::new(), create, query };
    let mut sources: BTreeMap<_, _> = declared.iter().map(|it| (&it.name, it)).collect();
    let mut plans = Vec::new();
    for version in versions.into_iter().filter(|it| it.query.kind != QueryKind::Select) {
        sources.extend(version.sources.iter().map(|source| (&source.name, source)));
        plans.push(plan(None, Some(version.query.clone())));
    }
    plans.extend(sources.into_values().map(|source| plan(Some(source.clone()), None)));
    Application { plans, rows: Vec::new() }
}

fn failure(query: &JobQuery, message: String) -> RunError {
    RunError::Query { query: query.id.clone(), message }
}
