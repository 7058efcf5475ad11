//! What the runtime calls on one worker when a query has rows, progress or trouble.
//!
//! The calls only note things in the worker's own [`Outbox`], so they take no lock.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use millrace_columns::Batch;
use millrace_runtime::{Epoch, Input, Monitor, Outlet, Reject};

use crate::RunError;
use crate::collector::{FINISHED, Progress, Results};
use crate::output::Encoder;
use crate::output::interleave::Piece;
use crate::rejects::{Rejecter, Rejection};
use crate::relay::Relay;

/// What one worker has yet to report.
#[derive(Default)]
pub(crate) struct Outbox {
    /// A query reads the processing log.
    has_log: bool,
    /// One for each [`Port`].
    ports: Vec<Progress>,
    pub(crate) results: Results,
    pub(crate) failure: Option<RunError>,
}

impl Outbox {
    pub(crate) fn new(has_log: bool) -> Rc<RefCell<Self>> {
        Rc::new(RefCell::new(Self { has_log, ..Self::default() }))
    }

    pub(crate) fn progress(&self) -> Progress {
        let finished = Progress { all: FINISHED, before_log: FINISHED };
        self.ports.iter().copied().fold(finished, Progress::min)
    }
}

/// One producer's access to the outbox. An epoch is complete when every port has passed it.
#[derive(Clone)]
pub(crate) struct Port {
    outbox: Rc<RefCell<Outbox>>,
    index: usize,
    follows_log: bool,
}

impl Port {
    pub(crate) fn new(outbox: &Rc<RefCell<Outbox>>, follows_log: bool) -> Self {
        let index = outbox.borrow().ports.len();
        outbox.borrow_mut().ports.push(Progress::START);
        let port = Self { outbox: outbox.clone(), index, follows_log };
        port.advance(Some(Epoch::START));
        port
    }

    pub(crate) fn advance(&self, frontier: Option<Epoch>) {
        let all = frontier.unwrap_or(FINISHED);
        let before_log = if self.follows_log { FINISHED } else { all };
        self.outbox.borrow_mut().ports[self.index] = Progress { all, before_log };
    }

    pub(crate) fn reject(&self, rejections: Vec<Rejection>) {
        let outbox = &mut *self.outbox.borrow_mut();
        // Feeding back the rejections of the log's own readers might never end.
        if outbox.has_log && !self.follows_log {
            outbox.results.for_log.extend_from_slice(&rejections);
        }
        outbox.results.rejections.extend(rejections);
    }
}

/// Encodes a query's rows for their destination.
pub(crate) struct SinkOutlet {
    pub(crate) port: Port,
    pub(crate) query: usize,
    pub(crate) encoder: Option<Arc<dyn Encoder>>,
}

impl Outlet for SinkOutlet {
    fn rows(&mut self, rows: Batch) {
        if rows.is_empty() {
            return;
        }
        let mut failures = Vec::new();
        let encoded = self.encoder.as_ref().map(|encoder| encoder.encode(&rows, &mut failures));
        let by = Rejecter::Query(self.query);
        let reject = |(row, message): (usize, String)| {
            Rejection::unencodable(rows.positions[row], by, message)
        };
        self.port.reject(failures.into_iter().map(reject).collect());
        let piece = Piece { query: self.query, places: rows.select(&[]), encoded };
        self.port.outbox.borrow_mut().results.pieces.push(piece);
    }

    fn progress(&mut self, frontier: Option<Epoch>) {
        self.port.advance(frontier);
    }
}

/// Passes a query's rows to the sources on its sink's topic.
pub(crate) struct ReadersOutlet {
    pub(crate) port: Port,
    pub(crate) readers: Vec<(Relay, Input)>,
}

impl Outlet for ReadersOutlet {
    fn rows(&mut self, rows: Batch) {
        let mut rejections = Vec::new();
        for (relay, input) in &mut self.readers {
            input.send(relay.carry(&rows, &mut rejections));
        }
        self.port.reject(rejections);
    }

    fn progress(&mut self, frontier: Option<Epoch>) {
        match frontier {
            Some(epoch) => self.readers.iter_mut().for_each(|(_, input)| input.advance(epoch)),
            None => self.readers.clear(),
        }
        self.port.advance(frontier);
    }
}

/// Notes a query's rejections and its failure.
pub(crate) struct QueryMonitor {
    pub(crate) port: Port,
    pub(crate) query: usize,
    pub(crate) id: String,
}

impl Monitor for QueryMonitor {
    fn rejected(&mut self, rejects: Vec<Reject>) {
        let rejections = rejects.into_iter().map(|reject| Rejection::by_query(self.query, reject));
        self.port.reject(rejections.collect());
    }

    fn failed(&mut self, message: String) {
        let error = RunError::Query { query: self.id.clone(), message };
        self.port.outbox.borrow_mut().failure.get_or_insert(error);
    }
}
