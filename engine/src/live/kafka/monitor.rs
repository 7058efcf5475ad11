//! What is looked after in the background: whether the brokers and the topics are still there, and
//! when the results of a query that has caught up have come round.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use millrace_kafka::{Cluster, Patience};

use super::{Kafka, Part, change, is_stopped, pause};
use crate::live::Error;
use crate::live::journal::MirrorChange;
use crate::live::mirrors::{State, TopicOffsets};
use crate::live::shared::Shared;

/// The time between listings, and the same while somebody looks at them.
const INTERVAL: Duration = Duration::from_secs(5);
const SHORT_INTERVAL: Duration = Duration::from_millis(200);
/// A topic counts as deleted once it has been missing this long. A broker may not have heard yet
/// of one that is new.
const ABSENCE: Duration = Duration::from_secs(5);

pub(super) fn watch_topics(kafka: &Kafka, shared: &Shared) -> Result<(), Error> {
    let cluster = Cluster::new(&kafka.config.settings, &Patience::new(Duration::ZERO, |_| {}))?;
    let (mut listed, mut missing) = (Instant::now(), BTreeMap::<String, Instant>::new());
    while !is_stopped(shared) {
        pause(shared, SHORT_INTERVAL);
        let is_wanted = kafka.is_watched.swap(false, Ordering::Relaxed);
        let is_amiss = !missing.is_empty() || kafka.check_reachable().is_err();
        if !is_wanted && !is_amiss && listed.elapsed() < INTERVAL {
            continue;
        }
        // A connection that a broker has closed fails one request, and is no outage.
        let outcome = kafka.list(&cluster).or_else(|_| kafka.list(&cluster));
        listed = Instant::now();
        kafka.report(Part::Brokers, outcome.as_ref().err());
        if outcome.is_err() {
            missing.clear();
            continue;
        }
        let heads = shared.mirrors.state().places.heads.clone();
        let before = std::mem::take(&mut missing);
        for (topic, head) in heads {
            match (kafka.find(&topic), head.is_empty()) {
                (Some(_), true) => {
                    let Ok(ends) = kafka.ends(&[topic]) else { continue };
                    change(shared, MirrorChange::Follow(ends))?;
                }
                (None, false) if before.get(&topic).is_some_and(|it| it.elapsed() >= ABSENCE) => {
                    let cause = format!("topic `{topic}` was deleted");
                    kafka.config.patience.warn(&cause);
                    kafka.deletions.fetch_add(1, Ordering::SeqCst);
                    change(
                        shared,
                        MirrorChange::Lose { topic, offsets: TopicOffsets::new(), cause },
                    )?;
                }
                (None, false) => {
                    _ = missing.insert(topic.clone(), *before.get(&topic).unwrap_or(&listed))
                }
                _ => {}
            }
        }
    }
    Ok(())
}

pub(super) fn settle_catch_ups(kafka: &Kafka, shared: &Shared) -> Result<(), Error> {
    let is_due = |state: &State| !state.unsettled.is_empty();
    while shared.mirrors.wait(Duration::MAX, is_due) && !is_stopped(shared) {
        let catch_ups = shared.mirrors.state().catch_ups;
        if kafka.settle(shared).is_ok() {
            shared.mirrors.update(|state| {
                if state.catch_ups == catch_ups {
                    state.unsettled = BTreeSet::new();
                }
            });
        }
    }
    Ok(())
}
