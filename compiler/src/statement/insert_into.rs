//! INSERT INTO … SELECT: one more query that writes to a stream.

use std::sync::Arc;

use millrace_plans::*;

use super::lifecycle::check_writable;
use super::properties::{Clause, Properties};
use super::{Executed, Execution, both, columns_in, push_step};
use crate::ast::{self, ExprKind, InsertInto, QueryBody, SelectItem};
use crate::query::{PlannedQuery, Target};
use crate::syntax::print_insert_into;
use crate::{Diagnostic, Outcome, RecordPart, Span, expr};

const GENERATED_ID_PREFIXES: [&str; 4] = ["CSAS_", "CTAS_", "CST_", "INSERTQUERY_"];

impl Execution<'_> {
    pub(super) fn insert_into(&mut self, insert: &InsertInto) -> Executed {
        let span = insert.sink.span;
        let sink = self.session.catalog.resolve_source(&insert.sink)?.clone();
        check_takes_queries(&sink, span)?;
        let (properties, mut planned) = both(
            Properties::read(&insert.properties, Clause::Insert),
            self.plan(&insert.query, Target::Sink(SourceKind::Stream)),
        )?;
        let conversions = self.conversions(&planned, &sink, insert)?;
        let mut steps = std::mem::take(&mut planned.steps);
        if !conversions.is_empty() || planned.columns != sink.columns {
            let converted = |column: &Column| {
                let conversion =
                    conversions.iter().find(|conversion| conversion.name == column.name);
                conversion.map(|conversion| conversion.expr.clone())
            };
            fit_to_sink(&mut steps, &sink, converted);
        }
        let query =
            self.query(self.insert_id(&sink, &properties)?, QueryKind::Insert, &sink.name, steps);
        self.check_no_cycle(&query, &sink, span)?;
        let plan = Plan { statement: print_insert_into(insert), create: None, query: Some(query) };
        let plan = Arc::new(plan);
        self.session.plans.push(plan.clone());
        Ok(Outcome::Planned(plan))
    }

    fn insert_id(&self, sink: &Source, properties: &Properties) -> Result<String, Diagnostic> {
        let Some(property) = properties.get("QUERY_ID") else {
            let prefix = format!("INSERTQUERY_{}_", sink.name);
            let numbers =
                self.session.queries().filter_map(|q| q.id.strip_prefix(&prefix)?.parse().ok());
            return Ok(format!("{prefix}{}", numbers.max().unwrap_or(0_u64) + 1));
        };
        let id = property.text.to_uppercase();
        if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(property.error("must be made of letters, digits and `_`"));
        }
        if let Some(prefix) = GENERATED_ID_PREFIXES.iter().find(|prefix| id.starts_with(**prefix)) {
            return Err(property.error(format!("cannot start with {prefix}, as generated ids do")));
        }
        if self.session.queries().any(|query| query.id == id) {
            return Err(property.error(format!("`{id}` is the id of another query")));
        }
        Ok(id)
    }

    /// Checks that the query has the sink's columns, and gives the values of those that need a
    /// conversion to be of the sink's type.
    fn conversions(
        &self,
        planned: &PlannedQuery,
        sink: &Source,
        insert: &InsertInto,
    ) -> Result<Vec<NamedExpr>, Diagnostic> {
        let mismatch = |problem: String| {
            let message = format!("the query does not fit `{}`: {problem}", sink.name);
            Diagnostic::error("schema-mismatch", insert.sink.span, message).with_help(format!(
                "the query gives ({}), and the stream has ({})",
                spell(&planned.columns),
                spell(&sink.columns),
            ))
        };
        let shape = |window: Option<KeyWindow>| window.map(|window| (window.kind, window.size_ms));
        if shape(planned.window) != shape(sink.window) {
            return Err(mismatch("their keys do not have the same window".to_owned()));
        }
        let mut conversions = Vec::new();
        for part in [RecordPart::Key, RecordPart::Value] {
            let (given, needed) =
                (columns_in(part, &planned.columns), columns_in(part, &sink.columns));
            for index in 0..given.len().max(needed.len()) {
                let part = part.as_str();
                let problem = match (given.get(index), needed.get(index)) {
                    (Some(given), Some(needed)) if given == needed => continue,
                    (Some(given), Some(needed)) => {
                        match self.conversion(given, needed, &insert.query) {
                            Some(expr) => {
                                conversions.push(NamedExpr { name: needed.name.clone(), expr });
                                continue;
                            }
                            None => {
                                format!("it has the {part} column {given} in place of {needed}")
                            }
                        }
                    }
                    (Some(given), None) => format!("it has the extra {part} column {given}"),
                    (None, _) => format!("it lacks the {part} column {}", needed[index]),
                };
                return Err(mismatch(problem));
            }
        }
        Ok(conversions)
    }

    /// ksqlDB converts only to a DECIMAL: from a narrower one, or from a literal that fits.
    fn conversion(&self, given: &Column, needed: &Column, query: &ast::Query) -> Option<Expr> {
        let SqlType::Decimal { precision, scale } = needed.ty else { return None };
        if given.name != needed.name || !given.ty.is_numeric() {
            return None;
        }
        match given.ty {
            SqlType::Decimal { precision: p, scale: s }
                if s <= scale && p - s <= precision - scale =>
            {
                let value = Box::new(Expr::column(&given.name));
                Some(Expr::Cast { value, to: needed.ty.clone() })
            }
            _ => {
                let literal = selected_literal(query, &given.name)?;
                expr::bind_constant(literal, &needed.ty, &self.context()).ok()
            }
        }
    }
}

/// Appends a step that gives the sink's columns in its order. Each is the input's column of the
/// same name unless `computed` has a value for it.
pub(super) fn fit_to_sink(
    steps: &mut Vec<Step>,
    sink: &Source,
    computed: impl Fn(&Column) -> Option<Expr>,
) {
    let keys = sink.key_indexes();
    let project = |(index, column): (usize, Column)| {
        let expr = computed(&column);
        let from_key = expr.is_some() && keys.contains(&index);
        let expr = expr.unwrap_or_else(|| Expr::column(&column.name));
        Projection { name: column.name, expr, from_key }
    };
    let columns = sink.record_columns().into_iter().enumerate().map(project).collect();
    push_step(steps, "fit", Op::Project(Project { columns, rekey: false }));
}

fn check_takes_queries(sink: &Source, span: Span) -> Result<(), Diagnostic> {
    check_writable(sink, "inserted into", span)?;
    let name = &sink.name;
    if sink.kind == SourceKind::Table {
        let message = format!("INSERT INTO ... SELECT needs a stream, and `{name}` is a table");
        return Err(Diagnostic::error("wrong-kind", span, message)
            .with_help("CREATE TABLE ... AS with UNION ALL fills a table from several queries"));
    }
    let is_header =
        |c: &&SourceColumn| matches!(c.role, ColumnRole::Headers | ColumnRole::Header(_));
    if let Some(SourceColumn { name: column, .. }) = sink.columns.iter().find(is_header) {
        let message = format!("no query can write to `{name}`: `{column}` is a header column");
        return Err(Diagnostic::error("invalid-header-column", span, message));
    }
    Ok(())
}

fn selected_literal<'a>(query: &'a ast::Query, name: &str) -> Option<&'a ast::Expr> {
    let QueryBody::Select(select) = &query.body else { return None };
    select.items.iter().find_map(|item| match item {
        SelectItem::Expr { expr, alias: Some(alias) } if alias.text == name => {
            matches!(expr.kind, ExprKind::Literal(_)).then_some(expr)
        }
        _ => None,
    })
}

fn spell(columns: &[SourceColumn]) -> String {
    let spell =
        |c: &SourceColumn| format!("{}{}", c.column(), if c.is_key() { " KEY" } else { "" });
    columns.iter().map(spell).collect::<Vec<_>>().join(", ")
}
