//! The totals of a run's queries, and the outlets that count on the way to the real ones.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use millrace_columns::Batch;
use millrace_runtime::{Epoch, Monitor, Outlet, Reject};

use super::{Signs, now};
use crate::collector::FINISHED;
use crate::signal::lock;

#[derive(Default)]
pub(super) struct Tally {
    pub read: u64,
    pub written: u64,
    pub rejected: u64,
    pub signs: Signs,
}

impl Tally {
    pub(super) fn add(&mut self, read: usize, written: usize, rejected: usize) {
        let [read, written, rejected] = [read, written, rejected].map(|count| count as u64);
        self.read += read;
        self.written += written;
        self.rejected += rejected;
        self.signs.note(now(), read, written, rejected);
    }
}

/// Counts what a query writes, and notes how far it is.
pub(super) struct Written {
    pub inner: Box<dyn Outlet>,
    pub tally: Arc<Mutex<Tally>>,
    pub frontier: Rc<Cell<Epoch>>,
}

impl Outlet for Written {
    fn rows(&mut self, batch: Batch) {
        lock(&self.tally).add(0, batch.len(), 0);
        self.inner.rows(batch);
    }

    fn progress(&mut self, frontier: Option<Epoch>) {
        self.frontier.set(frontier.unwrap_or(FINISHED));
        self.inner.progress(frontier);
    }
}

/// Counts what a query writes as the input of its readers.
pub(super) struct Relayed {
    pub inner: Box<dyn Outlet>,
    pub readers: Vec<Arc<Mutex<Tally>>>,
}

impl Outlet for Relayed {
    fn rows(&mut self, batch: Batch) {
        self.readers.iter().for_each(|tally| lock(tally).add(batch.len(), 0, 0));
        self.inner.rows(batch);
    }

    fn progress(&mut self, frontier: Option<Epoch>) {
        self.inner.progress(frontier);
    }
}

/// Counts what a query's steps reject.
pub(super) struct Rejecting {
    pub inner: Box<dyn Monitor>,
    pub tally: Arc<Mutex<Tally>>,
}

impl Monitor for Rejecting {
    fn rejected(&mut self, rejects: Vec<Reject>) {
        lock(&self.tally).add(0, 0, rejects.len());
        self.inner.rejected(rejects);
    }

    fn failed(&mut self, message: String) {
        self.inner.failed(message);
    }
}
