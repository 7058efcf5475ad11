//! Refuses what needs the query planner or the expression binder.
use crate::query::{PlannedQuery, Target};
use crate::{Context, Diagnostic, ast};

pub(super) fn plan(
    query: &ast::Query,
    _: Target,
    _: &Context,
) -> Result<PlannedQuery, Vec<Diagnostic>> {
    Err(Diagnostic::unsupported(query.span, "SELECT").into())
}
