//! The operators of one worker, and the queries that read each.
//!
//! Every worker keeps the same ledger, because all start and stop the same queries in one order.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use millrace_plans::{Op, Step, explain};

use crate::dataflow::Operator;

/// A step as it runs, for one query or for several.
pub struct OperatorEntry {
    /// Its number in the runtime, which is never used again.
    pub opid: u32,
    /// A letter for its kind.
    pub opkind: char,
    /// The step that it was made for. A sink and a grouped filter have none.
    pub step: Option<Arc<Step>>,
    /// What it does, in words.
    pub opdesc: String,
    /// The operators that it reads.
    pub inputs: Vec<u32>,
    /// The ids of the queries that use it.
    pub readers: BTreeSet<String>,
    /// The ids of the timely operators and channels that were made for it.
    pub timely_ids: Range<usize>,
    /// Its parts that may hold state, by the name under which each is saved.
    pub(crate) state: Vec<(String, Rc<RefCell<dyn Operator>>)>,
}

/// What a query does to an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperatorEvent {
    /// It is the first reader.
    Created,
    /// It joins other readers.
    Folded,
    /// It leaves, and others stay.
    Unfolded,
    /// It was the last reader.
    Removed,
}

impl OperatorEvent {
    /// `E`, `A`, `R` or `X`.
    pub fn letter(self) -> char {
        match self {
            Self::Created => 'E',
            Self::Folded => 'A',
            Self::Unfolded => 'R',
            Self::Removed => 'X',
        }
    }
}

/// One batch's way through an operator, where timely's channels do not carry it.
#[derive(Clone, Copy, Debug)]
pub struct Passage {
    /// The operator.
    pub opid: u32,
    /// The rows that went in.
    pub taken: usize,
    /// The rows that came out.
    pub given: usize,
    /// The time that it took.
    pub busy: Duration,
}

pub(crate) type EventListener = Box<dyn FnMut(OperatorEvent, &str, &OperatorEntry)>;

/// Where passages are told, if anyone listens.
#[derive(Clone, Default)]
pub(crate) struct Passages(Rc<RefCell<Option<PassageListener>>>);

pub(crate) type PassageListener = Box<dyn FnMut(Passage)>;

impl Passages {
    pub(crate) fn listen(&self, listener: Option<PassageListener>) {
        *self.0.borrow_mut() = listener;
    }
}

/// Tells of the passages through one operator.
pub(crate) struct Meter {
    opid: u32,
    passages: Passages,
}

impl Meter {
    /// The time, if anyone listens.
    pub(crate) fn start(&self) -> Option<Instant> {
        self.passages.0.borrow().is_some().then(Instant::now)
    }

    pub(crate) fn stop(&self, started: Option<Instant>, taken: usize, given: usize) {
        if let Some(listener) = &mut *self.passages.0.borrow_mut() {
            let busy = started.map(|started| started.elapsed()).unwrap_or_default();
            listener(Passage { opid: self.opid, taken, given, busy });
        }
    }

    /// Tells of a passage that takes no time of its own.
    pub(crate) fn count(&self, taken: usize, given: usize) {
        self.stop(None, taken, given);
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    entries: BTreeMap<u32, OperatorEntry>,
    last_opid: u32,
    pub listener: Option<EventListener>,
    pub passages: Passages,
}

impl OperatorEntry {
    /// An entry for [`Ledger::add`], for what is no step of a plan.
    pub(crate) fn new(opkind: char, opdesc: String) -> Self {
        Self {
            opid: 0,
            opkind,
            step: None,
            opdesc,
            inputs: Vec::new(),
            readers: BTreeSet::new(),
            timely_ids: 0..0,
            state: Vec::new(),
        }
    }

    /// An entry for [`Ledger::add`], for one of `steps`.
    pub(crate) fn of_step(step: &Step, steps: &[Step]) -> Self {
        let opkind = match step.op {
            Op::Scan(_) => 'M',
            Op::Upsert(_) | Op::Arrange(_) => 'F',
            Op::Filter(_) => 'W',
            Op::Project(_) => 'P',
            Op::LookupJoin(_) | Op::WindowJoin(_) | Op::Join(_) => 'J',
            Op::Aggregate(_) | Op::Running(_) => 'A',
            Op::TopN(_) => 'T',
            Op::Distinct | Op::Identify { .. } | Op::Consolidate { .. } => 'D',
            Op::Union => 'U',
            Op::Recurse(_) => 'R',
            Op::Values(_) => 'V',
            Op::Explode(_) => 'E',
            Op::Stamp(_) | Op::DropLate { .. } | Op::Expire(_) => 'L',
        };
        let entry = Self::new(opkind, explain::action(step, steps));
        Self { step: Some(Arc::new(step.clone())), ..entry }
    }
}

impl Ledger {
    pub(crate) fn entries(&self) -> impl Iterator<Item = &OperatorEntry> {
        self.entries.values()
    }

    pub(crate) fn get(&self, opid: u32) -> Option<&OperatorEntry> {
        self.entries.get(&opid)
    }

    pub(crate) fn meter(&self, opid: u32) -> Meter {
        Meter { opid, passages: self.passages.clone() }
    }

    /// The number that [`Self::add`] gives next.
    pub(crate) fn next_opid(&self) -> u32 {
        self.last_opid + 1
    }

    /// Has those of the operators `opids` that read `old` read `new`.
    pub(crate) fn redirect(&mut self, opids: &BTreeSet<u32>, old: u32, new: u32) {
        for opid in opids {
            let inputs = self.entries.get_mut(opid).into_iter().flat_map(|entry| &mut entry.inputs);
            inputs.filter(|input| **input == old).for_each(|input| *input = new);
        }
    }

    /// Numbers an operator. It is announced with its first reader.
    pub(crate) fn add(&mut self, entry: OperatorEntry) -> u32 {
        self.last_opid += 1;
        self.entries.insert(self.last_opid, OperatorEntry { opid: self.last_opid, ..entry });
        self.last_opid
    }

    /// Makes `query` a reader of the operators `after`, and no longer of the others in `before`.
    /// An operator goes with its last reader.
    pub(crate) fn update(&mut self, query: &str, before: &BTreeSet<u32>, after: &BTreeSet<u32>) {
        let left = before.iter().rev().filter(|opid| !after.contains(opid));
        for opid in left.chain(after.difference(before)) {
            let entry = self.entries.get_mut(opid).expect("an operator outlives its readers");
            let joins = after.contains(opid);
            _ = if joins {
                entry.readers.insert(query.into())
            } else {
                entry.readers.remove(query)
            };
            let event = match (joins, entry.readers.len()) {
                (true, 1) => OperatorEvent::Created,
                (true, _) => OperatorEvent::Folded,
                (false, 0) => OperatorEvent::Removed,
                (false, _) => OperatorEvent::Unfolded,
            };
            self.listener.iter_mut().for_each(|listener| listener(event, query, entry));
            if event == OperatorEvent::Removed {
                self.entries.remove(opid);
            }
        }
    }
}
