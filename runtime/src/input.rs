//! Where batches enter the dataflows.
//!
//! Each source has one feed on each worker. Its producers are files and the queries that write
//! the source, and its subscribers are the scans of the queries that read it. So a source is
//! decoded once, and queries are chained without being part of one dataflow.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use millrace_columns::Batch;
use timely::dataflow::Scope;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::scheduling::Activator;

use crate::Epoch;
use crate::dataflow::{Batches, Parcel, prefix_paths};

/// One producer's way to send a source's records on one worker. Dropping it ends its share.
pub struct Input {
    feed: Feed,
    producer: usize,
}

impl Input {
    /// Sends rows of one epoch that [`Self::advance`] has not passed, in order, in the source's
    /// read columns.
    pub fn send(&mut self, mut batch: Batch) {
        if batch.is_empty() {
            return;
        }
        let feed = self.feed.0.borrow();
        if feed.frontiers.len() > 1 {
            batch = prefix_paths(batch, self.producer);
        }
        for subscriber in feed.subscribers.iter().filter_map(Weak::upgrade) {
            subscriber.queue.borrow_mut().push(batch.clone());
            subscriber.activator.activate();
        }
    }

    /// Promises to send nothing before `epoch`.
    pub fn advance(&mut self, epoch: Epoch) {
        if self.feed.0.borrow().frontiers[self.producer] < Some(epoch) {
            self.set_frontier(Some(epoch));
        }
    }

    /// Says that the records are a query's results, which have no ROWOFFSET yet.
    pub fn derived(self) -> Self {
        self.feed.0.borrow_mut().derived = true;
        self
    }

    fn set_frontier(&self, frontier: Option<Epoch>) {
        let mut feed = self.feed.0.borrow_mut();
        feed.frontiers[self.producer] = frontier;
        feed.subscribers.retain(|subscriber| {
            subscriber.upgrade().inspect(|subscriber| subscriber.activator.activate()).is_some()
        });
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        self.set_frontier(None);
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

#[derive(Clone, Default)]
pub(crate) struct Feed(Rc<RefCell<FeedState>>);

#[derive(Default)]
struct FeedState {
    /// The next epoch of each producer; `None` once it has ended.
    frontiers: Vec<Option<Epoch>>,
    subscribers: Vec<Weak<Subscriber>>,
    derived: bool,
}

struct Subscriber {
    queue: RefCell<Vec<Batch>>,
    activator: Activator,
}

impl Feed {
    pub(crate) fn add_producer(self) -> Input {
        let producer = self.0.borrow().frontiers.len();
        self.0.borrow_mut().frontiers.push(Some(Epoch::START));
        Input { feed: self, producer }
    }

    /// True if the offsets in the batches do not count the source's records.
    pub(crate) fn lacks_offsets(&self) -> bool {
        let feed = self.0.borrow();
        feed.derived || feed.frontiers.len() > 1
    }

    /// The batches that are sent from now on.
    pub(crate) fn subscribe<'s>(&self, scope: Scope<'s, u64>, name: &str) -> Batches<'s> {
        let mut builder = OperatorBuilder::new(name.to_owned(), scope);
        let activator = scope.activator_for(builder.operator_info().address);
        let subscriber = Rc::new(Subscriber { queue: RefCell::default(), activator });
        self.0.borrow_mut().subscribers.push(Rc::downgrade(&subscriber));
        let (mut output, stream) = builder.new_output();
        let feed = self.clone();
        builder.build(move |mut capabilities| {
            move |_| {
                let Some(capability) = capabilities.first_mut() else { return };
                for batch in subscriber.queue.take() {
                    let time = capability.delayed(&Epoch::of(batch.positions[0]).time());
                    output.activate().give(&time, &mut Parcel::new(batch));
                }
                match feed.0.borrow().frontiers.iter().flatten().min() {
                    Some(epoch) => capability.downgrade(&epoch.time().max(*capability.time())),
                    None => capabilities.clear(),
                }
            }
        });
        stream
    }
}
