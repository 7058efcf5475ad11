//! A process of a server other than process 0: one runtime, which does what it is told.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use millrace_connectors::Topics;
use millrace_plans::Source;
use millrace_runtime::{Epoch, Extent, SavedState};

use super::message::{Order, Request, SentPlan, SentProduct};
use super::schemas::RemoteSchemas;
use super::{PANICKED, POLL, spawn};
use crate::Emit;
use crate::cluster::{Call, Fate, Peer, Peers, State};
use crate::live::Error;
use crate::live::dataflow::{Prepared, Reading};
use crate::live::journal::from_json;
use crate::live::runtime::{Runtime, Share};
use crate::source::ReadSource;
use crate::watch::Watch;

/// Lends workers to process 0 of `peers` until the cluster ends. The process must end then too.
///
/// Setting `stop` asks the whole server to stop. `on_open` is told where the server answers.
pub fn assist(
    mut peers: Peers,
    stop: Arc<AtomicBool>,
    on_open: impl FnMut(String) + Send + 'static,
) -> Result<(), Error> {
    let (leader, fate) = (peers.others[0].clone(), peers.fate.clone());
    // Nobody watches these workers.
    let site = Arc::new(Watch::default()).site(None);
    let mut helper = Helper {
        runtime: Runtime::start(peers.threads, site, peers.network.take(), None)?,
        topics: Topics::with_schemas(Arc::new(RemoteSchemas(leader.clone()))),
        queries: HashMap::new(),
        on_open: Box::new(on_open),
        leader,
        fate: fate.clone(),
    };
    // Nothing joins it, since its workers may be waiting for a process that is lost.
    spawn(move || {
        if catch_unwind(AssertUnwindSafe(|| helper.obey(&stop))).is_err() {
            fate.settle(Err(PANICKED.to_owned()));
        }
    })?;
    peers.wait().map_err(Error::failed)
}

struct Helper {
    leader: Arc<Peer>,
    fate: Arc<Fate>,
    runtime: Runtime,
    topics: Topics,
    queries: HashMap<String, Arc<Prepared>>,
    on_open: Box<dyn FnMut(String) + Send>,
}

impl Helper {
    fn obey(&mut self, stop: &AtomicBool) {
        while self.fate.outcome().is_none() {
            if stop.swap(false, Ordering::Relaxed) {
                self.leader.tell(&Request::Stop);
            }
            if let Some((order, call)) = self.leader.receive(POLL)
                && self.perform(order, call).is_none()
            {
                self.leader.blame("it sent an order that makes no sense");
            }
        }
    }

    fn perform(&mut self, order: Order, call: Call) -> Option<()> {
        match order {
            Order::Announce(address) => (self.on_open)(address),
            Order::Start { plan, emits_every_change, resumed } => {
                let (query, sink, sources, lineage): SentPlan = from_json(&plan).ok()?;
                let find = |name: &str| sources.iter().find(|source| source.name == name);
                let readings = sources.iter().map(|it| Ok(Reading::new(self.reader(it)?, &query)));
                let prepared = Prepared::with(&query, &sink, &find, readings.collect()).ok()?;
                let prepared = Arc::new(Prepared { lineage, ..prepared });
                let codec = self.reader(&sink).ok()?.codec.clone();
                let emit = if emits_every_change { Emit::EveryChange } else { Emit::Batched };
                self.queries.insert(query.id, prepared.clone());
                self.call(move |share| share.start(&prepared, &codec, emit, resumed))?;
            }
            Order::Stop(query) => {
                self.queries.remove(&query);
                self.call(move |share| share.stop(&query))?;
            }
            Order::Fold { query, is_folded } => {
                self.queries.get(&query)?;
                self.call(
                    move |share| if is_folded { share.fold(&query) } else { share.unfold(&query) },
                )?;
            }
            Order::Run(round) => {
                let epoch = Some(Epoch(round.epoch)).filter(|epoch| *epoch < Epoch::END)?;
                let round = round.open(|query| self.queries.get(query).map(Arc::as_ref))?;
                let mut workers = self.call(move |share| share.run(&round, epoch))?.into_iter();
                let mut results = workers.next()?;
                for others in workers {
                    results.iter_mut().zip(others).for_each(|(all, other)| all.absorb(other));
                }
                self.leader
                    .reply(call, &Vec::from_iter(results.into_iter().map(SentProduct::from)));
            }
            Order::Save { is_full, query } => {
                let extent = if is_full { Extent::All } else { Extent::Changes };
                let saved = self.call(move |share| share.save(extent, query.as_deref()))?;
                self.leader
                    .reply(call, &Vec::from_iter(saved.into_iter().flatten().map(State::from)));
            }
            Order::Restore(piece) => {
                let piece = SavedState::from(piece);
                let loaded = self.call(move |share| share.restore(&piece))?;
                self.leader.reply(call, &loaded.into_iter().collect::<Result<(), _>>());
            }
        }
        Some(())
    }

    fn reader(&self, source: &Source) -> Result<Arc<ReadSource>, Error> {
        ReadSource::new(0, source, &[], &self.topics).map(Arc::new).map_err(Error::failed)
    }

    fn call<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Share) -> T + Send + Sync + 'static,
    ) -> Option<Vec<T>> {
        let results = self.runtime.call(work)();
        if results.is_none() {
            self.fate.settle(Err(PANICKED.to_owned()));
        }
        results
    }
}
