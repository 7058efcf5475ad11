//! The brokers as a whole: which topics they have, where those begin and end, and making more.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use millrace_connectors::Topic;
use rdkafka::Offset;
use rdkafka::admin::{self, AdminClient, AdminOptions, TopicReplication};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError as NativeError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::MetadataTopic;

use crate::client::{self, Consumer, REQUEST_TIMEOUT, Witness};
use crate::offsets::{from_list, to_list};
use crate::tuning::Tuning;
use crate::{KafkaError, Partition, Patience, Settings, wire};

/// How often readers and writers look for new partitions, unless the user sets this property.
const REFRESH: (&str, Duration) = ("topic.metadata.refresh.interval.ms", Duration::from_secs(10));

/// A connection to a cluster. Clones share it.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) settings: Arc<Settings>,
    pub(crate) tuning: Tuning,
    pub(crate) patience: Arc<Patience>,
    /// It reads no records, so its requests never queue behind a fetch that is waiting for some.
    probe: Arc<Consumer>,
}

/// A topic to create.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewTopic {
    /// Its name.
    pub name: String,
    /// How many partitions it gets, or else the broker's default.
    pub partitions: Option<u32>,
    /// Its replication factor, likewise.
    pub replicas: Option<u32>,
    /// What becomes of its old records.
    pub cleanup: Cleanup,
    /// How long it keeps a record, or else the broker's default.
    pub retention_ms: Option<i64>,
}

/// A topic's `cleanup.policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cleanup {
    /// Records go when they are old.
    Delete,
    /// Records go when their key has a newer one.
    Compact,
    /// Both.
    CompactAndDelete,
}

impl Cleanup {
    /// Kafka's name for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Compact => "compact",
            Self::CompactAndDelete => "compact,delete",
        }
    }
}

impl Cluster {
    /// Checks the settings. The first request finds out whether the brokers are there.
    pub fn new(settings: &Settings, patience: &Arc<Patience>) -> Result<Self, KafkaError> {
        Self::open(settings, patience, "read_uncommitted")
    }

    /// Like [`Self::new`], but a partition ends where its first open transaction begins.
    pub fn stable(settings: &Settings, patience: &Arc<Patience>) -> Result<Self, KafkaError> {
        Self::open(settings, patience, "read_committed")
    }

    fn open(
        settings: &Settings,
        patience: &Arc<Patience>,
        isolation: &str,
    ) -> Result<Self, KafkaError> {
        if settings.brokers().is_none_or(str::is_empty) {
            let message = "there is no broker address: set `bootstrap.servers`, or give --kafka";
            return Err(KafkaError::Settings(message.into()));
        }
        let probe = Arc::new(client::create(settings, &[("isolation.level", isolation)])?);
        let tuning = Tuning::of(settings)?;
        Ok(Self { settings: Arc::new(settings.clone()), tuning, patience: patience.clone(), probe })
    }

    /// All the topics that the user may see.
    pub fn topics(&self) -> Result<Vec<Topic>, KafkaError> {
        let all = self.ask("list topics", |probe| probe.fetch_metadata(None, REQUEST_TIMEOUT))?;
        Ok(all
            .topics()
            .iter()
            .filter(|topic| !topic.partitions().is_empty())
            .map(describe)
            .collect())
    }

    /// The cluster's id, if the brokers have told it.
    pub fn id(&self) -> Option<String> {
        self.probe.client().fetch_cluster_id(REQUEST_TIMEOUT)
    }

    /// All the partitions of `topics`. It waits for a topic that is being created.
    pub fn partitions(&self, topics: &[String]) -> Result<Vec<Partition>, KafkaError> {
        let mut partitions = Vec::new();
        for topic in topics {
            partitions.extend(Partition::all(topic, self.partition_count(topic)?));
        }
        Ok(partitions)
    }

    /// The offsets that each partition holds. Unless the cluster is [`Self::stable`], they count
    /// those of open transactions.
    pub fn bounds(
        &self,
        partitions: &[Partition],
    ) -> Result<BTreeMap<Partition, Range<i64>>, KafkaError> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let find = |edge: Offset| {
            self.ask("list offsets", |probe| {
                let list = to_list(partitions.iter().map(|partition| (partition, edge)))?;
                let found = from_list(&probe.offsets_for_times(list, REQUEST_TIMEOUT)?)?;
                // A partition that has no leader is left out of the answer.
                let is_whole = partitions.iter().all(|partition| found.contains_key(partition));
                is_whole.then_some(found).ok_or(NativeError::OffsetFetch(Code::LeaderNotAvailable))
            })
        };
        let (starts, ends) = (find(Offset::Beginning)?, find(Offset::End)?);
        let bounds = starts.into_iter().zip(ends.into_values());
        Ok(bounds.map(|((partition, start), end)| (partition, start..end)).collect())
    }

    /// Creates `topics`. It is no error if one has come to exist meanwhile.
    pub fn create_topics(&self, topics: &[NewTopic]) -> Result<(), KafkaError> {
        self.request_topics(topics, false)?;
        topics.iter().try_for_each(|topic| self.partition_count(&topic.name).map(drop))
    }

    /// Asks whether the brokers would create `topics`.
    pub fn validate_topics(&self, topics: &[NewTopic]) -> Result<(), KafkaError> {
        self.request_topics(topics, true)
    }

    /// Deletes a topic. It is no error if it is gone already.
    pub fn delete_topic(&self, name: &str) -> Result<(), KafkaError> {
        let admin: AdminClient<Witness> = client::create(&self.settings, &[])?;
        let options = AdminOptions::new().request_timeout(Some(self.settings.timeout()));
        self.ask(&format!("delete topic `{name}`"), |_| {
            match pollster::block_on(admin.delete_topics(&[name], &options))?.pop() {
                None | Some(Ok(_) | Err((_, Code::UnknownTopicOrPartition))) => Ok(()),
                Some(Err((_, code))) => Err(NativeError::AdminOp(code)),
            }
        })
    }

    pub(crate) fn partition_count(&self, topic: &str) -> Result<u32, KafkaError> {
        self.patience.retry(|| Ok(self.try_leaders(topic)?.len() as u32))
    }

    /// The broker that leads each partition of `topic`.
    pub(crate) fn try_leaders(&self, topic: &str) -> Result<Vec<Option<i32>>, KafkaError> {
        self.probe
            .fetch_metadata(Some(topic), REQUEST_TIMEOUT)
            .and_then(|metadata| wire::leaders(&metadata).map_err(NativeError::MetadataFetch))
            .map_err(|error| client::explain(&self.probe, &format!("find topic `{topic}`"), &error))
    }

    pub(crate) fn refresh_interval(&self) -> Duration {
        self.settings.duration(REFRESH.0).unwrap_or(REFRESH.1)
    }

    fn request_topics(&self, topics: &[NewTopic], is_trial: bool) -> Result<(), KafkaError> {
        if topics.is_empty() {
            return Ok(());
        }
        let admin: AdminClient<Witness> = client::create(&self.settings, &[])?;
        let wait = Some(self.settings.timeout());
        let options = AdminOptions::new().validate_only(is_trial).request_timeout(wait);
        let or_default = |count: Option<u32>| count.map_or(-1, u32::cast_signed);
        for topic in topics {
            let retention = topic.retention_ms.map(|retention| retention.to_string());
            let replication = TopicReplication::Fixed(or_default(topic.replicas));
            let mut new =
                admin::NewTopic::new(&topic.name, or_default(topic.partitions), replication);
            new.config.push(("cleanup.policy", topic.cleanup.as_str()));
            new.config.extend(retention.as_deref().map(|retention| ("retention.ms", retention)));
            self.ask(&format!("create topic `{}`", topic.name), |_| {
                match pollster::block_on(admin.create_topics([&new], &options))?.pop() {
                    None | Some(Ok(_) | Err((_, Code::TopicAlreadyExists))) => Ok(()),
                    Some(Err((_, code))) => Err(NativeError::AdminOp(code)),
                }
            })?;
        }
        Ok(())
    }

    fn ask<T>(
        &self,
        doing: &str,
        request: impl Fn(&Consumer) -> KafkaResult<T>,
    ) -> Result<T, KafkaError> {
        let explain = |error| client::explain(&self.probe, doing, &error);
        self.patience.retry(|| request(&self.probe).map_err(explain))
    }
}

fn describe(topic: &MetadataTopic) -> Topic {
    let partitions = topic.partitions();
    let replicas = partitions.first().map_or(1, |partition| partition.replicas().len());
    Topic {
        name: topic.name().into(),
        partitions: partitions.len() as u32,
        replicas: replicas as u32,
    }
}
