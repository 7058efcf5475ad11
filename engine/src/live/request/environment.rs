//! Answers the compiler's questions from the embedded log and registry. It reads no files, since
//! the SQL may come from the network.

use millrace_compiler::{Environment, RecordPart, SqlFile, TopicInfo, TopicSchema};
use millrace_plans::{Column, Format};

use crate::FileEnvironment;
use crate::live::remote::is_built_in;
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

    /// Why the registry could not answer, if it could not. The compiler has then been misled.
    pub(super) fn failure(&self) -> Option<&str> {
        self.schemas.failure()
    }
}

impl Environment for LiveEnvironment<'_> {
    fn topic(&self, name: &str) -> Option<TopicInfo> {
        let (partitions, replicas) = match &self.shared.remote {
            Some(remote) if !is_built_in(name) => {
                let topic = remote.topics().into_iter().find(|topic| topic.name == name)?;
                (topic.partitions, topic.replicas)
            }
            _ => {
                self.shared.log.topic(name).map(|it| (it.spec.partitions, it.spec.replicas)).ok()?
            }
        };
        let info = TopicInfo { partitions: Some(partitions), replicas: Some(replicas) };
        (!self.deleted.iter().any(|deleted| deleted == name)).then_some(info)
    }

    /// Nothing else can create an embedded topic, so without a topics file CREATE makes one.
    fn knows_all_topics(&self) -> bool {
        self.shared.remote.is_some() || self.shared.config.topics.is_complete()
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
