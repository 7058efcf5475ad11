//! How many records lie between a query's places and the ends of its topics.

use std::collections::BTreeMap;

use crate::live::Error;
use crate::live::mirrors::TopicOffsets;
use crate::live::shared::Shared;

/// A topic is read this far to find the next offset of each partition.
const MOST_BYTES: u64 = 1 << 20;

/// The records after `places`, each of which is in a topic. `None` if one cannot be read.
pub(super) fn of(shared: &Shared, places: &[(String, u64)]) -> Option<u64> {
    places.iter().map(|(topic, place)| after(shared, topic, *place).ok()).sum()
}

/// How far the query `id` is behind those that are running on Kafka, if it is paused or catching up.
pub(super) fn behind_heads(shared: &Shared, id: &str) -> Option<u64> {
    let places = &shared.mirrors.state().places;
    let in_topic = |(topic, at): (&String, &TopicOffsets)| {
        let heads = places.heads.get(topic).into_iter().flatten();
        heads.map(|(partition, head)| (head - at.get(partition).unwrap_or(&0)).max(0)).sum::<i64>()
    };
    Some(places.backlogs.get(id)?.iter().map(in_topic).sum::<i64>() as u64)
}

/// A place counts bytes. So if some partition has no record near it, this is an estimate.
fn after(shared: &Shared, name: &str, place: u64) -> Result<u64, Error> {
    let topic = shared.log.topic(name)?;
    let end = topic.segments.range().end;
    let (mut cursor, mut firsts, mut records) = (topic.cursor(place), BTreeMap::new(), 0);
    while cursor.place() < end.min(place + MOST_BYTES)
        && let Some(frame) = cursor.next_until(u64::MAX)?
    {
        records += frame.len() as u64;
        for record in frame.records {
            firsts.entry(record.partition).or_insert(record.offset as u64);
        }
        if firsts.len() == topic.spec.partitions as usize
            && let Some(all) = shared.log.describe().iter().find(|topic| topic.name == name)
        {
            return Ok(all.records.saturating_sub(firsts.values().sum()));
        }
    }
    let [all, read] = [end, cursor.place()].map(|to| u128::from(to.saturating_sub(place)));
    Ok((u128::from(records) * all / read.max(1)) as u64)
}
