//! What a step is built from: its place in the query, and the rows of its inputs.

use std::cell::RefCell;
use std::rc::Rc;

use arrow_schema::DataType;
use millrace_columns::{Batch, arrow_type};
use millrace_plans::{Column, Output, Step, find_column};
use timely::dataflow::Scope;
use timely::dataflow::operators::Concat;

use super::Operators;
use crate::dataflow::{Batches, Inlet, Operator, Reporter, Route, Schedule, clock, in_order, map};
use crate::demand::Demand;
use crate::state::{Arrangement, Snapshot};
use crate::ticks::delay_tick;

/// A step's output, or why the step cannot be built.
pub(crate) type Rendered<'s> = Result<Edge<'s>, String>;

/// The step that is being built, and its place in the query.
pub(crate) struct Site<'s, 'a> {
    pub scope: Scope<'s, u64>,
    pub step: &'a Step,
    pub output: &'a Output,
    pub demand: Demand,
    pub reporter: Reporter,
    pub end_closes_windows: bool,
    pub resumed: bool,
    /// The rows that the step starts with, if it is an arrangement that takes another's place.
    pub seed: Option<&'a Snapshot>,
    /// The query's ticks, if it gets any, and the step's number among the query's.
    pub(super) ticks: Option<(&'a Batches<'s>, usize)>,
    pub(super) operators: &'a mut Operators,
}

impl<'s> Site<'s, '_> {
    /// The step's output, with nothing known of how its rows are spread over the workers.
    pub(crate) fn edge(&self, batches: Batches<'s>) -> Edge<'s> {
        let output = self.output.clone();
        Edge { batches, output, routed_by: None, arrangement: None, expires_keys: false }
    }

    /// Applies `logic` to each batch as it comes.
    pub(crate) fn map(
        &self,
        batches: &Batches<'s>,
        logic: impl FnMut(Batch) -> Batch + 'static,
    ) -> Batches<'s> {
        map(batches.clone(), &self.step.name, logic)
    }

    /// An inlet that tells every worker how the stream time of `batches` rises.
    pub(crate) fn clock(&self, batches: &Batches<'s>) -> Inlet<'s> {
        let mut inlet = clock(batches);
        if let Some((ticks, step)) = self.ticks {
            inlet.batches =
                inlet.batches.concat(self.map(ticks, move |tick| delay_tick(tick, step)));
        }
        inlet
    }

    /// Runs `operator` on whole epochs, and keeps its state under the step's name.
    pub(crate) fn stateful(
        &mut self,
        inlets: Vec<Inlet<'s>>,
        schedule: Schedule,
        operator: impl Operator + 'static,
    ) -> Batches<'s> {
        self.stateful_as(self.step.name.clone(), inlets, schedule, operator)
    }

    /// Like [`Self::stateful`], for a step's further operators, which need names of their own.
    pub(crate) fn stateful_as(
        &mut self,
        name: String,
        inlets: Vec<Inlet<'s>>,
        schedule: Schedule,
        operator: impl Operator + 'static,
    ) -> Batches<'s> {
        let operator: Rc<RefCell<dyn Operator>> = Rc::new(RefCell::new(operator));
        self.operators.push((name.clone(), Rc::clone(&operator)));
        in_order(self.scope, name, inlets, schedule, operator, self.reporter.clone())
    }
}

/// The rows that one step emits.
#[derive(Clone)]
pub(crate) struct Edge<'s> {
    pub batches: Batches<'s>,
    pub output: Output,
    /// The columns whose hash says which worker a row is on, if any do.
    pub routed_by: Option<Vec<usize>>,
    /// The rows of earlier epochs, if the step is an arrangement.
    pub arrangement: Option<Arranged>,
    /// A null-valued row says that its key's time to live is over.
    pub expires_keys: bool,
}

/// An arrangement, and what a join must know to read it.
#[derive(Clone)]
pub(crate) struct Arranged {
    pub rows: Arrangement,
    pub nulls_match: bool,
    /// Its rows have an expiry of their own. Otherwise they expire by their timestamps, and only if
    /// a window join says so.
    pub expires: bool,
}

impl<'s> Edge<'s> {
    pub(crate) fn columns(&self) -> &[Column] {
        &self.output.columns
    }

    pub(crate) fn arrow_types(&self) -> Vec<DataType> {
        self.columns().iter().map(|column| arrow_type(&column.ty)).collect()
    }

    pub(crate) fn index(&self, name: &str) -> Result<usize, String> {
        Ok(find_column(self.columns(), name)?.0)
    }

    pub(crate) fn indexes(&self, names: &[String]) -> Result<Vec<usize>, String> {
        names.iter().map(|name| self.index(name)).collect()
    }

    pub(crate) fn routed_by(self, routed_by: Option<Vec<usize>>) -> Self {
        Self { routed_by, ..self }
    }

    /// An inlet that takes rows on the worker where they are.
    pub(crate) fn in_place(&self) -> Inlet<'s> {
        let empty = Batch::empty(self.columns());
        Inlet { batches: self.batches.clone(), route: Route::Stay, empty }
    }

    /// An inlet that takes each row on the worker that owns its `key`, and that key's state.
    pub(crate) fn by_key(&self, key: &[usize]) -> Inlet<'s> {
        let settled = self.routed_by.as_deref() == Some(key);
        let route = if settled { Route::Stay } else { Route::ByKey(key.to_vec()) };
        Inlet { route, ..self.in_place() }
    }

    /// An inlet that takes the rows of one `key` on any one worker, and how they are then routed.
    /// This is enough for an operator that keeps nothing between epochs.
    pub(crate) fn together(&self, key: &[usize]) -> (Inlet<'s>, Vec<usize>) {
        match &self.routed_by {
            Some(route) if route.iter().all(|column| key.contains(column)) => {
                (self.in_place(), route.clone())
            }
            _ => (self.by_key(key), key.to_vec()),
        }
    }
}
