//! Refuses what needs the query planner or the expression binder.
use crate::query::{PlannedQuery, Target};
use crate::{Context, Diagnostic, SqlFunction, ast};
use millrace_plans::{Expr, SqlType};

pub(super) fn plan(
    query: &ast::Query,
    _: Target,
    _: &Context,
) -> Result<PlannedQuery, Vec<Diagnostic>> {
    Err(Diagnostic::unsupported(query.span, "SELECT").into())
}
pub(super) fn bind_constant(
    value: &ast::Expr,
    _: &SqlType,
    _: &Context,
) -> Result<Expr, Diagnostic> {
    Err(Diagnostic::unsupported(value.span, "an expression"))
}
pub(super) fn check_function(function: &SqlFunction, _: &Context) -> Result<(), Diagnostic> {
    Err(Diagnostic::unsupported(function.body.span, "an expression"))
}
pub(super) fn is_builtin(name: &str) -> bool {
    millrace_functions::find_function(name).is_some()
}
