//! Makes a data directory match the topics file and the plan directory that it is opened with.
//!
//! The difference becomes one command, so queries whose plans have not changed are not touched.

use millrace_compiler::{Change, Session};
use millrace_plans::upgrade::{Comparison, Consent, Verdict};
use millrace_plans::{Application, Query, quote_name};

use super::journal::{Action, Control, Entry};
use super::log::TopicSpec;
use super::shared::STACK_BYTES;
use super::{CommandStatus, Engine, Error, records, validator};

impl Engine {
    pub(super) fn deploy(&self) -> Result<(), Error> {
        let config = &self.shared.config;
        if config.plans.is_none() && config.consent != Consent::default() {
            return Err(Error::bad_request("--allow-breaking and --rebuild need --plans"));
        }
        let missing =
            config.topics.iter().filter(|topic| self.shared.log.topic(&topic.name).is_err());
        let specs: Vec<_> = missing
            .map(|topic| TopicSpec {
                name: topic.name.clone(),
                partitions: topic.partitions,
                replicas: topic.replicas,
            })
            .collect();
        let mut entries = Vec::new();
        if !specs.is_empty() {
            entries.push(Entry::Control(Control::CreateTopics(specs)));
        }
        if let Some(application) = &config.plans {
            entries.extend(stacker::grow(STACK_BYTES, || self.deployment(application))?);
        }
        self.shared.execute(entries)
    }

    fn deployment(&self, application: &Application) -> Result<Vec<Entry>, Error> {
        application.validate().map_err(Error::bad_statement)?;
        let (before, mut after) = (self.session(), Session::default());
        for plan in &application.plans {
            after.apply(Change::Plan { plan: Box::new(plan.clone()), key_is_inferred: false });
        }
        let deployed = Application { plans: before.plans().cloned().collect(), rows: Vec::new() };
        let comparison = Comparison::new(&deployed, application).map_err(Error::bad_statement)?;
        let rebuilt = comparison.permit(application, &self.shared.config.consent);
        let mut rebuilt = rebuilt.map_err(Error::bad_statement)?;
        // A new query reads from the start in any case.
        rebuilt.retain(|id| deployed.queries().any(|query| query.id == *id));
        for query in application.queries().filter(|query| rebuilt.contains(&query.id)) {
            self.check_history(application, query)?;
        }
        let mut changes = after.changes_since(&before);
        for (query, upgrade) in comparison.upgrades() {
            // Its plan may be the same, and one of its sources not.
            let plan =
                after.plans().find(|it| it.query.as_ref().is_some_and(|it| it.id == query.id));
            let change =
                plan.map(|it| Change::Plan { plan: it.clone().into(), key_is_inferred: false });
            changes.extend(change.filter(|change| !changes.contains(change)));
            // Replacing a query rebuilds it if it has to.
            rebuilt.retain(|id| *id != query.id || upgrade.verdict != Verdict::Rebuilt);
        }
        if changes.is_empty() && rebuilt.is_empty() {
            return Ok(Vec::new());
        }
        validator::check(&self.shared, &before, &after, &changes)?;
        let status = CommandStatus {
            id: "cluster/plans/deploy".to_owned(),
            sequence: self.shared.progress().next_command(),
            message: format!("Deployed {} changes", changes.len()),
            query_id: None,
        };
        let action = Action::Define { changes, delete_topic: None, from_start: true };
        // A source's rows are inserted once, when it is first deployed.
        let mut rows = application.rows.clone();
        rows.retain(|row| before.catalog().source(&row.source).is_none());
        let mut entries = vec![Entry::Control(Control::Command { status, action })];
        entries.extend(records::inserted(&self.shared, &after, &rows)?);
        entries.extend(rebuilt.into_iter().map(|query| Entry::Control(Control::Rebuild { query })));
        Ok(entries)
    }

    /// Refuses to rebuild a query unless the log has all that its sources ever had.
    fn check_history(&self, application: &Application, query: &Query) -> Result<(), Error> {
        let refuse = |why| Err(Error::bad_statement(format!("cannot rebuild {}: {why}", query.id)));
        if self.shared.remote.is_some() {
            return Err(Error::unsupported(format!(
                "rebuilding {} is not supported by a server on Kafka, but is by `millrace run`",
                query.id
            )));
        }
        for scan in query.scans() {
            let name = quote_name(&scan.source);
            let Some(source) = application.source(&scan.source) else {
                return refuse(format!("the past of {name} is not kept"));
            };
            if self.shared.log.topic(&source.topic).is_ok_and(|it| it.segments.range().start > 0) {
                return refuse(format!("the first records of {name} are past their retention"));
            }
        }
        Ok(())
    }
}
