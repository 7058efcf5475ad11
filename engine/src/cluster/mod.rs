//! Several processes as one engine.
//!
//! ```text
//! process 0                                      process 1, 2, …
//! merger, collector, supervisor ◀─▶ delegate ◀─▶ follower: reads ranges, holds chunks
//!    ▲                                              ▲
//! workers ◀────────── timely's messages ─────────▶ workers
//! ```
//!
//! Process 0 decides all that one process would: the order of the input, what is written, and when
//! a checkpoint is taken. To those parts, a `delegate` thread looks like the workers of another
//! process. That process runs a `follower`, which looks to its workers like those parts. So neither
//! the parts nor the workers know of a cluster.
//!
//! This module and `join`, `peer` and `frame` are the connections alone, which a server uses too.

mod delegate;
mod follower;
mod frame;
mod join;
mod leader;
mod message;
mod peer;
mod remote;
mod terms;

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use delegate::Parts;
pub use follower::follow;
pub use join::Terms;
pub(crate) use leader::Leader;
pub use leader::lead;
pub(crate) use message::State;
use millrace_runtime::Network;
pub(crate) use peer::{Call, Peer};
pub use terms::{terms_of_run, terms_of_server};

use self::frame::{Frame, Kind};
use crate::RunError;
use crate::signal::{Signal, lock};

/// The name of the term that tells builds apart.
const VERSION: &str = "the version";
/// Counts the changes to what processes send one another within one version of millrace.
const PROTOCOL: u32 = 1;

/// How long a process waits for the goodbyes of the others. Closing sooner could lose its own.
const FAREWELL: Duration = Duration::from_secs(5);

/// A process's place in a cluster.
#[derive(Clone, Debug)]
pub struct Seat {
    /// The address of each process, as `HOST:PORT`.
    pub hosts: Vec<String>,
    /// This one's index among them.
    pub process: usize,
    /// How long to wait for the others to join, and then for a sign of life.
    pub timeout: Duration,
}

impl Seat {
    fn name_of(&self, process: usize) -> String {
        format!("process {process} ({})", self.hosts[process])
    }
}

/// The connections of one process to all others. Dropping it stops them too.
pub struct Peers {
    seat: Seat,
    /// The number of workers in each process.
    pub(crate) threads: usize,
    /// In order of process, without this one.
    pub(crate) others: Vec<Arc<Peer>>,
    pub(crate) network: Option<Network>,
    pub(crate) fate: Arc<Fate>,
    /// Is closed when the threads of all connections have ended.
    alive: Receiver<()>,
}

impl Peers {
    /// Waits for all processes, each with `workers` threads, unless `stop` is set first. It fails
    /// if any has other `terms`.
    pub fn join(
        seat: Seat,
        workers: NonZeroUsize,
        mut terms: Terms,
        stop: &AtomicBool,
    ) -> Result<Self, RunError> {
        let version = format!("{} (protocol {PROTOCOL})", env!("CARGO_PKG_VERSION"));
        terms.insert(VERSION.to_owned(), version);
        terms.insert("--cluster".to_owned(), seat.hosts.join(","));
        terms.insert("--workers".to_owned(), workers.to_string());
        let streams = join::meet(&seat, terms, stop).map_err(RunError::Cluster)?;

        let (fate, (holder, alive)) = (Arc::new(Fate::default()), channel());
        let (name, victim, threads) = (seat.name_of(seat.process), fate.clone(), workers.get());
        let mut network = Network::new(seat.process, streams.len(), threads, move |cause| {
            victim.settle(Err(format!("{name} was sent an unreadable batch: {cause}")));
        });
        let streams = streams.into_iter().enumerate();
        let others = streams.filter_map(|(process, stream)| {
            Some(Peer::start((&seat, process), stream?, &mut network, &fate, &holder))
        });
        let others = others.collect::<Result<_, _>>().map_err(RunError::Cluster)?;
        Ok(Self { seat, threads, others, network: Some(network), fate, alive })
    }

    /// Tells the others how this process's part has ended, and waits a moment for them to hear.
    fn leave<T>(self, outcome: &Result<T, RunError>) {
        let name = self.seat.name_of(self.seat.process);
        self.fate.settle(match outcome {
            Err(error) if !error.is_closed_pipe() => Err(format!("{name} failed: {error}")),
            _ => Ok(()),
        });
    }

    /// Waits for the end of the cluster, and says goodbye.
    pub(crate) fn wait(self) -> Outcome {
        let (sender, outcome) = channel();
        self.fate.watch(move |outcome| drop(sender.send(outcome)));
        outcome.recv().expect("the fate keeps its watcher until it is settled")
    }

    /// Has the end of the cluster stop the run of `signal`.
    fn stop_with(&self, signal: &Arc<Signal>) {
        let signal = signal.clone();
        self.fate.watch(move |outcome| match outcome {
            Ok(()) => signal.stop(),
            Err(failure) => signal.fail(RunError::Cluster(failure)),
        });
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        let name = self.seat.name_of(self.seat.process);
        self.fate.settle(Err(format!("{name} failed, and says why in its own messages")));
        let failure = self.fate.outcome().and_then(Result::err).unwrap_or_default();
        for peer in &self.others {
            peer.send(Frame::new(Kind::Goodbye, failure.clone().into_bytes()));
        }
        _ = self.alive.recv_timeout(FAREWELL);
    }
}

/// How the cluster ends: well, or with a line that is true in any process. The first word counts.
#[derive(Default)]
pub(crate) struct Fate(Mutex<(Option<Outcome>, Option<Watcher>)>);

type Outcome = Result<(), String>;
type Watcher = Box<dyn FnOnce(Outcome) + Send>;

impl Fate {
    pub(crate) fn settle(&self, outcome: Outcome) {
        let (settled, watcher) = &mut *lock(&self.0);
        let outcome = settled.get_or_insert(outcome);
        if let Some(watcher) = watcher.take() {
            watcher(outcome.clone());
        }
    }

    pub(crate) fn outcome(&self) -> Option<Outcome> {
        lock(&self.0).0.clone()
    }

    /// Calls `watcher` when it is settled, which may be now.
    fn watch(&self, watcher: impl FnOnce(Outcome) + Send + 'static) {
        lock(&self.0).1 = Some(Box::new(watcher));
        if let Some(outcome) = self.outcome() {
            self.settle(outcome);
        }
    }
}
