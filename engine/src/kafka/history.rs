//! The input topics from their start, for a rebuild.

use millrace_kafka::{Cluster, ReadOptions};
use millrace_plans::SourceKind;

use super::input;
use crate::input::Feed;
use crate::{Job, RunError};

/// Gives a job all that there is of those topics in `options` that it reads, if it reads any.
///
/// A stream must still have its first record. A table's topic is compacted, and need not.
pub(super) fn of(
    cluster: Cluster,
    options: ReadOptions,
) -> impl Fn(&Job) -> Result<Option<Feed>, RunError> {
    move |job| {
        let mut topics = options.topics.clone();
        topics.retain(|topic| job.sources_on(topic).next().is_some());
        if topics.is_empty() {
            return Ok(None);
        }
        let mut streams = topics.clone();
        streams.retain(|it| job.sources_on(it).any(|read| read.source.kind == SourceKind::Stream));
        let start = cluster.partitions(&streams)?.into_iter().map(|it| (it, 0)).collect();
        let options = ReadOptions { topics, start, stops_at_end: true, ..options.clone() };
        input::feed(job, cluster.clone(), options).map(Some)
    }
}
