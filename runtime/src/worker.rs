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

use crate::input::{Feed, Feeds};
use crate::ledger::{EventListener, PassageListener};
use crate::network::Network;
use crate::registry::Registry;
use crate::{
    Emit, Epoch, Extent, Input, Lineage, Monitor, OperatorEntry, Outlet, Program, Reject,
    SavedState, SharedStep, Ticks, Wiring,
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
    pub(crate) timely: timely::worker::Worker,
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

    /// Starts a query in place of any with the same id. It shares what it can with the queries
    /// that read the same inputs, but no arrangement if it is resumed, since its past is unknown.
    pub fn start(&mut self, program: Arc<Program>, wiring: Wiring) {
        let lineage = match wiring.resumed {
            true => Lineage::new(&program.query, |_| &program.query.id),
            false => Lineage::default(),
        };
        self.start_with(program, lineage, wiring);
    }

    /// Like [`Self::start`], for a query whose arrangements have a known past.
    pub fn start_with(&mut self, program: Arc<Program>, lineage: Lineage, wiring: Wiring) {
        let Self { timely, feeds, registry, .. } = self;
        let started = registry.start(timely, feeds, program, lineage, wiring);
        started.expect("the program was rehearsed");
    }

    /// Keeps the inputs made so far from the queries that start later, which then need their own.
    pub fn forget_inputs(&mut self) {
        self.feeds = Feeds::default();
    }

    /// Has a query read each of its sources from `inputs`, and share with their other readers.
    ///
    /// Call it between epochs, when the query has had just the records that those inputs have had,
    /// or [can import](Self::can_import) the rest. Its earlier inputs must last until then.
    pub fn reconnect(&mut self, query_id: &str, inputs: &[(&str, &Input)]) {
        self.registry.reconnect(&mut self.timely, query_id, &feed_among(inputs));
    }

    /// True if a query need not read the past of `source` to be reconnected to `inputs`, because
    /// it only looks rows up, in arrangements that their readers have.
    pub fn can_import(&self, query_id: &str, source: &str, inputs: &[(&str, &Input)]) -> bool {
        self.registry.can_import(query_id, source, &feed_among(inputs))
    }

    /// Asks for a query's progress up to `frontier`. Beyond that, only records wake it, so that
    /// other readers of its inputs do not pay for it. At first, a query has no such limit.
    pub fn pace(&mut self, query_id: &str, frontier: Epoch) {
        self.registry.pace(query_id, frontier);
    }

    /// The steps of a query that others may share, for an [`Overview`](crate::Overview).
    pub fn shared_steps(&self, query_id: &str) -> Vec<SharedStep> {
        self.registry.shared_steps(query_id)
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
    /// A shared arrangement comes once: see [`SavedState::for_each_holder`].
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
    /// first. Gives false if no running step has that state id. After an error, the query must stop.
    pub fn restore(&mut self, saved: &SavedState) -> Result<bool, String> {
        self.registry.restore(saved, self.timely.index(), self.timely.peers())
    }

    /// A worker that is only there to build dataflows.
    pub(crate) fn for_rehearsal() -> Self {
        Self::new(Allocator::Thread(Default::default()))
    }

    /// Builds the program's operators, connected to nothing.
    pub(crate) fn rehearse(&mut self, program: &Program) -> Result<(), StepError> {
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
        let (program, lineage) = (Arc::new(program.clone()), Lineage::default());
        self.registry.start(&mut self.timely, &mut self.feeds, program, lineage, wiring)
    }
}

fn feed_among(inputs: &[(&str, &Input)]) -> impl Fn(&str) -> Feed {
    |source| {
        let found = inputs.iter().find(|(name, _)| *name == source);
        found.expect("there is an input for each source").1.feed.clone()
    }
}
