//! Reads a pipe on a thread of its own, since a worker that waited for it would hold up the
//! results of the records that have come already.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::sync_channel;

use super::Reader;
use crate::signal::Signal;

/// How many chunks may wait for a worker before the writer of the pipe has to.
const BACKLOG: usize = 4;

/// A reader that gives what `blocking` gives, and counts in `arrivals` what it has at hand.
///
/// Nothing joins the thread: a run that stops early cannot interrupt its read.
pub(super) fn read_in_background(
    mut blocking: Reader,
    arrivals: Arc<AtomicU64>,
    signal: Arc<Signal>,
) -> Reader {
    let (sender, receiver) = sync_channel(BACKLOG);
    std::thread::spawn(move || {
        let _stop_on_panic = signal.stop_on_panic();
        loop {
            let chunk = blocking.next_chunk();
            let is_last = !matches!(chunk, Ok(Some(_)));
            if sender.send(chunk).is_err() {
                return;
            }
            arrivals.fetch_add(1, Ordering::Release);
            signal.wake_all();
            if is_last {
                return;
            }
        }
    });
    Box::new(move || receiver.recv().unwrap_or(Ok(None)))
}
