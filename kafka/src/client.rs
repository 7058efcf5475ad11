//! Makes librdkafka's clients, and turns their failures into ours.
//!
//! A failed call says little more than "timed out". The cause, such as a refused connection or a
//! wrong password, comes separately as an event, which the [`Witness`] keeps for the message.

use std::sync::Mutex;
use std::time::Duration;

use rdkafka::config::FromClientConfigAndContext;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError as NativeError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

use crate::tuning::COMPRESSION;
use crate::{KafkaError, Settings, lock};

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
    // librdkafka is built without the compressions, and would refuse their names.
    let given =
        settings.properties.iter().filter(|(name, _)| !COMPRESSION.contains(&name.as_str()));
    config.extend(given.map(|(name, value)| (name.clone(), value.clone())));
    let witness = Witness { settings: settings.clone(), trouble: Mutex::default() };
    config.create_with_context(witness).map_err(|error| {
        let cause = match error {
            NativeError::ClientConfig(_, cause, name, _) => format!("`{name}`: {cause}"),
            NativeError::ClientCreation(cause) => cause,
            other => other.to_string(),
        };
        KafkaError::Settings(settings.redact(&format!("the Kafka settings are wrong: {cause}")))
    })
}

/// Explains an `error` of `consumer` while it was `doing` this.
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
}

impl Witness {
    /// Our error for one that a call gave while it was `doing` this.
    fn explain(&self, doing: &str, error: &NativeError) -> KafkaError {
        let code = code_of(error);
        let brokers = self.settings.brokers().unwrap_or_default();
        let say =
            |cause: &str| self.settings.redact(&format!("cannot {doing} at {brokers}: {cause}"));
        let own_cause = match code {
            Code::Unknown => error.to_string(),
            Code::UnsupportedFeature => "the brokers must be Kafka 2.1 or later".to_owned(),
            _ => code.to_string(),
        };
        if !is_transient(code) {
            return KafkaError::Refused(say(&own_cause));
        }
        match lock(&self.trouble).take() {
            Some((Code::Authentication | Code::SSL, cause)) => KafkaError::Denied(say(&cause)),
            Some((_, cause)) => KafkaError::Unavailable(say(&cause)),
            None => KafkaError::Unavailable(say(&own_cause)),
        }
    }
}

impl ClientContext for Witness {
    fn error(&self, error: NativeError, reason: &str) {
        let code = code_of(&error);
        // "All brokers are down" follows the event that says why.
        if code != Code::AllBrokersDown {
            *lock(&self.trouble) = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Witness {}

pub(crate) fn code_of(error: &NativeError) -> Code {
    match error {
        NativeError::AdminOp(code) => *code,
        _ => error.rdkafka_error_code().unwrap_or(Code::Unknown),
    }
}

/// True for what a restart, an election or a slow network causes.
pub(crate) fn is_transient(code: Code) -> bool {
    matches!(
        code,
        Code::AllBrokersDown
            | Code::Authentication
            | Code::BrokerNotAvailable
            | Code::DestroyBroker
            | Code::BrokerTransportFailure
            | Code::ConcurrentTransactions
            | Code::CoordinatorLoadInProgress
            | Code::CoordinatorNotAvailable
            | Code::FencedLeaderEpoch
            | Code::KafkaStorageError
            | Code::LeaderNotAvailable
            | Code::NetworkException
            | Code::NotController
            | Code::NotCoordinator
            | Code::NotEnoughReplicas
            | Code::NotEnoughReplicasAfterAppend
            | Code::NotLeaderForPartition
            | Code::OffsetNotAvailable
            | Code::OperationTimedOut
            | Code::ReplicaNotAvailable
            | Code::RequestTimedOut
            | Code::Resolve
            | Code::SSL
            | Code::State
            | Code::TimedOutQueue
            | Code::UnknownLeaderEpoch
            | Code::UnknownPartition
            | Code::UnknownTopicOrPartition
            | Code::UnstableOffsetCommit
            | Code::WaitingForCoordinator
    )
}
