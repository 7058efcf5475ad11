//! Builds one dataflow, a step at a time, and enters each step in the ledger.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use millrace_plans::{Op, StepError};
use timely::dataflow::Scope;

use super::{Arranged, Edge, Rendered, Site};
use crate::dataflow::{Batches, Operator, Reporter};
use crate::demand::Demand;
use crate::input::{Feed, Subscription};
use crate::ledger::{Ledger, OperatorEntry};
use crate::sharing::Product;
use crate::state::{Holds, Snapshot};
use crate::steps::*;
use crate::{Emit, Outlet, Program};

/// Stateful operators, each with the name under which it saves its state.
pub(crate) type Operators = Vec<(String, Rc<RefCell<dyn Operator>>)>;

pub(crate) struct Builder<'s, 'a> {
    scope: Scope<'s, u64>,
    program: &'a Program,
    ledger: &'a mut Ledger,
    reporter: Reporter,
    /// The demand on each step of the program.
    pub demands: Vec<Demand>,
    pub end_closes_windows: bool,
    pub resumed: bool,
    pub ticks: Option<Batches<'s>>,
    /// The rows that its one arrangement starts with.
    pub seed: Option<Snapshot>,
    /// The output and the operator of each step so far, by its name.
    edges: HashMap<&'a str, (Edge<'s>, u32)>,
    /// The operators that were added to the ledger.
    pub opids: Vec<u32>,
    pub operators: Operators,
}

/// An arrangement, for other dataflows to read.
pub(crate) struct Export {
    /// Its changes, each on the owner of its key.
    pub feed: Feed,
    pub holds: Holds,
    key: Option<Vec<usize>>,
    nulls_match: bool,
}

/// Where a dataflow reads a shared node.
pub(crate) struct Tap {
    pub subscription: Subscription,
    /// Its joins' holds on the node's arrangement.
    holds: Option<Holds>,
}

impl Tap {
    /// Reads `product` from now on, which has had the same input as the node so far.
    pub(crate) fn move_to(&self, product: &Product) {
        // A grouped filter's member goes on feeding the same subscription.
        if !matches!(product, Product::Filter(_)) {
            self.subscription.move_to(product.feed());
        }
        if let (Some(holds), Product::Arrangement { export, .. }) = (&self.holds, product) {
            holds.move_to(&export.holds);
        }
    }
}

impl<'s, 'a> Builder<'s, 'a> {
    pub(crate) fn new(
        scope: Scope<'s, u64>,
        program: &'a Program,
        ledger: &'a mut Ledger,
        reporter: Reporter,
    ) -> Self {
        Self {
            scope,
            program,
            ledger,
            reporter,
            demands: vec![Demand::default(); program.query.steps.len()],
            end_closes_windows: false,
            resumed: false,
            ticks: None,
            seed: None,
            edges: HashMap::new(),
            opids: Vec::new(),
            operators: Vec::new(),
        }
    }

    /// Takes the output of the step at `index` from `product`, which the operator `opid` makes.
    pub(crate) fn import(
        &mut self,
        index: usize,
        opid: u32,
        product: &Product,
    ) -> Result<Tap, StepError> {
        let (program, step) = (self.program, &self.program.query.steps[index]);
        let (batches, subscription) = product.feed().subscribe(self.scope, "import");
        let mut site = self.site(index);
        let edge = match (&step.op, product) {
            (Op::Scan(op), Product::Source(feed)) => {
                let source = program.source(&op.source);
                scan::render(&mut site, op, source, &batches, feed.lacks_offsets())
                    .map_err(|message| step.error(message))?
            }
            (_, Product::Arrangement { export: Export { holds, key, nulls_match, .. }, .. }) => {
                let arranged =
                    Arranged { rows: holds.import(), nulls_match: *nulls_match, expires: false };
                Edge { arrangement: Some(arranged), ..site.edge(batches).routed_by(key.clone()) }
            }
            _ => unreachable!("only a scan or an arrangement is imported"),
        };
        let holds = edge.arrangement.as_ref().map(|arranged| arranged.rows.holds());
        self.edges.insert(&step.name, (edge, opid));
        Ok(Tap { subscription, holds })
    }

    /// The rows of the step at `index`, which `product` makes, that a grouped filter sends to `feed`.
    pub(super) fn candidates(
        &mut self,
        index: usize,
        feed: &Feed,
        product: &Product,
    ) -> (Edge<'s>, Tap) {
        let (batches, subscription) = feed.subscribe(self.scope, "import");
        let key = match product {
            Product::Arrangement { export, .. } => export.key.clone(),
            Product::Source(_) | Product::Filter(_) => None,
        };
        (self.site(index).edge(batches).routed_by(key), Tap { subscription, holds: None })
    }

    /// Builds the step at `index`. It reads `input`, if given, in place of the step that it names.
    pub(crate) fn step(
        &mut self,
        index: usize,
        input: Option<(Edge<'s>, u32)>,
    ) -> Result<(), StepError> {
        let steps = &self.program.query.steps;
        let step = &steps[index];
        let (inputs, opids): (Vec<_>, Vec<_>) = match input {
            Some(input) => [input].into_iter().unzip(),
            None => step.inputs.iter().map(|name| self.edges[name.as_str()].clone()).unzip(),
        };
        let entry = OperatorEntry { inputs: opids, ..OperatorEntry::of_step(step, steps) };
        let made = self.enter(index, entry, |site| render_step(site, &Vec::from_iter(&inputs)))?;
        self.edges.insert(&step.name, made);
        Ok(())
    }

    /// Gives the result of the program's last step to each outlet.
    pub(super) fn sink(
        &mut self,
        outlets: [(Option<Box<dyn Outlet>>, Emit); 2],
    ) -> Result<(), StepError> {
        let (program, last) = (self.program, self.program.query.steps.len() - 1);
        let (result, input) = self.edges[program.query.steps[last].name.as_str()].clone();
        let entry = OperatorEntry {
            inputs: vec![input],
            ..OperatorEntry::new('O', sink::describe(program))
        };
        let render = |site: &mut Site<'s, '_>| {
            let mut outlets =
                outlets.into_iter().filter_map(|(outlet, emit)| Some((outlet?, emit)));
            outlets
                .try_for_each(|(outlet, emit)| sink::render(site, &result, program, emit, outlet))
        };
        self.enter(last, entry, render).map(drop)
    }

    /// Offers the arrangement that the step at `index` has built to other dataflows.
    pub(crate) fn export(&self, index: usize) -> Export {
        let (edge, _) = &self.edges[self.program.query.steps[index].name.as_str()];
        let Arranged { rows, nulls_match, .. } = edge.arrangement.as_ref().expect("it arranges");
        let (feed, key) = (Feed::publish(edge.batches.clone()), edge.routed_by.clone());
        Export { feed, holds: rows.holds(), key, nulls_match: *nulls_match }
    }

    /// Has `render` build at the step `index`, and completes `entry` with what it has built.
    fn enter<T>(
        &mut self,
        index: usize,
        entry: OperatorEntry,
        render: impl FnOnce(&mut Site<'s, '_>) -> Result<T, String>,
    ) -> Result<(T, u32), StepError> {
        let (first_id, earlier) = (self.scope.worker().peek_identifier(), self.operators.len());
        let step = &self.program.query.steps[index];
        let made = render(&mut self.site(index)).map_err(|message| step.error(message))?;
        let opid = self.ledger.add(OperatorEntry {
            timely_ids: first_id..self.scope.worker().peek_identifier(),
            state: self.operators[earlier..].to_vec(),
            ..entry
        });
        self.opids.push(opid);
        Ok((made, opid))
    }

    fn site(&mut self, index: usize) -> Site<'s, '_> {
        let step = &self.program.query.steps[index];
        Site {
            scope: self.scope,
            step,
            output: &self.program.outputs[index],
            demand: self.demands[index],
            reporter: self.reporter.for_step(&step.name),
            end_closes_windows: self.end_closes_windows,
            resumed: self.resumed,
            seed: self.seed.as_ref(),
            ticks: self.ticks.as_ref().map(|ticks| (ticks, index)),
            operators: &mut self.operators,
        }
    }
}

fn render_step<'s>(site: &mut Site<'s, '_>, inputs: &[&Edge<'s>]) -> Rendered<'s> {
    match &site.step.op {
        Op::Scan(_) => unreachable!("a scan is imported"),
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
