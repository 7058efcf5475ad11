//! Resolves the names in a clause's expressions, and takes out what is not computed from one row.
//!
//! An aggregate, window function, table function or subquery is replaced by a new column and noted
//! in [`Found`]. The SELECT then adds the operations that yield those columns, in SQL's order.

use millrace_functions::is_deterministic;
use millrace_plans::{AggregateCall, Expr, TableCall};

use super::binder::Binder;
use super::items::WINDOW_BOUNDS;
use super::namespace::Namespace;
use super::over::OverCall;
use super::subquery::PendingSubquery;
use crate::ast::{self, ExprKind};
use crate::expr::{self, Scope, Typed};
use crate::logical::Id;
use crate::{Diagnostic, Span};

/// What the expressions of one SELECT need, besides its input's columns.
#[derive(Default)]
pub(super) struct Found {
    /// With where each is written.
    pub aggregates: Vec<(AggregateCall, Span)>,
    /// The subqueries in the aggregates' arguments, which are evaluated before grouping.
    pub ungrouped_subqueries: Vec<PendingSubquery>,
    pub subqueries: Vec<PendingSubquery>,
    pub over_calls: Vec<OverCall>,
    pub table_calls: Vec<TableCall>,
    /// The columns for WINDOWSTART and WINDOWEND, if the SELECT has a WINDOW.
    pub bounds: Vec<Id>,
    /// The names that the select list gives with AS.
    pub aliases: Vec<(String, Typed)>,
    /// Each mention of a column, for errors that are found later.
    pub mentions: Vec<(Id, Span)>,
}

/// What a clause may hold. The expression binder refuses the rest.
#[derive(Clone, Copy)]
pub(super) struct Allowed {
    /// Aggregates and window bounds.
    pub aggregates: bool,
    pub over: bool,
    pub table_functions: bool,
}

impl Allowed {
    /// Only what is known of one row of the input.
    pub(super) const ROW: Self = Self { aggregates: false, over: false, table_functions: false };
    pub(super) const GROUP: Self = Self { aggregates: true, ..Self::ROW };
    pub(super) const RANKED: Self = Self { over: true, ..Self::GROUP };
    pub(super) const ALL: Self = Self { table_functions: true, ..Self::RANKED };
}

pub(super) struct ClauseScope<'s, 'a> {
    pub binder: &'s mut Binder<'a>,
    pub namespace: &'s Namespace,
    pub found: &'s mut Found,
    pub allowed: Allowed,
    /// The name for the column of the next call that is taken out.
    pub label: Option<String>,
}

impl<'a> Binder<'a> {
    pub(super) fn scope<'s>(
        &'s mut self,
        namespace: &'s Namespace,
        found: &'s mut Found,
        allowed: Allowed,
    ) -> ClauseScope<'s, 'a> {
        ClauseScope { binder: self, namespace, found, allowed, label: None }
    }
}

impl Scope for ClauseScope<'_, '_> {
    fn intercept(&mut self, expr: &ast::Expr) -> Result<Option<Typed>, Diagnostic> {
        let label = self.label.take();
        let bound = match &expr.kind {
            ExprKind::Exists(query) => self.exists_value(query),
            ExprKind::InQuery { value, query, negated } => self.in_value(value, query, *negated),
            ExprKind::Subquery(query) => self.scalar_subquery(query),
            ExprKind::Call(call) => {
                let (name, allowed) = (call.name.text.as_str(), self.allowed);
                let label = label.as_deref().unwrap_or(name);
                match &call.over {
                    Some(over) if allowed.over => self.over_call(call, over, label, expr.span),
                    Some(_) => return Ok(None),
                    None if super::over::needs_over(name) => {
                        let message = format!("{name} needs an OVER clause");
                        Err(Diagnostic::error("missing-over", expr.span, message))
                    }
                    None if allowed.aggregates && expr::is_aggregate(name) => {
                        self.aggregate(call, label, expr.span)
                    }
                    None if allowed.table_functions && expr::is_table_function(name) => {
                        self.table_call(call, label, expr.span)
                    }
                    None => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        bound.map(Some)
    }

    fn column(
        &mut self,
        qualifier: Option<&ast::Name>,
        name: &ast::Name,
    ) -> Result<Typed, Diagnostic> {
        let is_own = qualifier.is_none_or(|name| self.namespace.qualifiers.contains(&name.text));
        if let Some(index) = WINDOW_BOUNDS.iter().position(|bound| *bound == name.text)
            && let Some(id) =
                self.found.bounds.get(index).filter(|_| is_own && self.allowed.aggregates)
        {
            return Ok(self.binder.typed(id));
        }
        if let Some(field) = self.namespace.find(qualifier, name)? {
            self.found.mentions.push((field.id.clone(), name.span));
            return Ok(self.binder.typed(&field.id));
        }
        let unknown = || self.namespace.unknown(qualifier, name);
        let mut aliases = self.found.aliases.iter().filter(|_| qualifier.is_none());
        if let Some((_, value)) = aliases.find(|(alias, _)| *alias == name.text) {
            self.binder.dialect_refusals.push(unknown());
            return Ok(value.clone());
        }
        if qualifier.is_none() || !is_own {
            for outer in self.binder.outer.iter().rev() {
                if let Some(field) = outer.find(qualifier, name)? {
                    return Ok(self.binder.typed(&field.id));
                }
                if qualifier.is_some_and(|qualifier| outer.qualifiers.contains(&qualifier.text)) {
                    return Err(outer.unknown(qualifier, name));
                }
            }
        }
        Err(unknown())
    }
}

impl ClauseScope<'_, '_> {
    pub(super) fn value(&mut self, expr: &ast::Expr) -> Result<Typed, Diagnostic> {
        let context = self.binder.context;
        expr::bind(expr, self, &context)
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, clause: &str) -> Result<Expr, Diagnostic> {
        let context = self.binder.context;
        expr::bind_condition(expr, clause, self, &context)
    }

    /// Binds a select item or a key. What is not written as a column never becomes a bare one,
    /// because selecting the key and selecting a copy of it are different things.
    pub(super) fn item(&mut self, expr: &ast::Expr) -> Result<Typed, Diagnostic> {
        let mut bound = self.value(expr)?;
        let is_copy = match (&expr.kind, &bound.expr) {
            (ExprKind::Column { .. }, _) => false,
            (ExprKind::Call(call), _) if call.name.text == "AS_VALUE" => true,
            (_, Expr::Column(id)) => self.namespace.field(id).is_some(),
            _ => false,
        };
        if is_copy {
            bound.expr = Expr::Try(Box::new(bound.expr));
        }
        Ok(bound)
    }

    /// Runs `bind` with other things allowed.
    pub(super) fn allowing<T>(&mut self, allowed: Allowed, bind: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.allowed, allowed);
        let bound = bind(self);
        self.allowed = before;
        bound
    }

    /// Binds an aggregate's call, with no name yet.
    pub(super) fn aggregate_call(
        &mut self,
        call: &ast::Call,
        span: Span,
    ) -> Result<AggregateCall, Diagnostic> {
        let (context, mut warnings) = (self.binder.context, Vec::new());
        let bound = expr::bind_aggregate(call, span, self, &context, &mut warnings);
        self.binder.warnings.append(&mut warnings);
        bound
    }

    fn aggregate(
        &mut self,
        call: &ast::Call,
        label: &str,
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        self.binder.beyond_dialect |= call.distinct || call.filter.is_some();
        let (subqueries, mentions) = (self.found.subqueries.len(), self.found.mentions.len());
        let mut bound = self.allowing(Allowed::ROW, |scope| scope.aggregate_call(call, span))?;
        // SQL would evaluate such a call in the outer query, and not over these rows.
        let read: Vec<_> = bound.args.iter().flat_map(Expr::columns).collect();
        if !read.is_empty() && read.iter().all(|id| self.binder.is_outer(id)) {
            return Err(Diagnostic::unsupported(
                span,
                "an aggregate of only an outer query's columns",
            ));
        }
        self.found.ungrouped_subqueries.extend(self.found.subqueries.drain(subqueries..));
        self.found.mentions.truncate(mentions);

        let same = |(other, _): &&(AggregateCall, Span)| {
            *other == AggregateCall { name: other.name.clone(), ..bound.clone() }
        };
        if let Some((earlier, _)) = self.found.aggregates.iter().find(same)
            && bound.args.iter().all(is_deterministic)
        {
            return Ok(self.binder.typed(&earlier.name));
        }
        bound.name = self.binder.definitions.column(label, bound.ty.clone());
        let result = self.binder.typed(&bound.name);
        self.found.aggregates.push((bound, span));
        Ok(result)
    }

    fn table_call(
        &mut self,
        call: &ast::Call,
        label: &str,
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        let context = self.binder.context;
        let bind = |scope: &mut Self| expr::bind_table_call(call, span, scope, &context);
        let mut bound = self.allowing(Allowed::GROUP, bind)?;
        bound.name = self.binder.definitions.column(label, bound.ty.clone());
        let result = self.binder.typed(&bound.name);
        self.found.table_calls.push(bound);
        Ok(result)
    }
}

/// The terms of a condition's outermost ANDs.
pub(super) fn and_terms(condition: &ast::Expr) -> Vec<&ast::Expr> {
    match &condition.kind {
        ExprKind::And(terms) => terms.iter().flat_map(and_terms).collect(),
        _ => vec![condition],
    }
}
