//! An idempotent producer. It numbers the records of each partition, so a broker takes a batch once
//! however often it is sent.

use std::collections::BTreeMap;

use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest, ProduceResponse};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::courier::{Courier, Fault, Role};
use super::packer::Batches;
use crate::batch::{Identity, Sealed};
use crate::{Cluster, KafkaError, Offsets, Partition, wire};

const ALL_REPLICAS: i16 = -1;

/// A request takes the batch of no further partition once it has this much.
const REQUEST_BYTES: usize = 8 << 20;

/// For each partition, the batches that are yet to be acknowledged. There is at least one.
type Unsent<'a> = BTreeMap<&'a Partition, &'a [Sealed]>;

pub(super) struct Producer {
    pub(super) courier: Courier,
    transactional_id: Option<String>,
    pub(super) identity: Identity,
    /// The number of each partition's next record.
    sequences: BTreeMap<Partition, i32>,
    /// The offsets after the records that were acknowledged.
    pub(super) delivered: Offsets,
}

impl Producer {
    /// With an id, it fences off whoever held that, and ends any transaction that they left open.
    pub(super) fn new(cluster: &Cluster, id: Option<&str>) -> Result<Self, KafkaError> {
        let mut producer = Self {
            courier: Courier::new(cluster)?,
            transactional_id: id.map(str::to_owned),
            identity: Identity { id: -1, epoch: -1 },
            sequences: BTreeMap::new(),
            delivered: Offsets::new(),
        };
        producer.renew()?;
        Ok(producer)
    }

    /// Starts over, as [`Self::new`] does.
    pub(super) fn renew(&mut self) -> Result<(), KafkaError> {
        let (id, tuning) = (self.transactional_id.as_deref(), self.courier.cluster.tuning);
        let request = InitProducerIdRequest::default()
            .with_transactional_id(id.map(|id| wire::text(id).into()))
            .with_transaction_timeout_ms(tuning.transaction_timeout.as_millis() as i32);
        let doing = if id.is_some() { "start transactions" } else { "start writing" };
        let identity = self.courier.persist(doing, |courier| {
            let answer = match id {
                Some(id) => courier.ask_coordinator(Role::Transaction, id, &request),
                None => courier.ask_any(&request),
            }?;
            wire::check(answer.error_code)?;
            Ok(Identity { id: answer.producer_id.0, epoch: answer.producer_epoch })
        });
        self.identity = identity.map_err(|fault| self.courier.explain(doing, fault))?;
        self.sequences.clear();
        Ok(())
    }

    /// Returns when every replica has `batches`. Outside a transaction, it goes on under a new id
    /// if a broker has forgotten the old one.
    pub(super) fn send(&mut self, batches: &Batches) -> Result<(), Fault> {
        let mut unsent = Unsent::from_iter(batches.iter().map(|(at, all)| (at, &all[..])));
        let mut is_renewed = false;
        while let Some((first, _)) = unsent.first_key_value() {
            let doing = format!("write to topic `{}`", first.topic);
            let Self { courier, transactional_id, identity, sequences, delivered } = self;
            let transactional_id = transactional_id.as_deref();
            let mut round = Round { transactional_id, identity: *identity, sequences, delivered };
            match courier.persist(&doing, |courier| round.run(courier, &mut unsent)) {
                Err(Fault::Code(_)) if transactional_id.is_none() && !is_renewed => {
                    self.renew()?;
                    is_renewed = true;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// [`Self::send`], outside a transaction.
    pub(super) fn send_plainly(&mut self, batches: &Batches) -> Result<(), KafkaError> {
        self.send(batches).map_err(|fault| self.courier.explain("write to Kafka", fault))
    }
}

/// Sends the next batch of each partition, to all the brokers at once.
struct Round<'a> {
    transactional_id: Option<&'a str>,
    identity: Identity,
    sequences: &'a mut BTreeMap<Partition, i32>,
    delivered: &'a mut Offsets,
}

impl Round<'_> {
    fn run(&mut self, courier: &mut Courier, unsent: &mut Unsent) -> Result<(), Fault> {
        let mut shares = BTreeMap::<i32, (usize, Vec<_>)>::new();
        for (&partition, &batches) in &*unsent {
            let (bytes, share) = shares.entry(courier.leader(partition)?).or_default();
            if *bytes < REQUEST_BYTES {
                *bytes += batches[0].size();
                share.push((partition, &batches[0]));
            }
        }
        let timeout = courier.cluster.tuning.request_timeout_ms;
        let pending = Vec::from_iter(shares.iter().map(|(&broker, (_, share))| {
            courier.send(broker, &self.request(share).with_timeout_ms(timeout))
        }));
        // Every answer is taken in, even after a failure, so that none is left under way.
        let mut outcome = Ok(());
        for (pending, (_, share)) in pending.into_iter().zip(shares.values()) {
            let answer = pending.map_err(Fault::from).and_then(|pending| courier.wait(pending));
            let answer = match answer {
                Ok(answer) => answer,
                Err(fault) => {
                    outcome = outcome.and(Err(fault));
                    continue;
                }
            };
            for &(partition, batch) in share {
                match self.acknowledge(&answer, partition, batch) {
                    Ok(()) => match &unsent[partition][1..] {
                        [] => _ = unsent.remove(partition),
                        rest => _ = unsent.insert(partition, rest),
                    },
                    Err(code) => outcome = outcome.and(Err(courier.blame(&partition.topic, code))),
                }
            }
        }
        outcome
    }

    fn request(&self, share: &[(&Partition, &Sealed)]) -> ProduceRequest {
        let topics = share.chunk_by(|(a, _), (b, _)| a.topic == b.topic).map(|batches| {
            let partitions = batches.iter().map(|&(partition, batch)| {
                let sequence = self.sequences.get(partition).copied().unwrap_or(0);
                let bytes = batch.stamp(self.identity, sequence, self.transactional_id.is_some());
                let data = PartitionProduceData::default().with_index(partition.index);
                data.with_records(Some(bytes.into()))
            });
            TopicProduceData::default()
                .with_name(wire::topic_name(&batches[0].0.topic))
                .with_partition_data(partitions.collect())
        });
        ProduceRequest::default()
            .with_transactional_id(self.transactional_id.map(|id| wire::text(id).into()))
            .with_acks(ALL_REPLICAS)
            .with_topic_data(topics.collect())
    }

    fn acknowledge(
        &mut self,
        answer: &ProduceResponse,
        partition: &Partition,
        batch: &Sealed,
    ) -> Result<(), Code> {
        let topics = answer.responses.iter().filter(|it| it.name.as_str() == partition.topic);
        let mut parts = topics.flat_map(|topic| &topic.partition_responses);
        let part = parts.find(|part| part.index == partition.index).ok_or(Code::BadMessage)?;
        match wire::check(part.error_code) {
            Ok(()) => {
                let end = part.base_offset.saturating_add(batch.count.into());
                self.delivered.insert(partition.clone(), end);
            }
            // An earlier try got through.
            Err(Code::DuplicateSequenceNumber) => {}
            Err(code) => return Err(code),
        }
        let sequence = self.sequences.entry(partition.clone()).or_default();
        *sequence = sequence.wrapping_add(batch.count) & i32::MAX;
        Ok(())
    }
}
