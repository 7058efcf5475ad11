//! A set of worker threads that run persistent queries, an epoch at a time, when told to.
//!
//! Between calls the workers are idle and their state is consistent, so starting, stopping and
//! saving a query need no coordination.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use millrace_columns::Batch;
use millrace_connectors::{Record, TopicCodec};
use millrace_runtime::{Epoch, Extent, Input, Network, SavedState, Worker, run_workers_in};
use serde::{Deserialize, Serialize};

use super::common::Commons;
use super::dataflow::{Dataflow, Gathered, Prepared};
use super::log::Frame;
use super::{Crew, Error, feed};
use crate::Emit;
use crate::rejects::{Rejecter, Rejection};
use crate::signal::lock;
use crate::source::ReadSource;
use crate::watch::{Probe, Site};

/// How often a worker that waits for its peers checks that they are alive.
const PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct Runtime {
    orders: Vec<Arc<Sender<Order>>>,
    thread: Option<JoinHandle<()>>,
}

type Order = Box<dyn FnOnce(&mut Share) + Send>;

/// One worker and its share of each query.
pub(super) struct Share<'a> {
    pub worker: &'a mut Worker,
    queries: HashMap<String, (Dataflow, Arc<Prepared>, Arc<TopicCodec>)>,
    commons: Commons,
    has_panicked: &'a AtomicBool,
    probe: Probe,
    /// The first worker of a cluster has the other processes do as it does.
    crew: Option<&'a Crew>,
}

/// What some queries are to do in one epoch.
#[derive(Default)]
pub(super) struct Round {
    /// Each is decoded once, however many queries read it.
    pub inputs: Vec<RoundInput>,
    pub tasks: Vec<Task>,
}

pub(super) struct RoundInput {
    pub reader: Arc<ReadSource>,
    pub wanted: Vec<bool>,
    pub frame: Arc<Frame>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Task {
    pub query: String,
    /// Pairs of an index in [`Prepared::sources`] and one in [`Round::inputs`].
    pub inputs: Vec<(usize, usize)>,
    pub tick: Option<i64>,
}

/// What one query made in one epoch, on one worker or on all.
#[derive(Default)]
pub(super) struct Produced {
    pub records: Vec<Record>,
    /// The positions and paths of the records.
    pub places: Vec<Batch>,
    /// Those of a source have its index in [`Round::inputs`].
    pub rejections: Vec<Rejection>,
    pub failure: Option<String>,
    /// The greatest event time that it read.
    pub latest_time: Option<i64>,
}

impl Runtime {
    /// In a cluster there is a `network`, and its first process has a `crew`.
    pub(super) fn start(
        workers: usize,
        site: Arc<Site>,
        network: Option<Network>,
        crew: Option<Arc<Crew>>,
    ) -> Result<Self, Error> {
        let (orders, inboxes): (Vec<_>, Vec<_>) = (0..workers).map(|_| mpsc::channel()).unzip();
        let inboxes: Vec<_> = inboxes.into_iter().map(|inbox| Mutex::new(Some(inbox))).collect();
        let orders: Vec<Arc<Sender<Order>>> = orders.into_iter().map(Arc::new).collect();
        let wakers: Vec<_> = orders.iter().map(Arc::downgrade).collect();
        let has_panicked = AtomicBool::new(false);
        let serve = move |worker: &mut Worker| {
            let (local, crew) =
                (worker.index() % workers, crew.as_deref().filter(|_| worker.index() == 0));
            let inbox: Option<mpsc::Receiver<Order>> = lock(&inboxes[local]).take();
            let orders = wakers[local].clone();
            let report = |share: &mut Share| share.probe.report(share.worker);
            let wake = move || drop(orders.upgrade().map(|orders| orders.send(Box::new(report))));
            let probe = site.probe(worker, wake);
            let mut share = Share {
                worker,
                queries: HashMap::new(),
                commons: Commons::default(),
                has_panicked: &has_panicked,
                probe,
                crew,
            };
            inbox.into_iter().flatten().for_each(|order| order(&mut share));
        };
        let thread =
            thread::Builder::new().spawn(move || drop(run_workers_in(network, workers, serve)));
        let thread = thread.map_err(|cause| Error::failed(format!("no thread starts: {cause}")))?;
        Ok(Self { orders, thread: Some(thread) })
    }

    pub(super) fn workers(&self) -> usize {
        self.orders.len()
    }

    /// Has every worker do `work`. The closure waits for their results, and gives `None` if one
    /// has panicked.
    pub(super) fn call<T: Send + 'static, F: Fn(&mut Share) -> T + Send + Sync + 'static>(
        &self,
        work: F,
    ) -> impl FnOnce() -> Option<Vec<T>> + use<T, F> {
        let work = Arc::new(work);
        let send = |orders: &Arc<Sender<Order>>| {
            let (work, (done, reply)) = (work.clone(), mpsc::channel());
            drop(orders.send(Box::new(move |share: &mut Share| {
                share.probe.begin();
                let result = work(share);
                share.probe.report(share.worker);
                drop(done.send(result));
            })));
            reply
        };
        let replies: Vec<_> = self.orders.iter().map(send).collect();
        move || replies.into_iter().map(|reply| reply.recv().ok()).collect()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.orders.clear();
        // A worker's panic was reported as the failure of its queries.
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.has_panicked.fetch_or(thread::panicking(), Ordering::SeqCst);
    }
}

impl Share<'_> {
    pub(super) fn start(
        &mut self,
        prepared: &Arc<Prepared>,
        codec: &Arc<TopicCodec>,
        emit: Emit,
        resumed: bool,
    ) {
        self.crew.inspect(|crew| crew.start(prepared, emit, resumed));
        let dataflow = Dataflow::start(self.worker, prepared, emit, resumed);
        let id = prepared.program.query().id.clone();
        self.queries.insert(id, (dataflow, prepared.clone(), codec.clone()));
    }

    pub(super) fn stop(&mut self, query: &str) {
        self.crew.inspect(|crew| crew.stop(query));
        self.worker.stop(query);
        self.queries.remove(query);
    }

    pub(super) fn fold(&mut self, query: &str) {
        self.crew.inspect(|crew| crew.fold(query, true));
        let (dataflow, prepared, _) = self.queries.get_mut(query).expect("the query was started");
        dataflow.fold(self.worker, prepared, &mut self.commons);
    }

    pub(super) fn unfold(&mut self, query: &str) {
        self.crew.inspect(|crew| crew.fold(query, false));
        let (dataflow, prepared, _) = self.queries.get_mut(query).expect("the query was started");
        dataflow.unfold(self.worker, prepared);
    }

    /// True if folding `query` in would give it all that it needs of the past of `sources`.
    pub(super) fn can_import(&mut self, query: &str, sources: &[String]) -> bool {
        let has_all = |inputs: &[(&str, &Input)]| {
            sources.iter().all(|source| self.worker.can_import(query, source, inputs))
        };
        self.queries[query].1.with_common_inputs(&mut self.commons, has_all).1
    }

    /// This worker's share of the state: of one `query` in full, or of all.
    pub(super) fn save(&mut self, extent: Extent, query: Option<&str>) -> Vec<SavedState> {
        let others = self.crew.map(|crew| crew.save(extent, query));
        let mut saved = match query {
            Some(query) => self.worker.save_query(query),
            None => self.worker.save(extent),
        };
        saved.extend(others.into_iter().flat_map(|others| others()));
        saved
    }

    /// Loads this worker's share of `piece`, if its step runs here.
    pub(super) fn restore(&mut self, piece: &SavedState) -> Result<(), String> {
        let others = self.crew.map(|crew| crew.restore(piece)).transpose()?;
        let own = self.worker.restore(piece);
        own.and(others.map_or(Ok(()), |others| others()))
    }

    /// Does this worker's share of `round`, and gives what each task produced.
    pub(super) fn run(&mut self, round: &Round, epoch: Epoch) -> Vec<Produced> {
        let others = self.crew.map(|crew| crew.run(round, epoch));
        let (index, peers) = (self.worker.index(), self.worker.peers());
        // The rows of a common input go to all its readers, also those that run in a later round.
        let is_common = round.tasks.iter().any(|task| self.queries[&task.query].0.is_folded());
        let decode = |(number, RoundInput { reader, wanted, frame }): (usize, &RoundInput)| {
            let part = frame.len() * index / peers..frame.len() * (index + 1) / peers;
            let mut rejections = Vec::new();
            let wanted = if is_common { &self.commons.widen(reader, wanted) } else { wanted };
            let rows = feed::decode(reader, wanted, (frame, part), epoch, &mut rejections);
            rejections.iter_mut().for_each(|rejection| rejection.by = Rejecter::Source(number));
            (rows.timestamps.iter().max().copied(), rows, rejections)
        };
        let decoded: Vec<_> = round.inputs.iter().enumerate().map(decode).collect();

        let mut results = Vec::new();
        for task in &round.tasks {
            let (dataflow, ..) = self.queries.get_mut(&task.query).expect("the query was started");
            let mut produced = Produced::default();
            for &(source, input) in &task.inputs {
                let (latest_time, rows, rejections) = &decoded[input];
                dataflow.send(source, epoch, rows);
                produced.rejections.extend_from_slice(rejections);
                produced.latest_time = produced.latest_time.max(*latest_time);
            }
            if let (Some(ticks), Some(time), 0) = (&mut dataflow.ticks, task.tick, index) {
                ticks.tick(epoch, 0, time);
            }
            dataflow.seal(epoch);
            self.worker.pace(&task.query, epoch.next());
            results.push(produced);
        }
        for (task, produced) in round.tasks.iter().zip(&mut results) {
            let (dataflow, _, codec) = &self.queries[&task.query];
            while !dataflow.has_finished(epoch) {
                assert!(!self.has_panicked.load(Ordering::SeqCst), "another worker has panicked");
                self.worker.step(Some(PATIENCE));
            }
            produced.add(dataflow.take(), codec);
        }
        // Peers may still need the progress that this worker has to tell.
        while peers > 1 && self.worker.step(Some(Duration::ZERO)) {}
        others.into_iter().for_each(|others| others(&mut results));
        results
    }
}

impl Produced {
    fn add(&mut self, gathered: Gathered, codec: &TopicCodec) {
        self.failure = gathered.failure;
        let rejects = gathered.rejects.into_iter();
        self.rejections.extend(rejects.map(|reject| Rejection::by_query(0, reject)));
        for rows in gathered.rows {
            for (record, &position) in codec.encode(&rows).into_iter().zip(&rows.positions) {
                // What stands in for a bad record is cut off, since its rejection is fatal.
                self.records.push(record.unwrap_or_else(|message| {
                    let by = Rejecter::Query(0);
                    self.rejections.push(Rejection::unencodable(position, by, message));
                    Record::default()
                }));
            }
            self.places.push(Batch { headers: None, ..rows.select(&[]) });
        }
    }

    /// Adds what another worker produced.
    pub(super) fn absorb(&mut self, other: Self) {
        self.records.extend(other.records);
        self.places.extend(other.places);
        self.rejections.extend(other.rejections);
        self.failure = self.failure.take().or(other.failure);
        self.latest_time = self.latest_time.max(other.latest_time);
    }

    /// The records in order, up to any failure. Also puts the rejections in order.
    pub(super) fn take_frame(&mut self) -> Frame {
        self.rejections.sort();
        if self.failure.is_some() {
            return Frame::default();
        }
        let places = Batch::concat(std::mem::take(&mut self.places));
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_by(|&a, &b| places.compare_order(a, &places, b));
        if let Some(fatal) = self.rejections.iter().find(|rejection| rejection.is_fatal) {
            self.failure = Some(format!("{}: {}", fatal.cause, fatal.message));
            order.retain(|&row| places.positions[row] < fatal.position);
        }
        Frame {
            ranks: order.iter().map(|&row| Epoch::rank_of(places.positions[row]) as u32).collect(),
            records: order.iter().map(|&row| std::mem::take(&mut self.records[row])).collect(),
        }
    }
}
