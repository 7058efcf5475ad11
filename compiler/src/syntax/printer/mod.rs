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

/// The lines of a CREATE STREAM or CREATE TABLE.
///
/// OR REPLACE and IF NOT EXISTS are never printed: they say how a script got to its end state, not
/// what that is.
pub(crate) fn print_create_source(create: &CreateSource) -> Vec<String> {
    let CreateHead { kind, name, .. } = &create.head;
    let source = if create.read_only { "SOURCE " } else { "" };
    let mut lines = vec![format!("CREATE {source}{} {name}", keyword(*kind))];
    if !create.columns.is_empty() {
        append(&mut lines, " (");
        lines.extend(one_a_line(create.columns.iter().map(column_definition)));
        lines.push(")".to_owned());
    }
    terminated([lines, with_clause(&create.properties)].concat())
}

pub(crate) fn print_create_as(CreateAs { head, properties, query }: &CreateAs) -> Vec<String> {
    let mut lines = vec![format!("CREATE {} {}", keyword(head.kind), head.name)];
    lines.extend(with_clause(properties));
    append(&mut lines, " AS");
    terminated([lines, query::lines(query)].concat())
}

pub(crate) fn print_insert_into(
    InsertInto { sink, properties, query }: &InsertInto,
) -> Vec<String> {
    let head = vec![format!("INSERT INTO {sink}")];
    terminated([head, with_clause(properties), query::lines(query)].concat())
}

fn terminated(mut lines: Vec<String>) -> Vec<String> {
    append(&mut lines, ";");
    lines
}

pub(crate) fn keyword(kind: SourceKind) -> &'static str {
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

/// In backquotes only if it would not read back without them.
impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.text.as_str();
        let is_plain = name.starts_with(|c| matches!(c, 'A'..='Z' | '_'))
            && name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
            && !is_reserved(name)
            && !matches!(name, "ARRAY" | "MAP" | "STRUCT");
        if is_plain { f.write_str(name) } else { f.write_str(&quote_name(name)) }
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
