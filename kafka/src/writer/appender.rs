//! Writes records for a caller who waits to hear where they are.

use super::producer::Producer;
use crate::{Cluster, KafkaError, Offsets};

/// A writer outside any transaction. After an error it may still hold records, so drop it.
pub struct Appender(Producer);

impl Appender {
    /// A record is given up on after the settings' timeout.
    pub fn new(cluster: &Cluster) -> Result<Self, KafkaError> {
        let timeout = cluster.settings.timeout().as_millis().max(1000).to_string();
        let own = [("message.timeout.ms", &*timeout), ("linger.ms", "1"), Producer::TRACKING];
        Producer::new(cluster, &own).map(Self)
    }

    /// Writes what [`super::append_frame`] has packed, and gives the offsets after those records.
    pub fn append(&mut self, frames: &[u8]) -> Result<Offsets, KafkaError> {
        self.0.send(frames)?;
        self.0.drain()?;
        Ok(self.0.take_delivered())
    }
}
