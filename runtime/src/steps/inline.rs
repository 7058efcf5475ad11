//! A query without state, as a function that its grouped filter calls.
//!
//! A dataflow costs tens of microseconds an epoch even if it gets no rows, and there may be
//! thousands of these queries.

use millrace_columns::Batch;
use millrace_plans::{Op, StepError};

use super::{filter, project, sink};
use crate::dataflow::Reporter;
use crate::ledger::{Ledger, Meter, OperatorEntry};
use crate::{Epoch, Outlet, Program};

type Logic = Box<dyn Fn(Batch) -> Batch>;

pub(crate) struct Inline {
    steps: Vec<(Logic, Meter)>,
    outlets: Vec<Box<dyn Outlet>>,
    sink: Meter,
}

impl Inline {
    /// All of `program` but its scan, reading the operator `input`. Also gives its own operators.
    pub(crate) fn new(
        program: &Program,
        mut input: u32,
        outlets: Vec<Box<dyn Outlet>>,
        reporter: &Reporter,
        ledger: &mut Ledger,
    ) -> Result<(Self, Vec<u32>), StepError> {
        let all = &program.query.steps;
        let mut opids = Vec::new();
        let mut enter = |entry: OperatorEntry| {
            input = ledger.add(OperatorEntry { inputs: vec![input], ..entry });
            opids.push(input);
            ledger.meter(input)
        };
        let mut steps = Vec::new();
        for (step, before) in all[1..].iter().zip(&program.outputs) {
            let (columns, reporter) = (&before.columns, reporter.for_step(&step.name));
            let logic = match &step.op {
                Op::Filter(op) => filter::prepare(op, columns, reporter).map(|f| Box::new(f) as _),
                Op::Project(op) => {
                    project::prepare(op, columns, reporter).map(|f| Box::new(f) as _)
                }
                _ => unreachable!("the query has only filters and projections"),
            };
            steps.push((
                logic.map_err(|e| step.error(e))?,
                enter(OperatorEntry::of_step(step, all)),
            ));
        }
        let sink = enter(OperatorEntry::new('O', sink::describe(program)));
        Ok((Self { steps, outlets, sink }, opids))
    }
}

impl Outlet for Inline {
    fn rows(&mut self, mut batch: Batch) {
        for (logic, meter) in &self.steps {
            let (taken, started) = (batch.len(), meter.start());
            batch = logic(batch);
            meter.stop(started, taken, batch.len());
            if batch.is_empty() {
                return;
            }
        }
        let (taken, started) = (batch.len(), self.sink.start());
        let copies = std::iter::repeat_n(batch, self.outlets.len());
        self.outlets.iter_mut().zip(copies).for_each(|(outlet, batch)| outlet.rows(batch));
        self.sink.stop(started, taken, 0);
    }

    fn progress(&mut self, frontier: Option<Epoch>) {
        self.outlets.iter_mut().for_each(|outlet| outlet.progress(frontier));
    }
}
