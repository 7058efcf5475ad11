//! Key lookups without the compiler, which costs far more than the lookup does.
//!
//! Applications send one query over and over, with another key each time. When its text ends in
//! `WHERE column = literal` and its plan is seen to be just that, the plan is kept for the text
//! before the literal. The plans belong to one catalog, so a command forgets them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use millrace_columns::Value;
use millrace_plans::{Expr, Op, Operator, SqlType};

use super::pipeline::Pipeline;
use super::pull::{token, wait_until_current};
use super::ranges::{KeyRange, conditions, sort_key};
use super::view::View;
use super::{Selection, new_id};
use crate::live::rows::Queue;
use crate::live::shared::{Catalog, Shared};
use crate::live::{End, Error, Header, QueryType, Request, ResultColumn, Rows};
use crate::signal::lock;

const MAX_LOOKUPS: usize = 1_024;
const MAX_TEXT: usize = 4_096;

/// By the text before the literal.
#[derive(Default)]
pub(in crate::live) struct Lookups(Mutex<HashMap<String, Arc<Lookup>>>);

pub(super) struct Lookup {
    properties: Vec<(String, String)>,
    view: Arc<View>,
    topic: String,
    key_type: SqlType,
    projection: Pipeline,
    columns: Vec<ResultColumn>,
    shown: Vec<usize>,
    wants_token: bool,
}

impl Lookups {
    /// The plan for `request` and the key that it asks for, if one is kept.
    pub(super) fn find(&self, request: &Request) -> Option<(Arc<Lookup>, Value)> {
        let (text, literal) = split(&request.sql)?;
        let lookup = lock(&self.0).get(text).cloned()?;
        let key = parse(literal, &lookup.key_type)?;
        (lookup.properties == request.properties).then_some((lookup, key))
    }
}

impl Lookup {
    /// Keeps the plan of `selection`, if any other key would give the same plan.
    pub(super) fn remember(
        catalog: &Catalog,
        selection: &Selection,
        view: &Arc<View>,
        pipeline: Pipeline,
        wants_token: bool,
    ) {
        let Some((text, key_type)) = Self::template(selection) else { return };
        let (columns, shown) = selection.shown();
        let lookup = Self {
            properties: selection.request.properties.clone(),
            view: view.clone(),
            topic: selection.sources[0].reader.source.topic.clone(),
            key_type,
            projection: pipeline.without_filters(),
            columns,
            shown,
            wants_token,
        };
        let mut lookups = lock(&catalog.lookups.0);
        if lookups.len() >= MAX_LOOKUPS {
            lookups.clear();
        }
        lookups.insert(text.to_owned(), Arc::new(lookup));
    }

    fn template<'a>(selection: &Selection<'a>) -> Option<(&'a str, SqlType)> {
        let (text, literal) = split(&selection.request.sql)?;
        let upper = text.to_uppercase();
        // Comments, variables and subqueries could make the text's end something other than the
        // plan's one condition.
        let is_plain = !["--", "/*", "$"].iter().any(|mark| text.contains(mark))
            && upper.matches("SELECT").count() == 1
            && upper.matches("WHERE").count() == 1
            && upper.split_whitespace().nth_back(1) == Some("WHERE");
        let query = &selection.select.query;
        let filters = query.steps.iter().filter(|step| matches!(step.op, Op::Filter(_))).count();
        let only_copies = query.steps.iter().all(|step| match &step.op {
            Op::Project(project) => {
                project.columns.iter().all(|c| matches!(c.expr, Expr::Column(_)))
            }
            _ => true,
        });
        let key = selection.sources[0].reader.source.columns.iter().find(|c| c.is_key())?;
        let [condition] = conditions(query)[..] else { return None };
        let (Operator::Equal, [Expr::Column(name), Expr::Literal(planned)]) =
            condition.as_operator()?
        else {
            return None;
        };
        let is_lookup =
            *name == key.name && Value::from_literal(planned).ok()? == parse(literal, &key.ty)?;
        (is_plain && filters == 1 && only_copies && is_lookup).then(|| (text, key.ty.clone()))
    }

    pub(super) fn is_ready(&self, shared: &Shared) -> bool {
        let is_lagging = shared.progress().lagging.contains(&self.topic);
        let is_settled = || !shared.mirrors.state().unsettled.contains(&self.topic);
        !is_lagging && (shared.remote.is_none() || is_settled()) && self.view.is_current()
    }

    pub(super) fn run(
        &self,
        shared: &Shared,
        request: &Request,
        key: &Value,
    ) -> Result<Rows, Error> {
        wait_until_current(shared, request, &[&self.topic])?;
        let queue = Queue::new(false, None, usize::MAX);
        let range = KeyRange::prefix(sort_key(key, &self.key_type));
        let epoch = self.view.read(shared, &[range], &mut |rows| {
            queue.fill(self.projection.run(rows).0.select(&self.shown));
            true
        })?;
        queue.end(End::Completed);
        let header = Header {
            query_id: new_id(shared, "query"),
            query_type: QueryType::TablePull,
            columns: self.columns.clone(),
            consistency_token: token(self.wants_token, epoch),
        };
        Ok(Rows::new(header, queue))
    }
}

/// The text before the last `=`, and the text after it.
fn split(sql: &str) -> Option<(&str, &str)> {
    let sql = sql.trim_end();
    let (text, literal) = sql.strip_suffix(';').unwrap_or(sql).rsplit_once('=')?;
    (text.len() <= MAX_TEXT).then(|| (text, literal.trim_ascii()))
}

/// The value of a literal, if it is too simple for the compiler to read any other way.
fn parse(literal: &str, ty: &SqlType) -> Option<Value> {
    let is_digits = literal.bytes().all(|byte| byte.is_ascii_digit());
    match ty {
        SqlType::Integer if is_digits => literal.parse().ok().map(Value::Integer),
        SqlType::Bigint if is_digits => literal.parse().ok().map(Value::Bigint),
        SqlType::String => {
            let text = literal.strip_prefix('\'')?.strip_suffix('\'')?;
            (!text.contains(['\'', '\\', '$'])).then(|| Value::String(text.to_owned()))
        }
        _ => None,
    }
}
