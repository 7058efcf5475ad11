//! Our own requests over librdkafka's connections.
//!
//! librdkafka finds the brokers, and does TLS and SASL. Its consumer and producer are not used: they
//! allocate, lock and queue for each record, which costs three times what a query does. So the
//! reader and the writer send Fetch and Produce themselves, and deal in whole batches.

mod native;

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::{self, ApiKey, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError as NativeError, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::types::RDKafkaRespErr;

use self::native::Head;
use crate::client::{self, Consumer};
use crate::{KafkaError, Settings};

/// A request that we send.
pub(crate) trait Call: Encodable + HeaderVersion {
    type Response: Decodable + Send + 'static;
    const KEY: i16;
    /// Kafka 2.1 has the first of these. Those after the last name topics by their ids, or belong
    /// to the second protocol of transactions.
    const SPOKEN: RangeInclusive<i16>;
}

macro_rules! calls {
    ($($key:ident $versions:expr, $request:ident => $response:ident;)*) => {$(
        impl Call for messages::$request {
            type Response = messages::$response;
            const KEY: i16 = ApiKey::$key as i16;
            const SPOKEN: RangeInclusive<i16> = $versions;
        }
    )*};
}

calls! {
    Fetch 10..=12, FetchRequest => FetchResponse;
    Produce 7..=9, ProduceRequest => ProduceResponse;
    FindCoordinator 1..=3, FindCoordinatorRequest => FindCoordinatorResponse;
    InitProducerId 1..=4, InitProducerIdRequest => InitProducerIdResponse;
    AddPartitionsToTxn 1..=3, AddPartitionsToTxnRequest => AddPartitionsToTxnResponse;
    AddOffsetsToTxn 1..=3, AddOffsetsToTxnRequest => AddOffsetsToTxnResponse;
    TxnOffsetCommit 2..=3, TxnOffsetCommitRequest => TxnOffsetCommitResponse;
    EndTxn 1..=3, EndTxnRequest => EndTxnResponse;
}

/// Connections of its own to the brokers. A broker answers one's requests in order.
pub(crate) struct Wire(Consumer);

impl Wire {
    pub(crate) fn open(settings: &Settings) -> Result<Self, KafkaError> {
        client::create(settings, &[]).map(Self)
    }

    /// The brokers, and one topic or all. Only a broker that this has named can be sent to.
    pub(crate) fn metadata(&self, topic: Option<&str>, wait: Duration) -> Result<Metadata, Code> {
        self.0.fetch_metadata(topic, wait).map_err(|error| client::code_of(&error))
    }

    /// The version of `R` to send to `broker`. It fails until the connection that it asks for is up.
    pub(crate) fn version<R: Call>(&self, broker: i32) -> Result<i16, Code> {
        native::version(&self.0, broker, R::KEY, R::SPOKEN)
    }

    /// Sends `request` and does not wait. `take` is called once, on any thread.
    pub(crate) fn send<R: Call>(
        &self,
        broker: i32,
        version: i16,
        request: &R,
        take: impl FnOnce(Result<R::Response, Code>) + Send + 'static,
    ) {
        let mut body = Vec::with_capacity(request.compute_size(version).unwrap_or(0));
        // Only a name that is too long for the protocol fails to encode.
        if request.encode(&mut body, version).is_err() {
            return take(Err(Code::InvalidArgument));
        }
        let head = Head { key: R::KEY, version, is_flexible: R::header_version(version) >= 2 };
        native::send(&self.0, broker, head, &body, move |body| {
            let decode = |mut body| R::Response::decode(&mut body, version);
            take(body.and_then(|body| decode(body).or(Err(Code::BadMessage))));
        });
    }

    /// Takes what librdkafka has to say of its connections, which would otherwise pile up.
    pub(crate) fn listen(&self) {
        while self.0.poll(Duration::ZERO).is_some() {}
    }

    /// Our error for `code`, which came while we were `doing` this.
    pub(crate) fn explain(&self, doing: &str, code: Code) -> KafkaError {
        client::explain(&self.0, doing, &NativeError::Global(code))
    }
}

/// The id of the broker that leads each partition of the first topic in `metadata`.
pub(crate) fn leaders(metadata: &Metadata) -> Result<Vec<Option<i32>>, Code> {
    let topic = metadata.topics().first().ok_or(Code::UnknownTopicOrPartition)?;
    topic.error().map_or(Ok(()), |error| Err(Code::from(error)))?;
    let mut leaders = vec![None; topic.partitions().len()];
    for partition in topic.partitions() {
        if let Some(leader) = leaders.get_mut(partition.id() as usize) {
            *leader = Some(partition.leader()).filter(|id| *id >= 0);
        }
    }
    if leaders.is_empty() { Err(Code::UnknownTopicOrPartition) } else { Ok(leaders) }
}

/// Fails unless a response's error code is 0.
pub(crate) fn check(error: i16) -> Result<(), Code> {
    if error == 0 { Ok(()) } else { Err(code(error.into())) }
}

fn code(error: i32) -> Code {
    RDKafkaRespErr::try_from(error).map_or(Code::Unknown, Code::from)
}

pub(crate) fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

pub(crate) fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}
