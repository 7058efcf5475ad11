//! Carries one worker's batches from producers to the dataflows that subscribe.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use millrace_columns::Batch;
use timely::dataflow::Scope;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::scheduling::Activator;

use super::Input;
use crate::dataflow::{Batches, Parcel, prefix_paths};
use crate::ledger::Meter;
use crate::{Epoch, Outlet};

#[derive(Clone, Default)]
pub(crate) struct Feed(Rc<RefCell<FeedState>>);

#[derive(Default)]
struct FeedState {
    /// The next epoch of each producer; `None` once it has ended.
    frontiers: Vec<Option<Epoch>>,
    subscribers: Vec<Weak<Subscriber>>,
    derived: bool,
    meter: Option<Meter>,
}

/// A dataflow's hold on a feed.
pub(crate) struct Subscription(Rc<Subscriber>);

struct Subscriber {
    feed: RefCell<Feed>,
    queue: RefCell<Vec<Batch>>,
    activator: Activator,
    /// The frontier that the dataflow knows of.
    reached: Cell<Epoch>,
    /// It is not woken for a frontier beyond this.
    wanted: Cell<Epoch>,
}

impl PartialEq for Feed {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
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

    pub(super) fn mark_derived(&self) {
        self.0.borrow_mut().derived = true;
    }

    /// Has `meter` count the batches that are sent.
    pub(crate) fn set_meter(&self, meter: Option<Meter>) {
        self.0.borrow_mut().meter = meter;
    }

    pub(super) fn send(&self, producer: usize, mut batch: Batch) {
        let feed = self.0.borrow();
        if feed.frontiers.len() > 1 {
            batch = prefix_paths(batch, producer);
        }
        feed.meter.iter().for_each(|meter| meter.count(batch.len(), batch.len()));
        for subscriber in feed.subscribers.iter().filter_map(Weak::upgrade) {
            subscriber.queue.borrow_mut().push(batch.clone());
            subscriber.activator.activate();
        }
    }

    /// Moves a producer's frontier, but never back.
    pub(super) fn advance(&self, producer: usize, frontier: Option<Epoch>) {
        let mut feed = self.0.borrow_mut();
        if frontier.is_some() && frontier <= feed.frontiers[producer] {
            return;
        }
        feed.frontiers[producer] = frontier;
        feed.subscribers.retain(|subscriber| {
            let Some(subscriber) = subscriber.upgrade() else { return false };
            if frontier.is_none() || subscriber.reached < subscriber.wanted {
                subscriber.activator.activate();
            }
            true
        });
    }

    /// The batches that are sent from now on.
    pub(crate) fn subscribe<'s>(
        &self,
        scope: Scope<'s, u64>,
        name: &str,
    ) -> (Batches<'s>, Subscription) {
        let mut builder = OperatorBuilder::new(name.to_owned(), scope);
        let subscriber = Rc::new(Subscriber {
            feed: RefCell::new(self.clone()),
            queue: RefCell::default(),
            activator: scope.activator_for(builder.operator_info().address),
            reached: Cell::new(Epoch::START),
            wanted: Cell::new(Epoch(u64::MAX)),
        });
        self.0.borrow_mut().subscribers.push(Rc::downgrade(&subscriber));
        let subscription = Subscription(subscriber.clone());
        let (mut output, stream) = builder.new_output();
        builder.build(move |mut capabilities| {
            move |_| {
                let Some(capability) = capabilities.first_mut() else { return };
                for batch in subscriber.queue.take() {
                    let time = capability.delayed(&Epoch::of(batch.positions[0]).time());
                    output.activate().give(&time, &mut Parcel::new(batch));
                }
                match subscriber.feed.borrow().0.borrow().frontiers.iter().flatten().min() {
                    Some(&epoch) => {
                        subscriber.reached.set(subscriber.reached.get().max(epoch));
                        capability.downgrade(&subscriber.reached.get().time());
                    }
                    None => capabilities.clear(),
                }
            }
        });
        (stream, subscription)
    }

    /// A feed of `batches`, for other dataflows.
    pub(crate) fn publish(batches: Batches<'_>) -> Self {
        let feed = Self::default();
        let mut outlet = FeedOutlet::new(&feed);
        let mut builder = OperatorBuilder::new("publish".to_owned(), batches.scope());
        let mut input = builder.new_input(batches, Pipeline);
        builder.build(move |_| {
            move |frontiers| {
                input.for_each(|_, parcel| outlet.rows(parcel.take()));
                outlet.progress(frontiers[0].frontier().first().copied().map(Epoch::of));
            }
        });
        feed
    }
}

impl Subscription {
    /// Takes the batches of `feed` from now on. Neither feed may be within an epoch.
    pub(crate) fn move_to(&self, feed: &Feed) {
        let (old, own) = (self.0.feed.replace(feed.clone()), Rc::downgrade(&self.0));
        if old != *feed {
            old.0.borrow_mut().subscribers.retain(|other| !other.ptr_eq(&own));
            feed.0.borrow_mut().subscribers.push(own);
            self.0.activator.activate();
        }
    }

    /// Lets the dataflow sleep through frontiers beyond `frontier`, while no batch comes.
    pub(crate) fn pace(&self, frontier: Epoch) {
        self.0.wanted.set(frontier);
        if self.0.reached.get() < frontier {
            self.0.activator.activate();
        }
    }
}

/// The one producer of a feed.
pub(crate) struct FeedOutlet(Option<Input>);

impl FeedOutlet {
    pub(crate) fn new(feed: &Feed) -> Self {
        Self(Some(feed.clone().add_producer()))
    }
}

impl Outlet for FeedOutlet {
    fn rows(&mut self, batch: Batch) {
        if let Some(input) = &mut self.0 {
            input.send(batch);
        }
    }

    fn progress(&mut self, frontier: Option<Epoch>) {
        match (&mut self.0, frontier) {
            (Some(input), Some(epoch)) => input.advance(epoch),
            (input, _) => *input = None,
        }
    }
}
