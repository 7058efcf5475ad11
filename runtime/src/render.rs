//! Builds a query's dataflow, one step after another.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use arrow_schema::DataType;
use millrace_columns::{Batch, arrow_type};
use millrace_plans::{Column, Op, Output, Step, StepError, find_column};
use timely::dataflow::Scope;
use timely::dataflow::operators::Concat;

use crate::dataflow::{Batches, Inlet, Operator, Reporter, Route, Schedule, clock, in_order, map};
use crate::demand::{Demand, demands};
use crate::input::Feeds;
use crate::ledger::{Ledger, OperatorEntry};
use crate::state::Arrangement;
use crate::steps::*;
use crate::ticks::delay_tick;
use crate::{Emit, Program, Wiring};

/// Stateful operators, each with the name under which it saves its state.
pub(crate) type Operators = Vec<(String, Rc<RefCell<dyn Operator>>)>;

pub(crate) fn render_query(
    scope: Scope<'_, u64>,
    feeds: &mut Feeds,
    ledger: &mut Ledger,
    program: &Program,
    wiring: Wiring,
) -> Result<BTreeSet<u32>, StepError> {
    let Wiring { emit, end_closes_windows, resumed, output, readers, monitor } = wiring;
    let steps = &program.query.steps;
    let every_change = emit == Emit::EveryChange || readers.is_some();
    let demands = demands(steps, &program.outputs, Demand { old_rows: false, every_change });
    let reporter = Reporter::new(monitor);
    let ticks = feeds.take_ticks(&program.query.id).map(|feed| feed.subscribe(scope, "ticks"));
    let mut operators = Operators::new();
    let mut edges: HashMap<&str, Edge> = HashMap::new();
    let (mut opids, mut all) = (HashMap::new(), BTreeSet::new());
    let mut outlets = Some((output, readers));
    for (index, step) in steps.iter().enumerate() {
        let first_id = scope.worker().peek_identifier();
        let mut site = Site {
            scope,
            step,
            output: &program.outputs[index],
            demand: demands[index],
            reporter: reporter.for_step(&step.name),
            end_closes_windows,
            resumed,
            ticks: ticks.as_ref().map(|ticks| (ticks, index)),
            operators: &mut operators,
        };
        let inputs: Vec<&Edge> = step.inputs.iter().map(|name| &edges[name.as_str()]).collect();
        let edge = render_step(&mut site, feeds, program, &inputs).map_err(|e| step.error(e))?;
        let opid = ledger.add(OperatorEntry {
            inputs: step.inputs.iter().map(|name| opids[name]).collect(),
            timely_ids: first_id..scope.worker().peek_identifier(),
            state: std::mem::take(site.operators),
            ..OperatorEntry::of_step(step, steps)
        });
        opids.insert(&step.name, opid);
        all.insert(opid);
        if let Some((output, readers)) = outlets.take_if(|_| index + 1 == steps.len()) {
            let first_id = scope.worker().peek_identifier();
            for (outlet, emit) in [(readers, Emit::EveryChange), (output, emit)] {
                if let Some(outlet) = outlet {
                    sink::render(&mut site, &edge, program, emit, outlet)
                        .map_err(|e| step.error(e))?;
                }
            }
            all.insert(ledger.add(OperatorEntry {
                inputs: vec![opid],
                timely_ids: first_id..scope.worker().peek_identifier(),
                state: std::mem::take(site.operators),
                ..OperatorEntry::new('O', sink::describe(program))
            }));
        }
        edges.insert(&step.name, edge);
    }
    Ok(all)
}

fn render_step<'s>(
    site: &mut Site<'s, '_>,
    feeds: &mut Feeds,
    program: &Program,
    inputs: &[&Edge<'s>],
) -> Rendered<'s> {
    match &site.step.op {
        Op::Scan(step) => {
            scan::render(site, step, program.source(&step.source), &feeds.get(&step.source))
        }
        Op::Values(step) => values::render(site, step),
        Op::Filter(predicate) => filter::render(site, predicate, inputs[0]),
        Op::Project(step) => project::render(site, step, inputs[0]),
        Op::Explode(calls) => explode::render(site, calls, inputs[0]),
        Op::Stamp(step) => stamp::render(site, step, inputs[0]),
        Op::DropLate { grace_ms } => drop_late::render(site, *grace_ms, inputs[0]),
        Op::Union => union::render(site, inputs),
        Op::Expire(step) => expire::render(site, step, inputs[0]),
        Op::Upsert(step) => upsert::render(site, step, inputs[0]),
        Op::Arrange(step) => arrange::render(site, step, inputs[0]),
        Op::LookupJoin(step) => join::lookup::render(site, step, inputs[0], inputs[1]),
        Op::WindowJoin(step) => join::window::render(site, step, inputs[0], inputs[1]),
        Op::Join(step) => join::maintained::render(site, step, inputs[0], inputs[1]),
        Op::Aggregate(step) => aggregate::render(site, step, inputs[0]),
        Op::Running(step) => running::render(site, step, inputs[0]),
        Op::TopN(step) => top_n::render(site, step, inputs[0]),
        Op::Distinct => copies::render_distinct(site, inputs[0]),
        Op::Identify { .. } => copies::render_identify(site, inputs[0]),
        Op::Consolidate { key } => consolidate::render(site, key, inputs[0]),
        Op::Recurse(step) => recurse::render(site, step, inputs),
    }
}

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
    /// The query's ticks, if it gets any, and the step's number among the query's.
    ticks: Option<(&'a Batches<'s>, usize)>,
    operators: &'a mut Operators,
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
