//! A process of a run other than process 0. It has workers and their state, reads the input that it
//! is given, and keeps nothing on disk.
//!
//! One thread takes the orders of process 0, and is never busy for long. The workers send their news
//! themselves.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use millrace_runtime::{Epoch, Extent, SavedState, run_workers_in};

use super::message::{News, Order, RangeRead, Report, State};
use super::peer::Call;
use super::{Peer, Peers};
use crate::collector::{FINISHED, Progress, Results};
use crate::hub::{Hub, Loader};
use crate::input::{Feed, NextChunk};
use crate::merge::{ChunkId, Cut, Held, Turn};
use crate::rejects::Rejection;
use crate::signal::{Signal, lock};
use crate::supervisor::watch_memory;
use crate::worker::{Shared, work};
use crate::{Inputs, Job, Outputs, RunError, RunOptions, Supervision};

/// How often the flags that stop the run are looked at.
const POLL: Duration = Duration::from_millis(20);

/// Takes part in the run that process 0 of `peers` leads, and gives the number of records read here.
///
/// `open` is called once that run is sure to start. Of its outputs only the encoders are used, and
/// of `supervision` all but the checkpoints.
pub fn follow(
    mut peers: Peers,
    job: &Job,
    open: impl FnOnce() -> Result<(Inputs, Outputs<'static>), RunError>,
    options: RunOptions,
    supervision: &Supervision,
) -> Result<u64, RunError> {
    let outcome = take_part(&mut peers, job, open, options, supervision);
    peers.leave(&outcome);
    outcome
}

fn take_part(
    peers: &mut Peers,
    job: &Job,
    open: impl FnOnce() -> Result<(Inputs, Outputs<'static>), RunError>,
    options: RunOptions,
    supervision: &Supervision,
) -> Result<u64, RunError> {
    let (process, threads, network) = (peers.seat.process, peers.threads, peers.network.take());
    let workers = process * threads..(process + 1) * threads;
    let signal = Arc::new(Signal::for_workers(workers.clone()));
    peers.stop_with(&signal);
    let leader = &*peers.others[0];

    let mut pieces = Vec::new();
    let (resumed, lineages, shares) = loop {
        match leader.receive(POLL) {
            _ if signal.is_stopped() => return signal.take_error().map_or(Ok(0), Err),
            Some((Order::Restore(piece), call)) => {
                pieces.push(piece.into());
                leader.reply(call, &());
            }
            Some((Order::Start { resumed, lineages, shares }, _)) => {
                break (resumed, lineages, shares);
            }
            Some(_) => leader.blame(NONSENSE),
            None => {}
        }
    };
    let (inputs, outputs) = open()?;
    for (feed, place) in shares {
        match inputs.feeds.get(feed).zip(leader.parse(&place)) {
            Some((feed, place)) => feed.resume(&place).map(|()| feed.start(&signal))?,
            None => leader.blame(NONSENSE),
        }
    }

    let turn = |_| Mutex::new(Turn { cuts: Vec::new(), frontier: Some(Epoch::START) });
    let follower = Follower {
        leader,
        feeds: &inputs.feeds,
        signal: &signal,
        pieces: Mutex::new(std::iter::repeat_n(Arc::new(pieces), threads).collect()),
        turns: workers.clone().map(turn).collect(),
        workers,
        ranges: Mutex::default(),
        shares: Mutex::new(vec![0..0; inputs.feeds.len()]),
        held: Mutex::default(),
        records: AtomicU64::new(0),
    };
    let shared = Shared {
        job,
        inputs: &inputs,
        routes: &outputs.routes,
        emit: options.emit,
        resumed: &resumed,
        lineages: &lineages,
        signal: &signal,
        hub: &follower,
        watch: None,
    };
    std::thread::scope(|scope| {
        let (signal, _stop_on_panic) = (&*signal, signal.stop_on_panic());
        if let Some(limit) = supervision.memory_limit {
            scope.spawn(move || watch_memory(limit, signal));
        }
        scope.spawn(|| follower.obey(supervision));
        run_workers_in(network, threads, |worker| work(worker, &shared));
    });
    signal.take_error().map_or(Ok(follower.records.into_inner()), Err)
}

const NONSENSE: &str = "it sent an order that makes no sense";

struct Follower<'a> {
    leader: &'a Peer,
    feeds: &'a [Feed],
    signal: &'a Signal,
    workers: Range<usize>,
    /// The state to start from, once for each worker that has yet to load it.
    pieces: Mutex<Vec<Arc<Vec<SavedState>>>>,
    /// What each worker has yet to send.
    turns: Vec<Mutex<Turn>>,
    /// The ranges of files that are read and not yet decoded.
    ranges: Mutex<VecDeque<(ChunkId, NextChunk)>>,
    /// For each feed, the numbers of the reads that are ordered and that no worker has taken on.
    shares: Mutex<Vec<Range<u64>>>,
    /// The chunks that process 0 may still speak of.
    held: Mutex<HashMap<ChunkId, Held>>,
    /// The number of records that were read here and have a position.
    records: AtomicU64,
}

impl Follower<'_> {
    fn obey(&self, supervision: &Supervision) {
        let _stop_on_panic = self.signal.stop_on_panic();
        self.signal.register_supervisor();
        let mut has_asked = false;
        while !self.signal.is_stopped() {
            if supervision.stop.load(Ordering::Relaxed) && !std::mem::replace(&mut has_asked, true)
            {
                self.leader.tell(&News::Stop);
            }
            if let Some((order, call)) = self.leader.receive(POLL)
                && self.perform(order, call).is_none()
            {
                self.leader.blame(NONSENSE);
            }
        }
    }

    fn perform(&self, order: Order, call: Call) -> Option<()> {
        let find = |id| lock(&self.held).get(&id).cloned();
        match order {
            Order::Restore(_) | Order::Start { .. } => return None,
            Order::ReadRange(id, place) => {
                let (feed, place) = (self.feeds.get(id.0)?, self.leader.parse(&place)?);
                let reply: RangeRead = match feed.resume(&place).and_then(|()| feed.read().1) {
                    Ok(Some(raw)) => {
                        lock(&self.ranges).push_back((id, Ok(Some(raw))));
                        Ok(Some(feed.place()?.to_string()))
                    }
                    end => end.map(|_| None).map_err(|error| error.to_string()),
                };
                self.leader.reply(call, &reply);
                self.signal.wake_all();
            }
            Order::ReadShare(feed) => {
                lock(&self.shares).get_mut(feed)?.end += 1;
                self.signal.wake_all();
            }
            Order::Turn { worker, portions, frontier } => {
                let cuts = portions.into_iter().map(|it| it.into_cut(find).map(Arc::new));
                let cuts: Vec<Arc<Cut>> = cuts.collect::<Option<_>>()?;
                let counts = cuts.iter().flat_map(|cut| cut.record_counts());
                self.records.fetch_add(counts.map(|(_, n)| n as u64).sum(), Ordering::Relaxed);
                let mut turn = lock(self.turns.get(worker.checked_sub(self.workers.start)?)?);
                turn.cuts.extend(cuts);
                turn.frontier = frontier.map(Epoch);
                self.signal.wake(worker);
            }
            Order::Describe(id, records) => self.leader.reply(call, &find(id)?.details(records)?),
            Order::Bookmark(id, taken) => {
                let bookmark = find(id)?.bookmark(taken)?;
                self.leader.reply(call, &(bookmark.place.to_string(), bookmark.skip));
            }
            Order::Forget(id) => drop(lock(&self.held).remove(&id)),
            Order::Save { is_full } => {
                self.save(if is_full { Extent::All } else { Extent::Changes }, call)
            }
        }
        Some(())
    }

    /// A process that is stopping gives no reply, since a part of the state must not pass for all.
    fn save(&self, extent: Extent, call: Call) {
        self.signal.saves.request(extent);
        self.signal.wake_all();
        while !self.signal.saves.is_answered() {
            if self.signal.is_stopped() {
                return;
            }
            std::thread::park();
        }
        let saved: Vec<State> = self.signal.saves.take().into_iter().map(Into::into).collect();
        self.leader.reply(call, &saved);
    }

    /// The next chunk of a share for which one is ordered and at hand.
    fn read_share(&self) -> Option<(ChunkId, NextChunk)> {
        let mut shares = lock(&self.shares);
        let is_ready = |&(feed, ref reads): &(usize, &mut Range<u64>)| {
            !reads.is_empty() && self.feeds[feed].is_ready_after(reads.start)
        };
        let ready = shares.iter_mut().enumerate().filter(is_ready);
        // The more reads are ordered, the closer the merge is to running out.
        let (feed, reads) = ready.max_by_key(|(_, reads)| reads.end - reads.start)?;
        reads.start += 1;
        let (number, raw) = self.feeds[feed].read();
        Some(((feed, number), raw))
    }
}

impl Hub for Follower<'_> {
    fn restore(&self, take: Loader) -> Result<(), RunError> {
        let pieces = lock(&self.pieces).pop().unwrap_or_default();
        pieces.iter().try_for_each(take).map_err(RunError::Cluster)
    }

    fn turn(&self, worker: usize) -> Turn {
        let mut turn = lock(&self.turns[worker - self.workers.start]);
        Turn { cuts: std::mem::take(&mut turn.cuts), frontier: turn.frontier }
    }

    fn decode_next(&self, worker: usize) -> bool {
        let range = lock(&self.ranges).pop_front();
        let Some((chunk, raw)) = range.or_else(|| self.read_share()) else { return false };
        let decode = |raw| {
            let held = Held::decode(chunk, raw, worker, self.feeds);
            let outline = held.outline();
            lock(&self.held).insert(chunk, held);
            outline
        };
        let outline = raw.map(|raw| raw.map(decode)).map_err(|error| error.to_string());
        let warnings = (self.feeds[chunk.0].warnings)();
        self.leader.tell(&News::Decoded { chunk, worker, outline, warnings });
        true
    }

    fn report(&self, worker: usize, progress: Progress, results: Results) {
        self.leader.tell(&News::Report(Report::new(worker, progress, results)));
    }

    /// The first worker of process 0 feeds the log.
    fn take_for_log(&self) -> (Epoch, Vec<Rejection>, Vec<Arc<Cut>>) {
        (FINISHED, Vec::new(), Vec::new())
    }
}
