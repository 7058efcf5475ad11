//! Prints syntax trees in one canonical way, which parses back to the same tree.
//!
//! A plan holds its statement as printed here, so comments, spacing and the case of keywords cannot
//! change a plan's bytes. Lines break by clause and never by width, to keep diffs small.

mod expr;
mod query;

use std::fmt::{self, Display};

use millrace_plans::{ColumnRole, SourceKind, quote_name};

use super::ast::*;
use super::parser::is_reserved;
use crate::catalog::primitive_type;

/// The lines of a CREATE … AS or an INSERT INTO: `head`, the properties, and the query.
pub(crate) fn print_statement(statement: &StatementKind) -> Vec<String> {
    let mut lines = match statement {
        StatementKind::CreateSource(create) => return print_source(create),
        StatementKind::CreateAs(CreateAs { head, properties, query }) => {
            let mut lines = vec![format!("CREATE {} {}", keyword(head.kind), head.name)];
            lines.extend(with_clause(properties));
            append(&mut lines, " AS");
            [lines, query::lines(query)].concat()
        }
        StatementKind::InsertInto(InsertInto { sink, properties, query }) => {
            let head = vec![format!("INSERT INTO {sink}")];
            [head, with_clause(properties), query::lines(query)].concat()
        }
        StatementKind::Query(query) => query::lines(query),
        _ => return Vec::new(),
    };
    append(&mut lines, ";");
    lines
}

/// The lines of a CREATE STREAM or CREATE TABLE. OR REPLACE and IF NOT EXISTS are left out here
/// and in [`print_statement`]: they say how the script got to its end state, not what that is.
pub(crate) fn print_source(create: &CreateSource) -> Vec<String> {
    let source = if create.read_only { "SOURCE " } else { "" };
    let mut lines = vec![format!("CREATE {source}{} {}", keyword(create.head.kind), create.head.name)];
    if !create.columns.is_empty() {
        append(&mut lines, " (");
        lines.extend(one_a_line(create.columns.iter().map(column_definition)));
        lines.push(")".to_owned());
    }
    lines.extend(with_clause(&create.properties));
    append(&mut lines, ";");
    lines
}

fn keyword(kind: SourceKind) -> &'static str {
    match kind {
        SourceKind::Stream => "STREAM",
        SourceKind::Table => "TABLE",
    }
}

fn column_definition(column: &ColumnDefinition) -> String {
    let role = match &column.role {
        ColumnRole::Value | ColumnRole::RowId => String::new(),
        ColumnRole::Key if column.primary => " PRIMARY KEY".to_owned(),
        ColumnRole::Key => " KEY".to_owned(),
        ColumnRole::Headers => " HEADERS".to_owned(),
        ColumnRole::Header(key) => format!(" HEADER({})", Literal::String(key.clone())),
    };
    format!("{} {}{role}", column.name, column.ty)
}

fn with_clause(properties: &[Property]) -> Vec<String> {
    let mut entries: Vec<_> = (properties.iter())
        .map(|Property { name, value, .. }| format!("{} = {value}", name.text.to_uppercase()))
        .collect();
    entries.sort();
    if entries.is_empty() { Vec::new() } else { vec![format!("WITH ({})", entries.join(", "))] }
}

/// Indents the items, and puts commas between them.
fn one_a_line(items: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let count = items.len();
    let comma = move |index: usize| if index + 1 < count { "," } else { "" };
    items.enumerate().map(move |(index, item)| format!("  {item}{}", comma(index)))
}

fn append(lines: &mut [String], text: &str) {
    if let Some(last) = lines.last_mut() {
        last.push_str(text);
    }
}

fn commas<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Prints a name, in backquotes only if it would not read back without them.
pub(crate) struct SqlName<'a>(pub &'a str);

impl Display for SqlName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = self.0.starts_with(|c| matches!(c, 'A'..='Z' | '_'))
            && self.0.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
            && !is_reserved(self.0)
            && !matches!(self.0, "ARRAY" | "MAP" | "STRUCT");
        if is_plain { f.write_str(self.0) } else { f.write_str(&quote_name(self.0)) }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SqlName(&self.text).fmt(f)
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            TypeKind::Named(name) => match primitive_type(&name.text) {
                Some(primitive) => primitive.fmt(f),
                None => name.fmt(f),
            },
            TypeKind::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            TypeKind::Array(element) => write!(f, "ARRAY<{element}>"),
            TypeKind::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            TypeKind::Struct(fields) => {
                let fields = fields.iter().map(|TypedName { name, ty }| format!("{name} {ty}"));
                write!(f, "STRUCT<{}>", commas(fields))
            }
        }
    }
}

impl Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = self.unit.as_str();
        let unit = if self.amount == 1 { unit.trim_end_matches('S') } else { unit };
        write!(f, "{} {unit}", self.amount)
    }
}
