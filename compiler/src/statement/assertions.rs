//! What a test's ASSERT statements expect. They are read by the rules of the INSERT and CREATE
//! that they resemble.

use millrace_columns::Value;
use millrace_functions::evaluate_constant;
use millrace_plans::*;

use super::insert_values::{check_value_count, in_value_of, named_columns};
use super::properties::{Clause, Properties};
use super::{Execution, all_or_errors};
use crate::ast::{self, CreateSource, InsertValues};
use crate::session::on_deep_stack;
use crate::syntax::keyword;
use crate::{Context, Diagnostic, Environment, Session, Span, expr};

/// One value of an ASSERT VALUES or an ASSERT NULL VALUES.
#[derive(Clone, Debug)]
pub struct ExpectedValue {
    /// One of the source's read columns, or ROWTIME.
    pub column: Column,
    /// What it must hold.
    pub value: Value,
    /// Where the statement says so.
    pub span: Span,
}

impl Session {
    /// The values that `assert` expects of a record. If that is a tombstone, they are its key's.
    pub fn expected_values(
        &self,
        assert: &InsertValues,
        is_tombstone: bool,
    ) -> Result<Vec<ExpectedValue>, Vec<Diagnostic>> {
        let source = self.catalog.resolve_source(&assert.target)?;
        let columns = asserted_columns(source, &assert.columns, is_tombstone)?;
        let context = Context { catalog: &self.catalog, settings: &self.settings };
        let expect = |(column, value): (&Column, &ast::Expr)| {
            let span = value.span;
            let constant = expr::bind_constant(value, &column.ty, &context)
                .map_err(|error| in_value_of(column, error))?;
            let value = evaluate_constant(&constant)
                .map_err(|cause| Diagnostic::error("invalid-value", span, cause))?;
            Ok(ExpectedValue { column: column.clone(), value, span })
        };
        assert.rows.iter().try_for_each(|row| check_value_count(&columns, row))?;
        let values = assert.rows.iter().flat_map(|row| columns.iter().zip(&row.values));
        on_deep_stack(|| all_or_errors(values.map(expect)))
    }

    /// Checks an ASSERT STREAM or ASSERT TABLE. Without WITH, it covers only the kind and columns.
    pub fn check_source(
        &self,
        assert: &CreateSource,
        environment: &dyn Environment,
    ) -> Result<(), Vec<Diagnostic>> {
        let name = &assert.head.name;
        let actual = self.catalog.resolve_source(name)?;
        let differs = |span, what: &str, actual: &str, expected: &str| {
            let message = format!("{what} of `{}` is {actual}, expected {expected}", name.text);
            Err(Diagnostic::error("assertion", span, message).into())
        };
        if actual.kind != assert.head.kind {
            return differs(name.span, "the kind", keyword(actual.kind), keyword(assert.head.kind));
        }
        let mut execution =
            Execution { session: &mut self.clone(), environment, remarks: &mut Vec::new() };
        let expected = on_deep_stack(|| match assert.properties.is_empty() {
            true => (execution.declared_columns(&assert.columns, actual.kind, &[]))
                .map(|columns| Source { columns, ..actual.clone() }),
            false => execution.declared_source(assert),
        })?;

        let (has, wants) = (keys_first(actual), keys_first(&expected));
        if let Some(at) = (0..has.len().max(wants.len())).find(|&at| has.get(at) != wants.get(at)) {
            let is_it = |name: &str| wants.get(at).is_some_and(|wanted| wanted.name == name);
            let written = assert.columns.iter().find(|column| is_it(&column.name.text));
            let (span, what) =
                (written.map_or(name.span, |c| c.span), format!("column {}", at + 1));
            return differs(span, &what, &spell(has.get(at)), &spell(wants.get(at)));
        }
        let properties = Properties::read(&assert.properties, Clause::Source)?;
        // A CREATE would take these from the topic that exists.
        let (partitions, replicas) = (properties.value("PARTITIONS"), properties.value("REPLICAS"));
        let expected = Source { partitions, replicas, ..expected };
        for ((property, actual), (_, expected)) in facts(actual).into_iter().zip(facts(&expected)) {
            let is_format = matches!(property, "KEY_FORMAT" | "VALUE_FORMAT");
            let given = properties.get(property).or(properties.get("FORMAT").filter(|_| is_format));
            if actual != expected && (given.is_some() || ALWAYS_COMPARED.contains(&property)) {
                let spell =
                    |value: Option<String>| value.map_or("unset".into(), |v| format!("'{v}'"));
                let span = given.map_or(name.span, |given| given.span);
                return differs(span, property, &spell(actual), &spell(expected));
            }
        }
        Ok(())
    }
}

fn asserted_columns(
    source: &Source,
    names: &[ast::Name],
    is_tombstone: bool,
) -> Result<Vec<Column>, Vec<Diagnostic>> {
    let is_lost = |column: &SourceColumn| is_tombstone && column.role == ColumnRole::Value;
    if names.is_empty() {
        let is_implied = |column: &&SourceColumn| match is_tombstone {
            true => column.is_key(),
            false => column.role != ColumnRole::RowId,
        };
        let columns = keys_first(source).into_iter().filter(is_implied);
        return Ok(columns.map(SourceColumn::column).collect());
    }
    let readable = source.read_columns();
    named_columns(source, names, |ast::Name { text: name, span }| {
        if source.columns.iter().any(|column| column.name == *name && is_lost(column)) {
            let message = format!("`{name}` is not a key column, and a tombstone has no value");
            return Some(Err(Diagnostic::error("invalid-key", *span, message)));
        }
        find_column(&readable, name).ok().map(|(_, column)| Ok(column.clone()))
    })
}

fn keys_first(source: &Source) -> Vec<&SourceColumn> {
    let mut columns: Vec<_> = source.columns.iter().collect();
    columns.sort_by_key(|column| !column.is_key());
    columns
}

fn spell(column: Option<&&SourceColumn>) -> String {
    let Some(column) = column else { return "none".to_owned() };
    let role = match &column.role {
        ColumnRole::Value => "",
        ColumnRole::Key => " KEY",
        ColumnRole::RowId => " (a key that is made up)",
        ColumnRole::Headers => " HEADERS",
        ColumnRole::Header(key) => &format!(" HEADER('{key}')"),
    };
    format!("{}{role}", column.column())
}

/// As in ksqlDB, leaving one of these out asserts its default.
const ALWAYS_COMPARED: [&str; 6] = [
    "KAFKA_TOPIC",
    "KEY_FORMAT",
    "VALUE_FORMAT",
    "WRAP_SINGLE_VALUE",
    "TIMESTAMP",
    "TIMESTAMP_FORMAT",
];

/// The properties that `source` still tells the values of.
fn facts(source: &Source) -> Vec<(&'static str, Option<String>)> {
    fn text(value: impl ToString) -> Option<String> {
        Some(value.to_string())
    }
    let (key, value, time) = (&source.key_format, &source.value_format, source.timestamp.as_ref());
    let schema_id = |format: &Format| format.schema.as_ref()?.id.and_then(text);
    let nulls = |format: &Format| format.nullable.map(|nulls| format!("{nulls:?}").to_uppercase());
    vec![
        ("KAFKA_TOPIC", text(&source.topic)),
        ("KEY_FORMAT", text(key.name.as_str())),
        ("VALUE_FORMAT", text(value.name.as_str())),
        ("WRAP_SINGLE_VALUE", text(!value.unwrapped)),
        ("TIMESTAMP", time.and_then(|time| text(&time.column))),
        ("TIMESTAMP_FORMAT", time.and_then(|time| time.format.clone())),
        ("KEY_DELIMITER", text(key.delimiter.unwrap_or(','))),
        ("VALUE_DELIMITER", text(value.delimiter.unwrap_or(','))),
        ("KEY_SCHEMA_ID", schema_id(key)),
        ("VALUE_SCHEMA_ID", schema_id(value)),
        ("KEY_SCHEMA_FULL_NAME", key.full_name.clone()),
        ("VALUE_SCHEMA_FULL_NAME", value.full_name.clone()),
        ("VALUE_AVRO_SCHEMA_FULL_NAME", value.full_name.clone()),
        ("KEY_PROTOBUF_NULLABLE_REPRESENTATION", nulls(key)),
        ("VALUE_PROTOBUF_NULLABLE_REPRESENTATION", nulls(value)),
        ("WINDOW_TYPE", source.window.map(|window| format!("{:?}", window.kind).to_uppercase())),
        ("WINDOW_SIZE", source.window.and_then(|window| window.size_ms).map(explain::duration)),
        ("RETENTION_MS", source.retention_ms.and_then(text)),
        ("TTL", source.ttl_ms.map(explain::duration)),
        ("PARTITIONS", text(source.partitions.unwrap_or(1))),
        ("REPLICAS", text(source.replicas.unwrap_or(1))),
    ]
}
