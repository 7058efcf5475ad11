//! Writes records and offsets together or not at all.
//!
//! A transaction is given whole, and is open only while it is being sent. So one that the broker
//! aborts can be sent again, and readers of the topics never wait for a slow checkpoint.

use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError as NativeError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;

use super::producer::Producer;
use crate::client::{REQUEST_TIMEOUT, code_of, is_resumable};
use crate::{Cluster, Commit, Group, KafkaError};

/// librdkafka's default for this property.
const TRANSACTION_TIMEOUT: (&str, Duration) = ("transaction.timeout.ms", Duration::from_secs(60));

/// The one holder of a transactional id.
pub(super) struct Transactions {
    cluster: Cluster,
    id: String,
    is_tracking: bool,
    pub(super) producer: Producer,
}

impl Transactions {
    /// Takes the id from whoever held it, and ends any transaction that they left open.
    pub(super) fn take_over(
        cluster: &Cluster,
        id: &str,
        is_tracking: bool,
    ) -> Result<Self, KafkaError> {
        let mut own = vec![("transactional.id", id)];
        own.extend(is_tracking.then_some(Producer::TRACKING));
        let producer = Producer::new(cluster, &own)?;
        let this = Self { cluster: cluster.clone(), id: id.to_owned(), is_tracking, producer };
        this.call("start transactions", |producer| producer.init_transactions(REQUEST_TIMEOUT))?;
        Ok(this)
    }

    /// Writes `frames`, and commits `commit` to `group`, which holds the checkpoint `previous`.
    pub(super) fn commit(
        &mut self,
        frames: &[u8],
        commit: &Commit,
        group: &Group,
        previous: Option<u64>,
    ) -> Result<(), KafkaError> {
        let (name, default) = TRANSACTION_TIMEOUT;
        let timeout = self.cluster.settings.duration(name).unwrap_or(default);
        self.cluster.patience.clone().retry(|| {
            let started = Instant::now();
            let outcome = (!self.producer.is_stuck()).then(|| self.attempt(frames, commit, group));
            let error = match outcome {
                Some(Ok(())) => return Ok(()),
                Some(Err(error)) if !self.producer.is_stuck() => error,
                _ => return self.recover(commit, group, previous),
            };
            let abort = |producer: &Producer| {
                _ = producer.drain();
                producer.abort_transaction(REQUEST_TIMEOUT)
            };
            let aborted = self.call("abort a transaction", abort);
            _ = self.producer.check_deliveries();
            match aborted {
                Ok(()) => Err(error),
                // A broker ends a transaction that outlasts its timeout by fencing the producer.
                Err(_) if started.elapsed() >= timeout => self.recover(commit, group, previous),
                Err(fenced @ KafkaError::Fenced(_)) => Err(fenced),
                Err(_) if matches!(error, KafkaError::Rejected { .. }) => Err(error),
                Err(_) => Err(KafkaError::Refused(error.to_string())),
            }
        })
    }

    fn attempt(&mut self, frames: &[u8], commit: &Commit, group: &Group) -> Result<(), KafkaError> {
        self.call("begin a transaction", |producer| producer.begin_transaction())?;
        let sent = self.producer.send(frames);
        // Once a record has failed, sending only says that the transaction has, and not why.
        self.producer.drain()?;
        sent?;
        self.call("commit offsets", |producer| {
            producer.send_offsets(commit.to_list()?, group.metadata())
        })?;
        self.call("commit a transaction", |producer| {
            _ = producer.drain();
            producer.commit_transaction(REQUEST_TIMEOUT)
        })
    }

    /// Takes the id back with a new producer, unless another copy has committed in the meantime.
    fn recover(
        &mut self,
        commit: &Commit,
        group: &Group,
        previous: Option<u64>,
    ) -> Result<(), KafkaError> {
        let partitions: Vec<_> = commit.offsets.keys().cloned().collect();
        let is_ours = |held: &Commit| held == commit || held.checkpoint == previous;
        if is_ours(&Group::new(&self.cluster, &self.id)?.committed(&partitions)?) {
            *self = Self::take_over(&self.cluster, &self.id, self.is_tracking)?;
            match group.committed(&partitions)? {
                held if held == *commit => return Ok(()),
                held if is_ours(&held) => {
                    return Err(KafkaError::Unavailable("a transaction has timed out".into()));
                }
                _ => {}
            }
        }
        Err(KafkaError::Fenced(self.id.clone()))
    }

    /// Repeats a call for as long as librdkafka says that it can be resumed. After
    /// [`KafkaError::Unavailable`], the transaction can be aborted and tried again.
    fn call(
        &self,
        doing: &str,
        call: impl Fn(&Producer) -> KafkaResult<()>,
    ) -> Result<(), KafkaError> {
        let explain = |error: &NativeError| {
            self.producer.poll(Duration::from_millis(1));
            self.producer.context().explain(doing, error)
        };
        let outcome = self.cluster.patience.retry(|| match call(&self.producer) {
            Err(error) if is_resumable(&error) => Err(explain(&error)),
            settled => Ok(settled),
        })?;
        outcome.map_err(|error| {
            let fatal = self.producer.client().fatal_error().map(|(code, _)| code);
            match fatal.unwrap_or(code_of(&error)) {
                Code::Fenced | Code::ProducerFenced => KafkaError::Fenced(self.id.clone()),
                Code::InvalidProducerEpoch if fatal.is_some() => {
                    KafkaError::Fenced(self.id.clone())
                }
                _ => explain(&error),
            }
        })
    }
}
