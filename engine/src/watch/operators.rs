//! The operators of all runtimes, under one numbering.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_plans::{Step, explain};
use millrace_runtime::Reading;

use super::events::{Event, Happening};
use super::{State, Watch, next};
use crate::signal::lock;

pub(super) const SCAN: char = 'M';
pub(super) const SINK: char = 'O';
pub(super) const CLIENT: char = 'C';
const ARRANGEMENT: char = 'F';

pub(super) struct Operator {
    pub facts: Arc<OperatorFacts>,
    /// The event that created it, once it has a reader.
    pub entry: Option<Event>,
    /// The qid of each query that uses it.
    pub readers: BTreeMap<String, i32>,
    pub inputs: Vec<i32>,
    /// By worker, as of when it was last asked.
    pub readings: BTreeMap<usize, Reading>,
    /// The total when its state was greatest.
    pub peak: Reading,
}

pub(super) struct OperatorFacts {
    pub opid: i32,
    pub opkind: char,
    pub opdesc: String,
    pub step: Option<Arc<Step>>,
    /// The streams and tables that its rows come from.
    pub sources: BTreeSet<String>,
}

impl OperatorFacts {
    /// The step as its plan has it.
    pub(super) fn exact_text(&self) -> String {
        let json = |step: &Step| serde_json::to_string(step).expect("plans are JSON");
        self.step.as_deref().map_or_else(|| self.opdesc.clone(), json)
    }
}

impl Operator {
    pub(super) fn note(&mut self, worker: usize, reading: Reading) {
        self.readings.insert(worker, reading);
        let size = |reading: &Reading| (reading.state_rows, reading.state_bytes);
        self.peak = std::cmp::max_by_key(self.peak, self.reading(), size);
    }

    pub(super) fn reading(&self) -> Reading {
        let mut total = Reading::default();
        self.readings.values().for_each(|reading| total += *reading);
        total
    }
}

impl Watch {
    /// Gives the query `id` an operator that stands for its client's queue.
    pub(crate) fn add_client(&self, id: &str, sources: &[String]) -> i32 {
        let state = &mut *lock(&self.state);
        let (opdesc, sources) = ("rows for the client".into(), sources.iter().cloned().collect());
        let facts = OperatorFacts { opid: 0, opkind: CLIENT, opdesc, step: None, sources };
        let opid = state.create(facts, Vec::new());
        state.join(opid, id);
        state.queries.get_mut(id).into_iter().for_each(|query| query.client = Some(opid));
        opid
    }
}

impl State {
    /// Numbers an operator. It is announced with its first reader.
    pub(super) fn create(&mut self, mut facts: OperatorFacts, inputs: Vec<i32>) -> i32 {
        let opid = next(&mut self.last.opid);
        for input in inputs.iter().filter_map(|opid| self.operators.get(opid)) {
            facts.sources.extend(input.facts.sources.iter().cloned());
        }
        // The two sides of a join are often arranged by columns of one name.
        if facts.opkind == ARRANGEMENT && !facts.sources.is_empty() {
            let sources: Vec<_> = facts.sources.iter().map(|name| explain::name(name)).collect();
            facts.opdesc = format!("{}, from {}", facts.opdesc, sources.join(", "));
        }
        let (facts, (entry, readers, readings, peak)) =
            (Arc::new(OperatorFacts { opid, ..facts }), Default::default());
        self.operators.insert(opid, Operator { facts, entry, readers, inputs, readings, peak });
        opid
    }

    pub(super) fn join(&mut self, opid: i32, id: &str) {
        let Some(operator) = self.operators.get_mut(&opid) else { return };
        let Some(qid) = self.queries.get(id).map(|query| query.facts.qid) else {
            // The query was closed while its dataflow was being built.
            if operator.readers.is_empty() {
                self.operators.remove(&opid);
            }
            return;
        };
        operator.readers.insert(id.to_owned(), qid);
        let kind = if operator.entry.is_none() { 'E' } else { 'A' };
        let event = self.announce_operator(opid, kind, qid);
        self.operators.entry(opid).and_modify(|operator| _ = operator.entry.get_or_insert(event));
    }

    pub(super) fn leave(&mut self, opid: i32, id: &str) {
        let Some(operator) = self.operators.get_mut(&opid) else { return };
        let Some(qid) = operator.readers.remove(id) else { return };
        if operator.readers.is_empty() {
            self.announce_operator(opid, 'X', qid);
            self.operators.remove(&opid);
        } else {
            self.announce_operator(opid, 'R', qid);
        }
    }

    fn announce_operator(&mut self, opid: i32, kind: char, qid: i32) -> Event {
        let Operator { facts, readers, .. } = &self.operators[&opid];
        let (opnum, numqrs, operator) = (next(&mut self.last.opnum), readers.len(), facts.clone());
        self.announce(Happening::Operator { opnum, kind, numqrs, qid, operator })
    }
}
