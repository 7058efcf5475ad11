//! What each step's rows and columns mean, whatever the plan calls them.
//!
//! Names are no guide: an alias renames a join's steps, a new filter renumbers the others, and
//! pruning moves columns. So every meaning becomes a [`Term`], and two plans that share their
//! [`Terms`] mean the same where their terms are equal.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;

use super::Version;
use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Term(usize);

#[derive(Default)]
pub(super) struct Terms {
    known: HashMap<(String, Vec<Term>), Term>,
    parts: Vec<Vec<Term>>,
}

/// The meaning of one step's output.
#[derive(Clone)]
pub(super) struct Meaning {
    pub output: Output,
    /// One for each column.
    pub values: Vec<Term>,
    /// Which rows there are. It changes with every condition.
    pub rows: Term,
    /// What the rows are made from. It changes with no condition or expression.
    pub origin: Term,
    /// Where their timestamps come from.
    pub time: Term,
    /// What the step's state is organised by, each with its name in a message.
    pub layout: Vec<(&'static str, Term)>,
}

impl Meaning {
    pub(super) fn value(&self, column: &str) -> Term {
        let found = find_column(&self.output.columns, column);
        // A call's arguments are checked only when they are prepared, so this may name nothing.
        found.map_or(self.rows, |(index, _)| self.values[index])
    }

    pub(super) fn values_of(&self, columns: &[String]) -> Vec<Term> {
        columns.iter().map(|column| self.value(column)).collect()
    }

    fn key(&self) -> Vec<Term> {
        self.output.arranged_by.iter().flatten().map(|column| self.value(&column.name)).collect()
    }
}

/// The places in `steps` of the inputs of `step`.
pub(super) fn inputs_of(steps: &[Step], step: &Step) -> Vec<usize> {
    let place = |name: &String| steps.iter().position(|step| step.name == *name);
    step.inputs.iter().filter_map(place).collect()
}

impl Terms {
    /// The meaning of each step of a query, whose `outputs` are given.
    pub(super) fn of_query(&mut self, version: &Version, outputs: &[Output]) -> Vec<Meaning> {
        let steps = &version.query.steps;
        let mut meanings: Vec<Meaning> = Vec::new();
        for (step, output) in steps.iter().zip(outputs) {
            let inputs: Vec<_> = inputs_of(steps, step).iter().map(|&at| &meanings[at]).collect();
            meanings.push(self.of_step(version, step, &inputs, output));
        }
        meanings
    }

    pub(super) fn of_step(
        &mut self,
        version: &Version,
        step: &Step,
        inputs: &[&Meaning],
        output: &Output,
    ) -> Meaning {
        let Some(&first) = inputs.first() else { return self.of_leaf(version, step, output) };
        let mut own = Meaning { output: output.clone(), layout: Vec::new(), ..first.clone() };
        let all = |part: fn(&Meaning) -> Term| Vec::from_iter(inputs.iter().map(|it| part(it)));
        match &step.op {
            Op::Scan(_) | Op::Values(_) | Op::Consolidate { .. } => {}
            Op::Filter(condition) => {
                let condition = self.of_expr(condition, first);
                own.rows = self.term("filter", [first.rows, condition]);
            }
            Op::Project(project) => {
                let values = project.columns.iter().map(|it| self.of_expr(&it.expr, first));
                own.values = values.collect();
            }
            Op::Explode(calls) => {
                let mut results = Vec::new();
                for call in calls {
                    let args: Vec<_> = call.args.iter().map(|it| self.of_expr(it, first)).collect();
                    results.push(self.term(&call.function, args));
                }
                own.values.extend(&results);
                own.rows = self.term("explode", results.into_iter().chain([first.rows]));
            }
            Op::Stamp(stamp) => own.time = self.term(&stamp.format, [first.value(&stamp.column)]),
            Op::Union => {
                let branches = |at: usize| inputs.iter().map(move |input| input.values[at]);
                let values = (0..first.values.len()).map(|at| self.term("union", branches(at)));
                own.values = values.collect();
                own.rows = self.term("union", all(|input| input.rows));
                own.origin = self.term("union", all(|input| input.origin));
                own.time = self.term("union", all(|input| input.time));
            }
            Op::LookupJoin(LookupJoin { kind, key, columns }) => {
                let key = first.values_of(key);
                own.values = self.of_join(columns, inputs, &key);
                own.rows = self.term(kind, [all(|input| input.rows), key].concat());
            }
            Op::WindowJoin(WindowJoin { columns, .. }) | Op::Join(Join { columns, .. }) => {
                own.values = self.of_join(columns, inputs, &first.key());
                own.origin = self.term("join", all(|input| input.origin));
                own.time = self.term("join", all(|input| input.time));
            }
            Op::Aggregate(Aggregate { group, window, aggregates, .. }) => {
                own.values = first.values_of(group);
                for bound in window.iter().flat_map(|it| [(it.bounds, 0), (it.bounds, 1)]) {
                    own.values.push(self.term(bound, [first.time]));
                }
                let key = self.term("group", own.values.clone());
                own.values.extend(aggregates.iter().map(|call| self.of_call(call, first, key)));
                own.origin = self.term("aggregate", [first.origin]);
            }
            Op::Running(Running { partition, aggregates }) => {
                let key = self.term("partition", first.values_of(partition));
                own.values.extend(aggregates.iter().map(|call| self.of_call(call, first, key)));
            }
            Op::TopN(top) => {
                let layout = self.layout(version, step, inputs).into_iter().map(|(_, term)| term);
                own.values.extend(top.rank_column.as_ref().map(|_| self.term("rank", layout)));
            }
            Op::Identify { .. } => own.values.push(self.term("row id", [])),
            Op::DropLate { .. }
            | Op::Expire(_)
            | Op::Upsert(_)
            | Op::Arrange(_)
            | Op::Distinct
            | Op::Recurse(_) => {}
        }
        own.layout = self.layout(version, step, inputs);
        if !own.layout.is_empty() {
            let mut parts = all(|input| input.rows);
            parts.extend(own.layout.iter().map(|(_, term)| *term));
            if matches!(step.op, Op::Distinct | Op::Recurse(_)) {
                parts.extend(inputs.iter().flat_map(|input| &input.values));
            }
            own.rows = self.term(std::mem::discriminant(&step.op), parts);
        }
        own
    }

    /// True if `whole` is computed from `part`.
    pub(super) fn contains(&self, whole: Term, part: Term) -> bool {
        let (mut seen, mut pending) = (HashSet::new(), vec![whole]);
        while let Some(term) = pending.pop() {
            if seen.insert(term) {
                pending.extend(&self.parts[term.0]);
            }
        }
        seen.contains(&part)
    }

    fn of_leaf(&mut self, version: &Version, step: &Step, output: &Output) -> Meaning {
        let source = match &step.op {
            Op::Scan(scan) => version.source(&scan.source),
            _ => None,
        };
        let origin = match source {
            Some(source) => self.term((&source.topic, source.kind), []),
            None => self.term(&step.op, []),
        };
        let time = source.and_then(|source| source.timestamp.as_ref());
        let time = self.term(time.map(|time| (&time.column, &time.format)), []);
        let value = |column: &Column| {
            let mut declared = source.iter().flat_map(|source| &source.columns);
            let role = declared.find(|it| it.name == column.name).map(|it| &it.role);
            self.term((column, role), [origin].into_iter().chain(role.is_none().then_some(time)))
        };
        let values = output.columns.iter().map(value).collect();
        let layout = Vec::from_iter(source.is_none().then_some(("its list of rows", origin)));
        Meaning { output: output.clone(), values, rows: origin, origin, time, layout }
    }

    /// A left column stays what it was, so that a lookup may come or go before other state.
    fn of_join(&mut self, columns: &[JoinColumn], sides: &[&Meaning], key: &[Term]) -> Vec<Term> {
        let value = |column: &JoinColumn| {
            let left = column.left.as_ref().map(|name| sides[0].value(name));
            let right = column.right.as_ref().map(|name| sides[1].value(name));
            match (left, right) {
                (Some(left), None) => left,
                _ => self.term("joined", left.into_iter().chain(right).chain(key.iter().copied())),
            }
        };
        columns.iter().map(value).collect()
    }

    fn of_call(&mut self, call: &AggregateCall, input: &Meaning, key: Term) -> Term {
        let exprs = call.args.iter().chain(&call.filter);
        let parts: Vec<_> = exprs.map(|expr| self.of_expr(expr, input)).chain([key]).collect();
        self.term(accumulator_kind(call, &input.output.columns), parts)
    }

    fn of_expr(&mut self, expr: &Expr, input: &Meaning) -> Term {
        if let Expr::Column(name) = expr {
            return input.value(name);
        }
        let parts: Vec<_> = expr.operands().into_iter().map(|it| self.of_expr(it, input)).collect();
        let mut shell = expr.clone();
        shell.operands_mut().into_iter().for_each(|operand| *operand = Expr::column(""));
        self.term(shell, parts)
    }

    pub(super) fn term(
        &mut self,
        label: impl Debug,
        parts: impl IntoIterator<Item = Term>,
    ) -> Term {
        let key = (format!("{label:?}"), Vec::from_iter(parts));
        *self.known.entry(key).or_insert_with_key(|(_, parts)| {
            self.parts.push(parts.clone());
            Term(self.parts.len() - 1)
        })
    }
}

/// `call` without what it reads from a row. Calls of one kind save their state alike.
pub(super) fn accumulator_kind(call: &AggregateCall, input: &[Column]) -> AggregateCall {
    let kind = |arg: &Expr| match (arg, arg.sql_type(input)) {
        (Expr::Literal(_), _) | (_, Err(_)) => arg.clone(),
        (_, Ok(ty)) => Expr::Param(Column::new("", ty)),
    };
    let args = call.args.iter().map(kind).collect();
    AggregateCall { name: String::new(), args, filter: None, ..call.clone() }
}
