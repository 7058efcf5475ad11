//! Writes records to topics, and commits the offsets of the input that they came from.

mod appender;
mod frame;
mod producer;
mod transaction;

pub use self::appender::Appender;
pub use self::frame::append_frame;
use self::producer::Producer;
use self::transaction::Transactions;
use crate::{Cluster, Commit, Group, KafkaError, Offsets, Partition};

/// What a crash may do to the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// Nothing. Records show when their commit is complete.
    ExactlyOnce,
    /// Repeat the records since the last commit. They show at once.
    AtLeastOnce,
}

/// The writer of one application. Its id names both the consumer group and the transactions.
pub struct Writer {
    group: Group,
    channel: Channel,
    /// The checkpoint that the group is known to hold.
    checkpoint: Option<u64>,
}

enum Channel {
    Transactional { transactions: Transactions, unsent: Vec<u8> },
    Direct(Producer),
}

impl Writer {
    /// Connects. For exactly once, that fences off every earlier writer with this `id`.
    pub fn open(cluster: &Cluster, id: &str, guarantee: Guarantee) -> Result<Self, KafkaError> {
        let channel = match guarantee {
            Guarantee::ExactlyOnce => {
                let transactions = Transactions::take_over(cluster, id, false)?;
                Channel::Transactional { transactions, unsent: Vec::new() }
            }
            // No record is given up on, however long the brokers are away.
            Guarantee::AtLeastOnce => {
                Channel::Direct(Producer::new(cluster, &[("message.timeout.ms", "0")])?)
            }
        };
        Ok(Self { group: Group::settled(cluster, id)?, channel, checkpoint: None })
    }

    /// Like [`Self::open`] for exactly once, for a caller of [`Self::take_delivered`].
    pub fn tracking(cluster: &Cluster, id: &str) -> Result<Self, KafkaError> {
        let transactions = Transactions::take_over(cluster, id, true)?;
        let channel = Channel::Transactional { transactions, unsent: Vec::new() };
        Ok(Self { group: Group::settled(cluster, id)?, channel, checkpoint: None })
    }

    /// The offsets after the records that were committed since the last call.
    pub fn take_delivered(&self) -> Offsets {
        match &self.channel {
            Channel::Transactional { transactions, .. } => transactions.producer.take_delivered(),
            Channel::Direct(producer) => producer.take_delivered(),
        }
    }

    /// The last commit of an earlier writer, for these partitions of the input.
    pub fn committed(&mut self, partitions: &[Partition]) -> Result<Commit, KafkaError> {
        let commit = self.group.committed(partitions)?;
        self.checkpoint = commit.checkpoint;
        Ok(commit)
    }

    /// Takes records that [`append_frame`] has packed.
    pub fn write(&mut self, frames: &[u8]) -> Result<(), KafkaError> {
        match &mut self.channel {
            Channel::Transactional { unsent, .. } => {
                unsent.extend_from_slice(frames);
                Ok(())
            }
            Channel::Direct(producer) => producer.send(frames).and(producer.check_deliveries()),
        }
    }

    /// Waits until the brokers have every record that is not kept for a transaction.
    pub fn drain(&self) -> Result<(), KafkaError> {
        match &self.channel {
            Channel::Transactional { .. } => Ok(()),
            Channel::Direct(producer) => producer.drain(),
        }
    }

    /// Makes the records so far durable and visible, and `commit` with them or after them.
    pub fn commit(&mut self, commit: &Commit) -> Result<(), KafkaError> {
        match &mut self.channel {
            Channel::Transactional { transactions, unsent } => {
                let outcome = transactions.commit(unsent, commit, &self.group, self.checkpoint);
                // The next transaction is likely to need as much room as this one, and no more.
                let room = 2 * unsent.len();
                unsent.clear();
                unsent.shrink_to(room);
                outcome?;
            }
            Channel::Direct(producer) => {
                producer.drain()?;
                self.group.commit(commit)?;
            }
        }
        self.checkpoint = commit.checkpoint;
        Ok(())
    }
}
