//! Which queries share what, for EXPLAIN.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use millrace_plans::{Query, explain};

use crate::{Program, Worker};

/// How many of an operator's other readers are named.
const NAMED_READERS: usize = 4;

/// A step of a query that runs in an operator which other queries may use.
#[derive(Clone, Debug)]
pub struct SharedStep {
    pub(crate) step: String,
    pub(crate) opid: u32,
    /// The operator, as the object of "shares".
    pub(crate) what: String,
}

/// The shared steps of the queries of one runtime.
#[derive(Default)]
pub struct Overview {
    steps: HashMap<String, Vec<SharedStep>>,
    readers: HashMap<u32, BTreeSet<String>>,
}

impl Overview {
    /// What `programs` would share if they started together.
    pub fn of<'a>(programs: impl IntoIterator<Item = &'a Program>) -> Self {
        let (mut worker, mut overview) = (Worker::for_rehearsal(), Self::default());
        for program in programs {
            let id = &program.query.id;
            worker.rehearse(program).expect("the program was rehearsed");
            overview.set(id, worker.shared_steps(id));
        }
        overview
    }

    /// Notes what [`Worker::shared_steps`] gives for a query now, which is nothing once it stops.
    pub fn set(&mut self, query_id: &str, steps: Vec<SharedStep>) {
        for SharedStep { opid, .. } in self.steps.remove(query_id).unwrap_or_default() {
            let readers = self.readers.entry(opid).or_default();
            readers.remove(query_id);
            if readers.is_empty() {
                self.readers.remove(&opid);
            }
        }
        for step in &steps {
            self.readers.entry(step.opid).or_default().insert(query_id.to_owned());
        }
        if !steps.is_empty() {
            self.steps.insert(query_id.to_owned(), steps);
        }
    }

    /// `query` as a tree, with a note at each step that it shares.
    pub fn explain(&self, query: &Query) -> String {
        let mut notes = BTreeMap::new();
        for SharedStep { step, opid, what } in self.steps.get(&query.id).into_iter().flatten() {
            let readers = &self.readers[opid];
            let others = readers.iter().filter(|other| **other != query.id).take(NAMED_READERS);
            let names = others.map(String::as_str).collect::<Vec<_>>().join(", ");
            let note = match readers.len() - 1 {
                0 => continue,
                1..=NAMED_READERS => format!("shares {what} with {names}"),
                all => format!("shares {what} with {names} and {} more", all - NAMED_READERS),
            };
            notes.insert(step.as_str(), note);
        }
        explain::tree_with_notes(query, &notes)
    }
}
