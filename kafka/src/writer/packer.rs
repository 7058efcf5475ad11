//! Deals records to their partitions, and makes batches of them.

use std::collections::BTreeMap;
use std::time::Instant;

use millrace_connectors::partition_of;

use super::frame::Frame;
use crate::batch::{Builder, Sealed};
use crate::{Cluster, KafkaError, Partition};

/// Records without a key go to one partition after another, in runs of this many.
const KEYLESS_RUN: u64 = 1024;

/// The batches of each partition that has any, in order.
pub(super) type Batches = BTreeMap<Partition, Vec<Sealed>>;

pub(super) struct Packer {
    cluster: Cluster,
    targets: BTreeMap<Vec<u8>, Target>,
    refreshed: Instant,
}

#[derive(Default)]
struct Target {
    partitions: Option<u32>,
    keyless_records: u64,
}

/// A partition's full batches, and the next one.
#[derive(Default)]
struct Pile(Vec<Sealed>, Builder);

impl Packer {
    pub(super) fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), targets: BTreeMap::new(), refreshed: Instant::now() }
    }

    pub(super) fn pack(&mut self, frames: &[u8]) -> Result<Batches, KafkaError> {
        if self.refreshed.elapsed() >= self.cluster.refresh_interval() {
            // A topic that is written no more may have been deleted.
            self.targets.values_mut().for_each(|target| target.partitions = None);
            self.refreshed = Instant::now();
        }
        let tuning = self.cluster.tuning;
        let mut topics = BTreeMap::<&[u8], Vec<Pile>>::new();
        let mut frames = Frame::all(frames).peekable();
        while let Some(&Frame { topic, .. }) = frames.peek() {
            let name = String::from_utf8_lossy(topic);
            let target = match self.targets.get_mut(topic) {
                Some(target) => target,
                None => self.targets.entry(topic.to_vec()).or_default(),
            };
            let count = match target.partitions {
                Some(count) => count,
                None => *target.partitions.insert(self.cluster.partition_count(&name)?),
            };
            let piles = topics.entry(topic).or_default();
            piles.resize_with(count as usize, Pile::default);
            while let Some(frame) = frames.next_if(|frame| frame.topic == topic) {
                let Pile(full, open) = &mut piles[target.place(&frame, count)];
                let is_full = open.size_with(frame.body) > tuning.batch_bytes
                    || open.len() >= tuning.batch_records;
                if is_full && open.len() > 0 {
                    full.push(open.seal(tuning.compression));
                }
                if open.size_with(frame.body) > tuning.record_bytes {
                    return Err(too_large(&name, frame.body.len(), tuning.record_bytes));
                }
                open.push(frame.timestamp.max(0), frame.body);
            }
        }
        let mut batches = Batches::new();
        for (topic, piles) in topics {
            let topic = String::from_utf8_lossy(topic);
            // The last record of a partition is in its open batch.
            for (index, Pile(mut full, mut open)) in (0..).zip(piles).filter(|it| it.1.1.len() > 0)
            {
                full.push(open.seal(tuning.compression));
                batches.insert(Partition { topic: topic.to_string(), index }, full);
            }
        }
        Ok(batches)
    }
}

impl Target {
    fn place(&mut self, frame: &Frame, partitions: u32) -> usize {
        if let Some(key) = frame.placing_key() {
            return partition_of(key, partitions) as usize;
        }
        self.keyless_records += 1;
        (self.keyless_records / KEYLESS_RUN % u64::from(partitions)) as usize
    }
}

fn too_large(topic: &str, bytes: usize, limit: usize) -> KafkaError {
    let message = format!(
        "cannot write to topic `{topic}`: a record of {bytes} bytes is too large, since \
         `message.max.bytes` is {limit}"
    );
    KafkaError::Rejected { topic: topic.to_owned(), message }
}
