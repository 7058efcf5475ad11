//! The compiler's only window on the world, so that it can stay free of I/O and of codecs.

use millrace_plans::{Column, Format, FormatName, RegisteredSchema};

use crate::SqlFile;

/// Answers for the broker, the schema registry, the codecs and the file system.
///
/// Each `Err` is a cause in lower case, which the compiler puts after the place.
pub trait Environment {
    /// The topic called `name`, if it is known to exist.
    fn topic(&self, name: &str) -> Option<TopicInfo>;

    /// True if a topic that [`Self::topic`] does not know is known not to exist.
    fn knows_all_topics(&self) -> bool;

    /// The latest schema that is registered for a topic's keys or values.
    fn latest_schema(&self, topic: &str, part: RecordPart) -> Option<TopicSchema>;

    /// The schema that is registered with `id`.
    fn schema_by_id(&self, id: i32) -> Option<TopicSchema>;

    /// The columns that `format.schema` describes, with names in the schema's own case.
    ///
    /// If `format.unwrapped`, the whole schema is the type of one column, whose name is ignored.
    fn infer_columns(&self, format: &Format, part: RecordPart) -> Result<Vec<Column>, String>;

    /// Checks that `format` can hold `columns`; under `format.schema`, if it has one.
    fn check_format(
        &self,
        format: &Format,
        part: RecordPart,
        columns: &[Column],
    ) -> Result<(), String>;

    /// The file that `RUN SCRIPT 'path'` names, in the file whose name is `from`.
    fn read_script(&self, path: &str, from: &str) -> Result<SqlFile, String>;
}

/// What the broker knows of a topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TopicInfo {
    /// Its partition count, if known.
    pub partitions: Option<u32>,
    /// Its replication factor, if known.
    pub replicas: Option<u32>,
}

/// A schema in the registry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicSchema {
    /// Its language: AVRO, JSON_SR or PROTOBUF.
    pub format: FormatName,
    /// The schema.
    pub schema: RegisteredSchema,
}

/// The two parts of a record that have a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordPart {
    /// The key.
    Key,
    /// The value.
    Value,
}

impl RecordPart {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }
}
