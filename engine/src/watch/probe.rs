//! How workers report to the watch. A worker measures its state only when it is asked to, and
//! whoever asks waits only briefly, since a worker that is stuck must not hide that it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use millrace_plans::Op;
use millrace_runtime::{Meter, OperatorEntry, OperatorEvent, Traffic, Worker};

use super::operators::{OperatorFacts, SCAN, SINK};
use super::{QueueEvent, State, Wake, Watch, now};
use crate::signal::lock;

/// How long a query waits for the workers' figures before it makes do with their last.
const PATIENCE: Duration = Duration::from_millis(500);

/// A set of workers that run the same queries. Its operators go when it is dropped.
pub(crate) struct Site {
    watch: Arc<Watch>,
    handle: u64,
}

/// What the watch keeps of a site.
#[derive(Default)]
pub(super) struct Workers {
    /// The client's query that it runs alone, if it does.
    owner: Option<String>,
    /// The watch's opid for each of the ledger's.
    opids: BTreeMap<u32, i32>,
    /// Every worker has the same events of operators, and each counts when it first comes.
    events: u64,
    desks: Vec<Arc<Desk>>,
}

/// What a query has done to an operator of a site, under the ledger's numbers.
pub(super) struct Change {
    site: u64,
    event: OperatorEvent,
    query: String,
    opid: u32,
    inputs: Vec<u32>,
    facts: OperatorFacts,
}

/// Where a worker is asked for its figures.
struct Desk {
    /// It has worked since it last gave them.
    is_stale: AtomicBool,
    is_asked: AtomicBool,
    /// When it began its present work, or 0.
    busy_since: AtomicI64,
    wake: Wake,
}

/// One worker's connection to the watch.
pub(crate) struct Probe {
    site: Arc<Site>,
    desk: Arc<Desk>,
    meter: Meter,
}

impl Watch {
    /// A site for the persistent queries, or for the client's query `owner`.
    pub(crate) fn site(self: &Arc<Self>, owner: Option<&str>) -> Arc<Site> {
        let mut state = lock(&self.state);
        let handle = state.new_handle();
        state.sites.insert(handle, Workers { owner: owner.map(Into::into), ..Workers::default() });
        Arc::new(Site { watch: self.clone(), handle })
    }

    /// Keeps quiet about the operators that `start` makes and removes again before they get a row.
    /// A query has such operators of its own for a moment, until it folds into those of others.
    pub(crate) fn without_scaffolding<T>(&self, start: impl FnOnce() -> T) -> T {
        lock(&self.state).held = Some(Vec::new());
        let result = start();
        lock(&self.state).release();
        result
    }

    /// Asks for the figures of the workers that have new ones.
    pub(super) fn ask(&self) {
        lock(&self.state).ask();
    }

    /// Like [`Self::ask`], and waits for them.
    pub(crate) fn measure(&self) {
        let state = lock(&self.state);
        let asked = state.ask();
        let is_open = |_: &mut State| asked.iter().any(|desk| desk.is_asked.load(Ordering::SeqCst));
        drop(self.measured.wait_timeout_while(state, PATIENCE, is_open));
    }

    /// When the oldest work that is under way began: for each client's query that has any, and
    /// under `None` for the persistent ones, which all wait for one another.
    pub(crate) fn busy_since(&self) -> BTreeMap<Option<String>, i64> {
        let mut oldest = BTreeMap::new();
        for Workers { owner, desks, .. } in lock(&self.state).sites.values() {
            let times = desks.iter().map(|desk| desk.busy_since.load(Ordering::Relaxed));
            for time in times.filter(|&time| time > 0) {
                let known = oldest.entry(owner.clone()).or_insert(time);
                *known = time.min(*known);
            }
        }
        oldest
    }
}

impl State {
    /// Gives the desks that are asked now. One that has yet to answer is not asked again.
    fn ask(&self) -> Vec<Arc<Desk>> {
        let desks = self.sites.values().flat_map(|workers| &workers.desks);
        let stale = desks.filter(|desk| desk.is_stale.load(Ordering::SeqCst));
        let asked = stale.filter(|desk| !desk.is_asked.swap(true, Ordering::SeqCst));
        asked.inspect(|desk| (desk.wake)()).cloned().collect()
    }

    fn workers(&mut self, site: u64) -> &mut Workers {
        self.sites.get_mut(&site).expect("a site is known until it is dropped")
    }

    fn operator_event(&mut self, site: u64, event: OperatorEvent, id: &str, entry: &OperatorEntry) {
        // A SELECT's plan does not have the id that its client was given.
        let owner = self.workers(site).owner.clone();
        let (opkind, opdesc, step) = (entry.opkind, entry.opdesc.clone(), entry.step.clone());
        let sources = match step.as_ref().map(|step| &step.op) {
            Some(Op::Scan(scan)) => BTreeSet::from([scan.source.clone()]),
            _ => BTreeSet::new(),
        };
        let facts = OperatorFacts { opid: 0, opkind, opdesc, step, sources };
        let (is_persistent, query) = (owner.is_none(), owner.unwrap_or_else(|| id.to_owned()));
        let change =
            Change { site, event, query, opid: entry.opid, inputs: entry.inputs.clone(), facts };
        match &mut self.held {
            Some(held) if is_persistent => held.push(change),
            _ => self.apply(change),
        }
    }

    /// Applies the changes that were held back, but for operators that have come and gone.
    fn release(&mut self) {
        let held = self.held.take().unwrap_or_default();
        let [made, gone] = [OperatorEvent::Created, OperatorEvent::Removed].map(|event| {
            let changes = held.iter().filter(|change| change.event == event);
            changes.map(|change| (change.site, change.opid)).collect::<BTreeSet<_>>()
        });
        let unused = &made & &gone;
        let mut sources = BTreeMap::<_, BTreeSet<String>>::new();
        for mut change in held {
            let (site, key) = (change.site, (change.site, change.opid));
            // Rows still come from where the operators that are left out had them from.
            let inherited = change.inputs.iter().filter_map(|&input| sources.get(&(site, input)));
            change.facts.sources.extend(inherited.flatten().cloned());
            if unused.contains(&key) {
                sources.entry(key).or_insert(change.facts.sources);
            } else if self.sites.contains_key(&site) {
                self.apply(change);
            }
        }
    }

    fn apply(&mut self, change: Change) {
        let Change { site, event, query, opid: own_opid, inputs, facts } = change;
        let opids = &self.workers(site).opids;
        let known = opids.get(&own_opid).copied();
        let inputs = inputs.iter().filter_map(|input| opids.get(input).copied()).collect();
        let opid = match known.filter(|opid| self.operators.contains_key(opid)) {
            Some(opid) => opid,
            None if event == OperatorEvent::Created => self.create(facts, inputs),
            None => return,
        };
        match event {
            OperatorEvent::Created | OperatorEvent::Folded => self.join(opid, &query),
            OperatorEvent::Unfolded | OperatorEvent::Removed => self.leave(opid, &query),
        }
        match event {
            OperatorEvent::Removed => self.workers(site).opids.remove(&own_opid),
            _ => self.workers(site).opids.insert(own_opid, opid),
        };
    }
}

impl Site {
    /// Connects `worker`, before it starts any query. `wake` must get it to [`Probe::report`].
    pub(crate) fn probe(
        self: &Arc<Self>,
        worker: &mut Worker,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Probe {
        let (is_stale, is_asked, busy_since) = Default::default();
        let desk = Arc::new(Desk { is_stale, is_asked, busy_since, wake: Box::new(wake) });
        self.lock().workers(self.handle).desks.push(desk.clone());
        let (site, mut events) = (self.clone(), 0);
        let listener = move |event, id: &str, entry: &OperatorEntry| {
            let mut state = site.lock();
            events += 1;
            if state.workers(site.handle).events < events {
                state.workers(site.handle).events = events;
                state.operator_event(site.handle, event, id, entry);
            }
        };
        let meter = Meter::install(worker, self.watch.hears_queues.clone(), listener);
        Probe { site: self.clone(), desk, meter }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.watch.state)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let mut state = self.lock();
        let Some(workers) = state.sites.remove(&self.handle) else { return };
        workers.desks.iter().for_each(|desk| desk.is_asked.store(false, Ordering::SeqCst));
        for opid in workers.opids.into_values().rev() {
            let readers = state.operators.get(&opid).map(|operator| operator.readers.clone());
            readers.iter().flat_map(BTreeMap::keys).for_each(|id| state.leave(opid, id));
        }
        self.watch.measured.notify_all();
    }
}

impl Probe {
    /// Says that the worker begins some work, which [`Self::report`] ends.
    pub(crate) fn begin(&self) {
        self.desk.busy_since.store(now(), Ordering::Relaxed);
        self.desk.is_stale.store(true, Ordering::SeqCst);
    }

    /// Passes on the queue events so far, and the worker's figures if it was asked for them.
    pub(crate) fn report(&self, worker: &Worker) {
        self.desk.busy_since.store(0, Ordering::Relaxed);
        let traffic = self.meter.take_traffic();
        if !traffic.is_empty() {
            let (mut state, instant, now) = (self.site.lock(), Instant::now(), now());
            if state.workers(self.site.handle).owner.is_none() {
                state.release();
            }
            for Traffic { time, opid, is_input, is_enqueue, records } in traffic {
                let Some(&opid) = state.workers(self.site.handle).opids.get(&opid) else {
                    continue;
                };
                let kind = if is_enqueue { QueueEvent::Enqueue } else { QueueEvent::Dequeue };
                let time = now - instant.duration_since(time).as_millis() as i64;
                state.queue_event(time, opid, is_input, kind, records);
            }
        }
        if self.desk.is_asked.load(Ordering::SeqCst) {
            self.measure(worker);
        }
    }

    /// Passes on the worker's figures.
    pub(crate) fn measure(&self, worker: &Worker) {
        let readings = self.meter.read(worker);
        let mut state = self.site.lock();
        for (opid, reading) in readings {
            let opid = state.workers(self.site.handle).opids.get(&opid).copied();
            if let Some(operator) = opid.and_then(|opid| state.operators.get_mut(&opid)) {
                operator.note(worker.index(), reading);
            }
        }
        // When a query folds in, its operators get other inputs, with no event of their own.
        let State { sites, operators, .. } = &mut *state;
        let opids = &sites[&self.site.handle].opids;
        for entry in worker.operators() {
            if let Some(operator) = opids.get(&entry.opid).and_then(|opid| operators.get_mut(opid))
            {
                let inputs = entry.inputs.iter().filter_map(|input| opids.get(input));
                operator.inputs = inputs.copied().collect();
            }
        }
        self.desk.is_stale.store(false, Ordering::SeqCst);
        self.desk.is_asked.store(false, Ordering::SeqCst);
        self.site.watch.measured.notify_all();
    }

    /// Notes that the worker's scans have no room for their input, or have found none.
    pub(crate) fn at_scans(&self, kind: QueueEvent) {
        self.at_each(SCAN, kind);
    }

    /// Notes that what its sinks have given is not yet written, and holds up the input.
    pub(super) fn sinks_are_refused(&self) {
        self.at_each(SINK, QueueEvent::Refusal);
    }

    fn at_each(&self, opkind: char, kind: QueueEvent) {
        if self.site.watch.hears_queues.load(Ordering::Relaxed) {
            let mut state = self.site.lock();
            let opids: Vec<_> = state.workers(self.site.handle).opids.values().copied().collect();
            for opid in opids {
                if state.operators.get(&opid).is_some_and(|it| it.facts.opkind == opkind) {
                    state.queue_event(now(), opid, opkind == SCAN, kind, 0);
                }
            }
        }
    }
}
