//! Takes a writer's requests to the right broker, and repeats them until they are answered.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use kafka_protocol::messages::FindCoordinatorRequest;
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::client::{REQUEST_TIMEOUT, is_transient};
use crate::wire::{self, Call, Wire};
use crate::{Cluster, KafkaError, Partition};

/// After this long without a connection, it is time to ask whether another broker has taken over.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// What a coordinator coordinates, by Kafka's number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Group = 0,
    Transaction = 1,
}

pub(super) enum Fault {
    /// From [`Courier::persist`], it means that the producer's id or its count of records is void.
    Code(Code),
    Error(KafkaError),
}

impl From<Code> for Fault {
    fn from(code: Code) -> Self {
        Self::Code(code)
    }
}

impl From<KafkaError> for Fault {
    fn from(error: KafkaError) -> Self {
        Self::Error(error)
    }
}

/// A response that is on its way.
pub(super) struct Pending<R: Call>(Receiver<Result<R::Response, Code>>);

pub(super) struct Courier {
    pub(super) cluster: Cluster,
    wire: Wire,
    leaders: BTreeMap<String, Vec<Option<i32>>>,
    /// A writer has one id for both roles.
    coordinators: BTreeMap<Role, i32>,
    /// The brokers take turns to be asked for a coordinator.
    turn: usize,
}

impl Courier {
    pub(super) fn new(cluster: &Cluster) -> Result<Self, KafkaError> {
        let (wire, leaders, coordinators) =
            (Wire::open(&cluster.settings)?, BTreeMap::new(), BTreeMap::new());
        Ok(Self { cluster: cluster.clone(), wire, leaders, coordinators, turn: 0 })
    }

    /// Repeats `attempt` while its error may pass: in silence at first, since an election takes a
    /// moment, and then for as long as patience lasts.
    pub(super) fn persist<T>(
        &mut self,
        doing: &str,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.wire.listen();
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        self.cluster.patience.clone().retry(|| {
            loop {
                let code = match attempt(self) {
                    Err(Fault::Code(code)) if !is_void(code) => code,
                    settled => return Ok(settled),
                };
                // That one only says that the end of the last transaction is still being written.
                if code != Code::ConcurrentTransactions {
                    self.leaders.clear();
                    self.coordinators.clear();
                }
                if !is_transient(code) || started.elapsed() >= REQUEST_TIMEOUT {
                    return Err(self.wire.explain(doing, code));
                }
                std::thread::sleep(pause);
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        })?
    }

    pub(super) fn leader(&mut self, partition: &Partition) -> Result<i32, Fault> {
        let Partition { topic, index } = partition;
        if !self.leaders.contains_key(topic) {
            let metadata = self.wire.metadata(Some(topic), REQUEST_TIMEOUT)?;
            let leaders = wire::leaders(&metadata).map_err(|code| self.blame(topic, code))?;
            self.leaders.insert(topic.clone(), leaders);
        }
        let leader = self.leaders[topic].get(*index as usize).copied().flatten();
        Ok(leader.ok_or(Code::LeaderNotAvailable)?)
    }

    /// Sends `request` to the coordinator of `id`, and waits for the response.
    pub(super) fn ask_coordinator<R: Call>(
        &mut self,
        role: Role,
        id: &str,
        request: &R,
    ) -> Result<R::Response, Fault> {
        if !self.coordinators.contains_key(&role) {
            let question = FindCoordinatorRequest::default()
                .with_key(wire::text(id))
                .with_key_type(role as i8);
            let answer = self.ask_any(&question)?;
            wire::check(answer.error_code)?;
            self.coordinators.insert(role, answer.node_id.0);
        }
        self.wait(self.send(self.coordinators[&role], request)?)
    }

    pub(super) fn ask_any<R: Call>(&mut self, request: &R) -> Result<R::Response, Fault> {
        let metadata = self.wire.metadata(None, REQUEST_TIMEOUT)?;
        self.turn += 1;
        let broker =
            metadata.brokers().iter().cycle().nth(self.turn % metadata.brokers().len().max(1));
        self.wait(self.send(broker.ok_or(Code::BrokerNotAvailable)?.id(), request)?)
    }

    pub(super) fn send<R: Call>(&self, broker: i32, request: &R) -> Result<Pending<R>, Code> {
        let started = Instant::now();
        let version = loop {
            match self.wire.version::<R>(broker) {
                Err(Code::BrokerTransportFailure) if started.elapsed() < CONNECT_TIMEOUT => {
                    std::thread::sleep(FIRST_PAUSE);
                }
                settled => break settled?,
            }
        };
        let (done, pending) = sync_channel(1);
        self.wire.send(broker, version, request, move |response| _ = done.send(response));
        Ok(Pending(pending))
    }

    /// A request is not repeated while it may yet be answered, which keeps requests in order.
    pub(super) fn wait<R: Call>(&self, pending: Pending<R>) -> Result<R::Response, Fault> {
        let slow = |_| self.wire.explain("write to Kafka", Code::OperationTimedOut);
        Ok(self
            .cluster
            .patience
            .retry(|| pending.0.recv_timeout(REQUEST_TIMEOUT).map_err(slow))??)
    }

    /// The fault for `code`, which a broker has given for `topic`.
    pub(super) fn blame(&self, topic: &str, code: Code) -> Fault {
        match code {
            Code::InvalidMessage
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::InvalidTopic
            | Code::MessageBatchTooLarge
            | Code::MessageSizeTooLarge
            | Code::TopicAuthorizationFailed => {
                let message = self.wire.explain(&format!("write to topic `{topic}`"), code);
                KafkaError::Rejected { topic: topic.to_owned(), message: message.to_string() }
                    .into()
            }
            _ => code.into(),
        }
    }

    pub(super) fn explain(&self, doing: &str, fault: Fault) -> KafkaError {
        match fault {
            Fault::Code(code) => self.wire.explain(doing, code),
            Fault::Error(error) => error,
        }
    }
}

/// True if a producer can go on only under a new id or epoch.
fn is_void(code: Code) -> bool {
    matches!(
        code,
        Code::InvalidProducerEpoch
            | Code::InvalidProducerIdMapping
            | Code::InvalidTransactionalState
            | Code::OutOfOrderSequenceNumber
            | Code::ProducerFenced
            | Code::TransactionAbortable
            | Code::UnknownProducerId
    )
}
