//! Plans a SELECT: syntax tree, then bound logical plan, then optimiser, then steps.
//!
//! There is one planner for ksqlDB's dialect and for standard SQL. While it binds a statement it
//! notes whether anything goes beyond the dialect. If nothing does, ksqlDB's rules for keys and
//! names apply, and so do its refusals. Otherwise the key is inferred.

mod binder;
mod from;
mod grouping;
mod items;
mod join;
mod join_key;
mod namespace;
mod over;
mod result;
mod risks;
mod scope;
mod select;
mod set_operation;
mod subquery;
#[cfg(test)]
pub(crate) mod tests;
mod with;

use millrace_plans::{KeyWindow, SortKey, SourceColumn, SourceKind, Step};

use self::binder::Binder;
use crate::logical::Plan;
use crate::optimizer::{optimize, prune_columns};
use crate::{Context, Diagnostic, ast, physical};

/// Plans `query`, or gives the reasons why it cannot run.
pub(crate) fn plan(
    query: &ast::Query,
    target: Target,
    context: &Context,
) -> Result<PlannedQuery, Vec<Diagnostic>> {
    let mut binder = Binder::new(*context);
    let (root, outputs, limit) = binder.statement(query, target)?;
    let Binder { definitions, beyond_dialect, mut warnings, leftmost_source, .. } = binder;
    let plan = Plan { root, definitions };
    risks::check_monotonic(&plan)?;
    let plan = optimize(plan)?;
    let (plan, result) = result::describe(plan, outputs, target, beyond_dialect)?;
    let ids: Vec<_> = result.sink.columns.iter().map(|(_, id)| id.clone()).collect();
    let plan = prune_columns(plan, &ids, result.sink.consolidate.is_some());
    if beyond_dialect {
        risks::check_repeatable(&plan, result.sink.consolidate.is_some(), query.span)?;
    }
    warnings.extend(risks::warnings(&plan, &result.sink, query.span));
    Ok(PlannedQuery {
        steps: physical::lower(&plan, &result.sink, query.span)?,
        kind: result.kind,
        columns: result.columns,
        window: result.window,
        leftmost_source,
        key_is_inferred: beyond_dialect,
        shown: result.shown,
        order: result.order,
        limit,
        warnings,
    })
}

/// What takes the rows of a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// CREATE STREAM … AS, INSERT INTO (a stream), or CREATE TABLE … AS.
    Sink(SourceKind),
    /// A bare SELECT, which need not select its key.
    User,
}

/// A query's steps, and what they produce.
#[derive(Clone, Debug)]
pub(crate) struct PlannedQuery {
    /// The last one has `columns`, then WINDOWSTART and WINDOWEND if there is a `window`.
    pub steps: Vec<Step>,
    /// The kind of the result, which is that of a [`Target::Sink`].
    pub kind: SourceKind,
    /// The result's columns: keys, then values, then any row id.
    pub columns: Vec<SourceColumn>,
    /// The window that the result's keys carry.
    pub window: Option<KeyWindow>,
    /// The source whose formats and partition count a sink inherits, if the query reads any.
    pub leftmost_source: Option<String>,
    /// The query is beyond ksqlDB's dialect, so its key was inferred and may need a key format
    /// other than the inherited one.
    pub key_is_inferred: bool,
    /// For [`Target::User`], the columns that were selected, in order.
    pub shown: Vec<String>,
    /// For [`Target::User`], the order of its final rows.
    pub order: Vec<SortKey>,
    /// For [`Target::User`], a LIMIT without ORDER BY.
    pub limit: Option<u64>,
    /// What the user should know, though the query is valid.
    pub warnings: Vec<Diagnostic>,
}
