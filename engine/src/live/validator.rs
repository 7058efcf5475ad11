//! What the compiler cannot know about a plan: whether it is within the server's limits, whether
//! it runs, and whether it can take over the state of the query that it replaces.

use millrace_compiler::{Change, Session, Settings};
use millrace_plans::upgrade::{Upgrade, Version};
use millrace_plans::{Query, Source};

use super::dataflow::Prepared;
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
            check_source(shared, source)?;
        }
        let Some(query) = &plan.query else { continue };
        if let Some(sink) = &query.sink {
            let missing = || Error::bad_statement(format!("there is no sink `{sink}`"));
            Prepared::new(shared, after, query, after.catalog().source(sink).ok_or_else(missing)?)?;
        }
        let state = shared.registry.describe(&query.id).map(|old| old.state);
        let old = before.queries().find(|old| old.id == query.id);
        // A plan directory is judged as a whole, and with the user's consent.
        let is_running = !matches!(state, Some(QueryState::Error(_)));
        if let Some(old) = old.filter(|_| is_running && shared.config.plans.is_none()) {
            let old = Version::new(old, |name| before.catalog().source(name));
            check_replacement(&old, &Version::new(query, |name| after.catalog().source(name)))?;
        }
    }
    check_limits(shared, before, after)
}

fn check_source(shared: &Shared, source: &Source) -> Result<(), Error> {
    let name = &source.name;
    if source.partitions.is_some_and(|count| count > MAX_PARTITIONS) {
        let message = format!("`{name}` asks for more than {MAX_PARTITIONS} partitions");
        return Err(Error::bad_statement(message));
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

/// A statement may keep or migrate state, and never lose it.
fn check_replacement(old: &Version, new: &Version) -> Result<(), Error> {
    let upgrade = Upgrade::new(old, new).map_err(Error::bad_statement)?;
    upgrade.obstacle().map_or(Ok(()), |why| {
        Err(Error::bad_statement(format!(
            "query {} cannot be replaced, since it would lose its state: {why} (TERMINATE it \
             first, to start anew)",
            old.query.id
        )))
    })
}

pub(super) fn is_dedicated(query: &Query) -> bool {
    query.settings.get("ksql.runtime.feature.shared.enabled").is_some_and(|value| value == "false")
}

/// Checks the properties that the compiler takes as mere text, and a server obeys.
pub(super) fn check_settings(settings: &Settings, config: &super::Config) -> Result<(), Error> {
    if workers(settings)?.is_some() && config.crew.is_some() {
        let message = "'num.stream.threads' is not supported in a cluster; give --workers";
        return Err(Error::unsupported(message));
    }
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
