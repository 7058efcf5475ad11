//! Where batches enter the dataflows.
//!
//! Each source has one feed on each worker. Its producers are files and the queries that write
//! the source, and its subscribers are the dataflows that read it. So a source is decoded once,
//! and queries are chained without being part of one dataflow.

mod feed;

use std::collections::HashMap;

pub(crate) use feed::{Feed, FeedOutlet, Subscription};
use millrace_columns::Batch;

use crate::Epoch;

/// One producer's way to send a source's records on one worker. Dropping it ends its share.
pub struct Input {
    pub(crate) feed: Feed,
    producer: usize,
}

impl Input {
    /// An input that no query reads, until one is [reconnected](crate::Worker::reconnect) to it.
    pub fn unconnected() -> Self {
        Feed::default().add_producer()
    }

    /// Sends rows of one epoch that [`Self::advance`] has not passed, in order, in the source's
    /// read columns.
    pub fn send(&mut self, batch: Batch) {
        if !batch.is_empty() {
            self.feed.send(self.producer, batch);
        }
    }

    /// Promises to send nothing before `epoch`.
    pub fn advance(&mut self, epoch: Epoch) {
        self.feed.advance(self.producer, Some(epoch));
    }

    /// Says that the records are a query's results, which have no ROWOFFSET yet.
    pub fn derived(self) -> Self {
        self.feed.mark_derived();
        self
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        self.feed.advance(self.producer, None);
    }
}

/// The feeds of one worker.
#[derive(Default)]
pub(crate) struct Feeds {
    by_source: HashMap<String, Feed>,
    /// By the id of a query that has yet to start.
    ticks: HashMap<String, Feed>,
}

impl Feeds {
    pub(crate) fn get(&mut self, source: &str) -> Feed {
        self.by_source.entry(source.to_owned()).or_default().clone()
    }

    pub(crate) fn add_ticks(&mut self, query_id: &str) -> Input {
        self.ticks
            .entry(query_id.to_owned())
            .insert_entry(Feed::default())
            .get()
            .clone()
            .add_producer()
    }

    pub(crate) fn take_ticks(&mut self, query_id: &str) -> Option<Feed> {
        self.ticks.remove(query_id)
    }
}
