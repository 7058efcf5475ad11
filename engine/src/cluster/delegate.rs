//! The thread in process 0 that takes the turns of another process's workers.
//!
//! A file is cut into chunks in order, since each starts where the last one ended. So the place of
//! the next chunk is a baton. Whoever has a worker free takes it, reads that chunk from its own copy
//! of the file, and hands the baton back before it decodes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use millrace_runtime::{Epoch, Extent};

use super::Peer;
use super::message::{News, Order, RangeRead, State};
use super::remote::RemoteChunk;
use crate::collector::Collector;
use crate::input::{Feed, RawChunk};
use crate::merge::{Merger, Turn};
use crate::signal::Signal;
use crate::{Job, RunError};

/// What the delegates of a run work with.
#[derive(Clone, Copy)]
pub(crate) struct Parts<'s, 'a> {
    pub(crate) job: &'s Job,
    pub(crate) feeds: &'s [Feed],
    pub(crate) signal: &'s Signal,
    pub(crate) merger: &'s Merger<'a>,
    pub(crate) collector: &'s Collector<'a>,
    pub(crate) stop: &'s AtomicBool,
}

pub(super) struct Delegate<'s, 'a> {
    parts: Parts<'s, 'a>,
    peer: &'s Arc<Peer>,
    process: usize,
    workers: Range<usize>,
    /// For each feed: it is a file that any process may read a range of.
    files: &'s [bool],
    /// The ranges that the process has read and not yet decoded.
    undecoded: usize,
    /// What each of its workers was last told.
    frontiers: Vec<Option<Epoch>>,
}

impl<'s, 'a> Delegate<'s, 'a> {
    pub(super) fn new(
        parts: Parts<'s, 'a>,
        (process, peer): (usize, &'s Arc<Peer>),
        threads: usize,
        files: &'s [bool],
    ) -> Self {
        let (workers, frontiers) =
            (process * threads..(process + 1) * threads, vec![Some(Epoch::START); threads]);
        Self { parts, peer, process, workers, files, undecoded: 0, frontiers }
    }

    pub(super) fn work(mut self) {
        let signal = self.parts.signal;
        let _stop_on_panic = signal.stop_on_panic();
        self.workers.clone().for_each(|worker| signal.register(worker, std::thread::current()));
        self.peer.listen();
        while !signal.is_stopped() {
            let news = self.peer.receive(Duration::ZERO);
            let has_news = news.is_some();
            if news.is_some_and(|(news, _)| self.take(news).is_none()) {
                return self.peer.blame("it sent a message that makes no sense");
            }
            self.save();
            self.take_turns();
            // Whatever else could give this thread something to do also wakes it.
            if !self.assign() && !has_news {
                std::thread::park();
            }
        }
    }

    fn take(&mut self, news: News) -> Option<()> {
        let Parts { job, feeds, merger, collector, stop, .. } = self.parts;
        match news {
            News::Decoded { chunk: id, worker, outline, warnings } => {
                let is_sound = outline.iter().flatten().all(|outline| outline.is_sound());
                if !is_sound || !self.workers.contains(&worker) {
                    return None;
                }
                if *self.files.get(id.0)? {
                    self.undecoded = self.undecoded.checked_sub(1)?;
                    feeds[id.0].compare_warnings(warnings);
                }
                let stand_in = |len| Box::new(RemoteChunk::new(self.peer.clone(), id, len));
                let chunk =
                    outline.map(|it| it.map(|it| (stand_in(it.len) as Box<dyn RawChunk>, it)));
                merger.add_outline(id, worker, chunk.map_err(|cause| self.failure(&cause)));
            }
            News::Report(report) => {
                let worker = Some(report.worker).filter(|worker| self.workers.contains(worker))?;
                let (progress, results) = report.open(job)?;
                collector.report(worker, progress, results);
            }
            News::Stop => stop.store(true, Ordering::Relaxed),
        }
        Some(())
    }

    /// The answer of the first worker is that of all.
    fn save(&self) {
        for worker in self.workers.clone() {
            let save = |extent| {
                let order = Order::Save { is_full: extent == Extent::All };
                let saved = (worker == self.workers.start).then(|| self.peer.ask(&order)());
                let saved: Vec<State> = saved.flatten().unwrap_or_default();
                saved.into_iter().map(Into::into).collect()
            };
            if self.parts.signal.saves.answer(worker, save) {
                self.parts.signal.wake_supervisor();
            }
        }
    }

    fn take_turns(&mut self) {
        for (worker, told) in self.workers.clone().zip(&mut self.frontiers) {
            let Turn { cuts, frontier } = self.parts.merger.turn(worker);
            if std::mem::replace(told, frontier) != frontier || !cuts.is_empty() {
                let portions = cuts.iter().map(|cut| cut.portion(worker)).collect();
                let frontier = frontier.map(|epoch| epoch.0);
                self.peer.tell(&Order::Turn { worker, portions, frontier });
            }
        }
    }

    /// Has the process read what it has room for, and tells whether there was anything.
    fn assign(&mut self) -> bool {
        let Parts { feeds, merger, .. } = self.parts;
        let mut has_assigned = false;
        for share in (0..feeds.len()).filter(|&feed| feeds[feed].process() == self.process) {
            while merger.claim(|feed, _| feed == share).is_some() {
                self.peer.tell(&Order::ReadShare(share));
                has_assigned = true;
            }
        }
        // One more than it has workers, so that none waits for the round trip.
        if self.undecoded <= self.workers.len()
            && let Some(feed) = merger.claim(|feed, _| self.files[feed])
        {
            self.read_range(feed);
            has_assigned = true;
        }
        has_assigned
    }

    fn read_range(&mut self, feed: usize) {
        let (number, has_chunk) = self.parts.feeds[feed].lend(|number, place| {
            let order = Order::ReadRange((feed, number), place.to_string());
            let lost = || self.failure("it is lost");
            let reply: RangeRead = self.peer.ask(&order)().ok_or_else(lost)?;
            let next = reply.map_err(|cause| self.failure(&cause))?;
            next.map(|next| self.peer.parse(&next).ok_or_else(lost)).transpose()
        });
        match has_chunk {
            Ok(true) => self.undecoded += 1,
            end => self.parts.merger.add_outline((feed, number), 0, end.map(|_| None)),
        }
    }

    fn failure(&self, cause: &str) -> RunError {
        RunError::Cluster(format!("{}: {cause}", self.peer.name))
    }
}
