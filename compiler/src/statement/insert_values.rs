//! INSERT INTO … VALUES: constant rows.

use millrace_functions::{evaluate_constant, is_deterministic};
use millrace_plans::*;

use super::lifecycle::check_writable;
use super::{Executed, Execution, all_or_errors};
use crate::ast::{self, InsertValues};
use crate::{Diagnostic, Outcome, Span, expr};

impl Execution<'_> {
    pub(super) fn insert_values(&mut self, insert: &InsertValues) -> Executed {
        let span = insert.target.span;
        self.require_enabled("ksql.insert.into.values.enabled", "INSERT ... VALUES", span)?;
        let target = self.session.catalog.resolve_source(&insert.target)?;
        check_writable(target, "inserted into", span)?;
        if target.window.is_some() {
            let message = format!("`{}` is windowed, and VALUES cannot give a window", target.name);
            return Err(Diagnostic::error("wrong-kind", span, message).into());
        }
        let columns = target_columns(target, insert)?;
        let rows = insert.rows.iter().map(|row| self.inserted_row(target, &columns, row));
        all_or_errors(rows).map(Outcome::Rows)
    }

    fn inserted_row(
        &self,
        target: &Source,
        columns: &[Column],
        row: &ast::Row,
    ) -> Result<InsertedRow, Diagnostic> {
        check_value_count(columns, row)?;
        let mut inserted =
            InsertedRow { source: target.name.clone(), values: Vec::new(), timestamp: None };
        for (column, value) in columns.iter().zip(&row.values) {
            let expr =
                self.constant(value, &column.ty).map_err(|error| in_value_of(column, error))?;
            if column.name == ROWTIME {
                inserted.timestamp = Some(expr);
            } else {
                inserted.values.push(NamedExpr { name: column.name.clone(), expr });
            }
        }
        Ok(inserted)
    }

    /// A value that is sure to fail is refused here, while it still has a place in the text.
    fn constant(&self, value: &ast::Expr, ty: &SqlType) -> Result<Expr, Diagnostic> {
        let constant = expr::bind_constant(value, ty, &self.context())?;
        if is_deterministic(&constant) {
            evaluate_constant(&constant)
                .map_err(|cause| Diagnostic::error("invalid-value", value.span, cause))?;
        }
        Ok(constant)
    }
}

/// The columns that each row gives a value for.
fn target_columns(target: &Source, insert: &InsertValues) -> Result<Vec<Column>, Vec<Diagnostic>> {
    let span = insert.target.span;
    if insert.columns.is_empty() {
        let (keys, others): (Vec<_>, Vec<_>) = target.columns.iter().partition(|c| c.is_key());
        return all_or_errors(keys.into_iter().chain(others).map(|c| writable_column(c, span)));
    }
    let columns = named_columns(target, &insert.columns, |ast::Name { text: name, span }| {
        if name == ROWPARTITION || name == ROWOFFSET {
            let message = format!("`{name}` cannot be inserted: the topic assigns it");
            return Some(Err(Diagnostic::error("reserved-name", *span, message)));
        }
        let column = target.columns.iter().find(|column| column.name == *name)?;
        Some(writable_column(column, *span))
    })?;
    let mut keys = target.columns.iter().filter(|column| column.is_key());
    match keys.find(|key| find_column(&columns, &key.name).is_err()) {
        Some(key) if target.kind == SourceKind::Table => {
            let message = format!("a row of a table needs its PRIMARY KEY `{}`", key.name);
            Err(Diagnostic::error("invalid-key", span, message).into())
        }
        _ => Ok(columns),
    }
}

/// The columns of `target` that `names` lists. Each is ROWTIME, or one that `find` knows.
pub(super) fn named_columns(
    target: &Source,
    names: &[ast::Name],
    find: impl Fn(&ast::Name) -> Option<Result<Column, Diagnostic>>,
) -> Result<Vec<Column>, Vec<Diagnostic>> {
    let named = |(index, written @ ast::Name { text: name, span }): (usize, &ast::Name)| {
        if names[..index].iter().any(|earlier| earlier.text == *name) {
            let message = format!("column `{name}` is named twice");
            return Err(Diagnostic::error("duplicate-name", *span, message));
        }
        match find(written) {
            Some(found) => found,
            None if name == ROWTIME => Ok(Column::new(ROWTIME, SqlType::Bigint)),
            None => {
                let message = format!("`{}` has no column `{name}`", target.name);
                Err(Diagnostic::error("unknown-column", *span, message).with_suggestion(
                    name,
                    target.columns.iter().map(|column| column.name.as_str()),
                ))
            }
        }
    };
    all_or_errors(names.iter().enumerate().map(named))
}

pub(super) fn check_value_count(columns: &[Column], row: &ast::Row) -> Result<(), Diagnostic> {
    if row.values.len() != columns.len() {
        let names: Vec<_> = columns.iter().map(|column| quote_name(&column.name)).collect();
        let (needed, given) = (columns.len(), row.values.len());
        let message = format!("expected a value for each of {needed} columns, found {given}");
        return Err(Diagnostic::error("wrong-value-count", row.span, message)
            .with_help(format!("the columns are {}", names.join(", "))));
    }
    Ok(())
}

pub(super) fn in_value_of(column: &Column, error: Diagnostic) -> Diagnostic {
    Diagnostic { message: format!("in the value of `{}`: {}", column.name, error.message), ..error }
}

fn writable_column(column: &SourceColumn, span: Span) -> Result<Column, Diagnostic> {
    if let ColumnRole::Headers | ColumnRole::Header(_) = column.role {
        let message = format!("`{}` is a header column, so it cannot be inserted", column.name);
        return Err(Diagnostic::error("invalid-header-column", span, message)
            .with_help("name the other columns before VALUES"));
    }
    Ok(column.column())
}
