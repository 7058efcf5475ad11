//! librdkafka's producer, with our placement of keys and with waiting where it would refuse.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use millrace_connectors::partition_of;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError as NativeError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::frame::Frame;
use crate::client::{self, REQUEST_TIMEOUT, Witness};
use crate::{Cluster, KafkaError, Offsets};

/// The `rdkafka` crate's poll always takes its whole timeout, so it gets a short one.
const POLL: Duration = Duration::from_millis(1);

/// Records without a key go to one partition after another, in runs of this many.
const KEYLESS_RUN: u64 = 1024;

pub(super) struct Producer {
    native: Arc<BaseProducer<Witness>>,
    /// A call has not returned, so the producer is of no more use for transactions.
    is_stuck: AtomicBool,
    cluster: Cluster,
    targets: BTreeMap<String, Target>,
    refreshed: Instant,
}

#[derive(Default)]
struct Target {
    partitions: Option<u32>,
    keyless_records: u64,
}

impl Producer {
    /// The property that [`Self::take_delivered`] needs. It costs a call for each record.
    pub(super) const TRACKING: (&str, &str) = ("delivery.report.only.error", "false");

    pub(super) fn new(cluster: &Cluster, own: &[(&str, &str)]) -> Result<Self, KafkaError> {
        let common = [
            ("enable.idempotence", "true"),
            ("compression.type", "lz4"),
            ("delivery.report.only.error", "true"),
            ("queue.buffering.max.kbytes", "65536"),
        ];
        let native = client::create(&cluster.settings, &[&common, own].concat())?;
        Ok(Self {
            native: Arc::new(native),
            is_stuck: AtomicBool::new(false),
            cluster: cluster.clone(),
            targets: BTreeMap::new(),
            refreshed: Instant::now(),
        })
    }

    /// Queues the records in `frames`, waiting for room if need be.
    pub(super) fn send(&mut self, frames: &[u8]) -> Result<(), KafkaError> {
        if self.refreshed.elapsed() >= self.cluster.refresh_interval() {
            // A topic that is written no more may have been deleted.
            self.targets.values_mut().for_each(|target| target.partitions = None);
            self.refreshed = Instant::now();
        }
        for frame in Frame::all(frames) {
            let partition = self.place(&frame)?;
            self.queue(&frame, partition)?;
        }
        Ok(())
    }

    /// Waits until the brokers have answered for every record that is queued.
    pub(super) fn drain(&self) -> Result<(), KafkaError> {
        let started = Instant::now();
        while self.native.in_flight_count() > 0 {
            self.wait(started);
        }
        self.check_deliveries()
    }

    /// Fails if a record has been given up on since the last call.
    pub(super) fn check_deliveries(&self) -> Result<(), KafkaError> {
        self.native.poll(Duration::ZERO);
        let undelivered = self.native.context().take_undelivered();
        undelivered.map_or(Ok(()), |(code, topic)| Err(self.explain(&topic, code)))
    }

    /// The offsets after the records that were delivered since the last call.
    pub(super) fn take_delivered(&self) -> Offsets {
        self.native.context().take_delivered()
    }

    /// Adds offsets to the open transaction. After a broker's restart, librdkafka may overlook this
    /// call's timeout and never return, so it is made on a thread that can be left behind.
    pub(super) fn send_offsets(
        &self,
        offsets: TopicPartitionList,
        group: ConsumerGroupMetadata,
    ) -> KafkaResult<()> {
        let (native, (done, outcome)) = (self.native.clone(), mpsc::channel());
        // Without a thread, the channel closes at once.
        drop(std::thread::Builder::new().spawn(move || {
            done.send(native.send_offsets_to_transaction(&offsets, &group, REQUEST_TIMEOUT))
        }));
        outcome.recv_timeout(3 * REQUEST_TIMEOUT).unwrap_or_else(|_| {
            self.is_stuck.store(true, Ordering::Relaxed);
            Err(NativeError::Canceled)
        })
    }

    pub(super) fn is_stuck(&self) -> bool {
        self.is_stuck.load(Ordering::Relaxed)
    }

    fn place(&mut self, frame: &Frame) -> Result<i32, KafkaError> {
        let target = match self.targets.get_mut(frame.topic) {
            Some(target) => target,
            None => self.targets.entry(frame.topic.to_owned()).or_default(),
        };
        let partitions = match target.partitions {
            Some(count) => count,
            None => *target.partitions.insert(self.cluster.partition_count(frame.topic)?),
        };
        if let Some(key) = frame.placing_key() {
            return Ok(partition_of(key, partitions));
        }
        target.keyless_records += 1;
        Ok((target.keyless_records / KEYLESS_RUN % u64::from(partitions)) as i32)
    }

    fn queue(&self, frame: &Frame, partition: i32) -> Result<(), KafkaError> {
        let add = |all: OwnedHeaders, &(key, value)| all.insert(Header::<&[u8]> { key, value });
        let mut record = BaseRecord {
            topic: frame.topic,
            partition: Some(partition),
            key: frame.key,
            payload: frame.value,
            // librdkafka would replace 0 with the time of day, and 1 is closer.
            timestamp: Some(frame.timestamp.max(1)),
            headers: (!frame.headers.is_empty())
                .then(|| frame.headers.iter().fold(OwnedHeaders::new(), add)),
            delivery_opaque: (),
        };
        let mut waiting_since = None;
        while let Err((error, unsent)) = self.native.send(record) {
            match client::code_of(&error) {
                Code::QueueFull => {}
                // The partition is new, and the producer has not heard of it.
                Code::UnknownPartition => {
                    _ = self.native.client().fetch_metadata(Some(frame.topic), REQUEST_TIMEOUT);
                }
                code => return Err(self.explain(frame.topic, code)),
            }
            self.wait(*waiting_since.get_or_insert_with(Instant::now));
            record = unsent;
        }
        Ok(())
    }

    fn wait(&self, since: Instant) {
        self.native.poll(POLL);
        if since.elapsed() > REQUEST_TIMEOUT {
            let cause = self.native.context().take_trouble();
            let cause = cause.as_deref().unwrap_or("the brokers are slow to answer");
            self.cluster.patience.report_outage(&format!("cannot write to Kafka: {cause}"));
        }
    }

    fn explain(&self, topic: &str, code: Code) -> KafkaError {
        let doing = format!("write to topic `{topic}`");
        let is_about_topic = matches!(
            code,
            Code::InvalidMessage
                | Code::InvalidRecord
                | Code::InvalidTimestamp
                | Code::InvalidTopic
                | Code::MessageBatchTooLarge
                | Code::MessageSizeTooLarge
                | Code::TopicAuthorizationFailed
                | Code::UnknownTopic
        );
        match self.native.context().explain(&doing, &NativeError::MessageProduction(code)) {
            KafkaError::Refused(message) if is_about_topic => {
                KafkaError::Rejected { topic: topic.to_owned(), message }
            }
            other => other,
        }
    }
}

impl Deref for Producer {
    type Target = BaseProducer<Witness>;

    fn deref(&self) -> &Self::Target {
        &self.native
    }
}
