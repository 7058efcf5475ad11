//! What the compiler cannot know about a plan: whether it is within the server's limits, whether
//! it runs, and whether it can take over the state of the query that it replaces.

use std::collections::BTreeMap;

use millrace_compiler::{Change, Session, Settings};
use millrace_plans::{Column, Op, Query, Source, step_outputs};

use super::dataflow::{Prepared, source_names};
use super::shared::Shared;
use super::{Error, QueryState};

const MAX_PARTITIONS: u32 = 10_000;
const MAX_WORKERS: usize = 256;
const QUERY_LIMIT: &str = "ksql.query.persistent.active.limit";

/// Checks the `changes` that lead from `before` to `after`.
pub(super) fn check(
    shared: &Shared,
    before: &Session,
    after: &Session,
    changes: &[Change],
) -> Result<(), Error> {
    for change in changes {
        let Change::Plan { plan, .. } = change else { continue };
        if let Some(source) = &plan.create {
            check_source(shared, source, before.catalog().source(&source.name))?;
        }
        let Some(query) = &plan.query else { continue };
        if let Some(sink) = &query.sink {
            let missing = || Error::bad_statement(format!("there is no sink `{sink}`"));
            Prepared::new(shared, after, query, after.catalog().source(sink).ok_or_else(missing)?)?;
        }
        let state = shared.registry.describe(&query.id).map(|old| old.state);
        let old = before.queries().find(|old| old.id == query.id);
        if let Some(old) = old.filter(|_| !matches!(state, Some(QueryState::Error(_)))) {
            check_replacement(old, query)?;
        }
    }
    check_limits(shared, before, after)
}

fn check_source(shared: &Shared, source: &Source, old: Option<&Source>) -> Result<(), Error> {
    let name = &source.name;
    if source.partitions.is_some_and(|count| count > MAX_PARTITIONS) {
        let message = format!("`{name}` asks for more than {MAX_PARTITIONS} partitions");
        return Err(Error::bad_statement(message));
    }
    // SQL cannot make such a change, but a plan directory can.
    let identity = |source: &Source| {
        let keys: Vec<_> = source.columns.iter().filter(|c| c.is_key()).cloned().collect();
        (source.kind, source.topic.clone(), keys, source.key_format.name, source.value_format.name)
    };
    let is_declared = |old: &&Source| **old != millrace_plans::processing_log();
    if let Some(old) = old.filter(is_declared)
        && (identity(old) != identity(source)
            || !old.columns.iter().all(|column| source.columns.contains(column)))
    {
        return Err(Error::bad_statement(format!(
            "`{name}` exists, and may only gain value columns: its records were written for its \
             kind, topic, formats and columns"
        )));
    }
    shared.reader(source).map(drop)
}

/// Only growth is refused, so that a limit that was lowered does not block a DROP.
fn check_limits(shared: &Shared, before: &Session, after: &Session) -> Result<(), Error> {
    let limits = shared.config.limits;
    let most = count(shared.catalog().session.settings(), QUERY_LIMIT, usize::MAX)?;
    let check = |what: &str, most: usize, counts: fn(&Query) -> bool| {
        let [old, new] = [before, after].map(|at| at.queries().filter(|q| counts(q)).count());
        if new <= most.max(old) {
            return Ok(());
        }
        let message = format!("this would make {new} {what}, and the limit is {most}");
        Err(Error::bad_statement(message + " (TERMINATE a query first)"))
    };
    check("persistent queries", most.unwrap_or(limits.persistent_queries), |_| true)?;
    check("dedicated runtimes", limits.dedicated_runtimes, is_dedicated)
}

/// State is found by its step's name, and read back on trust.
fn check_replacement(old: &Query, new: &Query) -> Result<(), Error> {
    let (had, has) = (layouts(old)?, layouts(new)?);
    let changed = had.keys().chain(has.keys()).find(|step| had.get(*step) != has.get(*step));
    let problem = match changed {
        _ if source_names(old) != source_names(new) => "it would read other sources".to_owned(),
        Some(step) if !had.contains_key(step) => format!("step `{step}` needs state that it lacks"),
        Some(step) if !has.contains_key(step) => format!("step `{step}` would lose its state"),
        Some(step) => format!("step `{step}` would hold its state differently"),
        None => return Ok(()),
    };
    Err(Error::bad_statement(format!(
        "query {} cannot be replaced while it runs: {problem} (TERMINATE it first, to start anew)",
        old.id
    )))
}

/// What decides the meaning of a step's saved bytes: what it does, and the columns it holds.
type Layout<'a> = (&'a Op, Vec<Vec<Column>>);

fn layouts(query: &Query) -> Result<BTreeMap<&str, Layout<'_>>, Error> {
    let outputs = step_outputs(&query.steps, &[]).map_err(Error::bad_statement)?;
    let columns = |name: &String| {
        let index = query.steps.iter().position(|step| step.name == *name);
        index.map_or(Vec::new(), |index| outputs[index].columns.clone())
    };
    let layouts = query.steps.iter().filter_map(|step| {
        let held = match step.op {
            Op::Scan(_)
            | Op::Values(_)
            | Op::Filter(_)
            | Op::Project(_)
            | Op::Explode(_)
            | Op::Stamp(_)
            | Op::Union
            | Op::LookupJoin(_)
            | Op::Consolidate { .. } => return None,
            Op::DropLate { .. } => Vec::new(),
            Op::Aggregate(_) => vec![columns(&step.name)],
            Op::Expire(_)
            | Op::Upsert(_)
            | Op::Arrange(_)
            | Op::WindowJoin(_)
            | Op::Join(_)
            | Op::Running(_)
            | Op::TopN(_)
            | Op::Distinct
            | Op::Identify { .. }
            | Op::Recurse(_) => step.inputs.iter().map(columns).collect(),
        };
        Some((step.name.as_str(), (&step.op, held)))
    });
    Ok(layouts.collect())
}

pub(super) fn is_dedicated(query: &Query) -> bool {
    query.settings.get("ksql.runtime.feature.shared.enabled").is_some_and(|value| value == "false")
}

/// Checks the properties that the compiler takes as mere text, and a server obeys.
pub(super) fn check_settings(settings: &Settings) -> Result<(), Error> {
    workers(settings)?;
    count(settings, QUERY_LIMIT, usize::MAX).map(drop)
}

pub(super) fn workers(settings: &Settings) -> Result<Option<usize>, Error> {
    Ok(count(settings, "num.stream.threads", MAX_WORKERS)?.map(|workers| workers.max(1)))
}

fn count(settings: &Settings, property: &str, most: usize) -> Result<Option<usize>, Error> {
    let parse = |text: &str| {
        let range = if most == usize::MAX { String::new() } else { format!(" up to {most}") };
        let message = format!("'{property}' must be a whole number{range}, not '{text}'");
        text.trim().parse().ok().filter(|&n| n <= most).ok_or(Error::bad_statement(message))
    };
    settings.get(property).map(parse).transpose()
}
