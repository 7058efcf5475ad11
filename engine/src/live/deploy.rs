//! Makes a data directory match the topics file and the plan directory that it is opened with.
//!
//! The difference becomes one command, so queries whose plans have not changed are not touched.

use millrace_compiler::{Change, Session};
use millrace_plans::Application;

use super::journal::{Action, Control, Entry};
use super::log::TopicSpec;
use super::shared::STACK_BYTES;
use super::{CommandStatus, Engine, Error, records, validator};

impl Engine {
    pub(super) fn deploy(&self) -> Result<(), Error> {
        let config = &self.shared.config;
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
        let changes = after.changes_since(&before);
        if changes.is_empty() {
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
        Ok(entries)
    }
}
