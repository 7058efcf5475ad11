//! Process 0 of a run. It does what a process alone does, and has delegates beside its workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::Scope;

use millrace_runtime::{Lineage, Network};

use super::Peers;
use super::delegate::{Delegate, Parts};
use super::message::Order;
use crate::hub::Hub;
use crate::input::Feed;
use crate::run::conduct;
use crate::signal::Signal;
use crate::{Inputs, Job, Observer, Outputs, RunError, RunOptions, Summary, Supervision};

/// Like [`crate::run_supervised`], as process 0 of `peers`.
pub fn lead(
    mut peers: Peers,
    job: &Job,
    inputs: Inputs,
    outputs: Outputs,
    options: RunOptions,
    supervision: Supervision,
    observer: &mut dyn Observer,
) -> Result<Summary, RunError> {
    let leader = Leader { peers: &mut peers, files: Vec::new() };
    let outcome = conduct(job, inputs, outputs, options, supervision, observer, Some(leader));
    peers.leave(&outcome);
    outcome
}

pub(crate) struct Leader<'a> {
    peers: &'a mut Peers,
    /// For each feed, whether it is a file that any process may read a range of.
    files: Vec<bool>,
}

impl Leader<'_> {
    pub(crate) fn processes(&self) -> usize {
        self.peers.seat.hosts.len()
    }

    /// Sends the others their state, and lets them start. The `feeds` have resumed but not started.
    pub(crate) fn start(
        &mut self,
        feeds: &[Feed],
        hub: &dyn Hub,
        (resumed, lineages): (&[String], &BTreeMap<String, Lineage>),
        signal: &Arc<Signal>,
    ) -> Result<Option<Network>, RunError> {
        self.peers.stop_with(signal);
        let (threads, workers) = (self.peers.threads, self.peers.threads * self.processes());
        let others = || (1..).zip(&self.peers.others);
        hub.restore(&mut |piece| {
            let mut replies = Vec::new();
            for (process, peer) in others() {
                let share =
                    piece.for_workers(process * threads..(process + 1) * threads, workers)?;
                replies.push(peer.ask(&Order::Restore(share.into())));
            }
            replies.into_iter().for_each(|reply| reply().unwrap_or(()));
            Ok(())
        })?;

        self.files = feeds.iter().map(|it| it.share.is_none() && it.place().is_some()).collect();
        for (process, peer) in [(0, None)].into_iter().chain(others().map(|(n, it)| (n, Some(it))))
        {
            let start = |(index, feed): (usize, &Feed)| {
                let share = feed.share.as_ref().filter(|share| share.process == process)?;
                let start = share.start.get_or_init(|| feed.place().unwrap_or_default());
                Some((index, start.to_string()))
            };
            let shares = feeds.iter().enumerate().filter_map(start).collect();
            if let Some(peer) = peer {
                peer.tell(&Order::Start {
                    resumed: resumed.to_vec(),
                    lineages: lineages.clone(),
                    shares,
                });
            }
        }
        Ok(self.peers.network.take())
    }

    /// Starts a thread for each other process, which ends when the run stops.
    pub(crate) fn delegate<'s>(&'s self, scope: &'s Scope<'s, '_>, parts: Parts<'s, '_>) {
        for peer in (1..).zip(&self.peers.others) {
            let delegate = Delegate::new(parts, peer, self.peers.threads, &self.files);
            scope.spawn(|| delegate.work());
        }
    }
}
