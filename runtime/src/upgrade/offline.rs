//! Runs one query over rows that are at hand, on a worker of its own, between two runs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use millrace_columns::Batch;

use crate::{
    Emit, Epoch, Extent, Monitor, Outlet, Program, Reject, SavedState, Wiring, run_workers,
};

/// What came of [`run_offline`].
pub struct Offline {
    /// All of the query's state afterwards.
    pub state: Vec<SavedState>,
    /// What it wrote, in order.
    pub rows: Vec<Batch>,
}

/// Gives `program` each of `inputs`, a source's name and rows in its read columns, as an epoch,
/// from `first` on. It starts from `state`, if there is any. The input does not end.
pub fn run_offline(
    program: &Arc<Program>,
    state: Option<&[SavedState]>,
    inputs: &[(String, Batch)],
    first: Epoch,
    emit: Emit,
) -> Result<Offline, String> {
    let mut outcomes = run_workers(1, |worker| {
        let names = program.query().scans().map(|scan| scan.source.as_str());
        let mut feeds: BTreeMap<_, _> = names.map(|name| (name, None)).collect();
        feeds.iter_mut().for_each(|(name, feed)| *feed = Some(worker.input(name).derived()));
        let ends = Ends::default();
        let wiring = Wiring {
            emit,
            end_closes_windows: false,
            resumed: state.is_some(),
            output: Some(Box::new(ends.clone())),
            readers: None,
            monitor: Box::new(ends.clone()),
        };
        worker.start(program.clone(), wiring);
        state.into_iter().flatten().try_for_each(|piece| worker.restore(piece).map(drop))?;
        // The last round brings no rows, so that the start is complete even without any.
        for (epoch, input) in (first.0..).map(Epoch).zip(inputs.iter().map(Some).chain([None])) {
            if let Some((source, rows)) = input
                && let Some(Some(feed)) = feeds.get_mut(source.as_str())
            {
                let positions = (0..rows.len()).map(|rank| epoch.position(rank)).collect();
                feed.send(Batch { positions, paths: None, ..rows.clone() });
            }
            feeds.values_mut().flatten().for_each(|feed| feed.advance(epoch.next()));
            while worker.step(Some(std::time::Duration::ZERO)) {}
        }
        let Gathered { rows, failure } = ends.0.take();
        failure.map_or_else(|| Ok(Offline { state: worker.save(Extent::All), rows }), Err)
    });
    outcomes.pop().expect("there is one worker")
}

#[derive(Clone, Default)]
struct Ends(Rc<RefCell<Gathered>>);

#[derive(Default)]
struct Gathered {
    rows: Vec<Batch>,
    failure: Option<String>,
}

impl Outlet for Ends {
    fn rows(&mut self, batch: Batch) {
        self.0.borrow_mut().rows.push(batch);
    }

    fn progress(&mut self, _: Option<Epoch>) {}
}

impl Monitor for Ends {
    /// No record of the input stands behind these rows, so there is none to report.
    fn rejected(&mut self, _: Vec<Reject>) {}

    fn failed(&mut self, message: String) {
        self.0.borrow_mut().failure.get_or_insert(message);
    }
}
