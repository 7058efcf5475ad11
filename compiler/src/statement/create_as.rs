//! CREATE … AS SELECT and the bare SELECT: a planned query, and the source that takes its rows.

use millrace_plans::*;

use super::formats::settle_key_wrapping;
use super::properties::{Clause, Properties};
use super::schemas::format_of;
use super::timestamp::unselected_timestamp;
use super::topics::topic_name;
use super::{Executed, Execution, both, columns_in, push_step, ttl};
use crate::ast::{self, CreateAs, ExprKind, QueryBody};
use crate::query::{PlannedQuery, Target};
use crate::syntax::print_create_as;
use crate::{Diagnostic, Outcome, RecordPart, Span};

impl Execution<'_> {
    pub(super) fn create_as(&mut self, create: &CreateAs) -> Executed {
        let (kind, name, span) = (create.head.kind, &create.head.name.text, create.head.name.span);
        if !self.may_create(&create.head)? {
            return Ok(Outcome::Done);
        }
        let properties = Properties::read(&create.properties, Clause::Sink);
        let mut planned = self.plan(&create.query, Target::Sink(kind));
        if let (Ok(properties), Err(errors)) = (&properties, &mut planned) {
            errors.extend(unselected_timestamp(&create.query, properties));
        }
        let (properties, planned) = both(properties, planned)?;
        let sink = self.sink(create, &planned, &properties)?;
        let mut steps = planned.steps;
        if ttl::declared(kind, &properties)?.is_some() {
            ttl::expire_groups(&mut steps, &properties)?;
        }
        if let Some(timestamp) = &sink.timestamp {
            push_step(&mut steps, "stamp", Op::Stamp(timestamp.clone()));
        }
        let prefix = if kind == SourceKind::Stream { "CSAS" } else { "CTAS" };
        let query = self.query(format!("{prefix}_{name}"), QueryKind::CreateAs, name, steps);
        self.check_no_cycle(&query, &sink, span)?;
        let plan =
            Plan { statement: print_create_as(create), create: Some(sink), query: Some(query) };
        let outcome = self.install(plan, span)?;
        if planned.key_is_inferred {
            self.session.catalog.inferred_keys.insert(name.clone());
        }
        Ok(outcome)
    }

    pub(super) fn select(&mut self, query: &ast::Query) -> Executed {
        let planned = self.plan(query, Target::User)?;
        self.session.selects += 1;
        // The space keeps it apart from every topic, and from every name without quotes.
        let name = format!("SELECT {}", self.session.selects);
        let mut result = result_source(&name, &planned);
        let keys = columns_in(RecordPart::Key, &result.columns);
        settle_key_wrapping(&mut result.key_format, &keys);
        let (statement, is_pull) = (format!("{query};"), query.emit.is_none());
        let query = self.query(name.clone(), QueryKind::Select, &name, planned.steps);
        let select = Select {
            statement,
            query,
            result,
            shown: planned.shown,
            order: planned.order,
            limit: planned.limit,
            is_pull,
        };
        Ok(Outcome::Select(Box::new(select)))
    }

    pub(super) fn plan(
        &mut self,
        query: &ast::Query,
        target: Target,
    ) -> Result<PlannedQuery, Vec<Diagnostic>> {
        let mut planned = crate::query::plan(query, target, &self.context())?;
        self.remarks.append(&mut planned.warnings);
        Ok(planned)
    }

    pub(super) fn query(
        &self,
        id: String,
        kind: QueryKind,
        sink: &str,
        mut steps: Vec<Step>,
    ) -> Query {
        ttl::expire_scans(&mut steps, |name| self.session.catalog.source(name));
        let settings = self.session.settings.for_running();
        Query { id, kind, sink: Some(sink.to_owned()), settings, steps }
    }

    fn sink(
        &mut self,
        create: &CreateAs,
        planned: &PlannedQuery,
        properties: &Properties,
    ) -> Result<Source, Diagnostic> {
        let (name, span) = (&create.head.name.text, create.head.name.span);
        let prefix = self.session.settings.get("ksql.output.topic.name.prefix").unwrap_or_default();
        let parent =
            planned.leftmost_source.as_ref().and_then(|name| self.session.catalog.source(name));
        let mut sink = Source {
            topic: topic_name(properties, &format!("{prefix}{name}"), span)?,
            partitions: parent.and_then(|parent| parent.partitions),
            replicas: parent.and_then(|parent| parent.replicas),
            retention_ms: parent.and_then(|parent| parent.retention_ms),
            key_format: self.sink_key_format(create, planned, parent, properties)?,
            value_format: self.sink_format(RecordPart::Value, None, parent, properties)?,
            ..result_source(name, planned)
        };
        self.size_topic(&mut sink, properties)?;
        self.finish_formats(&mut sink, properties, span)?;
        sink.timestamp = self.timestamp_column(&sink, properties)?;
        Ok(sink)
    }

    /// The format that the properties name, or else `preferred`, or else the parent's.
    fn sink_format(
        &self,
        part: RecordPart,
        preferred: Option<FormatName>,
        parent: Option<&Source>,
        properties: &Properties,
    ) -> Result<Format, Diagnostic> {
        let inherited = parent.map(|parent| format_of(parent, part));
        let name = (properties.format(part)?.or(preferred))
            .or(inherited.map(|format| format.name))
            .or(self.default_format(part))
            .unwrap_or(FormatName::Json);
        let mut format = self.format_with_options(name, part, properties)?;
        if name == FormatName::Delimited && properties.of(part, "DELIMITER").is_none() {
            format.delimiter = inherited.and_then(|inherited| inherited.delimiter);
        }
        Ok(format)
    }

    fn sink_key_format(
        &self,
        create: &CreateAs,
        planned: &PlannedQuery,
        parent: Option<&Source>,
        properties: &Properties,
    ) -> Result<Format, Diagnostic> {
        let part = RecordPart::Key;
        let keys = columns_in(part, &planned.columns);
        if let Some(span) = partition_by_null(&create.query) {
            let format = self.sink_format(part, Some(FormatName::None), parent, properties)?;
            if format.name != FormatName::None {
                let name = format.name.as_str();
                let message = format!("PARTITION BY NULL leaves no key to write as {name}");
                return Err(Diagnostic::error("invalid-key", span, message)
                    .with_help("leave the key format out, or make it NONE"));
            }
            return Ok(format);
        }
        let gains_key =
            !keys.is_empty() && parent.is_some_and(|p| p.key_format.name == FormatName::None);
        let preferred = gains_key.then(|| self.default_format(part).unwrap_or(FormatName::Kafka));
        let format = self.sink_format(part, preferred, parent, properties)?;
        // The user chose neither this key nor its format, so a misfit is not theirs to mend.
        let mut trial = format.clone();
        settle_key_wrapping(&mut trial, &keys);
        if planned.key_is_inferred && self.environment.check_format(&trial, part, &keys).is_err() {
            return self.sink_format(part, Some(FormatName::Json), parent, properties);
        }
        Ok(format)
    }
}

/// A source of the query's rows, in JSON, on a topic of the same name.
fn result_source(name: &str, planned: &PlannedQuery) -> Source {
    Source {
        name: name.to_owned(),
        kind: planned.kind,
        columns: planned.columns.clone(),
        topic: name.to_owned(),
        partitions: None,
        replicas: None,
        retention_ms: None,
        ttl_ms: None,
        key_format: Format::new(FormatName::Json),
        value_format: Format::new(FormatName::Json),
        window: planned.window,
        timestamp: None,
        read_only: false,
    }
}

fn partition_by_null(query: &ast::Query) -> Option<Span> {
    let QueryBody::Select(select) = &query.body else { return None };
    match select.partition_by.as_slice() {
        [ast::Expr { kind: ExprKind::Literal(ast::Literal::Null), span }] => Some(*span),
        _ => None,
    }
}
