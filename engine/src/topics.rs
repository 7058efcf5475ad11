//! Answers the compiler's questions from the topics file, the codecs and the file system.

use std::path::Path;

use millrace_compiler::{Environment, RecordPart, SqlFile, TopicInfo, TopicSchema};
use millrace_connectors::{StoredSchema, Topics, check_format, infer_columns, subject};
use millrace_plans::{Column, Format, RegisteredSchema};

use crate::sql_file::read_sql_file;

/// The world as files describe it, for compiling with no broker and no registry.
pub struct FileEnvironment {
    topics: Topics,
}

impl FileEnvironment {
    /// An environment in which these topics and schemas exist.
    pub fn new(topics: &Topics) -> Self {
        Self { topics: topics.clone() }
    }
}

impl Environment for FileEnvironment {
    fn topic(&self, name: &str) -> Option<TopicInfo> {
        let topic = self.topics.topic(name)?;
        Some(TopicInfo { partitions: Some(topic.partitions), replicas: Some(topic.replicas) })
    }

    fn knows_all_topics(&self) -> bool {
        self.topics.is_complete()
    }

    /// The id is left out: it differs between registries, and in a plan it means that the SQL
    /// chose the schema to write with.
    fn latest_schema(&self, topic: &str, part: RecordPart) -> Option<TopicSchema> {
        let latest = self.topics.schemas().latest(&subject(topic, part == RecordPart::Key));
        let StoredSchema { format, schema } = latest.ok()??;
        Some(TopicSchema { format, schema: RegisteredSchema { id: None, ..schema } })
    }

    fn schema_by_id(&self, id: i32) -> Option<TopicSchema> {
        let StoredSchema { format, schema } = self.topics.schemas().by_id(id).ok()??;
        Some(TopicSchema { format, schema })
    }

    fn infer_columns(&self, format: &Format, _: RecordPart) -> Result<Vec<Column>, String> {
        infer_columns(format)
    }

    fn check_format(
        &self,
        format: &Format,
        _: RecordPart,
        columns: &[Column],
    ) -> Result<(), String> {
        check_format(format, columns)
    }

    /// A relative path starts at the folder of the file that names it.
    fn read_script(&self, path: &str, from: &str) -> Result<SqlFile, String> {
        read_sql_file(&Path::new(from).parent().unwrap_or(Path::new("")).join(path))
    }
}
