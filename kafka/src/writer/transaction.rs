//! Writes records and offsets together or not at all.
//!
//! A transaction is given whole, and is open only while it is being sent. So one that the broker
//! aborts can be sent again, and readers of the topics never wait for a slow checkpoint.

use std::time::Instant;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, TxnOffsetCommitRequest,
};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::courier::{Fault, Role};
use super::packer::Batches;
use super::producer::Producer;
use crate::{Commit, Group, KafkaError, Partition, wire};

pub(super) struct Transaction<'a> {
    pub producer: &'a mut Producer,
    /// Its id is also the producer's.
    pub group: &'a Group,
    /// The checkpoint that the group holds before the transaction.
    pub previous: Option<u64>,
    pub batches: &'a Batches,
    pub commit: &'a Commit,
}

impl Transaction<'_> {
    pub(super) fn run(mut self) -> Result<(), KafkaError> {
        let cluster = self.producer.courier.cluster.clone();
        cluster.patience.retry(|| {
            let started = Instant::now();
            let code = match self.attempt() {
                Ok(()) => return Ok(Ok(())),
                Err(Fault::Code(code)) => code,
                Err(Fault::Error(error)) => {
                    // Readers would wait for its timeout. Brokers that are away cannot be told.
                    if matches!(error, KafkaError::Rejected { .. } | KafkaError::Refused(_)) {
                        _ = self.end(false);
                    }
                    return Ok(Err(error));
                }
            };
            // An abort shows whether the id is still ours, and cannot disturb another who holds it.
            // But a broker also ends a transaction that outlasts its timeout by fencing the producer.
            match self.end(false) {
                Err(Fault::Code(Code::ProducerFenced | Code::InvalidProducerEpoch))
                    if started.elapsed() < cluster.tuning.transaction_timeout =>
                {
                    Err(self.fenced())
                }
                Err(Fault::Error(error)) => Ok(Err(error)),
                _ => match self.recover() {
                    Ok(false) => Err(KafkaError::Unavailable(format!(
                        "the brokers have aborted a transaction: {code}"
                    ))),
                    settled => Ok(settled.map(drop)),
                },
            }
        })?
    }

    fn attempt(&mut self) -> Result<(), Fault> {
        if !self.batches.is_empty() {
            self.add_partitions()?;
            self.producer.send(self.batches)?;
        }
        self.add_offsets()?;
        self.end(true)
    }

    /// Takes the id back, unless another copy has committed in the meantime. True if the
    /// transaction has gone through after all.
    fn recover(&mut self) -> Result<bool, KafkaError> {
        let partitions: Vec<_> = self.commit.offsets.keys().cloned().collect();
        let (commit, previous) = (self.commit, self.previous);
        // After a week without a commit, the brokers forget both the id and the offsets.
        let is_ours = |held: &Commit| {
            held == commit || held.checkpoint == previous || held.offsets.is_empty()
        };
        let unsettled = Group::new(&self.producer.courier.cluster, &self.group.id)?;
        if is_ours(&unsettled.committed(&partitions)?) {
            self.producer.renew()?;
            let held = self.group.committed(&partitions)?;
            if is_ours(&held) {
                return Ok(held == *commit);
            }
        }
        Err(self.fenced())
    }

    fn fenced(&self) -> KafkaError {
        KafkaError::Fenced(self.group.id.clone())
    }

    fn add_partitions(&mut self) -> Result<(), Fault> {
        let (id, identity) = (&self.group.id, self.producer.identity);
        let partitions = Vec::from_iter(self.batches.keys());
        let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|partitions| {
            AddPartitionsToTxnTopic::default()
                .with_name(wire::topic_name(&partitions[0].topic))
                .with_partitions(partitions.iter().map(|partition| partition.index).collect())
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(wire::text(id).into())
            .with_v3_and_below_producer_id(identity.id.into())
            .with_v3_and_below_producer_epoch(identity.epoch)
            .with_v3_and_below_topics(topics.collect());
        self.producer.courier.persist("begin a transaction", |courier| {
            let answer = courier.ask_coordinator(Role::Transaction, id, &request)?;
            let mut outcome = Ok(());
            for topic in &answer.results_by_topic_v3_and_below {
                for part in &topic.results_by_partition {
                    match wire::check(part.partition_error_code) {
                        Ok(()) => {}
                        // Another partition has the cause.
                        Err(code @ Code::OperationNotAttempted) => outcome = Err(code.into()),
                        Err(code) => return Err(courier.blame(&topic.name, code)),
                    }
                }
            }
            outcome
        })
    }

    fn add_offsets(&mut self) -> Result<(), Fault> {
        let (id, identity) = (&self.group.id, self.producer.identity);
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(wire::text(id).into())
            .with_producer_id(identity.id.into())
            .with_producer_epoch(identity.epoch)
            .with_group_id(wire::text(id).into());
        self.producer.courier.persist("commit offsets", |courier| {
            Ok(wire::check(courier.ask_coordinator(Role::Transaction, id, &request)?.error_code)?)
        })?;

        let mark = wire::text(&self.commit.mark().unwrap_or_default());
        let topics = Partition::nest(&self.commit.offsets).into_iter().map(|(topic, offsets)| {
            let partitions = offsets.into_iter().map(|(index, offset)| {
                TxnOffsetCommitRequestPartition::default()
                    .with_partition_index(index)
                    .with_committed_offset(offset)
                    .with_committed_metadata(Some(mark.clone()))
            });
            TxnOffsetCommitRequestTopic::default()
                .with_name(wire::topic_name(&topic))
                .with_partitions(partitions.collect())
        });
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(wire::text(id).into())
            .with_producer_id(identity.id.into())
            .with_producer_epoch(identity.epoch)
            .with_group_id(wire::text(id).into())
            .with_topics(topics.collect());
        self.producer.courier.persist("commit offsets", |courier| {
            let answer = courier.ask_coordinator(Role::Group, id, &request)?;
            let mut parts = answer.topics.iter().flat_map(|topic| &topic.partitions);
            Ok(parts.try_for_each(|part| wire::check(part.error_code))?)
        })
    }

    fn end(&mut self, commits: bool) -> Result<(), Fault> {
        let (id, identity) = (&self.group.id, self.producer.identity);
        let request = EndTxnRequest::default()
            .with_transactional_id(wire::text(id).into())
            .with_producer_id(identity.id.into())
            .with_producer_epoch(identity.epoch)
            .with_committed(commits);
        let doing = if commits { "commit a transaction" } else { "abort a transaction" };
        self.producer.courier.persist(doing, |courier| {
            Ok(wire::check(courier.ask_coordinator(Role::Transaction, id, &request)?.error_code)?)
        })
    }
}
