//! The dynamic catalog of a run, and its analysis.
//!
//! The first worker feeds the watchers. It holds their input back until every other query has
//! finished an epoch, and so has made all its events. So the streams end last, and lose nothing.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use millrace_plans::{QueryKind, Tcq};
use millrace_runtime::{Epoch, Input, MAX_EPOCH_RECORDS, Wiring, Worker};

use super::tally::{Rejecting, Relayed, Tally, Written};
use super::{Probe, QueueEvent, Report, Site, Start, Subscription, Watch, batches, now};
use crate::checkpoint::progress::Progress;
use crate::collector::FINISHED;
use crate::rejects::{Rejecter, Rejection};
use crate::signal::{Signal, lock};
use crate::{Job, StepSummary};

/// The time between refreshes of the tables.
const REFRESH: Duration = Duration::from_secs(1);

/// What the workers of a watched run share.
pub(crate) struct RunWatch<'a> {
    job: &'a Job,
    signal: &'a Signal,
    watch: Arc<Watch>,
    site: Arc<Site>,
    analyzes: bool,
    /// The watchers heard of every query and operator before the checkpoint that they go on from.
    know_entries: bool,
    subscription: Mutex<Subscription>,
    /// For each query.
    tallies: Vec<Arc<Mutex<Tally>>>,
    /// For each worker, the first epoch of which it may still have events.
    frontiers: Mutex<Vec<Epoch>>,
}

impl<'a> RunWatch<'a> {
    /// `None` if nothing watches. The queries in `resumed` go on from `progress`.
    pub(crate) fn new(
        job: &'a Job,
        (signal, workers): (&'a Signal, usize),
        analyzes: bool,
        progress: &mut Progress,
        resumed: &[String],
    ) -> Option<Self> {
        if !analyzes && !job.is_watched() {
            return None;
        }
        let watch = Arc::new(Watch::default());
        let reads: Vec<_> = job.sources.iter().filter_map(|read| read.tcq()).collect();
        let mut subscription = watch.subscribe(reads.clone(), Start::Live, || {});
        let watchers = job.queries.iter().filter(|query| query.is_watcher);
        let mut know_entries = false;
        if job.is_watched() {
            let seen = progress.numbering.take().unwrap_or_default();
            let is_new = watchers.clone().any(|query| !resumed.contains(&query.id));
            let numbering = seen.next(job, is_new);
            // The entries are sent as the first epoch, so any later checkpoint covers them.
            know_entries = numbering == seen && progress.epoch > Epoch::FIRST.0;
            watch.number_after(numbering.base());
            let gone = seen.keys_gone_in(&numbering).filter(|(table, _)| reads.contains(table));
            gone.for_each(|(table, key)| subscription.has_row(table, key));
            progress.numbering = Some(numbering);
        }
        let feeds = watchers.flat_map(|query| &query.feeds);
        watch.set_derived(feeds.map(|&source| job.sources[source].source.topic.clone()).collect());
        for query in &job.queries {
            let topics = query.reads.iter().map(|&source| job.sources[source].source.topic.clone());
            watch.enter(&query.id, &query.statement, &topics.collect::<Vec<_>>());
        }
        Some(Self {
            site: watch.site(None),
            know_entries,
            tallies: job.queries.iter().map(|_| Arc::default()).collect(),
            frontiers: Mutex::new(vec![Epoch::START; workers]),
            job,
            signal,
            watch,
            analyzes,
            subscription: Mutex::new(subscription),
        })
    }

    /// Connects `worker`, before it starts any query.
    pub(crate) fn lookout(&'a self, worker: &mut Worker) -> Lookout<'a> {
        let probe = self.site.probe(worker, || {});
        let reads = self.job.sources.iter().filter_map(|read| read.tcq());
        let mut inputs: Vec<_> =
            reads.map(|tcq| (tcq, worker.input(&tcq.source().name).derived())).collect();
        inputs.retain(|_| worker.index() == 0);
        inputs.iter_mut().for_each(|(_, input)| input.advance(Epoch::FIRST));
        Lookout {
            run: self,
            probe,
            inputs,
            held: Epoch::FIRST,
            next_refresh: Instant::now(),
            input_frontier: Epoch::START,
            sinks: Vec::new(),
            frontier: Epoch::START,
            measured: Instant::now(),
            waited: None,
        }
    }

    /// What each step has done, if that was asked for.
    pub(crate) fn analysis(&self) -> Option<Vec<StepSummary>> {
        self.analyzes.then(|| self.watch.steps(&self.reports()))
    }

    fn reports(&self) -> Vec<Report> {
        let report = |(query, tally): (&crate::job::JobQuery, &Arc<Mutex<Tally>>)| {
            let (plan, tally) = (query.program.query(), lock(tally));
            let sink = &self.job.sinks[query.sink];
            Report {
                id: query.id.clone(),
                query_type: match plan.kind {
                    QueryKind::Select if sink.is_pull => "PULL",
                    QueryKind::Select => "PUSH",
                    _ => "PERSISTENT",
                },
                status: tally.signs.status(now(), Some(plan), query.is_watcher),
                sink: sink.selected.is_none().then(|| sink.source.name.clone()),
                lag: None,
                rows_in: tally.read,
                rows_out: tally.written,
                rows_rejected: tally.rejected,
                waiting: 0,
            }
        };
        self.job.queries.iter().zip(&self.tallies).map(report).collect()
    }

    /// Counts records for every query that reads the source with this index.
    fn count_input(&self, source: usize, read: usize, rejected: usize) {
        let queries = self.job.queries.iter().zip(&self.tallies);
        let readers = queries.filter(|(query, _)| query.reads.contains(&source));
        readers.for_each(|(_, tally)| lock(tally).add(read, 0, rejected));
    }
}

/// One worker's part in watching a run.
pub(crate) struct Lookout<'a> {
    run: &'a RunWatch<'a>,
    probe: Probe,
    /// The catalog's sources, until they end, and the epoch that they are at.
    inputs: Vec<(Tcq, Input)>,
    held: Epoch,
    next_refresh: Instant,
    input_frontier: Epoch,
    /// The frontier of each query that is watched.
    sinks: Vec<Rc<Cell<Epoch>>>,
    /// The least of those frontiers, as the other workers know it.
    frontier: Epoch,
    measured: Instant,
    /// Where the input was when it last had to wait, why, and whether the sinks were there too.
    waited: Option<(Epoch, QueueEvent, bool)>,
}

impl Lookout<'_> {
    /// Has the query with this index in the job report through `wiring` to the watch as well.
    pub(crate) fn wire(&mut self, query: usize, mut wiring: Wiring) -> Wiring {
        let RunWatch { job, tallies, .. } = self.run;
        let frontier = Rc::new(Cell::new(Epoch::START));
        self.sinks.extend((!job.queries[query].is_watcher).then(|| frontier.clone()));
        let (tally, feeds) = (tallies[query].clone(), &job.queries[query].feeds);
        let readers = job.queries.iter().zip(tallies).flat_map(|(reader, tally)| {
            reader.reads.iter().filter(|source| feeds.contains(source)).map(|_| tally.clone())
        });
        let readers = readers.collect();
        wiring.readers = wiring.readers.map(|inner| Box::new(Relayed { inner, readers }) as _);
        wiring.monitor = Box::new(Rejecting { inner: wiring.monitor, tally: tally.clone() });
        wiring.output =
            wiring.output.map(|inner| Box::new(Written { inner, tally, frontier }) as _);
        wiring
    }

    /// Notes rows for the source with this index in the job.
    pub(crate) fn fed(&self, source: usize, rows: usize) {
        self.run.count_input(source, rows, 0);
    }

    /// Notes the records that were not `fed`.
    pub(crate) fn rejected(&self, rejections: &[Rejection]) {
        for run in rejections.chunk_by(|a, b| a.by == b.by) {
            if let Rejecter::Source(source) = run[0].by {
                self.run.count_input(source, run.len(), run.len());
            }
        }
    }

    /// The frontier to give the inputs, whose own is `frontier`. Their end frees the state of
    /// windows, so it waits until that has been measured.
    pub(crate) fn hold(&mut self, frontier: Option<Epoch>) -> Option<Epoch> {
        let frontier = frontier.or((self.frontier < Epoch::END).then_some(Epoch::END));
        self.input_frontier = frontier.unwrap_or(FINISHED);
        frontier
    }

    /// Notes, once for each epoch, that the input has found no room or has nothing to give.
    pub(crate) fn waits(&mut self, why: QueueEvent) {
        let is_computed = why == QueueEvent::Refusal && self.frontier >= self.input_frontier;
        let wait = Some((self.input_frontier, why, is_computed));
        if self.input_frontier < Epoch::END && std::mem::replace(&mut self.waited, wait) != wait {
            if is_computed { self.probe.sinks_are_refused() } else { self.probe.at_scans(why) }
        }
    }

    /// Reports what the worker has done, and feeds the watchers. True if that has made work.
    pub(crate) fn turn(&mut self, worker: &Worker) -> bool {
        self.probe.report(worker);
        let frontier = self.sinks.iter().map(|sink| sink.get()).fold(self.input_frontier, Ord::min);
        let has_moved = std::mem::replace(&mut self.frontier, frontier) != frontier;
        if has_moved {
            if frontier >= Epoch::END || self.measured.elapsed() >= REFRESH / 10 {
                self.probe.measure(worker);
                self.measured = Instant::now();
            }
            lock(&self.run.frontiers)[worker.index()] = frontier;
            self.run.signal.wake_all();
        }
        self.feed() || has_moved
    }

    /// Measures the watchers too, which end after all others.
    pub(crate) fn finish(self, worker: &Worker) {
        self.probe.measure(worker);
    }

    fn feed(&mut self) -> bool {
        let run = self.run;
        if self.inputs.is_empty() {
            return false;
        }
        let frontier = lock(&run.frontiers).iter().copied().fold(FINISHED, Ord::min);
        // The events that the end causes must come before the end closes the watchers' windows.
        let next = frontier.min(Epoch(Epoch::END.0 - 1));
        if frontier < FINISHED && next <= self.held {
            return false;
        }
        let refreshes = frontier == FINISHED || self.next_refresh <= Instant::now();
        if refreshes {
            self.next_refresh = Instant::now() + REFRESH;
        }
        let mut subscription = lock(&run.subscription);
        let mut rows = subscription.take(refreshes, &|| run.reports());
        rows.retain(|row| {
            !(run.know_entries && matches!(row.source, Tcq::Queries | Tcq::Operators))
        });
        let dropped = subscription.take_dropped();
        // No record of the input has these positions.
        for (tcq, batch) in batches(&rows, self.held.position(MAX_EPOCH_RECORDS)) {
            let source = run.job.sources.iter().position(|read| read.tcq() == Some(tcq));
            let lost = if tcq == Tcq::Queues { dropped } else { 0 };
            source.inspect(|&source| run.count_input(source, batch.len(), lost));
            let inputs = self.inputs.iter_mut().filter(|(other, _)| *other == tcq);
            inputs.for_each(|(_, input)| input.send(batch.clone()));
        }
        self.held = next;
        self.inputs.iter_mut().for_each(|(_, input)| input.advance(next));
        self.inputs.retain(|_| frontier < FINISHED);
        true
    }
}
