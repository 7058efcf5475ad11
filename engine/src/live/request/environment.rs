//! Answers the compiler's questions from the embedded log and registry. It reads no files, since
//! the SQL may come from the network.

use millrace_compiler::{Environment, RecordPart, SqlFile, TopicInfo, TopicSchema};
use millrace_plans::{Column, Format};

use crate::FileEnvironment;
use crate::live::shared::Shared;

pub(in crate::live) struct LiveEnvironment<'a> {
    shared: &'a Shared,
    schemas: FileEnvironment,
    /// The topics that earlier statements of the request are to delete.
    pub deleted: Vec<String>,
}

impl<'a> LiveEnvironment<'a> {
    pub(in crate::live) fn new(shared: &'a Shared) -> Self {
        Self { shared, schemas: FileEnvironment::new(&shared.topics), deleted: Vec::new() }
    }
}

impl Environment for LiveEnvironment<'_> {
    fn topic(&self, name: &str) -> Option<TopicInfo> {
        let topic = self.shared.log.topic(name).ok()?;
        let (partitions, replicas) = (Some(topic.spec.partitions), Some(topic.spec.replicas));
        (!self.deleted.contains(&topic.spec.name)).then_some(TopicInfo { partitions, replicas })
    }

    /// Nothing else can create a topic here, so without a topics file CREATE makes a missing one.
    fn knows_all_topics(&self) -> bool {
        self.shared.config.topics.is_complete()
    }

    fn latest_schema(&self, topic: &str, part: RecordPart) -> Option<TopicSchema> {
        self.schemas.latest_schema(topic, part)
    }

    fn schema_by_id(&self, id: i32) -> Option<TopicSchema> {
        self.schemas.schema_by_id(id)
    }

    fn infer_columns(&self, format: &Format, part: RecordPart) -> Result<Vec<Column>, String> {
        self.schemas.infer_columns(format, part)
    }

    fn check_format(
        &self,
        format: &Format,
        part: RecordPart,
        columns: &[Column],
    ) -> Result<(), String> {
        self.schemas.check_format(format, part, columns)
    }

    fn read_script(&self, _: &str, _: &str) -> Result<SqlFile, String> {
        Err("a server reads no files".to_owned())
    }
}
