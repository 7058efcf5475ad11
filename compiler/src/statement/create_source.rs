//! CREATE STREAM and CREATE TABLE over a topic.

use std::collections::HashSet;
use std::sync::Arc;

use millrace_plans::*;

use super::properties::{Clause, Properties};
use super::topics::topic_name;
use super::ttl;
use super::{Executed, Execution, all_or_errors, both, push_step};
use crate::ast::{ColumnDefinition, CreateSource};
use crate::syntax::print_create_source;
use crate::{Diagnostic, Outcome, RecordPart, Span};

const SYSTEM_COLUMNS: [&str; 5] = [ROWTIME, ROWPARTITION, ROWOFFSET, WINDOWSTART, WINDOWEND];

impl Execution<'_> {
    pub(super) fn create_source(&mut self, create: CreateSource) -> Executed {
        let (name, span) = (&create.head.name.text, create.head.name.span);
        if create.read_only {
            let property = "ksql.source.table.materialization.enabled";
            self.require_enabled(property, "source table materialization", span).map_err(
                |error| {
                    let message = format!("`{name}` cannot be created because {}", error.message);
                    Diagnostic { message, ..error }
                },
            )?;
            if create.head.or_replace {
                let message = format!("`{name}` is declared SOURCE, so OR REPLACE cannot apply");
                return Err(Diagnostic::error("read-only-source", span, message).into());
            }
        }
        if !self.may_create(&create.head)? {
            return Ok(Outcome::Done);
        }
        let source = self.declared_source(&create)?;
        let keeps_rows = source.read_only && source.kind == SourceKind::Table;
        let query = keeps_rows.then(|| self.materialization(&source));
        let plan = Plan { statement: print_create_source(&create), create: Some(source), query };
        let outcome = self.install(plan, span)?;
        self.session.declarations.insert(name.clone(), Arc::new(create));
        Ok(outcome)
    }

    pub(super) fn declared_source(
        &mut self,
        create: &CreateSource,
    ) -> Result<Source, Vec<Diagnostic>> {
        let (name, span) = (&create.head.name.text, create.head.name.span);
        let (columns, properties) = both(
            self.declared_columns(&create.columns, create.head.kind, &[]),
            Properties::read(&create.properties, Clause::Source),
        )?;
        let has_topic = properties.get("KAFKA_TOPIC").is_some();
        let mut source = Source {
            name: name.clone(),
            kind: create.head.kind,
            columns,
            topic: if has_topic { topic_name(&properties, name, span)? } else { name.clone() },
            partitions: None,
            replicas: None,
            retention_ms: None,
            ttl_ms: ttl::declared(create.head.kind, &properties)?,
            key_format: self.declared_format(RecordPart::Key, &properties, span)?,
            value_format: self.declared_format(RecordPart::Value, &properties, span)?,
            window: declared_window(&properties)?,
            timestamp: None,
            read_only: create.read_only,
        };
        self.check_topic_exists(&properties)?;
        self.size_topic(&mut source, &properties)?;
        self.infer_columns(&mut source, &properties, span)?;
        check_shape(&source, span)?;
        self.finish_formats(&mut source, &properties, span)?;
        source.timestamp = self.timestamp_column(&source, &properties)?;
        Ok(source)
    }

    /// The `earlier` columns, and then those of `definitions`.
    pub(super) fn declared_columns(
        &self,
        definitions: &[ColumnDefinition],
        kind: SourceKind,
        earlier: &[SourceColumn],
    ) -> Result<Vec<SourceColumn>, Vec<Diagnostic>> {
        let mut names: HashSet<_> = earlier.iter().map(|column| column.name.clone()).collect();
        let mut headers = Vec::new();
        let column = |definition: &ColumnDefinition| {
            let ColumnDefinition { name, ty, role, span, .. } = definition;
            check_column_name(&name.text, &mut names, name.span)?;
            let ty = self.session.catalog.resolve_type(ty)?;
            let column = SourceColumn { name: name.text.clone(), ty, role: role.clone() };
            match role {
                ColumnRole::Value | ColumnRole::RowId => {}
                ColumnRole::Key => check_key_keyword(definition, kind)?,
                ColumnRole::Headers | ColumnRole::Header(_) => {
                    self.require_enabled("ksql.headers.columns.enabled", "reading headers", *span)?;
                    check_header_column(&column, &headers, *span)?;
                    headers.push(role.clone());
                }
            }
            Ok(column)
        };
        Ok([earlier, &all_or_errors(definitions.iter().map(column))?].concat())
    }

    fn declared_format(
        &self,
        part: RecordPart,
        properties: &Properties,
        span: Span,
    ) -> Result<Format, Diagnostic> {
        let name = match (properties.format(part)?.or(self.default_format(part)), part) {
            (Some(name), _) => name,
            _ if properties.get("KAFKA_TOPIC").is_none() => FormatName::Json,
            (None, RecordPart::Key) => FormatName::Kafka,
            (None, RecordPart::Value) => {
                let message = "a source with a KAFKA_TOPIC needs a VALUE_FORMAT or a FORMAT";
                return Err(Diagnostic::error("missing-property", span, message)
                    .with_help("'ksql.persistence.default.format.value' sets a default"));
            }
        };
        self.format_with_options(name, part, properties)
    }

    fn check_topic_exists(&self, properties: &Properties) -> Result<(), Diagnostic> {
        let Some(topic) = properties.get("KAFKA_TOPIC") else { return Ok(()) };
        if !self.environment.knows_all_topics()
            || self.existing_topic(&topic.text).is_some()
            || properties.get("PARTITIONS").is_some()
        {
            return Ok(());
        }
        let message = format!("topic '{}' does not exist", topic.text);
        Err(Diagnostic::error("unknown-topic", topic.span, message)
            .with_help("give PARTITIONS to have it created"))
    }

    /// The query that keeps a source table's rows.
    pub(super) fn materialization(&self, table: &Source) -> Query {
        let columns = table.record_columns();
        let key =
            table.key_indexes().into_iter().map(|index| columns[index].name.clone()).collect();
        let scan =
            Scan { source: table.name.clone(), kind: table.kind, columns, reject_null_keys: true };
        let mut steps = Vec::new();
        push_step(&mut steps, "scan", Op::Scan(scan));
        push_step(&mut steps, "upsert", Op::Upsert(Upsert { key }));
        ttl::expire_scans(&mut steps, |_| Some(table));
        Query {
            id: format!("CST_{}", table.name),
            kind: QueryKind::CreateSource,
            sink: None,
            settings: self.session.settings.for_running(),
            steps,
        }
    }
}

fn check_column_name(name: &str, seen: &mut HashSet<String>, span: Span) -> Result<(), Diagnostic> {
    if SYSTEM_COLUMNS.contains(&name) {
        let message = format!("`{name}` is a system column, so no other column can have that name");
        return Err(Diagnostic::error("reserved-name", span, message));
    }
    if !seen.insert(name.to_owned()) {
        let message = format!("there is already a column `{name}`");
        return Err(Diagnostic::error("duplicate-name", span, message));
    }
    Ok(())
}

fn check_key_keyword(column: &ColumnDefinition, kind: SourceKind) -> Result<(), Diagnostic> {
    let (problem, help) = match (kind, column.primary) {
        (SourceKind::Stream, true) => {
            ("a stream has no PRIMARY KEY", "write KEY, or create a table")
        }
        (SourceKind::Table, false) => ("a table's key is a PRIMARY KEY", "write PRIMARY KEY"),
        _ => return Ok(()),
    };
    let message = format!("column `{}` is declared wrongly: {problem}", column.name.text);
    Err(Diagnostic::error("invalid-key", column.span, message).with_help(help))
}

fn check_header_column(
    column: &SourceColumn,
    earlier: &[ColumnRole],
    span: Span,
) -> Result<(), Diagnostic> {
    let (name, takes_all) = (&column.name, column.role == ColumnRole::Headers);
    let (keyword, needed) =
        if takes_all { ("HEADERS", SqlType::headers()) } else { ("HEADER", SqlType::Bytes) };
    let overlaps =
        |role: &ColumnRole| takes_all || [&ColumnRole::Headers, &column.role].contains(&role);
    let message = if column.ty != needed {
        format!("the {keyword} column `{name}` must be {needed}, not {}", column.ty)
    } else if earlier.iter().any(overlaps) {
        format!("the {keyword} column `{name}` reads a header that an earlier column reads")
    } else {
        return Ok(());
    };
    Err(Diagnostic::error("invalid-header-column", span, message))
}

fn declared_window(properties: &Properties) -> Result<Option<KeyWindow>, Diagnostic> {
    let size = properties.get("WINDOW_SIZE");
    let Some(window_type) = properties.get("WINDOW_TYPE") else {
        return size.map_or(Ok(None), |size| Err(size.error("needs a WINDOW_TYPE")));
    };
    let kind = match window_type.text.as_str() {
        "TUMBLING" => WindowKind::Tumbling,
        "HOPPING" => WindowKind::Hopping,
        _ => WindowKind::Session,
    };
    let size_ms = match (kind, size) {
        (WindowKind::Session, None) => None,
        (WindowKind::Session, Some(size)) => return Err(size.error("does not apply to a SESSION")),
        (_, None) => {
            return Err(window_type.error(format!("{} needs a WINDOW_SIZE", window_type.text)));
        }
        (_, Some(size)) => Some(size.duration_ms()?),
    };
    Ok(Some(KeyWindow { kind, size_ms, bounds_selected: false }))
}

/// The rules that can be checked only when inference has added its columns.
fn check_shape(source: &Source, span: Span) -> Result<(), Diagnostic> {
    let (name, mut seen) = (&source.name, HashSet::new());
    source
        .columns
        .iter()
        .try_for_each(|column| check_column_name(&column.name, &mut seen, span))?;
    let has_key = source.columns.iter().any(SourceColumn::is_key);
    let (code, message, help) = if source.columns.is_empty() {
        let format = source.value_format.name.as_str();
        let message = format!("`{name}` has no columns, and the {format} format supplies none");
        ("no-columns", message, "list them after the name")
    } else if !has_key && source.kind == SourceKind::Table {
        let message = format!("table `{name}` needs a PRIMARY KEY");
        ("invalid-key", message, "write PRIMARY KEY after the key column's type")
    } else if !has_key && source.window.is_some() {
        let message = format!("`{name}` has a WINDOW_TYPE, so it needs a KEY column");
        ("invalid-key", message, "a window is part of a record's key")
    } else {
        return Ok(());
    };
    Err(Diagnostic::error(code, span, message).with_help(help))
}
