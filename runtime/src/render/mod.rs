//! Builds the part of a query that is its own, on top of the shared nodes at its front.

mod builder;
mod site;

use millrace_plans::{Op, StepError};
use timely::worker::Worker;

pub(crate) use self::builder::{Builder, Export, Operators, Tap};
pub(crate) use self::site::{Arranged, Edge, Rendered, Site};
use crate::demand::{Demand, demands};
use crate::input::{Feed, FeedOutlet};
use crate::ledger::Ledger;
use crate::sharing::{Applicant, Member, Product, Role};
use crate::steps::inline::Inline;
use crate::steps::scan;
use crate::{Emit, Outlet};

/// How a query begins and ends.
pub(crate) struct Ends {
    pub emit: Emit,
    pub end_closes_windows: bool,
    pub resumed: bool,
    pub ticks: Option<Feed>,
    pub output: Option<Box<dyn Outlet>>,
    pub readers: Option<Box<dyn Outlet>>,
}

/// What is built for one query alone.
#[derive(Default)]
pub(crate) struct Own {
    pub dataflow: Option<usize>,
    /// Where the dataflow reads each stage of the front, if it does.
    pub taps: Vec<(usize, Tap)>,
    pub opids: Vec<u32>,
    pub operators: Operators,
}

/// `front` has the node of each stage of the program's front.
pub(crate) fn render_query(
    (worker, ledger): (&mut Worker, &mut Ledger),
    query: &Applicant,
    front: &[(u32, &Product)],
    ends: Ends,
) -> Result<Own, StepError> {
    let Ends { emit, end_closes_windows, resumed, ticks, output, readers } = ends;
    let program = query.program;
    if program.is_inline() {
        let outlets = readers.into_iter().chain(output).collect();
        let (inline, opids) = Inline::new(program, front[1].0, outlets, query.reporter, ledger)?;
        enrol(query, front, 1, Box::new(inline))?;
        return Ok(Own { opids, ..Own::default() });
    }
    let (steps, stages) = (&program.query.steps, &program.front.stages);
    let every_change = emit == Emit::EveryChange || readers.is_some();
    let dataflow = Some(worker.next_dataflow_index());
    worker.dataflow_named(&program.query.id, |scope| {
        let mut builder = Builder::new(scope, program, ledger, query.reporter.clone());
        builder.demands =
            demands(steps, &program.outputs, Demand { every_change, ..Demand::default() });
        (builder.end_closes_windows, builder.resumed) = (end_closes_windows, resumed);
        builder.ticks = ticks.map(|feed| feed.subscribe(scope, "ticks").0);
        let mut taps = Vec::new();
        for index in 0..steps.len() {
            let Some(stage) = program.front.stage_of(index) else {
                if !program.front.runs(index) {
                    builder.step(index, None)?;
                }
                continue;
            };
            let (opid, product) = front[stage];
            if let (Role::Filter(_), Some(parent)) = (&stages[stage].role, stages[stage].parent) {
                let feed = Feed::default();
                enrol(query, front, stage, Box::new(FeedOutlet::new(&feed)))?;
                let (rows, tap) = builder.candidates(stages[parent].step, &feed, front[parent].1);
                builder.step(index, Some((rows, opid)))?;
                taps.push((stage, tap));
            } else if program.front.is_tapped(steps, index) {
                taps.push((stage, builder.import(index, opid, product)?));
            }
        }
        builder.sink([(readers, Emit::EveryChange), (output, emit)])?;
        Ok(Own { dataflow, taps, opids: builder.opids, operators: builder.operators })
    })
}

/// Has the grouped filter at `stage` give `outlet` the rows that its filter step may pass.
fn enrol(
    query: &Applicant,
    front: &[(u32, &Product)],
    stage: usize,
    outlet: Box<dyn Outlet>,
) -> Result<(), StepError> {
    let (program, stages) = (query.program, &query.program.front.stages);
    let (Role::Filter(guard), Some(parent), Product::Filter(grouped)) =
        (&stages[stage].role, stages[stage].parent, front[stage].1)
    else {
        unreachable!("the stage is a grouped filter");
    };
    let input = &program.query.steps[stages[parent].step];
    let columns = match &input.op {
        Op::Scan(step) => {
            scan::indexes(step, program.source(&step.source)).map_err(|e| input.error(e))?
        }
        _ => (0..program.outputs[stages[parent].step].columns.len()).collect(),
    };
    let member = Member { id: query.user(stage), guard: guard.clone(), columns, outlet };
    grouped.borrow_mut().add(member);
    Ok(())
}
