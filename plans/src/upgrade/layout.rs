//! What each step's state is organised by. State fits a new step only if all of that stays the same.

use std::collections::HashMap;

use super::Version;
use super::lineage::{Meaning, Term, Terms};
use crate::*;

impl Terms {
    /// Empty for a step that holds nothing.
    pub(super) fn layout(
        &mut self,
        version: &Version,
        step: &Step,
        inputs: &[&Meaning],
    ) -> Vec<(&'static str, Term)> {
        let input = inputs[0];
        let time = ("the event time of its input", input.time);
        let mut layout = match &step.op {
            Op::DropLate { .. } => vec![time],
            Op::Expire(Expire { key, .. }) => vec![("its key", self.of_key(key, input)), time],
            Op::Upsert(Upsert { key }) => vec![("the table's key", self.of_key(key, input))],
            Op::Arrange(Arrange { key, nulls_match, expiry }) => {
                let mut readers =
                    version.query.steps.iter().filter(|it| it.inputs.contains(&step.name));
                let is_windowed = readers.any(|reader| matches!(reader.op, Op::WindowJoin(_)));
                let expiry = self.of_expiry(expiry.as_ref(), input);
                vec![
                    ("the join key", self.term(nulls_match, input.values_of(key))),
                    ("how long it holds a row", self.term(is_windowed, [expiry])),
                ]
            }
            Op::WindowJoin(join) => vec![
                ("the kind of join", self.term((join.kind, join.pad_at_once), [])),
                (time.0, self.term("join", inputs.iter().map(|input| input.time))),
            ],
            Op::Join(Join { kind, timestamp, left_primary_key, .. }) => {
                let key = input.values_of(left_primary_key.as_deref().unwrap_or_default());
                vec![("the kind of join", self.term((kind, timestamp), key))]
            }
            Op::Aggregate(aggregate) => {
                let rules = (aggregate.reject_null_groups, aggregate.keep_empty_groups);
                let window = aggregate.window.map(|window| (window.bounds, window.emit_final));
                let mut layout = vec![
                    ("its GROUP BY", self.of_key(&aggregate.group, input)),
                    ("its rule for NULL and empty groups", self.term(rules, [])),
                    ("its window", self.term(window, [])),
                ];
                layout.extend(window.map(|_| time));
                layout
            }
            Op::Running(running) => {
                vec![("its PARTITION BY", self.of_key(&running.partition, input))]
            }
            Op::TopN(top) => {
                let directions = top.order.iter().map(|key| (key.descending, key.nulls_first));
                let order = (Vec::from_iter(directions), top.ranking, top.ties);
                let columns = top.order.iter().map(|key| input.value(&key.column));
                vec![
                    ("its PARTITION BY", self.of_key(&top.partition, input)),
                    ("its ORDER BY", self.term(order, columns)),
                    ("its limit", self.term((top.offset, top.limit, top.leaders_only), [])),
                    ("how long it holds a row", self.of_expiry(top.expiry.as_ref(), input)),
                ]
            }
            Op::Distinct | Op::Identify { .. } => Vec::new(),
            Op::Recurse(recurse) => {
                vec![("the recursive term", self.of_body(version, step, recurse, inputs))]
            }
            _ => return Vec::new(),
        };
        let shapes: Vec<_> = inputs.iter().map(|input| input.output.shape).collect();
        let origins = inputs.iter().map(|input| input.origin);
        layout.insert(0, ("what it reads", self.term(shapes, origins)));
        layout
    }

    fn of_body(
        &mut self,
        version: &Version,
        step: &Step,
        recurse: &Recurse,
        inputs: &[&Meaning],
    ) -> Term {
        let outputs: Vec<_> = inputs.iter().map(|input| &input.output).collect();
        let outputs = recurse.body_outputs(step, &outputs).unwrap_or_default();
        // The inputs are compared on their own, so here each stands only for its place.
        let mut known = HashMap::new();
        let outer = step.inputs.iter().zip(inputs).chain([(&step.name, &inputs[0])]);
        for (place, (name, &input)) in outer.enumerate() {
            let rows = self.term(place, []);
            let values = (0..input.values.len()).map(|at| self.term(at, [rows])).collect();
            known.insert(name, Meaning { rows, values, ..input.clone() });
        }
        let mut result = Vec::new();
        for (inner, output) in recurse.body.iter().zip(&outputs) {
            let inputs: Vec<_> = inner.inputs.iter().map(|name| &known[name]).collect();
            let meaning = self.of_step(version, inner, &inputs, output);
            result = [&meaning.values[..], &[meaning.rows]].concat();
            known.insert(&inner.name, meaning);
        }
        self.term(recurse.distinct, result)
    }

    fn of_key(&mut self, key: &[String], input: &Meaning) -> Term {
        self.term("key", input.values_of(key))
    }

    fn of_expiry(&mut self, expiry: Option<&Expiry>, input: &Meaning) -> Term {
        let parts = expiry.into_iter().flat_map(|it| [input.value(&it.column), input.time]);
        self.term(expiry.map(|expiry| expiry.after_ms), parts)
    }
}
