//! Gives the records of all inputs one order, and shares the reading among the workers.
//!
//! There is no reader thread. A worker asks the [`Merger`] what to do: send the parts of new
//! epochs that it decoded itself, and so has in its cache, or decode another chunk. Only the
//! cutting of epochs happens under the lock, and it looks at runs of records, not at each one.
//!
//! Epochs are a function of the inputs and the batch size alone: one is cut only when every input
//! has its next chunk decoded, and it ends when one of those runs out or the batch is full.

mod apart;
mod cut;
mod lane;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

pub(crate) use apart::{ChunkId, Detail, Held, Outline, Portion};
pub(crate) use cut::{Cut, Origin, origin_of};
use lane::{Chunk, Lane, Read};
use millrace_runtime::Epoch;

use crate::RunError;
use crate::checkpoint::progress::{Place, Progress};
use crate::input::{Feed, Precedence, RawChunk};
use crate::signal::{Signal, lock};

/// How many epochs may be in the dataflows at once, for each worker. An epoch needs several turns
/// of every worker, so with fewer they wait for one another. With more, memory only grows.
const EPOCHS_IN_FLIGHT: usize = 4;

pub(crate) struct Merger<'a> {
    feeds: &'a [Feed],
    signal: &'a Signal,
    workers: usize,
    batch_size: usize,
    state: Mutex<State>,
}

struct State {
    /// One for each feed, in the order in which they win ties.
    lanes: Vec<Lane>,
    /// The lanes that are used up.
    ended: Vec<Lane>,
    next_epoch: Epoch,
    /// The first epoch whose output is not yet written.
    retired: Epoch,
    /// No epoch is cut, for a checkpoint.
    is_paused: bool,
    /// The workers are not to hear of the end of the input, since it changes their state.
    holds_end: bool,
    /// An earlier run wrote what the end of the input causes.
    is_final: bool,
    /// The epochs that are cut, and whose output is not yet written.
    in_flight: VecDeque<Arc<Cut>>,
    /// For each worker, the epochs that it has yet to send its part of.
    unsent: Vec<Vec<Arc<Cut>>>,
}

/// What answers for the records of a chunk in another process, and its outline.
type Outlined = (Box<dyn RawChunk>, Outline);

/// What a worker is to send.
pub(crate) struct Turn {
    pub(crate) cuts: Vec<Arc<Cut>>,
    /// The first epoch that may come after these; `None` at the end of the input.
    pub(crate) frontier: Option<Epoch>,
}

impl<'a> Merger<'a> {
    pub(crate) fn new(
        feeds: &'a [Feed],
        signal: &'a Signal,
        workers: usize,
        batch_size: usize,
    ) -> Self {
        let mut lanes: Vec<Lane> = feeds.iter().enumerate().map(Lane::new).collect();
        lanes.sort_by_key(|lane| feeds[lane.feed].precedence);
        let state = Mutex::new(State {
            lanes,
            ended: Vec::new(),
            next_epoch: Epoch::FIRST,
            retired: Epoch::START,
            is_paused: false,
            holds_end: false,
            is_final: false,
            in_flight: VecDeque::new(),
            unsent: vec![Vec::new(); workers],
        });
        Self { feeds, signal, workers, batch_size, state }
    }

    /// Prepares for a run with checkpoints, before its first turn.
    pub(crate) fn go_on_from(&self, progress: &Progress) {
        let state = &mut *lock(&self.state);
        state.next_epoch = Epoch(progress.epoch);
        (state.holds_end, state.is_final) = (true, progress.is_final);
        for lane in &mut state.lanes {
            if let Some(place) = progress.inputs.get(&self.feeds[lane.feed].id) {
                lane.go_on_from(place);
            }
        }
    }

    /// Cuts as many epochs as it may, and gives `worker` those that it has a part in.
    pub(crate) fn turn(&self, worker: usize) -> Turn {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        let before = (state.next_epoch, state.lanes.len());
        loop {
            state.ended.extend(state.lanes.extract_if(.., Lane::has_ended));
            let has_room =
                !state.is_paused && state.in_flight.len() < EPOCHS_IN_FLIGHT * self.workers;
            let lanes = || state.lanes.iter();
            if !has_room || !lanes().any(Lane::has_records) || lanes().any(Lane::is_awaited) {
                break;
            }
            if state.is_final {
                self.signal.fail(grown(&self.feeds[state.lanes[0].feed]));
                break;
            }
            let cut = Arc::new(Cut::new(state.next_epoch, &mut state.lanes, self.batch_size));
            for (sender, unsent) in state.unsent.iter_mut().enumerate() {
                if cut.has_part_for(sender) {
                    unsent.push(cut.clone());
                }
            }
            state.in_flight.push_back(cut);
            state.next_epoch = state.next_epoch.next();
        }
        // What came before an unreadable part of an input is still worth writing out.
        if state.in_flight.is_empty()
            && let Some(error) = state.lanes.iter_mut().find_map(Lane::take_error)
        {
            self.signal.fail(error);
        }
        let has_moved = before != (state.next_epoch, state.lanes.len());
        let cuts = std::mem::take(&mut state.unsent[worker]);
        let has_ended = state.lanes.is_empty();
        let frontier = (!has_ended || state.holds_end).then_some(state.next_epoch);
        drop(guard);
        if has_moved && has_ended {
            self.signal.wake_supervisor();
        }
        if has_moved {
            self.signal.wake_all();
        }
        Turn { cuts, frontier }
    }

    /// Reads and decodes a chunk of the input that most needs it. False if none does.
    pub(crate) fn decode_next(&self, worker: usize) -> bool {
        let is_ready = |feed: usize, reads| self.feeds[feed].is_ready_after(reads);
        let Some(feed) = self.claim(is_ready) else { return false };
        let (number, raw) = self.feeds[feed].read();
        let decode = |raw| Chunk::decode(raw, number, worker, is_timed(self.feeds, feed));
        self.add((feed, number), raw.map(|raw| raw.map(decode)));
        true
    }

    /// Takes the outcome of a claimed read that `worker` has done in another process.
    pub(crate) fn add_outline(
        &self,
        id: ChunkId,
        worker: usize,
        read: Result<Option<Outlined>, RunError>,
    ) {
        let chunk = |(raw, outline): (_, Outline)| Arc::new(outline.into_chunk(raw, id.1, worker));
        self.add(id, read.map(|read| read.map(chunk)));
    }

    fn add(&self, (feed, number): ChunkId, read: Read) {
        // The lane is gone if an earlier read met the end.
        if let Some(lane) = lock(&self.state).lanes.iter_mut().find(|lane| lane.feed == feed) {
            lane.add(number, read);
        }
    }

    /// True if records are ready, and must wait until an epoch has been written.
    pub(crate) fn is_full(&self) -> bool {
        let State { in_flight, lanes, .. } = &*lock(&self.state);
        in_flight.len() >= EPOCHS_IN_FLIGHT * self.workers && lanes.iter().any(Lane::has_records)
    }

    /// The epochs in flight before `frontier`.
    pub(crate) fn cuts_before(&self, frontier: Epoch) -> Vec<Arc<Cut>> {
        let state = lock(&self.state);
        state.in_flight.iter().take_while(|cut| cut.epoch < frontier).cloned().collect()
    }

    /// Forgets the epochs before `frontier`, whose output is written, which makes room for more.
    pub(crate) fn retire(&self, frontier: Epoch) {
        let mut state = lock(&self.state);
        state.in_flight.retain(|cut| cut.epoch >= frontier);
        state.retired = frontier;
        if state.is_paused {
            self.signal.wake_supervisor();
        }
        drop(state);
        self.signal.wake_all();
    }

    /// Cuts no epoch until [`Self::resume`], and gives the first one that is not cut.
    pub(crate) fn pause(&self) -> Epoch {
        let mut state = lock(&self.state);
        state.is_paused = true;
        state.next_epoch
    }

    pub(crate) fn resume(&self) {
        lock(&self.state).is_paused = false;
        self.signal.wake_all();
    }

    /// True if the output of all epochs before `frontier` is written.
    pub(crate) fn has_retired(&self, frontier: Epoch) -> bool {
        lock(&self.state).retired >= frontier
    }

    /// True if the input has ended, and the workers hear of it only by [`Self::release_end`].
    pub(crate) fn is_at_held_end(&self) -> bool {
        let state = lock(&self.state);
        state.holds_end && state.lanes.is_empty()
    }

    pub(crate) fn release_end(&self) {
        lock(&self.state).holds_end = false;
        self.signal.wake_all();
    }

    /// How far the epochs that are cut reach in each feed that has moved, by the feed's id.
    pub(crate) fn places(&self) -> Vec<(String, Place)> {
        let state = lock(&self.state);
        let place = |lane: &Lane| Some((lane.feed, lane.place()?));
        let reached = state.lanes.iter().chain(&state.ended).filter_map(place);
        apart::join_places(self.feeds, reached.collect())
    }

    /// Picks a feed that holds up the merge, or else reads ahead in the one furthest behind.
    /// `may_read` is asked about a feed and the number of its reads so far.
    pub(crate) fn claim(&self, may_read: impl Fn(usize, u64) -> bool) -> Option<usize> {
        let lanes = &mut lock(&self.state).lanes;
        let is_ready = |lane: &&mut Lane| may_read(lane.feed, lane.claimed());
        let open = lanes.iter_mut().filter(|lane| lane.is_open()).filter(is_ready);
        let lane = open.min_by_key(|lane| (lane.chunks_ahead() > 0, lane.time_decoded()))?;
        (lane.chunks_ahead() <= self.workers as u64).then(|| lane.claim())
    }
}

/// Event times matter only if several inputs compete.
fn is_timed(feeds: &[Feed], feed: usize) -> bool {
    let competes = |feed: &&Feed| feed.precedence != Precedence::Inserted;
    competes(&&feeds[feed]) && feeds.iter().filter(competes).nth(1).is_some()
}

fn grown(feed: &Feed) -> RunError {
    RunError::Binding(format!(
        "{} has new records, but an earlier run came to the end of its input and wrote final \
         results; start again with an empty data directory",
        feed.name
    ))
}

#[cfg(test)]
mod tests;
