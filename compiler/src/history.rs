//! A catalog as the changes that build it, so that a server can store it and bring it back without
//! compiling any query again.

use std::collections::HashMap;
use std::sync::Arc;

use millrace_plans::{Column, Plan, SqlType};
use serde::{Deserialize, Serialize};

use crate::ast::StatementKind;
use crate::session::on_deep_stack;
use crate::syntax::{self, Variables};
use crate::{Session, SqlFunction};

/// One difference between two catalogs. A server stores these, so they are a promise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Change {
    /// Adds a plan, in place of any for the same source or INSERT query. If its source's key is
    /// inferred, NULL is a key like any other.
    Plan { plan: Box<Plan>, key_is_inferred: bool },
    /// Removes a stream or table, and the query that came with it.
    DropSource(String),
    /// Removes a query. A stream or table that came with it stays.
    DropQuery(String),
    /// Defines a type, or removes it.
    Type { name: String, definition: Option<SqlType> },
    /// Defines a function by its parameters, its result and the text of its body, or removes it.
    Function { name: String, definition: Option<(Vec<Column>, SqlType, String)> },
}

impl Session {
    /// What [`Self::apply`] must do to `earlier` to give it this catalog. Removals come first.
    pub fn changes_since(&self, earlier: &Self) -> Vec<Change> {
        let [old, new] = [earlier, self].map(|session| {
            session.plans.iter().map(|plan| (identity(plan), plan)).collect::<HashMap<_, _>>()
        });
        let mut changes = Vec::new();
        for plan in earlier.plans().filter(|plan| !new.contains_key(&identity(plan))) {
            changes.push(match identity(plan) {
                (true, source) => Change::DropSource(source.to_owned()),
                (false, query) => Change::DropQuery(query.to_owned()),
            });
        }
        for plan in self.plans.iter().filter(|plan| {
            old.get(&identity(plan)).is_none_or(|old| !Arc::ptr_eq(old, plan) && old != plan)
        }) {
            let (is_source, name) = identity(plan);
            let key_is_inferred = is_source && self.catalog.has_inferred_key(name);
            changes.push(Change::Plan { plan: Box::new(Plan::clone(plan)), key_is_inferred });
        }

        let (old, new) = (&earlier.catalog, &self.catalog);
        let gone = old.types.keys().filter(|name| !new.types.contains_key(*name));
        for name in gone.chain(new.types.keys()) {
            if old.types.get(name) != new.types.get(name) {
                let definition = new.types.get(name).cloned();
                changes.push(Change::Type { name: name.clone(), definition });
            }
        }
        let gone = old.functions.keys().filter(|name| !new.functions.contains_key(*name));
        for name in gone.chain(new.functions.keys()) {
            let (had, has) = (old.functions.get(name), new.functions.get(name));
            if had.map(Arc::as_ptr) != has.map(Arc::as_ptr) {
                let definition =
                    has.map(|f| (f.params.clone(), f.returns.clone(), f.body.to_string()));
                changes.push(Change::Function { name: name.clone(), definition });
            }
        }
        changes
    }

    /// Makes a change that was checked when it was first made.
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Plan { plan, key_is_inferred } => self.put(Arc::from(plan), key_is_inferred),
            Change::DropSource(name) => {
                self.plans.retain(|plan| identity(plan) != (true, &name));
                self.forget(&name);
            }
            Change::DropQuery(id) => self.plans.retain_mut(|plan| {
                if plan.query.as_ref().is_some_and(|query| query.id == id) {
                    Arc::make_mut(plan).query = None;
                }
                plan.create.is_some() || plan.query.is_some()
            }),
            Change::Type { name, definition: Some(ty) } => _ = self.catalog.types.insert(name, ty),
            Change::Type { name, definition: None } => _ = self.catalog.types.remove(&name),
            Change::Function { name, definition } => {
                self.catalog.functions.remove(&name);
                if let Some((params, returns, body)) = definition
                    && let Some(body) = on_deep_stack(|| syntax::parse_expr(&body))
                {
                    let function = SqlFunction { name: name.clone(), params, returns, body };
                    self.catalog.functions.insert(name, Arc::new(function));
                }
            }
        }
    }

    fn put(&mut self, plan: Arc<Plan>, key_is_inferred: bool) {
        if let Some(source) = &plan.create {
            let name = &source.name;
            self.forget(name);
            self.catalog.sources.insert(name.clone(), Arc::new(source.clone()));
            self.catalog.inferred_keys.extend(key_is_inferred.then(|| name.clone()));
            // ALTER needs the declaration only to print it again, with more columns.
            let texts = syntax::split(0, &plan.statement.join("\n"));
            let parse = |text| syntax::parse(text, &Variables::default(), &mut Vec::new()).ok();
            if let Some(StatementKind::CreateSource(declaration)) =
                on_deep_stack(|| texts.first().and_then(parse)).map(|statement| statement.kind)
            {
                self.declarations.insert(name.clone(), Arc::new(declaration));
            }
        }
        match self.plans.iter_mut().find(|old| identity(old) == identity(&plan)) {
            Some(old) => *old = plan,
            None => self.plans.push(plan),
        }
    }

    pub(crate) fn forget(&mut self, source: &str) {
        self.catalog.sources.remove(source);
        self.catalog.inferred_keys.remove(source);
        self.declarations.remove(source);
    }
}

/// Whether `plan` creates a source, and the name of that or else of its query.
fn identity(plan: &Plan) -> (bool, &str) {
    (plan.create.is_some(), plan.name())
}
