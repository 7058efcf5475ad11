//! The two shells that steps run in: one for stateless logic, and one that restores input order.
//!
//! The timely operators are written here once. A step is plain code from batches to a batch.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use millrace_columns::Batch;
use millrace_columns::stored::Checked;
use timely::dataflow::Scope;
use timely::dataflow::channels::pact::{DistributorPact, Pipeline};
use timely::dataflow::operators::Capability;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::operate::FrontierInterest;

use super::{Batches, Parcel, Reporter, Route};
use crate::Epoch;
use crate::state::{Records, StateLog};

/// Applies `logic` to each batch as it comes, on the worker where it is.
pub(crate) fn map<'s>(
    batches: Batches<'s>,
    name: &str,
    logic: impl FnMut(Batch) -> Batch + 'static,
) -> Batches<'s> {
    map_for_workers(batches, name, 1, logic)
}

/// Like [`map`], for results that an exchange will copy to so many workers.
fn map_for_workers<'s>(
    batches: Batches<'s>,
    name: &str,
    takers: usize,
    mut logic: impl FnMut(Batch) -> Batch + 'static,
) -> Batches<'s> {
    let mut builder = OperatorBuilder::new(name.to_owned(), batches.scope());
    let mut input = builder.new_input(batches, Pipeline);
    builder.set_notify_for(0, FrontierInterest::Never);
    let (mut output, stream) = builder.new_output();
    builder.build(move |_| {
        move |_| {
            let mut output = output.activate();
            input.for_each(|time, parcel| {
                let result = logic(parcel.take());
                if !result.is_empty() {
                    output.give(&time, &mut Parcel::for_workers(result, takers));
                }
            });
        }
    });
    stream
}

/// One worker's share of a step that must see its rows in order.
pub(crate) trait Operator {
    /// Takes one batch for each inlet, with all of this worker's rows of `epoch`, and gives the
    /// results in order. An error stops the query.
    fn process(&mut self, epoch: Epoch, inputs: Vec<Batch>) -> Result<Batch, String>;

    /// Hears that all epochs before `frontier` are done, or all epochs if it is `None`.
    fn advance(&mut self, _frontier: Option<Epoch>) {}

    /// Writes records that bring a restored operator to the present state.
    fn save(&mut self, _log: &mut StateLog) {}

    /// Applies this worker's share of the records of one [`Self::save`]. No row may be kept
    /// unchecked. After an error, the operator is of no more use.
    fn load(&mut self, _records: &mut Records) -> Checked<()> {
        Ok(())
    }
}

/// An input of an [`Operator`].
pub(crate) struct Inlet<'s> {
    pub batches: Batches<'s>,
    pub route: Route,
    /// What the operator gets in an epoch that brings this inlet no rows.
    pub empty: Batch,
}

/// The epochs in which an operator runs even if they bring it no rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Schedule {
    pub at_start: bool,
    pub at_end: bool,
}

/// The rows of an epoch that may not be complete yet.
struct Pending {
    capability: Capability<u64>,
    parts: Vec<Vec<Batch>>,
}

/// Runs `operator` on each epoch, once all of it has arrived.
pub(crate) fn in_order<'s>(
    scope: Scope<'s, u64>,
    name: String,
    inlets: Vec<Inlet<'s>>,
    schedule: Schedule,
    operator: Rc<RefCell<dyn Operator>>,
    reporter: Reporter,
) -> Batches<'s> {
    type Receive = Box<dyn FnMut(&mut dyn FnMut(Capability<u64>, Batch))>;
    macro_rules! receiver {
        ($input:expr) => {{
            let mut input = $input;
            Box::new(move |accept: &mut dyn FnMut(Capability<u64>, Batch)| {
                input.for_each(|time, parcel| {
                    let capability = time.retain_least(0).expect("every message has a time");
                    accept(capability, parcel.take());
                })
            }) as Receive
        }};
    }
    let count_copies = |inlet: Inlet<'s>| match (&inlet.route, scope.peers()) {
        (Route::Broadcast, peers @ 2..) => {
            Inlet { batches: map_for_workers(inlet.batches, "copies", peers, |it| it), ..inlet }
        }
        _ => inlet,
    };
    let inlets: Vec<_> = inlets.into_iter().map(count_copies).collect();
    let mut builder = OperatorBuilder::new(name, scope);
    let (mut output, stream) = builder.new_output();
    let connect = |Inlet { batches, route, empty }| match route {
        Route::Stay => (receiver!(builder.new_input(batches, Pipeline)), empty),
        route => (receiver!(builder.new_input(batches, DistributorPact(|_| route))), empty),
    };
    let (mut receivers, empties): (Vec<_>, Vec<_>) = inlets.into_iter().map(connect).unzip();

    builder.build(move |capabilities| {
        let inlets = empties.len();
        let start = move |capability| Pending { capability, parts: vec![Vec::new(); inlets] };
        let mut pending = BTreeMap::new();
        for (wanted, epoch) in [(schedule.at_start, Epoch::START), (schedule.at_end, Epoch::END)] {
            if wanted {
                pending.insert(epoch, start(capabilities[0].delayed(&epoch.time())));
            }
        }
        let mut reported = Some(Epoch::START);
        move |frontiers| {
            for (inlet, receive) in receivers.iter_mut().enumerate() {
                receive(&mut |capability, batch| {
                    let entry = pending.entry(Epoch::of(*capability.time()));
                    let pending = entry.or_insert_with(|| start(capability.clone()));
                    pending.parts[inlet].push(batch);
                    // What leaves a recursion comes at times within its epoch.
                    if capability.time() < pending.capability.time() {
                        pending.capability = capability;
                    }
                });
            }
            let times = frontiers.iter().filter_map(|input| input.frontier().first().copied());
            let frontier = times.min().map(Epoch::of);
            let mut operator = operator.borrow_mut();
            while let Some(entry) = pending.first_entry()
                && frontier.is_none_or(|frontier| *entry.key() < frontier)
            {
                let (epoch, Pending { capability, parts }) = entry.remove_entry();
                if reporter.has_failed() {
                    continue;
                }
                let inputs =
                    parts.into_iter().zip(&empties).map(|(parts, empty)| match parts.len() {
                        0 => empty.clone(),
                        1 => Batch::concat(parts),
                        _ => Batch::merge(parts),
                    });
                match operator.process(epoch, inputs.collect()) {
                    Ok(result) if result.is_empty() => {}
                    Ok(result) => output.activate().give(&capability, &mut Parcel::new(result)),
                    Err(message) => reporter.fail(message),
                }
            }
            if std::mem::replace(&mut reported, frontier) != frontier {
                operator.advance(frontier);
            }
        }
    });
    stream
}
