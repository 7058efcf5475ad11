//! Runs a job over its inputs to the end.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::num::NonZeroUsize;
use std::sync::Arc;

use millrace_connectors::Input;
use millrace_runtime::{Emit, MAX_EPOCH_RECORDS, run_workers_in};

use crate::cluster::{Leader, Parts};
use crate::collector::Collector;
use crate::hub::Center;
use crate::merge::Merger;
use crate::signal::Signal;
use crate::supervisor::{Recovered, Supervisor, recover, watch_memory};
use crate::watch::RunWatch;
use crate::worker::{Shared, work};
use crate::writer::Writer;
use crate::{Cause, Inputs, Job, Outputs, Rejected, RunError, StepSummary, Supervision};

/// Runs `job` until its inputs end, its SELECTs reach their limits, or something stops it.
pub fn run(
    job: &Job,
    inputs: Inputs,
    outputs: Outputs,
    options: RunOptions,
    observer: &mut dyn Observer,
) -> Result<Summary, RunError> {
    run_supervised(job, inputs, outputs, options, Supervision::default(), observer)
}

/// Like [`run`], but from the last checkpoint, and taking more, as `supervision` says.
pub fn run_supervised(
    job: &Job,
    inputs: Inputs,
    outputs: Outputs,
    options: RunOptions,
    supervision: Supervision,
    observer: &mut dyn Observer,
) -> Result<Summary, RunError> {
    conduct(job, inputs, outputs, options, supervision, observer, None)
}

/// Runs `job` alone, or as the `leader` of a cluster.
pub(crate) fn conduct(
    job: &Job,
    inputs: Inputs,
    mut outputs: Outputs,
    options: RunOptions,
    mut supervision: Supervision,
    observer: &mut dyn Observer,
    mut leader: Option<Leader>,
) -> Result<Summary, RunError> {
    let analyzes = observer.analyzes();
    let Recovered { mut progress, has_stored_plans, restore } =
        recover(job, &inputs, &mut outputs, options, &mut supervision, observer)?;
    let Supervision { checkpoints, memory_limit, stop } = supervision;
    let threads = options.workers.get();
    let workers = threads * leader.as_ref().map_or(1, Leader::processes);
    let signal = Arc::new(Signal::new(workers));
    let batch_size = options.batch_size.get().min(MAX_EPOCH_RECORDS);
    let merger = Merger::new(&inputs.feeds, &signal, workers, batch_size);
    if checkpoints.is_some() {
        merger.go_on_from(&progress);
    }
    let routes = outputs.routes.clone();
    let writer = Writer::new(job, &inputs, outputs, observer, options.on_error, &progress);
    let collector = Collector::new(&merger, &signal, workers, writer);
    let hub = Center { restore: restore.as_ref(), merger: &merger, collector: &collector };
    let is_resumed = |id: &String| restore.as_ref().is_some_and(|it| !it.added.contains(id));
    let resumed: Vec<_> = job.queries.iter().map(|it| it.id.clone()).filter(is_resumed).collect();
    let watch = RunWatch::new(job, (&signal, workers), analyzes, &mut progress, &resumed);
    let lineages = progress.lineages.clone();
    let start =
        |leader: &mut Leader| leader.start(&inputs.feeds, &hub, (&resumed, &lineages), &signal);
    let network = leader.as_mut().map(start).transpose()?.flatten();
    inputs.feeds.iter().filter(|feed| feed.process() == 0).for_each(|feed| feed.start(&signal));
    let shared = Shared {
        job,
        inputs: &inputs,
        routes: &routes,
        emit: options.emit,
        resumed: &resumed,
        lineages: &lineages,
        signal: &signal,
        hub: &hub,
        watch: watch.as_ref(),
    };
    let supervisor = Supervisor {
        signal: &signal,
        merger: &merger,
        collector: &collector,
        stop: &stop,
        checkpoints,
        progress,
        has_stored_plans,
    };
    let is_interrupted = std::thread::scope(|scope| {
        let (signal, _stop_on_panic) = (&*signal, signal.stop_on_panic());
        if let Some(limit) = memory_limit {
            scope.spawn(move || watch_memory(limit, signal));
        }
        if let Some(leader) = &leader {
            let (feeds, merger, collector) = (&inputs.feeds, &merger, &collector);
            leader.delegate(scope, Parts { job, feeds, signal, merger, collector, stop: &stop });
        }
        let supervisor = scope.spawn(|| supervisor.supervise());
        run_workers_in(network, threads, |worker| work(worker, &shared));
        supervisor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    let summary = collector.into_writer().finish(is_interrupted);
    watch.iter().filter_map(RunWatch::analysis).for_each(|steps| observer.analyzed(steps));
    signal.take_error().map_or(summary, Err)
}

/// Runs `job` on envelopes, one a line, and gives the envelopes that it writes.
///
/// This is [`run`] with text in place of files, so a test of it tests what production runs.
pub fn run_on_envelopes(
    job: &Job,
    envelopes: &str,
    options: RunOptions,
) -> Result<(String, Summary), RunError> {
    let name = "the records";
    let input = Input::from_reader(name, Cursor::new(envelopes.to_owned()))?;
    let inputs = Inputs::envelopes_from(job, name.to_owned(), input)?;
    let mut written = Vec::new();
    let outputs = Outputs::envelopes(job, "the results", &mut written);
    let summary = run(job, inputs, outputs, options, &mut ())?;
    Ok((String::from_utf8(written).expect("envelopes are JSON"), summary))
}

/// How to run a job.
#[derive(Clone, Copy, Debug)]
pub struct RunOptions {
    /// The number of threads. It has no effect on results.
    pub workers: NonZeroUsize,
    /// The most input records in one epoch, up to [`MAX_EPOCH_RECORDS`].
    pub batch_size: NonZeroUsize,
    /// How much of a table's changelog is written.
    pub emit: Emit,
    /// What a rejected record does to the run.
    pub on_error: OnError,
}

/// One worker, full batches, every change, and bad records skipped.
impl Default for RunOptions {
    fn default() -> Self {
        Self {
            workers: NonZeroUsize::MIN,
            batch_size: NonZeroUsize::MAX,
            emit: Emit::EveryChange,
            on_error: OnError::Skip,
        }
    }
}

/// What a rejected record does to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    /// The run goes on.
    Skip,
    /// The run writes the results of the records before it, and fails.
    Fail,
}

/// Follows a run. The calls come in the order of the input, and an error from one stops the run.
pub trait Observer: Send {
    /// A record is rejected. If `stops_run`, the run's error will say so too.
    fn rejected(&mut self, rejected: &Rejected, stops_run: bool) -> Result<(), RunError>;

    /// The results of the first `records` records are written.
    fn advanced(&mut self, records: u64) -> Result<(), RunError>;

    /// Says what the run makes of the checkpoint that it resumes from.
    fn noted(&mut self, _message: &str) {}

    /// True if the run is to measure its steps. A cluster cannot.
    fn analyzes(&self) -> bool {
        false
    }

    /// Gives those measures, once the run has ended or failed.
    fn analyzed(&mut self, _steps: Vec<StepSummary>) {}
}

/// For those who need only the [`Summary`].
impl Observer for () {
    fn rejected(&mut self, _: &Rejected, _: bool) -> Result<(), RunError> {
        Ok(())
    }

    fn advanced(&mut self, _: u64) -> Result<(), RunError> {
        Ok(())
    }
}

/// What a run did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// What it read.
    pub inputs: Vec<InputSummary>,
    /// What it wrote, in the order of [`Job::sinks`].
    pub sinks: Vec<SinkSummary>,
    /// The number of rejections by query id and cause. A line that is no envelope has no query.
    pub rejections: BTreeMap<(Option<String>, Cause), u64>,
    /// Signs that an input is not what the application expects.
    pub warnings: Vec<String>,
    /// It stopped because [`Supervision::stop`] was set.
    pub is_interrupted: bool,
}

/// What came from one input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputSummary {
    /// What messages call it.
    pub name: String,
    /// Its records, good or bad.
    pub records: u64,
    /// Those that at least one query dropped.
    pub rejected: u64,
}

/// What went to one sink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SinkSummary {
    /// Its name.
    pub name: String,
    /// Its rows, deletions included.
    pub rows: u64,
}
