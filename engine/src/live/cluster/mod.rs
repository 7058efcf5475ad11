//! A server as several processes.
//!
//! Process 0 has the engine: the journal, the catalog, the topics and the rows for pull queries. The
//! others are its [`Crew`]. They add workers to the shared runtime, and so hold a part of the state
//! of its queries. The first worker of process 0 passes on to them whatever it is told to do, and
//! adds their answers to its own. So they hear of statements and records in the journal's order, and
//! the machine does not know of them.
//!
//! A lost process takes state with it that only a restart can make again. So the others end as in a
//! crash, and until then no call that needs the lost one returns.

mod helper;
mod message;
mod schemas;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use helper::assist;
use millrace_connectors::SchemaStore;
use millrace_runtime::{Epoch, Extent, Network, SavedState};
use serde::de::DeserializeOwned;

use self::message::{Order, Request, SentProduct, SentRound, start_order};
use super::Error;
use super::dataflow::Prepared;
use super::runtime::{Produced, Round};
use crate::Emit;
use crate::cluster::{Fate, Peer, Peers, State};
use crate::signal::lock;

/// How often a thread that waits for messages looks whether the cluster has ended.
const POLL: Duration = Duration::from_millis(50);

/// The other processes of a server, as process 0 sees them.
pub struct Crew {
    others: Vec<Arc<Peer>>,
    /// The number of workers in each process.
    threads: usize,
    network: Mutex<Option<Network>>,
    schemas: OnceLock<Arc<dyn SchemaStore>>,
    is_asked_to_stop: AtomicBool,
    fate: Arc<Fate>,
    /// Waits for the end of the cluster, and says goodbye.
    usher: Mutex<Option<JoinHandle<()>>>,
}

impl Crew {
    /// Takes on `peers`, as their process 0. If one is lost, `on_loss` must end this process.
    pub fn new(
        mut peers: Peers,
        on_loss: impl FnOnce(String) + Send + 'static,
    ) -> Result<Arc<Self>, Error> {
        let crew = Arc::new(Self {
            others: peers.others.clone(),
            threads: peers.threads,
            network: Mutex::new(peers.network.take()),
            schemas: OnceLock::new(),
            is_asked_to_stop: AtomicBool::new(false),
            fate: peers.fate.clone(),
            usher: Mutex::new(None),
        });
        for peer in crew.others.clone() {
            let crew = crew.clone();
            spawn(move || crew.answer(&peer))?;
        }
        *lock(&crew.usher) = Some(spawn(move || peers.wait().unwrap_or_else(on_loss))?);
        Ok(crew)
    }

    /// Tells the others that the server answers at `address`.
    pub fn announce(&self, address: &str) {
        self.tell(&Order::Announce(address.to_owned()));
    }

    /// True if another process has had a signal to stop.
    pub fn is_asked_to_stop(&self) -> bool {
        self.is_asked_to_stop.load(Ordering::Relaxed)
    }

    /// Ends the others once the engine is closed. With a `failure`, it ends as for a loss.
    pub fn dismiss(&self, failure: Option<String>) {
        self.fate.settle(failure.map_or(Ok(()), Err));
        drop(lock(&self.usher).take().map(JoinHandle::join));
    }

    /// What the shared runtime starts with. It can do so only once.
    pub(super) fn network(&self, schemas: Arc<dyn SchemaStore>) -> Network {
        self.schemas.get_or_init(|| schemas);
        let network = lock(&self.network).take();
        network.unwrap_or_else(|| self.halt())
    }

    /// Ends the cluster, if it has not ended, and waits for the end of the process.
    pub(super) fn halt(&self) -> ! {
        self.fate.settle(Err(PANICKED.to_owned()));
        await_exit()
    }

    pub(super) fn start(&self, prepared: &Prepared, emit: Emit, resumed: bool) {
        self.tell(&start_order(prepared, emit, resumed));
    }

    pub(super) fn stop(&self, query: &str) {
        self.tell(&Order::Stop(query.to_owned()));
    }

    pub(super) fn fold(&self, query: &str, is_folded: bool) {
        self.tell(&Order::Fold { query: query.to_owned(), is_folded });
    }

    /// Sends each process its records. The closure adds what they produce to `results`.
    pub(super) fn run(&self, round: &Round, epoch: Epoch) -> impl FnOnce(&mut [Produced]) {
        let (processes, inputs) = (self.others.len() + 1, round.inputs.len());
        let replies =
            self.ask(&|process| Order::Run(SentRound::new(round, epoch, process, processes)));
        move |results| {
            for (peer, products) in self.others.iter().zip(replies()) {
                let products: Vec<SentProduct> = products;
                let products: Vec<_> =
                    products.into_iter().map_while(|it| it.open(inputs)).collect();
                if products.len() != results.len() {
                    peer.blame("it sent results that make no sense");
                    self.halt();
                }
                results.iter_mut().zip(products).for_each(|(all, other)| all.absorb(other));
            }
        }
    }

    /// The closure gives the state of the others: that of one `query`, or of all.
    pub(super) fn save(
        &self,
        extent: Extent,
        query: Option<&str>,
    ) -> impl FnOnce() -> Vec<SavedState> {
        let (is_full, query) = (extent == Extent::All, query.map(str::to_owned));
        let replies = self.ask::<Vec<State>>(&|_| Order::Save { is_full, query: query.clone() });
        || replies().into_iter().flatten().map(Into::into).collect()
    }

    /// The closure waits until the others have loaded their parts of `piece`.
    pub(super) fn restore(
        &self,
        piece: &SavedState,
    ) -> Result<impl FnOnce() -> Result<(), String>, String> {
        let (threads, workers) = (self.threads, self.threads * (self.others.len() + 1));
        let part = |process| piece.for_workers(process * threads..(process + 1) * threads, workers);
        let parts = (1..=self.others.len()).map(part).collect::<Result<Vec<_>, _>>()?;
        let replies = self.ask(&|process| Order::Restore(parts[process - 1].clone().into()));
        Ok(|| replies().into_iter().try_for_each(|loaded: Result<(), String>| loaded))
    }

    fn tell(&self, order: &Order) {
        self.others.iter().for_each(|peer| peer.tell(order));
    }

    /// Sends each process its order. The closure returns only with the replies of all.
    fn ask<'a, T: DeserializeOwned>(
        &'a self,
        order: &dyn Fn(usize) -> Order,
    ) -> impl FnOnce() -> Vec<T> + use<'a, T> {
        let ask = |(process, peer): (usize, &'a Arc<Peer>)| peer.ask(&order(process));
        let replies: Vec<_> = (1..).zip(&self.others).map(ask).collect();
        move || replies.into_iter().map(|reply| reply().unwrap_or_else(|| self.halt())).collect()
    }

    fn answer(&self, peer: &Peer) {
        while self.fate.outcome().is_none() {
            match (peer.receive(POLL), self.schemas.get()) {
                (Some((Request::Stop, _)), _) => {
                    self.is_asked_to_stop.store(true, Ordering::Relaxed)
                }
                (Some((Request::Schema(question), call)), Some(store)) => {
                    peer.reply(call, &question.answer(&**store));
                }
                (Some(_), None) => peer.blame("it asked for a schema before it had a query"),
                (None, _) => {}
            }
        }
    }
}

const PANICKED: &str = "a worker of the cluster panicked; this is a bug in millrace";

fn await_exit() -> ! {
    loop {
        thread::park();
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    let thread = thread::Builder::new().stack_size(super::shared::STACK_BYTES).spawn(work);
    thread.map_err(|cause| Error::failed(format!("no thread starts: {cause}")))
}
