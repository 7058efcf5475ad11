//! Writes records for a caller who waits to hear where they are.

use super::packer::Packer;
use super::producer::Producer;
use crate::{Cluster, KafkaError, Offsets};

/// A writer outside any transaction. After an error, drop it.
pub struct Appender(Packer, Producer);

impl Appender {
    /// It waits out an outage for as long as the cluster's patience lasts.
    pub fn new(cluster: &Cluster) -> Result<Self, KafkaError> {
        Ok(Self(Packer::new(cluster), Producer::new(cluster, None)?))
    }

    /// Writes what [`super::append_frame`] has packed, and gives the offsets after those records.
    pub fn append(&mut self, frames: &[u8]) -> Result<Offsets, KafkaError> {
        let Self(packer, producer) = self;
        producer.send_plainly(&packer.pack(frames)?)?;
        Ok(std::mem::take(&mut producer.delivered))
    }
}
