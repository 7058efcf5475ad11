//! GROUP BY, aggregates and the WINDOW clause.

use millrace_functions::aggregate::can_retract;
use millrace_plans::{
    Aggregate, Expr, KeyWindow, MAX_WINDOWS_PER_RECORD, SqlType, Window, WindowBounds, WindowKind,
};

use super::binder::{Binder, RecordKey, WindowKey};
use super::namespace::Namespace;
use super::select::Clauses;
use crate::ast::{self, WindowShape};
use crate::logical::{IMPLICIT_GRACE_MS, Id, Node, Operation, exprs};
use crate::{Diagnostic, Semantics, Span};

/// Refuses the clauses that have a meaning only for groups, if there are none.
pub(super) fn check_clauses(
    select: &ast::Select,
    is_grouped: bool,
    emit_final: Option<Span>,
) -> Result<(), Diagnostic> {
    let having = select.having.as_ref().map(|having| ("HAVING", having.span));
    let window = select.window.map(|window| ("WINDOW", window.span));
    if let Some((clause, span)) = window.or(having).filter(|_| !is_grouped) {
        let message = format!("{clause} needs GROUP BY or an aggregate function");
        return Err(Diagnostic::error("clause-needs-aggregation", span, message));
    }
    emit_final.filter(|_| window.is_none()).map_or(Ok(()), |span| Err(final_needs_window(span)))
}

pub(super) fn final_needs_window(span: Span) -> Diagnostic {
    let message =
        "EMIT FINAL needs a WINDOW in the same SELECT, because only a window's result is final";
    Diagnostic::error("clause-needs-aggregation", span, message)
}

impl Binder<'_> {
    /// Aggregates `node` by the `group` expressions, and makes `clauses` read the result.
    pub(super) fn group(
        &mut self,
        node: Node,
        select: &ast::Select,
        mut group: Vec<(Expr, Span, String)>,
        emit_final: Option<Span>,
        namespace: &Namespace,
        clauses: &mut Clauses,
    ) -> Result<(Node, RecordKey), Diagnostic> {
        let subqueries = std::mem::take(&mut clauses.found.ungrouped_subqueries);
        let node = subqueries.into_iter().fold(node, |node, pending| pending.apply(node));
        // ksqlDB lets a push query leave GROUP BY out, and gives it no row until one arrives.
        if group.is_empty() && self.is_push_query && !self.beyond_dialect {
            group.push((Expr::literal(SqlType::Integer, 1), select.span, "1".to_owned()));
        }
        self.beyond_dialect |= group.is_empty();
        if let (Some((_, span, _)), []) = (group.first(), &clauses.found.aggregates[..]) {
            let message = "GROUP BY needs an aggregate function in SELECT or HAVING";
            let error = Diagnostic::error("clause-needs-aggregation", *span, message);
            self.dialect_refusals
                .push(error.with_help("SELECT DISTINCT gives each combination once"));
        }
        let is_known = |id: &str| node.columns.iter().any(|own| own == id) || self.is_outer(id);
        if let Some((_, span, text)) =
            group.iter().find(|(key, ..)| !key.columns().into_iter().all(is_known))
        {
            let message = format!(
                "`{text}` is not known until the rows are grouped, so it cannot group them"
            );
            return Err(Diagnostic::error("aggregate-misplaced", *span, message));
        }
        let (computed, columns) = self.key_columns(&node, group, clauses);
        let group: Vec<Id> = columns.iter().map(|column| column.value.clone()).collect();
        check_grouped(&group, namespace, clauses)?;

        let is_stream = node.facts.append_only;
        let aggregates = std::mem::take(&mut clauses.found.aggregates);
        for (call, span) in aggregates.iter().filter(|_| !is_stream) {
            if !can_retract(call) {
                return Err(super::over::needs_stream(call, *span));
            }
            self.beyond_dialect |= matches!(call.function.as_str(), "MIN" | "MAX");
        }
        let window = match select.window {
            Some(window) if !is_stream => {
                let message = "WINDOW needs a stream, and these rows are a table";
                return Err(Diagnostic::error("window-over-table", window.span, message));
            }
            Some(window) => Some(self.window(window, emit_final.is_some())?),
            None => None,
        };

        let as_ksqldb = self.semantics() == Semantics::Ksqldb && !group.is_empty();
        let aggregate = Aggregate {
            group,
            window,
            aggregates: aggregates.into_iter().map(|(call, _)| call).collect(),
            reject_null_groups: as_ksqldb,
            keep_empty_groups: as_ksqldb && !is_stream,
        };
        let bounds = clauses.found.bounds.clone();
        let window =
            window.map(|window| WindowKey { window: key_window(window), bounds: bounds.clone() });
        let origin =
            self.origin("aggregate", select.window.map_or(select.span, |window| window.span));
        let node = node.compute(computed).then(Operation::Aggregate { aggregate, bounds }, origin);
        Ok((node, RecordKey { columns, window, is_replaced: false }))
    }

    fn window(&mut self, window: ast::Window, emit_final: bool) -> Result<Window, Diagnostic> {
        let invalid = |span, message: &str| Err(Diagnostic::error("invalid-window", span, message));
        let (length, bounds) = match window.shape {
            WindowShape::Tumbling { size } => {
                (size, WindowBounds::Tumbling { size_ms: size.millis() })
            }
            WindowShape::Hopping { size, advance } => {
                let (size_ms, advance_ms) = (size.millis(), advance.millis());
                if size_ms > 0 && !(1..=size_ms).contains(&advance_ms) {
                    return invalid(
                        advance.span,
                        "ADVANCE BY must be more than 0 and at most the SIZE",
                    );
                }
                if size_ms / advance_ms.max(1) > MAX_WINDOWS_PER_RECORD {
                    let message = format!(
                        "a record would fall in more than {MAX_WINDOWS_PER_RECORD} windows"
                    );
                    return invalid(advance.span, &message);
                }
                (size, WindowBounds::Hopping { size_ms, advance_ms })
            }
            WindowShape::Session { gap } => (gap, WindowBounds::Session { gap_ms: gap.millis() }),
        };
        if length.millis() <= 0 {
            return invalid(length.span, "a window's length must be more than 0");
        }
        let grace_ms = match window.grace {
            Some(grace) => grace.millis(),
            None if emit_final => 0,
            None => (IMPLICIT_GRACE_MS - length.millis()).max(0),
        };
        if window.grace.is_none() && grace_ms > 0 {
            self.warnings
                .push(super::risks::implicit_grace(window.span, "aggregate holds each window"));
        }
        let least_retention =
            length.millis().saturating_add(window.grace.map_or(0, ast::Duration::millis));
        if let Some(retention) =
            window.retention.filter(|retention| retention.millis() < least_retention)
        {
            return invalid(
                retention.span,
                "RETENTION must be at least the window's length plus its grace",
            );
        }
        Ok(Window {
            bounds,
            grace_ms,
            retention_ms: window.retention.map(ast::Duration::millis),
            emit_final,
        })
    }
}

fn key_window(window: Window) -> KeyWindow {
    let (kind, size_ms) = match window.bounds {
        WindowBounds::Tumbling { size_ms } => (WindowKind::Tumbling, Some(size_ms)),
        WindowBounds::Hopping { size_ms, .. } => (WindowKind::Hopping, Some(size_ms)),
        WindowBounds::Session { .. } => (WindowKind::Session, None),
    };
    KeyWindow { kind, size_ms, bounds_selected: false }
}

/// Refuses clauses that still read a column which has no single value in a group.
fn check_grouped(
    group: &[Id],
    namespace: &Namespace,
    clauses: &mut Clauses,
) -> Result<(), Diagnostic> {
    let mut read: Vec<Id> =
        clauses.exprs_mut().flat_map(|expr| Expr::columns(expr)).map(str::to_owned).collect();
    read.extend(clauses.found.subqueries.iter().flat_map(|pending| pending.node.outer.clone()));
    let read = exprs::distinct(read);
    let ungrouped: Vec<_> =
        read.iter().filter(|id| !group.contains(id)).filter_map(|id| namespace.field(id)).collect();
    let Some(first) = ungrouped.first() else { return Ok(()) };
    let mention = clauses.found.mentions.iter().rfind(|(id, _)| *id == first.id);
    let span = mention.map_or(clauses.items[0].span, |(_, span)| *span);
    let names: Vec<_> = ungrouped.iter().map(|field| format!("`{}`", field.name)).collect();
    let subject = match &names[..] {
        [only] => format!("column {only} is"),
        _ => format!("columns {} are", names.join(", ")),
    };
    let message = format!("{subject} neither in GROUP BY nor inside an aggregate function");
    let help =
        "group by it, or pick one of its values with an aggregate such as LATEST_BY_OFFSET or MAX";
    Err(Diagnostic::error("not-grouped", span, message).with_help(help))
}
