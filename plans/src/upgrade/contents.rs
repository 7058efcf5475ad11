//! Pairs the accumulators or columns that a step holds with those of the step that it replaces.

use super::Version;
use super::lineage::{Meaning, Terms, accumulator_kind, inputs_of};
use super::steps::Fit;
use crate::explain::name;
use crate::*;

/// A step in the old or in the new plan.
pub(super) struct Side<'a> {
    pub step: &'a Step,
    pub inputs: Vec<&'a Meaning>,
    own: &'a Meaning,
    /// The meanings of the step and of the query's result, in the plan taken alone.
    alone: [&'a Meaning; 2],
}

impl<'a> Side<'a> {
    pub(super) fn new(
        version: &'a Version,
        index: usize,
        meanings: &'a [Meaning],
        alone: &'a [Meaning],
    ) -> Self {
        let steps = &version.query.steps;
        let inputs = inputs_of(steps, &steps[index]).into_iter().map(|at| &meanings[at]).collect();
        let alone = [&alone[index], &alone[alone.len() - 1]];
        Self { step: &steps[index], inputs, own: &meanings[index], alone }
    }

    fn retracts(&self) -> bool {
        self.inputs.iter().any(|input| input.output.shape == Shape::Changes)
    }

    fn calls(&self, terms: &Terms) -> Vec<Call<'a>> {
        let calls = self.step.op.aggregates();
        let [own, result] = self.alone;
        let call = |(call, at): (&'a AggregateCall, usize)| {
            let columns = result.output.columns.iter().zip(&result.values);
            let shown_in = columns.filter(|(_, value)| terms.contains(**value, own.values[at]));
            Call {
                call,
                value: self.own.values[at],
                kind: accumulator_kind(call, &self.inputs[0].output.columns),
                shown_in: shown_in.map(|(column, _)| column.name.as_str()).collect(),
            }
        };
        calls.iter().zip(own.values.len() - calls.len()..).map(call).collect()
    }
}

struct Call<'a> {
    call: &'a AggregateCall,
    value: super::lineage::Term,
    kind: AggregateCall,
    /// The columns of the result that are computed from it.
    shown_in: Vec<&'a str>,
}

impl Op {
    /// The calls whose accumulators the step holds.
    pub fn aggregates(&self) -> &[AggregateCall] {
        match self {
            Op::Aggregate(Aggregate { aggregates, .. })
            | Op::Running(Running { aggregates, .. }) => aggregates,
            _ => &[],
        }
    }
}

pub(super) fn calls(old: &Side, new: &Side, terms: &Terms) -> Result<Fit, String> {
    let (had, has) = (old.calls(terms), new.calls(terms));
    let mut fit = Fit::default();
    for call in &has {
        let twin = had.iter().position(|old| old.value == call.value);
        // An old call is replaced if one of its columns now shows this call and not that one.
        let is_replaced = |old: &Call| {
            let is_still_in = |column| {
                has.iter().any(|new| new.value == old.value && new.shown_in.contains(column))
            };
            old.shown_in.iter().any(|it| call.shown_in.contains(it) && !is_still_in(it))
        };
        let edited = had.iter().position(|old| is_replaced(old) && old.kind == call.kind);
        let text = call.call.text();
        match (twin, edited, had.iter().find(|old| is_replaced(old))) {
            (Some(_), ..) => {}
            _ if new.retracts() => return Err(format!("{text} has not seen the table's rows")),
            (None, Some(at), _) => fit.reasons.push(format!(
                "{text} goes on from what {} has counted so far",
                had[at].call.text()
            )),
            (None, None, Some(old)) => {
                return Err(format!("{text} cannot go on from {}", old.call.text()));
            }
            (None, None, None) => fit
                .reasons
                .push(format!("{text} is new, and counts from the first record after the upgrade")),
        }
        fit.parts.push(twin.or(edited));
    }
    let dropped = had.iter().enumerate().filter(|(at, _)| !fit.parts.contains(&Some(*at)));
    fit.reasons.extend(dropped.map(|(_, old)| format!("{} is dropped", old.call.text())));
    Ok(finish(fit, had.len()))
}

pub(super) fn columns(old: &Side, new: &Side) -> Result<Fit, String> {
    let fit = pair_columns(old.inputs[0], new.inputs[0])?;
    // Rows that sort equal are ordered by all their columns, so others might lead.
    if fit.is_migrated && new.retracts() && matches!(new.step.op, Op::TopN(_)) {
        return Err("the columns that it ranks change".to_owned());
    }
    Ok(fit)
}

/// For a step whose state is keyed by whole rows.
pub(super) fn whole_rows(old: &Side, new: &Side) -> Result<Fit, String> {
    let mut all = Fit::default();
    for (had, has) in old.inputs.iter().zip(&new.inputs) {
        match pair_columns(had, has) {
            Ok(fit) if !fit.is_migrated => all.reasons.extend(fit.reasons),
            _ => return Err("the columns that tell its rows apart change".to_owned()),
        }
    }
    Ok(all)
}

fn pair_columns(had: &Meaning, has: &Meaning) -> Result<Fit, String> {
    let mut fit = Fit::default();
    for (index, (column, value)) in has.output.columns.iter().zip(&has.values).enumerate() {
        let in_place = (had.values.get(index) == Some(value)).then_some(index);
        let twin = in_place.or_else(|| had.values.iter().position(|old| old == value));
        let namesake = find_column(&had.output.columns, &column.name).ok();
        let edited = namesake.filter(|(at, _)| !has.values.contains(&had.values[*at]));
        let text = name(&column.name);
        match (twin, edited) {
            (Some(_), _) => {}
            _ if has.output.shape == Shape::Changes => {
                return Err(format!("the rows that it holds lack the new {text}"));
            }
            (None, Some((_, old))) if old.ty != column.ty => {
                return Err(format!("it holds {text} as {}, not {}", old.ty, column.ty));
            }
            (None, Some(_)) => {
                fit.reasons.push(format!("the rows that it holds keep their old {text}"));
            }
            (None, None) => fit
                .reasons
                .push(format!("{text} is new, and is NULL for the rows from before the upgrade")),
        }
        fit.parts.push(twin.or(edited.map(|(at, _)| at)));
    }
    let columns = had.output.columns.iter().enumerate();
    let dropped = columns.filter(|(at, _)| !fit.parts.contains(&Some(*at)));
    fit.reasons.extend(dropped.map(|(_, old)| format!("{} is dropped", name(&old.name))));
    Ok(finish(fit, had.values.len()))
}

fn finish(mut fit: Fit, old_count: usize) -> Fit {
    fit.is_migrated = !is_identity(&fit.parts, old_count);
    if fit.is_migrated && fit.reasons.is_empty() {
        fit.reasons.push("what it holds is put in another order".to_owned());
    }
    fit
}

/// True if `parts` leaves each of `old_count` parts where it is.
pub(super) fn is_identity(parts: &[Option<usize>], old_count: usize) -> bool {
    parts.iter().copied().eq((0..old_count).map(Some))
}
