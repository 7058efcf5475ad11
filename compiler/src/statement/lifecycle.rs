//! How streams and tables come, change and go. A source may only gain columns while it exists, so
//! the plans that read it stay valid.

use std::sync::Arc;

use millrace_plans::upgrade::SchemaDiff;
use millrace_plans::*;

use super::insert_into::fit_to_sink;
use super::{Executed, Execution, columns_in, noun};
use crate::ast::{ColumnDefinition, CreateHead, Name, TypedName};
use crate::syntax::{keyword, print_create_source};
use crate::{Diagnostic, Outcome, RecordPart, Span, TopicInfo};

impl Execution<'_> {
    /// False if the statement is to do nothing, because of IF NOT EXISTS.
    pub(super) fn may_create(&mut self, head: &CreateHead) -> Result<bool, Diagnostic> {
        let (name, span) = (&head.name.text, head.name.span);
        check_not_built_in(&head.name, "created")?;
        if head.or_replace {
            self.require_enabled("ksql.create.or.replace.enabled", "CREATE OR REPLACE", span)?;
        }
        let Some(existing) = self.created_source(name) else { return Ok(true) };
        if head.or_replace && !head.if_not_exists {
            return check_writable(existing, "replaced", span).map(|()| true);
        }
        let what = noun(existing.kind);
        self.name_is_taken(what, &head.name, head.if_not_exists).map(|()| false).map_err(|error| {
            error.with_help("CREATE OR REPLACE changes it, and IF NOT EXISTS leaves it as it is")
        })
    }

    /// Adds a plan that creates a source, in place of any that created it before.
    pub(super) fn install(&mut self, plan: Plan, span: Span) -> Executed {
        let plan = Arc::new(plan);
        let source = plan.create.as_ref().expect("the plan creates a source");
        if let Some(old) = self.session.catalog.source(&source.name).cloned() {
            // Nothing binds a script to the processing log's columns until it reads them.
            if self.created_source(&old.name).is_some() || self.user_of(&old.name).is_some() {
                check_replacement(&old, source, span)?;
            }
            self.widen_inserts(&old, source);
        }
        match self.session.creator_of(&source.name) {
            Some(index) => self.session.plans[index] = plan.clone(),
            None => self.session.plans.push(plan.clone()),
        }
        let topic = TopicInfo { partitions: source.partitions, replicas: source.replicas };
        self.session.topics.insert(source.topic.clone(), topic);
        self.session.forget(&source.name);
        self.session.catalog.sources.insert(source.name.clone(), Arc::new(source.clone()));
        Ok(Outcome::Planned(plan))
    }

    pub(super) fn alter_source(
        &mut self,
        kind: SourceKind,
        name: &Name,
        added: Vec<TypedName>,
    ) -> Executed {
        let mut source = self.source_of_kind(kind, name, "ALTER")?.clone();
        check_writable(&source, "altered", name.span)?;
        let refuse = |why: &str| {
            let message = format!("`{}` cannot be altered: {why}", name.text);
            Diagnostic::error("incompatible-change", name.span, message)
        };
        let Some(declaration) = self.session.declarations.get(&name.text) else {
            let help = "CREATE OR REPLACE changes the query";
            return Err(refuse("its columns come from a query").with_help(help).into());
        };
        let format = &source.value_format;
        if format.unwrapped || format.schema.as_ref().is_some_and(|schema| schema.id.is_some()) {
            return Err(
                refuse("WRAP_SINGLE_VALUE or VALUE_SCHEMA_ID fixes its value's shape").into()
            );
        }
        let define = |TypedName { name, ty }| {
            let span = name.span.to(ty.span);
            ColumnDefinition { name, ty, role: ColumnRole::Value, primary: false, span }
        };
        let added: Vec<_> = added.into_iter().map(define).collect();
        source.columns = self.declared_columns(&added, kind, &source.columns)?;
        // An inferred schema has no fields for the new columns.
        source.value_format.schema = None;
        let values = columns_in(RecordPart::Value, &source.columns);
        self.check_format(&source.value_format, RecordPart::Value, &values, name.span)?;

        let mut declaration = crate::ast::CreateSource::clone(declaration);
        declaration.columns.extend(added);
        let plan = Plan {
            statement: print_create_source(&declaration),
            create: Some(source),
            query: None,
        };
        let outcome = self.install(plan, name.span)?;
        self.session.declarations.insert(name.text.clone(), Arc::new(declaration));
        Ok(outcome)
    }

    pub(super) fn drop_source(
        &mut self,
        kind: SourceKind,
        name: &Name,
        if_exists: bool,
        delete_topic: bool,
    ) -> Executed {
        check_not_built_in(name, "dropped")?;
        if if_exists && self.session.catalog.source(&name.text).is_none() {
            return Ok(Outcome::Done);
        }
        let source = self.source_of_kind(kind, name, "DROP")?;
        let in_use = |why: String| {
            let message = format!("`{}` cannot be dropped: {why}", name.text);
            Diagnostic::error("source-in-use", name.span, message)
        };
        if let Some(user) = self.user_of(&name.text) {
            let verb = if user.sink.as_ref() == Some(&name.text) { "writes to" } else { "reads" };
            return Err(in_use(format!("the query {} {verb} it", user.id)).into());
        }
        if delete_topic {
            check_writable(source, "dropped with its topic", name.span)?;
            let shares_topic =
                |other: &&Source| other.topic == source.topic && other.name != source.name;
            if let Some(other) = self.session.catalog.sources().find(shares_topic) {
                return Err(in_use(format!("`{}` needs the topic too", other.name)).into());
            }
            let topic = source.topic.clone();
            self.session.topics.remove(&topic);
        }
        if let Some(index) = self.session.creator_of(&name.text) {
            self.session.plans.remove(index);
        }
        self.session.forget(&name.text);
        Ok(Outcome::Dropped(name.text.clone()))
    }

    /// The source called `name`, unless that is the built-in processing log.
    fn created_source(&self, name: &str) -> Option<&Source> {
        self.session.plans[self.session.creator_of(name)?].create.as_ref()
    }

    /// A query that reads or writes `source`, other than the one that came with it.
    fn user_of(&self, source: &str) -> Option<&Query> {
        let others = self
            .session
            .plans()
            .filter(|plan| plan.create.as_ref().is_none_or(|s| s.name != source));
        others.filter_map(|plan| plan.query.as_ref()).find(|query| {
            query.sink.as_deref() == Some(source) || query.scans().any(|scan| scan.source == source)
        })
    }

    fn source_of_kind(
        &self,
        kind: SourceKind,
        name: &Name,
        verb: &str,
    ) -> Result<&Source, Diagnostic> {
        let source = self.session.catalog.resolve_source(name)?;
        if source.kind == kind {
            return Ok(source);
        }
        let message = format!("`{}` is a {}, not a {}", name.text, noun(source.kind), noun(kind));
        Err(Diagnostic::error("wrong-kind", name.span, message)
            .with_help(format!("write {verb} {}", keyword(source.kind))))
    }

    /// Has the INSERT queries of a source write NULL to the columns that it gains.
    fn widen_inserts(&mut self, old: &Source, new: &Source) {
        let old_columns = old.record_columns();
        let padding = |column: &Column| {
            (!old_columns.contains(column)).then(|| Expr::null(column.ty.clone()))
        };
        let inserts = |query: &Query| {
            query.kind == QueryKind::Insert && query.sink.as_ref() == Some(&new.name)
        };
        for plan in &mut self.session.plans {
            if old.columns != new.columns
                && plan.query.as_ref().is_some_and(inserts)
                && let Some(query) = &mut Arc::make_mut(plan).query
            {
                fit_to_sink(&mut query.steps, new, padding);
            }
        }
    }
}

/// Refuses to have a stream or table of the dynamic catalog be `changed` in some way.
fn check_not_built_in(name: &Name, changed: &str) -> Result<(), Diagnostic> {
    let Some(source) = Tcq::named(&name.text).map(Tcq::source) else { return Ok(()) };
    let message =
        format!("{} `{}` is built in, so it cannot be {changed}", noun(source.kind), source.name);
    Err(Diagnostic::error("read-only-source", name.span, message))
}

/// Refuses to have a source from CREATE SOURCE be `changed` in some way.
pub(super) fn check_writable(source: &Source, changed: &str, span: Span) -> Result<(), Diagnostic> {
    if !source.read_only {
        return Ok(());
    }
    let message =
        format!("{} `{}` is read-only, so it cannot be {changed}", noun(source.kind), source.name);
    Err(Diagnostic::error("read-only-source", span, message))
}

/// The records that were written for `old` must mean the same under `new`.
fn check_replacement(old: &Source, new: &Source, span: Span) -> Result<(), Diagnostic> {
    let breaks = SchemaDiff::new(old, new, true, Vec::new()).breaks;
    let Some(problem) = breaks.first() else { return Ok(()) };
    let message = format!("`{}` cannot be replaced: {problem}", old.name);
    Err(Diagnostic::error("incompatible-change", span, message)
        .with_help("a replacement may add value columns at the end; for more, DROP it first"))
}
