//! Worker threads. Each runs its share of every query, and is driven by its owner.

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::Thread;
use std::time::Duration;

use millrace_columns::Batch;
use millrace_plans::StepError;
use timely::communication::{Allocator, initialize_from};
use timely::{CommunicationConfig, WorkerConfig};

use crate::input::Feeds;
use crate::ledger::{EventListener, PassageListener};
use crate::network::Network;
use crate::registry::Registry;
use crate::{
    Emit, Epoch, Extent, Input, Monitor, OperatorEntry, Outlet, Program, Reject, SavedState, Ticks,
    Wiring,
};

/// Expressions are evaluated by recursion, and may be hundreds of levels high.
const STACK_BYTES: usize = 64 << 20;

/// Runs `logic` on `count` connected workers, and gives what each returns.
///
/// A worker's queries end with it. A panic in one is passed on once all have returned.
pub fn run_workers<T: Send>(count: usize, logic: impl Fn(&mut Worker) -> T + Sync) -> Vec<T> {
    run_workers_in(None, count, logic)
}

/// Like [`run_workers`], as one process of a cluster if there is a `network`.
pub fn run_workers_in<T: Send>(
    network: Option<Network>,
    count: usize,
    logic: impl Fn(&mut Worker) -> T + Sync,
) -> Vec<T> {
    let enter = network.as_ref().map(Network::entrance);
    let config =
        if count > 1 { CommunicationConfig::Process(count) } else { CommunicationConfig::Thread };
    let results = Mutex::new(Vec::new());
    let work = |allocator: Allocator| {
        let index = allocator.index();
        enter.iter().for_each(|enter| enter());
        let run = || stacker::grow(STACK_BYTES, || logic(&mut Worker::new(allocator)));
        let result = std::panic::catch_unwind(AssertUnwindSafe(run));
        results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
    };
    type Work<'a> = &'a (dyn Fn(Allocator) + Sync);
    // SAFETY: timely starts the threads, and asks for `'static` because it cannot know that they
    // are joined. They are, just below; if only some can start, the process ends with them.
    let work = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(&work) };
    let parts = network.map_or_else(|| config.try_build(), Network::start);
    match parts.and_then(|(builders, links)| initialize_from(builders, links, work)) {
        Ok(threads) => drop(threads.join()),
        Err(cause) => {
            eprintln!("error: cannot start {count} worker threads: {cause}");
            std::process::exit(1);
        }
    }
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_by_key(|(index, _)| *index);
    let unwrap = |(_, result): (_, std::thread::Result<T>)| {
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    };
    results.into_iter().map(unwrap).collect()
}

/// One thread's share of the runtime.
///
/// Every worker must make the same inputs and start and stop the same queries, in the same order.
pub struct Worker {
    timely: timely::worker::Worker,
    /// The channels that have unread messages.
    mail: Rc<RefCell<Vec<usize>>>,
    feeds: Feeds,
    registry: Registry,
}

impl Worker {
    fn new(allocator: Allocator) -> Self {
        // The workers also decode input, so one that spins takes a core from one that has work.
        let config = WorkerConfig::default().idle_spin(Duration::ZERO);
        let mail = Rc::clone(allocator.events());
        // Without a clock, timely takes itself to be always busy, and never parks.
        let clock = Some(std::time::Instant::now());
        let timely = timely::worker::Worker::new(config, allocator, clock);
        Self { timely, mail, feeds: Feeds::default(), registry: Registry::default() }
    }

    /// This worker's number, from 0.
    pub fn index(&self) -> usize {
        self.timely.index()
    }

    /// The number of workers.
    pub fn peers(&self) -> usize {
        self.timely.peers()
    }

    /// Unparking this ends a wait in [`Self::step`].
    pub fn waker(&self) -> Thread {
        std::thread::current()
    }

    /// Adds a producer of the records of `source`. At one position, earlier producers come first.
    pub fn input(&mut self, source: &str) -> Input {
        self.feeds.get(source).add_producer()
    }

    /// A way to move the stream time of the query that is next started under `query_id`.
    pub fn ticks(&mut self, query_id: &str) -> Ticks {
        Ticks(self.feeds.add_ticks(query_id))
    }

    /// Starts a query as a dataflow of its own, in place of any with the same id.
    pub fn start(&mut self, program: Arc<Program>, wiring: Wiring) {
        let started = self.registry.start(&mut self.timely, &mut self.feeds, &program, wiring);
        started.expect("the program was rehearsed");
    }

    /// Keeps the inputs made so far from the queries that start later, which then need their own.
    pub fn forget_inputs(&mut self) {
        self.feeds = Feeds::default();
    }

    /// Stops a query and frees its state.
    pub fn stop(&mut self, query_id: &str) {
        self.registry.stop(&mut self.timely, query_id);
    }

    /// The operators of the running queries, oldest first.
    pub fn operators(&self) -> impl Iterator<Item = &OperatorEntry> {
        self.registry.ledger.entries()
    }

    /// The operator numbered `opid`, while a query reads it.
    pub fn operator(&self, opid: u32) -> Option<&OperatorEntry> {
        self.registry.ledger.get(opid)
    }

    /// Has `listener` hear of each change to an operator's readers, with the query that made it.
    pub fn on_operator_event(&mut self, listener: EventListener) {
        self.registry.ledger.listener = Some(listener);
    }

    /// Has `listener` hear of the batches that timely's logging cannot see.
    pub fn on_passage(&mut self, listener: Option<PassageListener>) {
        self.registry.ledger.passages.listen(listener);
    }

    /// Does the work that is ready. If there is none, waits for some for up to `park`, or without
    /// limit if that is `None`. Gives true if more work is ready.
    pub fn step(&mut self, park: Option<Duration>) -> bool {
        self.timely.step_or_park(park);
        !self.mail.borrow().is_empty() || self.timely.activations().borrow().empty_for().is_some()
    }

    /// This worker's share of the state of every query.
    ///
    /// It is consistent only between epochs: when all outlets have passed all input so far.
    pub fn save(&mut self, extent: Extent) -> Vec<SavedState> {
        self.registry.save(extent, None)
    }

    /// Like [`Self::save`], for all the state of one query.
    pub fn save_query(&mut self, query_id: &str) -> Vec<SavedState> {
        self.registry.save(Extent::All, Some(query_id))
    }

    /// Takes this worker's share of `saved`, which any worker of any run may have written.
    ///
    /// Call it before the first step, with each piece since the last [`Extent::All`], oldest save
    /// first. Gives false if no running step has that state id.
    pub fn restore(&mut self, saved: &SavedState) -> bool {
        self.registry.restore(saved, self.timely.index(), self.timely.peers())
    }
}

/// Builds the program's dataflow on a worker of its own, and throws it away.
pub(crate) fn rehearse(program: &Program) -> Result<(), StepError> {
    struct Deaf;
    impl Monitor for Deaf {
        fn rejected(&mut self, _: Vec<Reject>) {}
        fn failed(&mut self, _: String) {}
    }
    impl Outlet for Deaf {
        fn rows(&mut self, _: Batch) {}
        fn progress(&mut self, _: Option<Epoch>) {}
    }
    let wiring = Wiring {
        emit: Emit::Final,
        end_closes_windows: false,
        resumed: false,
        output: Some(Box::new(Deaf)),
        readers: None,
        monitor: Box::new(Deaf),
    };
    let Worker { mut timely, mut feeds, mut registry, .. } =
        Worker::new(Allocator::Thread(Default::default()));
    registry.start(&mut timely, &mut feeds, program, wiring)
}
