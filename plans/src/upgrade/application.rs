//! Compares two applications, and says whether the user has agreed to what the change costs.

use serde::Serialize;

use super::{Edit, SchemaDiff, Upgrade, Verdict, Version, statement};
use crate::explain::name;
use crate::*;

/// All that differs between two applications.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    /// The queries that differ, in the order of the new plans, and then those that are removed.
    pub queries: Vec<QueryDiff>,
    /// The streams and tables that differ.
    pub schemas: Vec<SchemaDiff>,
    /// The ids of the queries that are the same.
    pub unchanged: Vec<String>,
    /// What else a deployment should know.
    pub notes: Vec<String>,
}

/// A query that differs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QueryDiff {
    /// Its id.
    pub id: String,
    /// The stream or table that it writes.
    pub sink: String,
    /// What differs in its SQL.
    pub edits: Vec<Edit>,
    /// What becomes of it.
    #[serde(flatten)]
    pub change: QueryChange,
}

/// What becomes of a query.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum QueryChange {
    /// It starts with no state.
    Added,
    /// Its state is lost, and its sink gets no more from it.
    Removed,
    /// It goes on.
    Changed(Upgrade),
}

/// What the user allows a deployment to do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consent {
    /// Sinks may break their readers, and queries may be removed.
    pub allow_breaking: bool,
    /// The queries to rebuild, each by its id or by the name of its sink, in any case.
    pub rebuild: Vec<String>,
}

impl Comparison {
    /// Compares the queries that write a sink, and the streams and tables.
    pub fn new(old: &Application, new: &Application) -> Result<Self, StepError> {
        let mut comparison = Self::default();
        let log = processing_log();
        let version = |application: &Application, query: &Query| {
            let built_in = |name: &str| (name == log.name).then_some(&log);
            Version::new(query, |name| application.source(name).or_else(|| built_in(name)))
        };
        let diff = |query: &Query, edits, change| QueryDiff {
            id: query.id.clone(),
            sink: query.sink.clone().unwrap_or_default(),
            edits,
            change,
        };
        for (plan, query) in writers(new) {
            let earlier = writers(old).find(|(_, earlier)| earlier.id == query.id);
            let change = match earlier {
                None => QueryChange::Added,
                Some((_, earlier)) => {
                    let (had, has) = (version(old, earlier), version(new, query));
                    if had == has {
                        comparison.unchanged.push(query.id.clone());
                        continue;
                    }
                    QueryChange::Changed(Upgrade::new(&had, &has)?)
                }
            };
            let edits = statement::edits(earlier.map(|(plan, _)| plan), Some(plan));
            comparison.queries.push(diff(query, edits, change));
        }
        for (plan, query) in writers(old) {
            if !writers(new).any(|(_, later)| later.id == query.id) {
                let edits = statement::edits(Some(plan), None);
                comparison.queries.push(diff(query, edits, QueryChange::Removed));
            }
        }
        for source in new.sources() {
            let Some(earlier) = old.source(&source.name) else { continue };
            let is_sink = writers(old).any(|(_, query)| query.sink.as_ref() == Some(&source.name));
            let diff = SchemaDiff::new(earlier, source, is_sink, readers(new, &earlier.topic));
            if !diff.changes.is_empty() || !diff.breaks.is_empty() {
                comparison.schemas.push(diff);
            }
        }
        if old.rows != new.rows {
            comparison.notes.push(match new.rows.strip_prefix(&old.rows[..]) {
                Some(more) => format!("INSERT VALUES has more rows: {}", more.len()),
                None => "rows of INSERT VALUES are changed or removed, which `run` refuses and \
                         `serve` does not apply"
                    .to_owned(),
            });
        }
        Ok(comparison)
    }

    /// The queries that go on in a new version.
    pub fn upgrades(&self) -> impl Iterator<Item = (&QueryDiff, &Upgrade)> {
        self.queries.iter().filter_map(|query| match &query.change {
            QueryChange::Changed(upgrade) => Some((query, upgrade)),
            QueryChange::Added | QueryChange::Removed => None,
        })
    }

    /// The least that a deployment must be allowed.
    pub fn needs(&self) -> Consent {
        let rebuilt = self.upgrades().filter(|(_, upgrade)| upgrade.verdict == Verdict::Rebuilt);
        Consent {
            allow_breaking: self.breaks().next().is_some(),
            rebuild: rebuilt.map(|(query, _)| query.id.clone()).collect(),
        }
    }

    /// The ids of the queries of `new` to rebuild, or a line that says what `consent` lacks.
    pub fn permit(&self, new: &Application, consent: &Consent) -> Result<Vec<String>, String> {
        let mut rebuilt = Vec::new();
        for wanted in &consent.rebuild {
            let named = |is_name: &dyn Fn(&String) -> bool| {
                let queries = writers(new).map(|(_, query)| query);
                let named = queries.filter(|it| is_name(&it.id) || it.sink.iter().any(is_name));
                Some(Vec::from_iter(named.map(|it| it.id.clone()))).filter(|ids| !ids.is_empty())
            };
            let ids = named(&|name| name == wanted)
                .or_else(|| named(&|name| name.to_uppercase() == wanted.to_uppercase()));
            rebuilt.extend(ids.ok_or_else(|| {
                let ids = Vec::from_iter(writers(new).map(|(_, query)| query.id.as_str()));
                format!("there is no query {wanted} to rebuild; there are {}", ids.join(", "))
            })?);
        }
        rebuilt.sort();
        rebuilt.dedup();

        let mut lacks = Vec::new();
        let breaks: Vec<_> = self.breaks().collect();
        if !consent.allow_breaking && !breaks.is_empty() {
            lacks.push(format!("{}, which needs --allow-breaking", breaks.join(", and ")));
        }
        for (QueryDiff { id, .. }, upgrade) in self.upgrades() {
            if let Some(why) = upgrade.obstacle().filter(|_| !rebuilt.contains(id)) {
                lacks.push(format!(
                    "query {id} loses its state ({why}), which needs --rebuild {id}"
                ));
            }
        }
        match lacks.is_empty() {
            true => Ok(rebuilt),
            false => Err(format!("the new plans are not deployed: {}", lacks.join("; "))),
        }
    }

    fn breaks(&self) -> impl Iterator<Item = String> {
        let broken = self.schemas.iter().filter(|schema| !schema.breaks.is_empty());
        let broken = broken.map(|schema| {
            format!("{} breaks its readers ({})", name(&schema.name), schema.breaks.join(", "))
        });
        let removed = self.queries.iter().filter(|query| query.change == QueryChange::Removed);
        broken.chain(removed.map(|query| format!("query {} is removed with its state", query.id)))
    }
}

fn writers(application: &Application) -> impl Iterator<Item = (&Plan, &Query)> {
    let queries = application.plans.iter().filter_map(|plan| Some((plan, plan.query.as_ref()?)));
    queries.filter(|(_, query)| query.sink.is_some())
}

fn readers(application: &Application, topic: &str) -> Vec<String> {
    let is_on_topic =
        |scan: &Scan| application.source(&scan.source).is_some_and(|it| it.topic == topic);
    let readers = writers(application).filter(|(_, query)| query.scans().any(is_on_topic));
    readers.map(|(_, query)| query.id.clone()).collect()
}
