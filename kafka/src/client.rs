//! Makes librdkafka's clients, and turns their failures into ours.
//!
//! A failed call says little more than "timed out". The cause, such as a refused connection or a
//! wrong password, comes separately as an event, which the [`Witness`] keeps for the message.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError as NativeError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};

use crate::{KafkaError, Offsets, Partition, Settings, lock};

/// How long one attempt at a request may take.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) type Consumer = BaseConsumer<Witness>;

/// A client with these `properties`, except where the user has set them otherwise.
pub(crate) fn create<Client: FromClientConfigAndContext<Witness>>(
    settings: &Settings,
    properties: &[(&str, &str)],
) -> Result<Client, KafkaError> {
    let mut config = ClientConfig::new();
    config.set("client.id", "millrace").set("allow.auto.create.topics", "false");
    config.set("reconnect.backoff.max.ms", "2000").set("socket.keepalive.enable", "true");
    config.extend(properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    config.extend(settings.properties.clone());
    let witness = Witness {
        settings: settings.clone(),
        trouble: Mutex::default(),
        undelivered: Mutex::default(),
        delivered: Mutex::default(),
    };
    config.create_with_context(witness).map_err(|error| {
        let cause = match error {
            NativeError::ClientConfig(_, cause, name, _) => format!("`{name}`: {cause}"),
            NativeError::ClientCreation(cause) => cause,
            other => other.to_string(),
        };
        KafkaError::Settings(settings.redact(&format!("the Kafka settings are wrong: {cause}")))
    })
}

/// Explains an `error` of `consumer`, which has no partitions assigned, while it was `doing` this.
pub(crate) fn explain(consumer: &Consumer, doing: &str, error: &NativeError) -> KafkaError {
    use rdkafka::consumer::Consumer;
    // Log lines share the queue with the events, and end a poll that does not wait.
    while consumer.poll(Duration::from_millis(1)).is_some() {}
    consumer.context().explain(doing, error)
}

/// Hears what a client has to say between calls.
pub(crate) struct Witness {
    settings: Settings,
    trouble: Mutex<Option<(Code, String)>>,
    undelivered: Mutex<Option<(Code, String)>>,
    delivered: Mutex<BTreeMap<String, BTreeMap<i32, i64>>>,
}

impl Witness {
    /// Our error for one that a call gave while it was `doing` this.
    pub(crate) fn explain(&self, doing: &str, error: &NativeError) -> KafkaError {
        let code = code_of(error);
        let brokers = self.settings.brokers().unwrap_or_default();
        let say =
            |cause: &str| self.settings.redact(&format!("cannot {doing} at {brokers}: {cause}"));
        let own_cause = match error {
            NativeError::Transaction(error) => error.string(),
            _ if code == Code::Unknown => error.to_string(),
            _ => code.to_string(),
        };
        if !is_transient(code) && !is_resumable(error) {
            return KafkaError::Refused(say(&own_cause));
        }
        match lock(&self.trouble).take() {
            Some((Code::Authentication | Code::SSL, cause)) => KafkaError::Denied(say(&cause)),
            Some((_, cause)) => KafkaError::Unavailable(say(&cause)),
            None => KafkaError::Unavailable(say(&own_cause)),
        }
    }

    /// What went wrong with a connection since the last call, if anything.
    pub(crate) fn take_trouble(&self) -> Option<String> {
        lock(&self.trouble).take().map(|(_, cause)| self.settings.redact(&cause))
    }

    /// Why the first record since the last call was not delivered, and its topic.
    pub(crate) fn take_undelivered(&self) -> Option<(Code, String)> {
        lock(&self.undelivered).take()
    }

    /// The offsets after the records that were reported as delivered since the last call.
    pub(crate) fn take_delivered(&self) -> Offsets {
        Partition::flatten(&std::mem::take(&mut *lock(&self.delivered)))
    }
}

impl ClientContext for Witness {
    fn error(&self, error: NativeError, reason: &str) {
        let code = code_of(&error);
        // "All brokers are down" follows the event that says why.
        if !matches!(code, Code::PartitionEOF | Code::AllBrokersDown) {
            *lock(&self.trouble) = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Witness {}

impl ProducerContext for Witness {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        match result {
            Ok(record) => {
                let mut topics = lock(&self.delivered);
                let ends = match topics.get_mut(record.topic()) {
                    Some(ends) => ends,
                    None => topics.entry(record.topic().to_owned()).or_default(),
                };
                let end = ends.entry(record.partition()).or_default();
                *end = (record.offset() + 1).max(*end);
            }
            Err((error, record)) => {
                let mut first = lock(&self.undelivered);
                first.get_or_insert_with(|| (code_of(error), record.topic().into()));
            }
        }
    }
}

/// True if a call about a transaction is still under way, and calling it again waits for more.
pub(crate) fn is_resumable(error: &NativeError) -> bool {
    matches!(error, NativeError::Transaction(error) if error.is_retriable())
}

pub(crate) fn code_of(error: &NativeError) -> Code {
    match error {
        NativeError::AdminOp(code) => *code,
        _ => error.rdkafka_error_code().unwrap_or(Code::Unknown),
    }
}

/// True for what a restart, an election, a slow network or an expired transaction causes.
fn is_transient(code: Code) -> bool {
    matches!(
        code,
        Code::AllBrokersDown
            | Code::Authentication
            | Code::BrokerNotAvailable
            | Code::BrokerTransportFailure
            | Code::ConcurrentTransactions
            | Code::CoordinatorLoadInProgress
            | Code::CoordinatorNotAvailable
            | Code::FencedLeaderEpoch
            | Code::InvalidProducerEpoch
            | Code::InvalidProducerIdMapping
            | Code::KafkaStorageError
            | Code::LeaderNotAvailable
            | Code::MessageTimedOut
            | Code::NetworkException
            | Code::NotController
            | Code::NotCoordinator
            | Code::NotEnoughReplicas
            | Code::NotEnoughReplicasAfterAppend
            | Code::NotLeaderForPartition
            | Code::OffsetNotAvailable
            | Code::OperationTimedOut
            | Code::PurgeInflight
            | Code::PurgeQueue
            | Code::ReplicaNotAvailable
            | Code::RequestTimedOut
            | Code::Resolve
            | Code::SSL
            | Code::State
            | Code::TimedOutQueue
            | Code::UnknownLeaderEpoch
            | Code::UnknownPartition
            | Code::UnknownProducerId
            | Code::UnknownTopicOrPartition
            | Code::UnstableOffsetCommit
            | Code::WaitingForCoordinator
    )
}
