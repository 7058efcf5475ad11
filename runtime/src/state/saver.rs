//! Saves and loads one operator, for the one or many steps whose state it holds.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Extent, SavedState, StateLog};
use crate::dataflow::Operator;

pub(crate) struct Saver {
    operator: Rc<RefCell<dyn Operator>>,
    /// The number of records in its state when it was last saved.
    live: usize,
}

impl Saver {
    pub(crate) fn new(operator: Rc<RefCell<dyn Operator>>) -> Self {
        Self { operator, live: 0 }
    }

    /// `holders` are the state ids that it is saved under: each a query id and a step's name.
    pub(crate) fn save(&mut self, extent: Extent, holders: &[(&str, &str)]) -> Vec<SavedState> {
        let mut log = StateLog::new(extent);
        self.operator.borrow_mut().save(&mut log);
        let live_before = std::mem::replace(&mut self.live, log.live);
        match holders {
            [(query, step)] => log.finish(query, step, live_before).collect(),
            _ => log.finish("", &joint_name(holders), live_before).collect(),
        }
    }

    pub(crate) fn load(
        &self,
        saved: &SavedState,
        worker: usize,
        peers: usize,
    ) -> Result<(), String> {
        let load = |mut records| self.operator.borrow_mut().load(&mut records);
        saved.share(worker, peers).and_then(load).map_err(|cause| saved.blame(cause))
    }
}

impl SavedState {
    /// The piece under each state id that it belongs to. A shared arrangement is saved once, with
    /// an empty `query` and with all its readers' state ids in `step`.
    pub fn for_each_holder(self) -> impl Iterator<Item = Self> {
        let ids: Vec<_> = self.holders().map(|(query, step)| (query.into(), step.into())).collect();
        let (copies, growth) = (std::iter::repeat_n(self.records, ids.len()), self.growth);
        ids.into_iter().zip(copies).map(move |((query, step), records)| Self {
            query,
            step,
            records,
            growth,
        })
    }

    pub(crate) fn holders(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = (!self.query.is_empty()).then_some((&*self.query, &*self.step));
        let mut rest = if own.is_some() { "" } else { &*self.step };
        let mut next = move || {
            let (length, after) = rest.split_once(':')?;
            let (name, after) = after.split_at_checked(length.parse().ok()?)?;
            rest = after;
            Some(name)
        };
        own.into_iter().chain(std::iter::from_fn(move || Some((next()?, next()?))))
    }
}

/// Each name after its length in bytes and a colon.
fn joint_name(holders: &[(&str, &str)]) -> String {
    let names = holders.iter().flat_map(|&(query, step)| [query, step]);
    names.map(|name| format!("{}:{name}", name.len())).collect()
}
