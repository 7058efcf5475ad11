//! The state that statements build up, and the one way to change it.
//!
//! A script, a server and a test runner all drive a [`Session`]. A refused statement leaves it as
//! it was, and a clone is a sandbox.

use std::collections::BTreeMap;
use std::sync::Arc;

use millrace_plans::{InsertedRow, Plan, Query, Select, processing_log};

use crate::ast::{self, Text};
use crate::statement::Execution;
use crate::syntax::{self, StatementText, Variables};
use crate::{Catalog, Diagnostic, Environment, Settings, Span, TopicInfo};

/// A catalog, its plans, and the properties and variables in force.
#[derive(Clone, Debug)]
pub struct Session {
    pub(crate) catalog: Catalog,
    pub(crate) settings: Settings,
    pub(crate) variables: Variables,
    pub(crate) plans: Vec<Arc<Plan>>,
    /// The text of each source that was declared and not selected, for ALTER to add to.
    pub(crate) declarations: BTreeMap<String, Arc<ast::CreateSource>>,
    /// The topics of the sources so far. A topic outlives its source unless DROP deletes it.
    pub(crate) topics: BTreeMap<String, TopicInfo>,
    pub(crate) selects: u64,
}

/// What a statement did.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It added this plan, or replaced the plan of the same name.
    Planned(Arc<Plan>),
    /// It removed the plan of this stream or table.
    Dropped(String),
    /// The caller is to write these rows.
    Rows(Vec<InsertedRow>),
    /// The caller is to run this query.
    Select(Box<Select>),
    /// The caller is to read this file, and execute its statements.
    RunScript(Text),
    /// The caller is to answer this, if it is a server.
    Command(ast::Command),
    /// The caller is to check this, if it is a test.
    Assert(Box<ast::Assert>),
    /// It changed a type, a function, a property, a variable, or nothing.
    Done,
}

impl Default for Session {
    fn default() -> Self {
        let (mut catalog, log) = (Catalog::default(), processing_log());
        let topics = BTreeMap::from([(log.topic.clone(), TopicInfo::default())]);
        catalog.sources.insert(log.name.clone(), Arc::new(log));
        Self {
            catalog,
            settings: Settings::default(),
            variables: Variables::default(),
            plans: Vec::new(),
            declarations: BTreeMap::new(),
            topics,
            selects: 0,
        }
    }
}

impl Session {
    /// Compiles one statement and applies it, or else refuses it and gives `None`. Either way,
    /// what there is to tell the user is added to `diagnostics`.
    pub fn execute(
        &mut self,
        text: &StatementText,
        environment: &dyn Environment,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<Outcome> {
        on_deep_stack(|| {
            let statement = self.parse(text, diagnostics)?;
            self.run(statement, environment, diagnostics)
        })
    }

    /// The first half of [`Self::execute`], for a caller that must see the statement.
    pub fn parse(
        &self,
        text: &StatementText,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<ast::Statement> {
        let result = on_deep_stack(|| syntax::parse(text, &self.variables, diagnostics));
        result.map_err(|error| diagnostics.push(error)).ok()
    }

    /// The second half of [`Self::execute`].
    pub fn run(
        &mut self,
        statement: ast::Statement,
        environment: &dyn Environment,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<Outcome> {
        let result = on_deep_stack(|| {
            Execution { session: self, environment, remarks: diagnostics }.run(statement)
        });
        result.map_err(|errors| diagnostics.extend(errors)).ok()
    }

    /// Sets a property from outside any statement. Gives an error if that is refused, and a note
    /// if it has no effect.
    pub fn set(&mut self, property: &str, value: &str) -> Option<Diagnostic> {
        let text = |text: &str| Text { text: text.to_owned(), span: Span::default() };
        let remark = self.settings.set(&text(property), &text(value)).unwrap_or_else(Some);
        remark.map(|remark| Diagnostic { span: None, ..remark })
    }

    /// Defines a variable from outside any statement.
    pub fn define(&mut self, name: &str, value: &str) {
        self.variables.define(name, value);
    }

    /// The names that are defined.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The properties in force.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The variables and their values, by name.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter()
    }

    /// The plans of what exists, oldest first.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.plans.iter().map(Arc::as_ref)
    }

    /// The persistent queries, oldest first.
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.plans().filter_map(|plan| plan.query.as_ref())
    }

    /// The place in [`Self::plans`] of the plan that creates `source`.
    pub(crate) fn creator_of(&self, source: &str) -> Option<usize> {
        self.plans().position(|plan| plan.create.as_ref().is_some_and(|made| made.name == source))
    }
}

/// Every pass recurses over trees whose height the parser bounds. This gives `work` a stack that
/// holds the tallest in an unoptimised build, which costs only address space until it is used.
pub(crate) fn on_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(96 << 20, 128 << 20, work)
}
