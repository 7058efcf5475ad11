//! Turns an expression's syntax tree into a plan's typed [`Expr`].
//!
//! Whatever SQL leaves implicit is decided here and written out: each widening is a cast, and
//! ksqlDB's rules about NULL and failure become `OnNull` and `Try`. A [`Scope`] says what names
//! mean, so this module knows nothing of sources, groups or subqueries.

mod binder;
mod calls;
mod coerce;
mod constructors;
mod operators;
#[cfg(test)]
mod tests;

pub(crate) use calls::{bind_aggregate, bind_table_call, call, check_function, fail};
pub(crate) use calls::{is_aggregate, is_builtin, is_table_function};
use millrace_columns::Value;
use millrace_functions::{cast_can_fail, evaluate_constant};
use millrace_plans::{Expr, Literal, SqlType};
pub(crate) use operators::{binary, is_null, not};

use self::binder::Binder;
use crate::{Context, Diagnostic, ast};

/// What the names in an expression mean.
pub(crate) trait Scope {
    /// Is asked first about every node that reads no lambda parameter, and answers for those that
    /// the query computes elsewhere: aggregates, GROUP BY expressions, subqueries and the like.
    fn intercept(&mut self, _expr: &ast::Expr) -> Result<Option<Typed>, Diagnostic> {
        Ok(None)
    }

    /// The column called `name`.
    fn column(
        &mut self,
        qualifier: Option<&ast::Name>,
        name: &ast::Name,
    ) -> Result<Typed, Diagnostic>;
}

/// An expression and its type.
#[derive(Clone, Debug)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub ty: SqlType,
    /// It is a bare NULL, which takes whatever type its place needs. `ty` is then STRING.
    pub is_untyped_null: bool,
}

/// Resolves the names in `expr` and checks its types.
pub(crate) fn bind(
    expr: &ast::Expr,
    scope: &mut dyn Scope,
    context: &Context,
) -> Result<Typed, Diagnostic> {
    let typed = Binder::new(scope, context).bind(expr)?;
    binder::check_height(&typed.expr, expr.span)?;
    Ok(typed)
}

/// Like [`bind`], for the BOOLEAN expression of a `clause` such as WHERE.
pub(crate) fn bind_condition(
    expr: &ast::Expr,
    clause: &str,
    scope: &mut dyn Scope,
    context: &Context,
) -> Result<Expr, Diagnostic> {
    let condition = Binder::new(scope, context).condition(expr, clause)?;
    binder::check_height(&condition, expr.span)?;
    Ok(condition)
}

/// Binds an expression that reads no column as a value for a column of type `ty`.
pub(crate) fn bind_constant(
    expr: &ast::Expr,
    ty: &SqlType,
    context: &Context,
) -> Result<Expr, Diagnostic> {
    let constant = Binder::new(&mut NoColumns, context).assign(expr, ty)?;
    binder::check_height(&constant, expr.span)?;
    Ok(constant)
}

struct NoColumns;

impl Scope for NoColumns {
    fn column(&mut self, _: Option<&ast::Name>, name: &ast::Name) -> Result<Typed, Diagnostic> {
        let message = format!("there is no column `{}` here", name.text);
        Err(Diagnostic::error("unknown-column", name.span, message)
            .with_help("a string goes between single quotes"))
    }
}

impl Typed {
    pub(crate) fn new(expr: Expr, ty: SqlType) -> Self {
        Self { expr, ty, is_untyped_null: false }
    }

    fn literal(ty: SqlType, value: impl ToString) -> Self {
        Self::new(Expr::literal(ty.clone(), value), ty)
    }

    fn untyped_null() -> Self {
        Self { is_untyped_null: true, ..Self::new(Expr::null(SqlType::String), SqlType::String) }
    }

    /// The expression as a `to`, which the caller has checked that it can be cast to. A value that
    /// does not convert becomes NULL.
    pub(crate) fn cast(self, to: &SqlType) -> Expr {
        let is_literal = matches!(self.expr, Expr::Literal(_));
        if self.ty == *to {
            return self.expr;
        }
        if matches!(self.expr, Expr::Literal(Literal { value: None, .. })) {
            return Expr::null(to.clone());
        }
        let cast = Expr::Cast { value: Box::new(self.expr), to: to.clone() };
        let value = is_literal.then(|| evaluate_constant(&cast).ok()).flatten();
        match value.and_then(|value: Value| value.to_literal(to)) {
            Some(literal) => Expr::Literal(literal),
            None if cast_can_fail(&self.ty, to) => Expr::Try(Box::new(cast)),
            None => cast,
        }
    }

    /// The same, but NULL where it would fail.
    fn caught(mut self) -> Self {
        if !matches!(self.expr, Expr::Try(_)) && millrace_functions::can_fail(&self.expr) {
            self.expr = Expr::Try(Box::new(self.expr));
        }
        self
    }

    /// The text of a literal that is not NULL.
    fn literal_text(&self) -> Option<&str> {
        let Expr::Literal(literal) = &self.expr else { return None };
        literal.value.as_deref()
    }

    /// Its type, for a message.
    fn type_name(&self) -> String {
        if self.is_untyped_null { "NULL".to_owned() } else { self.ty.to_string() }
    }
}

fn type_mismatch(span: ast::Span, message: impl Into<String>) -> Diagnostic {
    Diagnostic::error("type-mismatch", span, message)
}

/// Refuses `what`, whose type nothing decides.
fn unknown_type(span: ast::Span, what: &str) -> Diagnostic {
    Diagnostic::error("unknown-type-of-null", span, format!("the type of {what} cannot be told"))
        .with_help("give a NULL its type, as in CAST(NULL AS STRING)")
}
