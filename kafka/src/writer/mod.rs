//! Writes records to topics, and commits the offsets of the input that they came from.

mod appender;
mod courier;
mod frame;
mod packer;
mod producer;
mod transaction;

pub use self::appender::Appender;
pub use self::frame::append_frame;
use self::packer::{Batches, Packer};
use self::producer::Producer;
use self::transaction::Transaction;
use crate::{Cluster, Commit, Group, KafkaError, Offsets, Partition};

/// What a crash may do to the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// Nothing. Records show when their commit is complete.
    ExactlyOnce,
    /// Repeat the records since the last commit. They show at once.
    AtLeastOnce,
}

/// The writer of one application. Its id names both the consumer group and the transactions. After
/// an error, drop it.
pub struct Writer {
    guarantee: Guarantee,
    group: Group,
    packer: Packer,
    producer: Producer,
    /// The frames that have been taken and not sent.
    unsent: Vec<u8>,
    /// The checkpoint that the group is known to hold.
    checkpoint: Option<u64>,
}

impl Writer {
    /// Connects. For exactly once, that fences off every earlier writer with this `id`.
    pub fn open(cluster: &Cluster, id: &str, guarantee: Guarantee) -> Result<Self, KafkaError> {
        let producer = Producer::new(cluster, (guarantee == Guarantee::ExactlyOnce).then_some(id))?;
        let (group, packer) = (Group::settled(cluster, id)?, Packer::new(cluster));
        Ok(Self { guarantee, group, packer, producer, unsent: Vec::new(), checkpoint: None })
    }

    /// The offsets after the records that were committed since the last call.
    pub fn take_delivered(&mut self) -> Offsets {
        std::mem::take(&mut self.producer.delivered)
    }

    /// The last commit of an earlier writer, for these partitions of the input.
    pub fn committed(&mut self, partitions: &[Partition]) -> Result<Commit, KafkaError> {
        let commit = self.group.committed(partitions)?;
        self.checkpoint = commit.checkpoint;
        Ok(commit)
    }

    /// Takes records that [`append_frame`] has packed, and keeps them for now.
    pub fn write(&mut self, frames: &[u8]) {
        self.unsent.extend_from_slice(frames);
    }

    /// Returns when the brokers have every record that is not kept for a transaction.
    pub fn flush(&mut self) -> Result<(), KafkaError> {
        if self.guarantee == Guarantee::ExactlyOnce {
            return Ok(());
        }
        let batches = self.pack()?;
        self.producer.send_plainly(&batches)
    }

    /// Makes the records so far durable and visible, and `commit` with them or after them.
    pub fn commit(&mut self, commit: &Commit) -> Result<(), KafkaError> {
        if self.guarantee == Guarantee::ExactlyOnce {
            let batches = &self.pack()?;
            let Self { producer, group, checkpoint, .. } = self;
            Transaction { producer, group, previous: *checkpoint, batches, commit }.run()?;
        } else {
            self.flush()?;
            self.group.commit(commit)?;
        }
        self.checkpoint = commit.checkpoint;
        Ok(())
    }

    fn pack(&mut self) -> Result<Batches, KafkaError> {
        let batches = self.packer.pack(&self.unsent);
        // The next records are likely to need as much room as these, and no more.
        let room = 2 * self.unsent.len();
        self.unsent.clear();
        self.unsent.shrink_to(room);
        batches
    }
}
