//! Aggregates, on hash state.
//!
//! An operator here only decides which group each row belongs to. It writes that down as a list
//! of actions, which each accumulator then runs over its own flat state in one tight loop.

mod accumulators;
mod closing;
mod groups;
mod sessions;
mod unwindowed;
mod windows;

pub(super) use accumulators::Accumulators;
use closing::Closing;
use groups::Groups;
use millrace_columns::Batch;
use millrace_plans::{Aggregate, Column, Expr, Shape, WindowBounds};
use sessions::Sessions;
use unwindowed::Unwindowed;
use windows::Windows;

use super::{null_keys, without_null_values};
use crate::RejectCause;
use crate::dataflow::{Schedule, owner};
use crate::render::{Edge, Rendered, Site};

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    step: &Aggregate,
    input: &Edge<'s>,
) -> Rendered<'s> {
    let rows = narrow(site, step, input)?;
    let key = rows.indexes(&step.group)?;
    let retractions = input.output.shape == Shape::Changes;
    let groups = Groups::new(site, step, &rows, retractions)?;
    let batches = match step.window {
        None => {
            let owns_only_row =
                key.is_empty() && owner(&[], site.scope.peers()) == site.scope.index();
            let initial_row = owns_only_row && !site.resumed;
            let schedule = Schedule { at_start: initial_row, at_end: false };
            let operator = Unwindowed::new(groups, initial_row);
            site.stateful(vec![rows.by_key(&key)], schedule, operator)
        }
        Some(window) => {
            let inlets = vec![rows.by_key(&key), site.clock(&rows.batches)];
            let schedule =
                Schedule { at_start: false, at_end: window.emit_final && site.end_closes_windows };
            let closing = Closing::new(site, window.grace_ms);
            match window.bounds {
                WindowBounds::Tumbling { size_ms: size_ms @ advance_ms }
                | WindowBounds::Hopping { size_ms, advance_ms } => {
                    let operator = Windows::new(groups, closing, size_ms, advance_ms);
                    site.stateful(inlets, schedule, operator)
                }
                WindowBounds::Session { gap_ms } => {
                    site.stateful(inlets, schedule, Sessions::new(groups, closing, gap_ms))
                }
            }
        }
    };
    Ok(site.edge(batches).routed_by(Some((0..key.len()).collect())))
}

/// The rows that count, with only the columns that the step reads: all that must be exchanged.
fn narrow<'s>(site: &Site<'s, '_>, step: &Aggregate, input: &Edge<'s>) -> Rendered<'s> {
    let exprs = step.aggregates.iter().flat_map(|call| call.args.iter().chain(&call.filter));
    let mut read: Vec<&str> = exprs.flat_map(Expr::columns).collect();
    read.extend(step.group.iter().map(String::as_str));
    let is_read = |&index: &usize| read.contains(&input.columns()[index].name.as_str());
    let kept: Vec<usize> = (0..input.columns().len()).filter(is_read).collect();

    let mut narrowed = input.clone();
    narrowed.output.columns =
        kept.iter().map(|&at| input.columns()[at].clone()).collect::<Vec<Column>>();
    let new_index = |old: &usize| kept.iter().position(|index| index == old);
    narrowed.routed_by =
        input.routed_by.as_ref().and_then(|key| key.iter().map(new_index).collect());

    let required =
        if step.reject_null_groups { narrowed.indexes(&step.group)? } else { Vec::new() };
    let reporter = site.reporter.clone();
    let expires_keys = input.expires_keys && step.window.is_none();
    narrowed.batches = site.map(&input.batches, move |batch: Batch| {
        let batch = batch.select(&kept);
        let batch = if expires_keys { batch } else { without_null_values(batch) };
        // The expiry of a group that was never let in is no record to reject.
        let batch = match null_keys(&batch, &required).filter(|_| expires_keys) {
            Some(nulls) => {
                batch.clone().retain(|row| nulls.is_valid(row) || batch.flags_at(row).weight() != 0)
            }
            None => batch,
        };
        let Some(nulls) = null_keys(&batch, &required) else { return batch };
        reporter.screen(batch, RejectCause::NullKey, |row| {
            nulls.is_null(row).then(|| "a GROUP BY value is NULL".to_owned())
        })
    });
    Ok(narrowed)
}
