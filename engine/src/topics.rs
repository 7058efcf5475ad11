//! Answers the compiler's questions from the topics file, the codecs and the file system.

use std::path::Path;
use std::sync::OnceLock;

use millrace_compiler::{Environment, RecordPart, SqlFile, TopicInfo, TopicSchema};
use millrace_connectors::{
    SchemaStore, StoredSchema, Topics, check_format, infer_columns, subject,
};
use millrace_plans::{Column, Format, RegisteredSchema, Source, WindowKind};

use crate::sql_file::read_sql_file;

/// How many bytes at the end of a key of `source` are its window's. They do not choose its partition.
pub(crate) fn window_bytes(source: &Source) -> u8 {
    source.window.map_or(0, |window| match window.kind {
        WindowKind::Tumbling | WindowKind::Hopping => 8,
        WindowKind::Session => 16,
    })
}

/// The world as files and a store of schemas describe it, for compiling with no broker.
pub struct FileEnvironment {
    topics: Topics,
    failure: OnceLock<String>,
}

impl FileEnvironment {
    /// An environment in which these topics and schemas exist.
    pub fn new(topics: &Topics) -> Self {
        Self { topics: topics.clone(), failure: OnceLock::new() }
    }

    /// Why the store could not answer, if it could not. The compiler has then been told that a
    /// schema does not exist, and its results must be thrown away.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    fn find_schema(
        &self,
        find: impl FnOnce(&dyn SchemaStore) -> Result<Option<StoredSchema>, String>,
    ) -> Option<StoredSchema> {
        if self.failure().is_some() {
            return None;
        }
        find(&*self.topics.schemas()).map_err(|cause| self.failure.set(cause)).ok()?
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
        let subject = subject(topic, part == RecordPart::Key);
        let StoredSchema { format, schema } = self.find_schema(|store| store.latest(&subject))?;
        Some(TopicSchema { format, schema: RegisteredSchema { id: None, ..schema } })
    }

    fn schema_by_id(&self, id: i32) -> Option<TopicSchema> {
        let StoredSchema { format, schema } = self.find_schema(|store| store.by_id(id))?;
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
