//! All the sinks as one destination, so that one transaction holds all of a checkpoint's results.

use std::sync::Arc;

use millrace_columns::Batch;
use millrace_connectors::{EncodedRows, TopicCodec};
use millrace_kafka::{self as kafka, Cluster, Offsets, Writer, append_frame};
use millrace_plans::SourceKind;
use serde_json::Value;

use super::input::{FEED, offsets_at};
use super::topics::sinks;
use crate::topics::window_bytes;
use crate::{Commit, Destination, Encoder, Guarantee, Job, Outputs, Prepared, RunError, Sink};

/// Sends the sinks of `job` to their topics. Reading starts at `start`, unless a checkpoint says.
pub(super) fn add(
    outputs: &mut Outputs,
    job: &Job,
    cluster: &Cluster,
    application_id: &str,
    guarantee: Guarantee,
    start: Offsets,
) -> Result<(), RunError> {
    let (is_transactional, guarantee) = match guarantee {
        Guarantee::ExactlyOnce => (true, kafka::Guarantee::ExactlyOnce),
        Guarantee::AtLeastOnce => (false, kafka::Guarantee::AtLeastOnce),
    };
    let writer = Writer::open(cluster, application_id, guarantee)?;
    let application_id = application_id.to_owned();
    outputs.add(SinkTopics { writer, application_id, is_transactional, start }, encoders(job));
    Ok(())
}

/// The encoder of each sink that has a topic, with its index.
pub(super) fn encoders(job: &Job) -> impl Iterator<Item = (usize, Arc<dyn Encoder>)> {
    sinks(job).map(|(index, sink)| (index, Arc::new(Frames::of(sink)) as _))
}

/// Encodes a sink's rows as records for its topic.
struct Frames {
    topic: String,
    codec: Arc<TopicCodec>,
    window_bytes: u8,
    is_table: bool,
}

impl Frames {
    fn of(Sink { source, codec, .. }: &Sink) -> Self {
        let window_bytes = window_bytes(source);
        let is_table = source.kind == SourceKind::Table;
        Self { topic: source.topic.clone(), codec: codec.clone(), window_bytes, is_table }
    }
}

impl Encoder for Frames {
    fn encode(&self, rows: &Batch, failures: &mut Vec<(usize, String)>) -> EncodedRows {
        let (mut bytes, mut ends) = (Vec::new(), Vec::with_capacity(rows.len()));
        self.codec.encode_each(rows, &mut |record| {
            match record {
                Ok(mut record) => {
                    // A compacted topic refuses a null key, and a row's updates must stay in order.
                    if self.is_table {
                        record.key.get_or_insert_default();
                    }
                    append_frame(&mut bytes, &self.topic, record, self.window_bytes);
                }
                Err(cause) => failures.push((ends.len(), cause)),
            }
            if ends.is_empty() {
                bytes.reserve(bytes.len().min(1_024) * rows.len() * 9 / 8);
            }
            ends.push(bytes.len());
        });
        EncodedRows { bytes, ends }
    }
}

struct SinkTopics {
    writer: Writer,
    application_id: String,
    is_transactional: bool,
    start: Offsets,
}

impl Destination for SinkTopics {
    fn write(&mut self, rows: &[u8]) -> Result<(), RunError> {
        self.writer.write(rows);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), RunError> {
        Ok(self.writer.flush()?)
    }

    fn id(&self) -> Option<&str> {
        Some(FEED)
    }

    fn is_transactional(&self) -> bool {
        self.is_transactional
    }

    fn committed(&mut self) -> Result<Option<u64>, RunError> {
        let partitions: Vec<_> = self.start.keys().cloned().collect();
        Ok(self.writer.committed(&partitions)?.checkpoint)
    }

    /// Under another id, the run would neither fence off the last one nor know what it committed.
    fn start(&mut self, mark: Option<&Value>, _: Guarantee) -> Result<(), RunError> {
        match mark.and_then(Value::as_str) {
            Some(earlier) if earlier != self.application_id => Err(RunError::Broker(format!(
                "the data directory belongs to application `{earlier}`, not `{}`; give that as \
                 --application-id",
                self.application_id
            ))),
            _ => Ok(()),
        }
    }

    fn prepare(&mut self) -> Result<Prepared, RunError> {
        self.writer.flush()?;
        Ok(Prepared { mark: Some(self.application_id.as_str().into()), sync: None })
    }

    fn commit(&mut self, commit: &Commit) -> Result<(), RunError> {
        let mut offsets = self.start.clone();
        if let Some(bookmark) = commit.bookmarks.get(FEED) {
            // The checkpoint may have offsets in a topic that the application no longer reads.
            let is_read = |topic: &str| self.start.keys().any(|partition| partition.topic == topic);
            let reached = offsets_at(&bookmark.place)?.into_iter();
            offsets.extend(reached.filter(|(partition, _)| is_read(&partition.topic)));
        }
        Ok(self.writer.commit(&kafka::Commit { offsets, checkpoint: Some(commit.id) })?)
    }
}
