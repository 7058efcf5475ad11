//! The consumer group, which lag tools watch. Nobody joins it: it only holds offsets.
//!
//! Each offset carries the id of the checkpoint that it belongs to. Committed in the transaction
//! of that checkpoint's output, this is the one record of which output the world has seen.

use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use crate::client::{self, Consumer, REQUEST_TIMEOUT};
use crate::offsets::{from_list, to_list};
use crate::{Cluster, KafkaError, Offsets, Partition};

/// An offset's metadata is this, and then the checkpoint's id in decimal.
const MARK: &str = "millrace checkpoint ";

/// A consumer group.
pub struct Group {
    cluster: Cluster,
    pub(crate) id: String,
    consumer: Consumer,
}

/// What a group holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    /// The offsets to read next.
    pub offsets: Offsets,
    /// `None` if there are no offsets, or if another tool has set them.
    pub checkpoint: Option<u64>,
}

impl Group {
    /// The group as it is at the moment, though a transaction may be about to change it.
    pub fn new(cluster: &Cluster, id: &str) -> Result<Self, KafkaError> {
        Self::open(cluster, id, "read_uncommitted")
    }

    /// The group as it is once the transactions that touch it have ended.
    pub(crate) fn settled(cluster: &Cluster, id: &str) -> Result<Self, KafkaError> {
        Self::open(cluster, id, "read_committed")
    }

    fn open(cluster: &Cluster, id: &str, isolation: &str) -> Result<Self, KafkaError> {
        let properties =
            [("group.id", id), ("enable.auto.commit", "false"), ("isolation.level", isolation)];
        let consumer = client::create(&cluster.settings, &properties)?;
        Ok(Self { cluster: cluster.clone(), id: id.to_owned(), consumer })
    }

    /// What the group holds for `partitions`.
    pub fn committed(&self, partitions: &[Partition]) -> Result<Commit, KafkaError> {
        self.ask("read", || {
            let list = to_list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
            let list = self.consumer.committed_offsets(list, REQUEST_TIMEOUT)?;
            let marks = list.elements().into_iter();
            let marks = marks.filter_map(|it| it.metadata().strip_prefix(MARK)?.parse().ok());
            Ok(Commit { offsets: from_list(&list)?, checkpoint: marks.max() })
        })
    }

    /// Commits outside any transaction.
    pub fn commit(&self, commit: &Commit) -> Result<(), KafkaError> {
        self.ask("commit", || self.consumer.commit(&commit.to_list()?, CommitMode::Sync))
    }

    fn ask<T>(&self, verb: &str, request: impl Fn() -> KafkaResult<T>) -> Result<T, KafkaError> {
        let doing = format!("{verb} the offsets of group `{}`", self.id);
        let explain = |error| client::explain(&self.consumer, &doing, &error);
        self.cluster.patience.retry(|| request().map_err(explain))
    }
}

impl Commit {
    /// The metadata of each offset.
    pub(crate) fn mark(&self) -> Option<String> {
        self.checkpoint.map(|checkpoint| format!("{MARK}{checkpoint}"))
    }

    fn to_list(&self) -> KafkaResult<TopicPartitionList> {
        let list = to_list(self.offsets.iter().map(|(at, &offset)| (at, Offset::Offset(offset))))?;
        if let Some(mark) = self.mark() {
            list.elements().iter_mut().for_each(|element| element.set_metadata(&mark));
        }
        Ok(list)
    }
}
