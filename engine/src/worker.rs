//! The loop of one worker: send new epochs, step the dataflows, report, decode, or else sleep.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use millrace_columns::Batch;
use millrace_runtime::{Epoch, Input, Lineage, Wiring, Worker};

use crate::collector::{FINISHED, Progress};
use crate::hub::Hub;
use crate::merge::origin_of;
use crate::outlets::{Outbox, Port, QueryMonitor, ReadersOutlet, SinkOutlet};
use crate::output::Route;
use crate::rejects::{Rejecter, log};
use crate::relay::Relay;
use crate::signal::Signal;
use crate::watch::{Lookout, QueueEvent, RunWatch};
use crate::{Emit, Inputs, Job, Rejected, Sink};

/// What the workers of a run share.
pub(crate) struct Shared<'a> {
    pub(crate) job: &'a Job,
    pub(crate) inputs: &'a Inputs,
    pub(crate) routes: &'a [Route],
    pub(crate) emit: Emit,
    /// The ids of the queries that go on from a checkpoint.
    pub(crate) resumed: &'a [String],
    pub(crate) lineages: &'a BTreeMap<String, Lineage>,
    pub(crate) signal: &'a Signal,
    pub(crate) hub: &'a dyn Hub,
    pub(crate) watch: Option<&'a RunWatch<'a>>,
}

impl Shared<'_> {
    /// A SELECT without EMIT asks what a table holds, which has an answer if the input ends.
    fn emit_for(&self, sink: &Sink) -> Emit {
        match self.emit {
            Emit::Batched if sink.is_pull && !self.inputs.is_live() => Emit::Final,
            emit => emit,
        }
    }
}

/// Works until the run is complete or stopped.
pub(crate) fn work(worker: &mut Worker, shared: &Shared) {
    let _stop_on_panic = shared.signal.stop_on_panic();
    shared.signal.register(worker.index(), worker.waker());
    let mut share = Share::start(worker, shared);
    // A step that does not run is one of a query that is gone.
    if let Err(error) = shared.hub.restore(&mut |piece| worker.restore(piece).map(drop)) {
        shared.signal.fail(error);
    }
    while !shared.signal.is_stopped() {
        if shared.signal.saves.answer(share.index, |extent| worker.save(extent)) {
            shared.signal.wake_supervisor();
        }
        share.send_epochs();
        share.feed_log();
        // Finishing what is under way comes first, since a chunk's decoding would delay it.
        let has_work = worker.step(Some(Duration::ZERO));
        if share.lookout.as_mut().is_some_and(|lookout| lookout.turn(worker)) || has_work {
            share.report();
            continue;
        }
        // Whatever else could give this worker something to do also wakes it.
        if !share.report() && !shared.hub.decode_next(share.index) {
            if let Some(lookout) = share.lookout.as_mut().filter(|_| !shared.hub.is_full()) {
                lookout.waits(QueueEvent::Nothing);
            }
            worker.step(None);
        }
    }
    share.lookout.into_iter().for_each(|lookout| lookout.finish(worker));
}

/// One worker's ends of the dataflows.
struct Share<'a> {
    shared: &'a Shared<'a>,
    index: usize,
    /// For each feed, one for each of its sources. Empty once the input has ended.
    inputs: Vec<Vec<Input>>,
    input_port: Port,
    /// The first worker alone feeds the processing log.
    log: Option<Input>,
    outbox: Rc<RefCell<Outbox>>,
    reported: Progress,
    lookout: Option<Lookout<'a>>,
}

impl<'a> Share<'a> {
    fn start(worker: &mut Worker, shared: &'a Shared<'a>) -> Self {
        let Shared { job, inputs: Inputs { feeds, end_closes_windows, .. }, .. } = *shared;
        let index = worker.index();
        let mut lookout = shared.watch.map(|watch| watch.lookout(worker));
        let outbox = Outbox::new(job.log.is_some());
        let mut input = |source: &usize| worker.input(&job.sources[*source].source.name);

        // A query must know of all the producers of its sources when it starts.
        let inputs = feeds.iter().map(|feed| feed.sources.iter().map(&mut input).collect());
        let mut inputs: Vec<Vec<Input>> = inputs.collect();
        for (feed, inputs) in feeds.iter().zip(&mut inputs) {
            if !feed.has_offsets() {
                *inputs = inputs.drain(..).map(Input::derived).collect();
            }
        }
        let log = job.log.as_ref().map(|log| input(log).derived()).filter(|_| index == 0);
        let readers = job.queries.iter().enumerate().map(|(number, query)| {
            let (writer, sink) = (Rejecter::Query(number), &job.sinks[query.sink]);
            let readers = query.feeds.iter().map(|source| {
                let reader = job.sources[*source].clone();
                let relay = Relay::new(writer, &sink.source, sink.codec.clone(), reader);
                (relay, input(source).derived())
            });
            readers.collect()
        });
        let readers: Vec<Vec<(Relay, Input)>> = readers.collect();

        for (number, (query, readers)) in job.queries.iter().zip(readers).enumerate() {
            let new_port = || Port::new(&outbox, query.follows_log);
            let route = shared.routes.iter().find(|route| route.sink == query.sink);
            let (port, encoder) = (new_port(), route.map(|route| route.encoder.clone()));
            let wiring = Wiring {
                emit: shared.emit_for(&job.sinks[query.sink]),
                end_closes_windows: *end_closes_windows,
                resumed: shared.resumed.contains(&query.id),
                output: Some(Box::new(SinkOutlet { port: port.clone(), query: number, encoder })),
                readers: (!readers.is_empty())
                    .then(|| Box::new(ReadersOutlet { port: new_port(), readers }) as _),
                monitor: Box::new(QueryMonitor { port, query: number, id: query.id.clone() }),
            };
            let wiring = match &mut lookout {
                Some(lookout) => lookout.wire(number, wiring),
                None => wiring,
            };
            let lineage = shared.lineages.get(&query.id).cloned().unwrap_or_default();
            worker.start_with(query.program.clone(), lineage, wiring);
        }
        let input_port = Port::new(&outbox, false);
        Self { shared, index, inputs, input_port, log, outbox, reported: Progress::START, lookout }
    }

    fn send_epochs(&mut self) {
        let mut turn = self.shared.hub.turn(self.index);
        let feeds = &self.shared.inputs.feeds;
        let mut rejections = Vec::new();
        for cut in turn.cuts {
            let send = |feed: usize, source: usize, rows: Batch| {
                let feed = feeds[feed].share.as_ref().map_or(feed, |share| share.first);
                self.lookout.iter().for_each(|it| it.fed(feeds[feed].sources[source], rows.len()));
                self.inputs[feed][source].send(rows);
            };
            cut.deliver(self.index, &mut rejections, send);
        }
        if let Some(lookout) = &mut self.lookout {
            lookout.rejected(&rejections);
            turn.frontier = lookout.hold(turn.frontier);
            if self.shared.hub.is_full() {
                lookout.waits(QueueEvent::Refusal);
            }
        }
        self.input_port.reject(rejections);
        match turn.frontier {
            Some(epoch) => self.inputs.iter_mut().flatten().for_each(|input| input.advance(epoch)),
            None => self.inputs.clear(),
        }
        self.input_port.advance(turn.frontier);
    }

    /// Sends the rejections of the epochs that all queries before the log have finished. Those
    /// epochs are still in flight, because the log's readers are waiting for them.
    fn feed_log(&mut self) {
        let Shared { job, inputs: Inputs { feeds, .. }, hub, .. } = *self.shared;
        let (Some(input), Some(source)) = (&mut self.log, job.log) else { return };
        let (frontier, rejections, cuts) = hub.take_for_log();
        for epoch in rejections.chunk_by(|a, b| Epoch::of(a.position) == Epoch::of(b.position)) {
            let rejected = epoch.iter().map(|rejection| Rejected {
                job,
                feeds,
                rejection,
                origin: origin_of(&cuts, rejection.position),
            });
            input.send(log::rows(&job.sources[source], &rejected.collect::<Vec<_>>()));
        }
        if frontier == FINISHED {
            self.log = None;
        } else {
            input.advance(frontier);
        }
    }

    /// Hands the outbox to the collector if there is news, and tells whether there was.
    fn report(&mut self) -> bool {
        let mut outbox = self.outbox.borrow_mut();
        if let Some(error) = outbox.failure.take() {
            self.shared.signal.fail(error);
            return true;
        }
        let progress = outbox.progress();
        let has_moved = std::mem::replace(&mut self.reported, progress) != progress;
        if has_moved {
            self.shared.hub.report(self.index, progress, std::mem::take(&mut outbox.results));
        }
        has_moved
    }
}
