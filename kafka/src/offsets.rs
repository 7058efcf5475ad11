//! Places in topics.

use std::collections::BTreeMap;
use std::fmt;

use rdkafka::{Offset, TopicPartitionList};

/// One partition of one topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    /// The topic's name.
    pub topic: String,
    /// Counted from 0.
    pub index: i32,
}

/// For each partition, the offset to read next.
pub type Offsets = BTreeMap<Partition, i64>;

impl Partition {
    /// All the partitions of a topic that has `count` of them.
    pub fn all(topic: &str, count: u32) -> impl Iterator<Item = Self> {
        (0..count.cast_signed()).map(move |index| Self { topic: topic.to_owned(), index })
    }

    /// Offsets by topic and then by partition, as they are stored.
    pub fn nest(offsets: &Offsets) -> BTreeMap<String, BTreeMap<i32, i64>> {
        let mut topics = BTreeMap::<String, BTreeMap<i32, i64>>::new();
        for (Self { topic, index }, &offset) in offsets {
            topics.entry(topic.clone()).or_default().insert(*index, offset);
        }
        topics
    }

    /// The reverse of [`Self::nest`].
    pub fn flatten(topics: &BTreeMap<String, BTreeMap<i32, i64>>) -> Offsets {
        let offsets = topics.iter().flat_map(|(topic, offsets)| {
            offsets.iter().map(|(&index, &offset)| (Self { topic: topic.clone(), index }, offset))
        });
        offsets.collect()
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of topic `{}`", self.index, self.topic)
    }
}

/// The partitions in librdkafka's form.
pub(crate) fn to_list<'a>(
    places: impl IntoIterator<Item = (&'a Partition, Offset)>,
) -> rdkafka::error::KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in places {
        list.add_partition(&partition.topic, partition.index).set_offset(offset)?;
    }
    Ok(list)
}

/// The partitions of `list` that have an offset, unless any of them has an error.
pub(crate) fn from_list(list: &TopicPartitionList) -> rdkafka::error::KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for element in list.elements() {
        element.error()?;
        if let Offset::Offset(offset) = element.offset() {
            let topic = element.topic().to_owned();
            offsets.insert(Partition { topic, index: element.partition() }, offset);
        }
    }
    Ok(offsets)
}
