//! The accumulators of one step. A group is a slot in each, and the work is queued for an epoch.

use arrow_array::ArrayRef;
use millrace_columns::Batch;
use millrace_columns::packed::write_bytes_with;
use millrace_columns::stored::{self, Checked};
use millrace_functions::Evaluator;
use millrace_functions::aggregate::{Accumulator, Action, accumulator};
use millrace_plans::{AggregateCall, Column};

use crate::dataflow::Reporter;
use crate::render::Site;

pub(crate) struct Accumulators {
    calls: Vec<Call>,
    actions: Vec<Action>,
    emitted: u32,
    slots: u32,
    free: Vec<u32>,
    /// Slots that are free once the queued work is done.
    released: Vec<u32>,
    no_rows: Batch,
    reporter: Reporter,
}

struct Call {
    args: Vec<Evaluator>,
    filter: Option<Evaluator>,
    state: Box<dyn Accumulator>,
}

impl Accumulators {
    pub(crate) fn new(
        calls: &[AggregateCall],
        input: &[Column],
        retractions: bool,
        site: &Site,
    ) -> Result<Self, String> {
        let evaluator = |expr| Evaluator::new(expr, input);
        let mut prepared = Vec::new();
        for call in calls {
            prepared.push(Call {
                args: call.args.iter().map(evaluator).collect::<Result<_, _>>()?,
                filter: call.filter.as_ref().map(evaluator).transpose()?,
                state: accumulator(call, input, retractions)?,
            });
        }
        let (actions, free, released) = Default::default();
        let (no_rows, reporter) = (Batch::empty(input), site.reporter.clone());
        Ok(Self {
            calls: prepared,
            actions,
            emitted: 0,
            slots: 0,
            free,
            released,
            no_rows,
            reporter,
        })
    }

    /// An empty slot.
    #[inline]
    pub(crate) fn allocate(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.slots - 1
        })
    }

    pub(crate) fn clear(&mut self, slot: u32) {
        self.actions.push(Action::Clear { slot });
    }

    pub(crate) fn release(&mut self, slot: u32) {
        self.clear(slot);
        self.released.push(slot);
    }

    #[inline]
    pub(crate) fn add(&mut self, slot: u32, row: usize) {
        self.actions.push(Action::Add { slot, row: row as u32 });
    }

    #[inline]
    pub(crate) fn remove(&mut self, slot: u32, row: usize) {
        self.actions.push(Action::Remove { slot, row: row as u32 });
    }

    pub(crate) fn merge(&mut self, into: u32, from: u32) {
        self.actions.push(Action::Merge { into, from });
    }

    /// Asks for the slot's results as they are at this point, and gives the row that will hold them.
    #[inline]
    pub(crate) fn emit(&mut self, slot: u32) -> u32 {
        self.actions.push(Action::Emit { slot });
        self.emitted += 1;
        self.emitted - 1
    }

    pub(crate) fn queued(&self) -> usize {
        self.actions.len()
    }

    /// Does the queued work on the rows of `batch`, and gives a column for each call.
    pub(crate) fn run(&mut self, batch: &Batch) -> Result<Vec<ArrayRef>, String> {
        let evaluate = |evaluator| self.reporter.evaluate(evaluator, batch);
        let results = self.calls.iter_mut().map(|Call { args, filter, state }| {
            let args: Vec<ArrayRef> = args.iter().map(evaluate).collect();
            let filter = filter.as_ref().map(|filter| self.reporter.test(filter, batch));
            state.apply(
                self.slots as usize,
                &self.actions,
                &args,
                filter.as_ref(),
                &batch.positions,
            )
        });
        let results = results.collect();
        self.actions.clear();
        self.emitted = 0;
        self.free.append(&mut self.released);
        results
    }

    /// Does queued work that reads no row, and drops its results.
    pub(crate) fn flush(&mut self) {
        _ = self.run(&self.no_rows.clone());
    }

    /// Each accumulator has its own length, so that it can be found without reading the others.
    pub(crate) fn save(&self, slot: u32, out: &mut Vec<u8>) {
        for call in &self.calls {
            write_bytes_with(out, |out| call.state.save(slot, out));
        }
    }

    /// Replaces what `slot` holds.
    pub(crate) fn load(&mut self, slot: u32, bytes: &mut &[u8]) -> Checked<()> {
        self.calls
            .iter_mut()
            .try_for_each(|call| call.state.load(slot, &mut stored::string(bytes)?))
    }
}
