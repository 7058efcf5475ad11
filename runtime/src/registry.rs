//! The live queries of one worker: a dataflow handle for each query id.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use millrace_plans::StepError;
use timely::worker::Worker;

use crate::input::Feeds;
use crate::ledger::Ledger;
use crate::render::{Operators, render_query};
use crate::state::StateLog;
use crate::{Extent, Program, SavedState, Wiring};

#[derive(Default)]
pub(crate) struct Registry {
    queries: BTreeMap<String, Handle>,
    pub ledger: Ledger,
}

struct Handle {
    dataflow: usize,
    opids: BTreeSet<u32>,
    operators: Operators,
    /// For each operator, the number of records in its state when it was last saved.
    live: RefCell<BTreeMap<String, usize>>,
}

impl Registry {
    pub(crate) fn start(
        &mut self,
        worker: &mut Worker,
        feeds: &mut Feeds,
        program: &Program,
        wiring: Wiring,
    ) -> Result<(), StepError> {
        let id = &program.query.id;
        self.stop(worker, id);
        let dataflow = worker.next_dataflow_index();
        let ledger = &mut self.ledger;
        let rendered =
            worker.dataflow_named(id, |scope| render_query(scope, feeds, ledger, program, wiring));
        let opids = rendered.inspect_err(|_| worker.drop_dataflow(dataflow))?;
        ledger.update(id, &BTreeSet::new(), &opids);
        let entries = opids.iter().filter_map(|&opid| ledger.get(opid));
        let operators = entries.flat_map(|entry| entry.state.clone()).collect();
        self.queries
            .insert(id.clone(), Handle { dataflow, opids, operators, live: RefCell::default() });
        Ok(())
    }

    pub(crate) fn stop(&mut self, worker: &mut Worker, id: &str) {
        if let Some(handle) = self.queries.remove(id) {
            worker.drop_dataflow(handle.dataflow);
            self.ledger.update(id, &handle.opids, &BTreeSet::new());
        }
    }

    pub(crate) fn save(&mut self, extent: Extent, only: Option<&str>) -> Vec<SavedState> {
        let mut saved = Vec::new();
        for (id, handle) in
            self.queries.iter().filter(|(id, _)| only.is_none_or(|only| only == *id))
        {
            for (step, operator) in &handle.operators {
                let mut log = StateLog::new(extent);
                operator.borrow_mut().save(&mut log);
                let live_before = handle.live.borrow_mut().insert(step.clone(), log.live);
                saved.extend(log.finish(id, step, live_before.unwrap_or(0)));
            }
        }
        saved
    }

    pub(crate) fn restore(&mut self, saved: &SavedState, worker: usize, peers: usize) -> bool {
        let handle = self.queries.get(&saved.query);
        let mut operators = handle.into_iter().flat_map(|handle| &handle.operators);
        (operators.find(|(name, _)| *name == saved.step))
            .map(|(_, operator)| operator.borrow_mut().load(&mut saved.share(worker, peers)))
            .is_some()
    }
}
