//! Finds, for each step of a new plan, the old state that it can go on from.
//!
//! What decides is whether the step's input takes rows back. State that a stream has filled is a
//! summary of the past, and stays valid under any new filter or expression. State that a table has
//! filled must equal what the new plan makes of the table's present rows, or a later retraction
//! would take out a row that was never put in. If it does not, it is recomputed from rows that the
//! query holds, and failing that the query is rebuilt.

use std::mem::discriminant;

use super::contents::{self, Side};
use super::lineage::{Meaning, Terms, inputs_of};
use super::{Carry, StateVerdict, Upgrade, Verdict, Version, durations};
use crate::explain::name;
use crate::*;

pub(super) fn compare(old: &Version, new: &Version) -> Result<Upgrade, StepError> {
    let mut terms = Terms::default();
    let old_outputs = step_outputs(&old.query.steps, &[])?;
    let outputs = step_outputs(&new.query.steps, &[])?;
    let mut matching = Matching {
        old,
        new,
        had: terms.of_query(old, &old_outputs),
        has_alone: terms.of_query(new, &outputs),
        terms,
        has: Vec::new(),
        is_taken: vec![false; old_outputs.len()],
        is_revised: Vec::new(),
        upgrade: Upgrade::default(),
    };
    outputs.iter().enumerate().for_each(|(index, output)| matching.add(index, output));
    Ok(matching.finish())
}

struct Matching<'a> {
    old: &'a Version,
    new: &'a Version,
    terms: Terms,
    had: Vec<Meaning>,
    /// The new steps so far. One that goes on from old state holds, and so means, what that did.
    has: Vec<Meaning>,
    /// The new steps as they would be without a past.
    has_alone: Vec<Meaning>,
    /// For each old step, whether a new one has taken its place.
    is_taken: Vec<bool>,
    /// For each new step, whether recomputed state changes the rows that it now stands for.
    is_revised: Vec<bool>,
    upgrade: Upgrade,
}

/// How a step goes on from an old one.
#[derive(Default)]
pub(super) struct Fit {
    /// For each column or accumulator that it holds, the old one.
    pub parts: Vec<Option<usize>>,
    pub is_migrated: bool,
    pub reasons: Vec<String>,
}

impl Matching<'_> {
    fn add(&mut self, index: usize, output: &Output) {
        let steps = &self.new.query.steps;
        let (step, inputs) = (&steps[index], inputs_of(steps, &steps[index]));
        let read: Vec<_> = inputs.iter().map(|&at| &self.has[at]).collect();
        let meaning = self.terms.of_step(self.new, step, &read, output);
        let is_stateless = meaning.layout.is_empty();
        self.has.push(meaning);

        let carry = if is_stateless { self.offsets(step) } else { self.settle(index) };
        let follows = output.shape != Shape::Stream && inputs.iter().any(|&at| self.is_revised[at]);
        let is_revised = match carry {
            Carry::Recomputed => true,
            // Its own state fits, so its rows are corrected only if they can be.
            Carry::From { .. } => follows && self.holders(index).is_some(),
            Carry::Nothing => follows,
        };
        self.is_revised.push(is_revised);
        self.upgrade.steps.push(carry);
    }

    /// A scan may count the records that it has read.
    fn offsets(&self, step: &Step) -> Carry {
        let counted = |step: &Step| match &step.op {
            Op::Scan(scan) if find_column(&scan.columns, ROWOFFSET).is_ok() => {
                Some(scan.source.clone())
            }
            _ => None,
        };
        let is_twin = |old| counted(old).is_some() && counted(old) == counted(step);
        let twin = self.old.query.steps.iter().position(is_twin);
        twin.map_or(Carry::Nothing, |step| Carry::From { step, parts: Vec::new() })
    }

    /// Decides what becomes of the state of the step at `index`.
    fn settle(&mut self, index: usize) -> Carry {
        let steps = &self.new.query.steps;
        let fit = match self.predecessor(index) {
            Some(old) => {
                self.is_taken[old] = true;
                self.fit(old, index).map(|fit| (old, fit))
            }
            None => Err("the old query has no such state".to_owned()),
        };
        let (carry, verdict, reasons) = match fit {
            Ok((old, Fit { parts, is_migrated, reasons })) => {
                self.inherit(old, index, &parts);
                let verdict = if is_migrated { Verdict::Migrated } else { Verdict::Kept };
                (Carry::From { step: old, parts }, verdict, reasons)
            }
            Err(why) => match (self.holders(index), self.may_start_empty(index)) {
                (Some(holders), _) => {
                    let holders = holders.iter().map(|&at| format!("[{}]", steps[at].name));
                    let holders = holders.collect::<Vec<_>>().join(" and ");
                    let reason = format!("{why}, so it is recomputed from the rows in {holders}");
                    (Carry::Recomputed, Verdict::Migrated, vec![reason])
                }
                (None, Some(effect)) => {
                    (Carry::Nothing, Verdict::Migrated, vec![format!("it starts empty: {effect}")])
                }
                (None, None) => (Carry::Nothing, Verdict::Rebuilt, vec![why]),
            },
        };
        let holds = steps[index].holds(steps);
        if holds.is_some() || verdict == Verdict::Rebuilt || !reasons.is_empty() {
            let holds = holds.unwrap_or_else(|| "no rows of its own".to_owned());
            let step = steps[index].name.clone();
            self.upgrade.state.push(StateVerdict { step, holds, verdict, reasons });
        }
        carry
    }

    /// The old step of the same kind that is most like the new one.
    fn predecessor(&self, index: usize) -> Option<usize> {
        let (step, has) = (&self.new.query.steps[index], &self.has[index]);
        let likeness = |(at, old): (usize, &Step)| {
            let had = &self.had[at];
            let is_free = !self.is_taken[at] && discriminant(&old.op) == discriminant(&step.op);
            let likeness = [
                had.rows == has.rows,
                had.layout == has.layout,
                had.origin == has.origin,
                old.name == step.name,
            ];
            (is_free && likeness.contains(&true)).then_some((std::cmp::Reverse(likeness), at))
        };
        self.old.query.steps.iter().enumerate().filter_map(likeness).min().map(|(_, at)| at)
    }

    fn fit(&self, old: usize, new: usize) -> Result<Fit, String> {
        let (had, has) = (&self.had[old].layout, &self.has[new].layout);
        if let Some((what, _)) = has.iter().find(|aspect| !had.contains(aspect)) {
            return Err(format!("{what} changes"));
        }
        let before = Side::new(self.old, old, &self.had, &self.had);
        let after = Side::new(self.new, new, &self.has, &self.has_alone);
        let mut history = None;
        for (had, has) in before.inputs.iter().zip(&after.inputs) {
            match has.output.shape {
                _ if had.rows == has.rows => {}
                Shape::Changes => return Err("other rows of a table reach it".to_owned()),
                _ => history = Some("what it holds so far was let in by the old conditions"),
            }
        }
        let mut fit = match &after.step.op {
            Op::Aggregate(_) | Op::Running(_) => contents::calls(&before, &after, &self.terms)?,
            Op::Upsert(_) | Op::Arrange(_) | Op::TopN(_) => contents::columns(&before, &after)?,
            Op::Distinct | Op::Identify { .. } | Op::Recurse(_) => {
                contents::whole_rows(&before, &after)?
            }
            Op::WindowJoin(_) => self.buffers(old, new)?,
            _ => Fit::default(),
        };
        fit.reasons.extend(history.map(str::to_owned));
        fit.reasons.extend(durations::compare(&before.step.op, &after.step.op)?);
        Ok(fit)
    }

    /// A window join's unmatched rows are those of its arrangements, and change as they do.
    fn buffers(&self, old: usize, new: usize) -> Result<Fit, String> {
        let [had, has] = [(self.old, old), (self.new, new)]
            .map(|(version, at)| inputs_of(&version.query.steps, &version.query.steps[at]));
        let mut fit = Fit::default();
        for (had, has) in had.into_iter().zip(has) {
            match &self.upgrade.steps[has] {
                Carry::From { step, parts } if *step == had => {
                    fit.is_migrated |= !contents::is_identity(parts, self.had[had].values.len());
                }
                _ => return Err("the rows that it joins are not kept".to_owned()),
            }
        }
        Ok(fit)
    }

    /// Gives a new step the meaning of the state that it takes over.
    fn inherit(&mut self, old: usize, new: usize, parts: &[Option<usize>]) {
        let (had, has) = (&self.had[old], &mut self.has[new]);
        has.rows = had.rows;
        // The rows that a stream has yet to bring will have the new values.
        if has.output.shape == Shape::Changes {
            let first = match &self.new.query.steps[new].op {
                Op::Aggregate(_) => has.values.len() - parts.len(),
                _ => 0,
            };
            for (value, part) in has.values[first..].iter_mut().zip(parts) {
                *value = part.map_or(*value, |part| had.values[first + part]);
            }
        }
    }

    /// The steps with kept state whose rows decide those of the step at `index`.
    fn holders(&self, index: usize) -> Option<Vec<usize>> {
        let is_kept = |at: usize| matches!(self.upgrade.steps.get(at), Some(Carry::From { .. }));
        let (holders, _) = super::derivation(&self.new.query, &[index], &is_kept)?;
        Some(holders)
    }

    /// What it means for a step to start with no state, if that is harmless.
    fn may_start_empty(&self, index: usize) -> Option<&'static str> {
        let steps = &self.new.query.steps;
        let only_filters = || {
            let is_plain = |step: &Step| {
                matches!(step.op, Op::Filter(_) | Op::Project(_) | Op::Stamp(_))
                    || matches!(step.op, Op::Consolidate { .. })
            };
            let had_state = self.had.iter().any(|meaning| !meaning.layout.is_empty());
            !had_state && steps[index + 1..].iter().all(is_plain)
        };
        match steps[index].op {
            Op::Expire(_) => Some("a key gets a deadline with its next row"),
            Op::Upsert(_) if only_filters() => Some(
                "a row from before the upgrade is not deleted by an update that fails the filter",
            ),
            _ => None,
        }
    }

    fn finish(mut self) -> Upgrade {
        let old_steps = &self.old.query.steps;
        for (step, _) in old_steps.iter().zip(&self.is_taken).filter(|(_, is_taken)| !**is_taken) {
            self.upgrade.state.extend(step.holds(old_steps).map(|holds| StateVerdict {
                step: step.name.clone(),
                holds,
                verdict: Verdict::Migrated,
                reasons: vec!["it is dropped, since the new query has no use for it".to_owned()],
            }));
        }
        let worst = self.upgrade.state.iter().map(|state| state.verdict).max();
        let outcome = self.check_sources().and_then(|()| self.check_result());
        let mut upgrade = self.upgrade;
        match (worst.unwrap_or_default(), outcome) {
            (Verdict::Rebuilt, _) => upgrade.rebuild(self.new, None),
            (_, Err(why)) => upgrade.rebuild(self.new, Some(why)),
            (verdict, Ok(note)) => {
                upgrade.verdict = verdict;
                upgrade.reasons.extend(note.map(str::to_owned));
            }
        }
        upgrade
    }

    fn check_sources(&self) -> Result<(), String> {
        let topic =
            |version: &Version, source: &str| version.source(source).map(|it| it.topic.clone());
        let is_new = |scan: &&Scan| {
            !self.old.query.scans().any(|old| old.source == scan.source)
                || topic(self.old, &scan.source) != topic(self.new, &scan.source)
        };
        match self.new.query.scans().find(is_new) {
            Some(scan) => Err(format!("it has not read the records of {}", name(&scan.source))),
            None => Ok(()),
        }
    }

    /// What becomes of the rows that a table has been given, if that needs saying.
    fn check_result(&mut self) -> Result<Option<&'static str>, String> {
        let (Some(had), Some(has), Some(old), Some(new)) =
            (self.had.last(), self.has.last(), self.old.sink(), self.new.sink())
        else {
            return Ok(None);
        };
        if new.kind == SourceKind::Stream {
            return Ok(None);
        }
        let key = |sink: &Source, meaning: &Meaning| {
            let key = sink.key_indexes().into_iter();
            Vec::from_iter(key.filter_map(|at| meaning.values.get(at).copied()))
        };
        let other_key = || Err("the rows that it has written have another key or topic".to_owned());
        if !super::has_same_keys(old, new) {
            return other_key();
        }
        if self.is_revised.last() == Some(&true) {
            let result = [self.had.len() - 1];
            let had_holders = super::derivation(&self.old.query, &result, &|_| true);
            if had_holders.is_none() || self.holders(self.has.len() - 1).is_none() {
                return Err("what it holds is not enough to correct its sink".to_owned());
            }
            self.upgrade.corrects = true;
            return Ok(Some("the rows of the table that change are written at the upgrade"));
        }
        Ok(match had.rows == has.rows {
            _ if key(old, had) != key(new, has) => return other_key(),
            true if had.values == has.values => None,
            true => Some("a row that is written stays as it is until its key next changes"),
            false => Some(
                "a row that is written stays until its key next has a row that passes; one that \
                 passed only the old conditions is not deleted",
            ),
        })
    }
}
