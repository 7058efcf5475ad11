//! The inputs that the running queries of a runtime have in common, on one worker.
//!
//! Queries share operators only if they read the same input. All running queries get each record
//! in the same epoch, so they can. One that is paused or behind needs inputs of its own.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use millrace_columns::Batch;
use millrace_runtime::{Epoch, Input};

use crate::source::ReadSource;

/// One source's input. It goes with the last query that reads it.
pub(super) struct Common {
    reader: Arc<ReadSource>,
    pub input: Input,
    /// The columns that any of its readers has needed.
    wanted: Vec<bool>,
    /// The last epoch whose rows it has had.
    sent: Option<Epoch>,
}

/// By the source's name. After ALTER, earlier queries still read by the earlier definition.
#[derive(Default)]
pub(super) struct Commons(HashMap<String, Vec<Weak<RefCell<Common>>>>);

impl Commons {
    pub(super) fn get(&mut self, reader: &Arc<ReadSource>) -> Rc<RefCell<Common>> {
        self.find(reader).unwrap_or_else(|| {
            let (input, wanted) = (Input::unconnected(), reader.wanted.clone());
            let common = Common { reader: reader.clone(), input, wanted, sent: None };
            let common = Rc::new(RefCell::new(common));
            let alike = self.0.entry(reader.source.name.clone()).or_default();
            alike.retain(|other| other.strong_count() > 0);
            alike.push(Rc::downgrade(&common));
            common
        })
    }

    /// `wanted`, and the columns that other queries need of the same rows.
    pub(super) fn widen(&self, reader: &ReadSource, wanted: &[bool]) -> Vec<bool> {
        let mut wanted = wanted.to_vec();
        if let Some(common) = self.find(reader) {
            add_wanted(&mut wanted, &common.borrow().wanted);
        }
        wanted
    }

    fn find(&self, reader: &ReadSource) -> Option<Rc<RefCell<Common>>> {
        let mut alike = self.0.get(&reader.source.name)?.iter().filter_map(Weak::upgrade);
        alike.find(|common| common.borrow().reader.source == reader.source)
    }
}

impl Common {
    pub(super) fn want(&mut self, wanted: &[bool]) {
        add_wanted(&mut self.wanted, wanted);
    }

    /// Sends the rows of `epoch`, unless another of its readers has.
    pub(super) fn send(&mut self, epoch: Epoch, rows: &Batch) {
        if self.sent.replace(epoch) != Some(epoch) {
            self.input.send(rows.clone());
        }
    }
}

pub(super) fn add_wanted(by_any: &mut [bool], by_this: &[bool]) {
    by_any.iter_mut().zip(by_this).for_each(|(by_any, by_this)| *by_any |= by_this);
}
