//! Keeps one Fetch under way at each broker, for those of its partitions that have room.
//!
//! It has no thread. librdkafka's threads do the waiting, and answers are taken in at the next read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::FetchTopic;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::merge::Lane;
use super::partition::PartitionReader;
use crate::client::{REQUEST_TIMEOUT, is_transient};
use crate::wire::{self, Wire};
use crate::{Cluster, KafkaError};

const READ_COMMITTED: i8 = 1;
/// From this version on, a Fetch can name the leader epoch of the last batch.
const VERSION_WITH_EPOCH: i16 = 12;

/// Leaders are asked for at most this often, and the answer is awaited for so long.
const LOOKUP_PAUSE: Duration = Duration::from_millis(200);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
/// A partition that was left out of a Fetch for lack of room waits for its end, so that is near.
const SHORT_WAIT_MS: i32 = 10;
/// How often to look whether a connection is up, at first.
const GLANCE: Duration = Duration::from_millis(2);

type Lanes = [Lane<PartitionReader>];
type Answer = (i32, Result<FetchResponse, Code>);

/// The way to a partition.
#[derive(Default)]
pub(super) struct Route {
    leader: Option<i32>,
    /// The leader by the latest routine look. One that was deposed unawares gives no error.
    pub(super) announced: Option<i32>,
    /// A Fetch at the leader names the partition, and has not been answered.
    is_asked: bool,
    /// Since when it could not be fetched, and the latest cause.
    trouble: Option<(Instant, Code)>,
    /// The count of answers when one last had records of it.
    served: u64,
}

impl Route {
    /// A leader that takes no connection may be gone for good.
    fn is_doubtful(&self) -> bool {
        self.leader.is_none() || self.trouble.is_some() && !self.is_asked
    }

    fn fail(&mut self, code: Code) {
        self.trouble = Some((self.trouble.map_or_else(Instant::now, |(since, _)| since), code));
    }
}

pub(super) struct Fetcher {
    cluster: Cluster,
    wire: Wire,
    /// The brokers that have a Fetch under way.
    busy: BTreeSet<i32>,
    answers: (Sender<Answer>, Receiver<Answer>),
    answered: u64,
    next_lookup: Instant,
}

impl Fetcher {
    pub(super) fn new(cluster: &Cluster) -> Result<Self, KafkaError> {
        Ok(Self {
            cluster: cluster.clone(),
            wire: Wire::open(&cluster.settings)?,
            busy: BTreeSet::new(),
            answers: channel(),
            answered: 0,
            next_lookup: Instant::now(),
        })
    }

    /// Takes in the answers that have come, or one that comes within `wait`, and asks for more.
    pub(super) fn advance(&mut self, lanes: &mut Lanes, wait: Duration) -> Result<(), KafkaError> {
        let mut first = None;
        if !wait.is_zero() {
            self.request(lanes);
            // Nothing rings when a connection comes up or a leader is elected.
            let stalled = lanes.iter().map(|lane| &lane.supply.route).filter(|it| !it.is_asked);
            let glances = stalled.filter_map(|it| Some(GLANCE + it.trouble?.0.elapsed() / 4));
            first = self.answers.1.recv_timeout(glances.fold(wait, Duration::min)).ok();
        }
        while let Some((broker, answer)) = first.take().or_else(|| self.answers.1.try_recv().ok()) {
            self.receive(lanes, broker, answer)?;
        }
        self.request(lanes);
        self.report(lanes)
    }

    fn request(&mut self, lanes: &mut Lanes) {
        for route in lanes.iter_mut().map(|lane| &mut lane.supply.route).filter(|it| !it.is_asked) {
            route.leader = route.announced.take().or(route.leader);
        }
        if Instant::now() >= self.next_lookup {
            self.find_leaders(lanes);
        }
        let mut shares = BTreeMap::<i32, Vec<&mut PartitionReader>>::new();
        for Lane { supply, .. } in lanes.iter_mut().filter(|lane| !lane.supply.is_fetched()) {
            if let Some(leader) = supply.route.leader.filter(|it| !self.busy.contains(it)) {
                shares.entry(leader).or_default().push(supply);
            }
        }
        for (broker, mut share) in shares {
            let (all, room) = (share.len(), self.cluster.tuning.partition_fetch_bytes as usize);
            share.retain(|reader| reader.waiting_bytes() < room);
            if share.is_empty() {
                continue;
            }
            match self.wire.version::<FetchRequest>(broker) {
                Ok(version) => {
                    // Records in tiered storage may need the whole wait.
                    let may_wait = share.len() == all || share.iter().any(|it| it.is_behind());
                    self.send(broker, version, &mut share, may_wait);
                }
                Err(code) => share.iter_mut().for_each(|reader| reader.route.fail(code)),
            }
        }
    }

    fn send(
        &mut self,
        broker: i32,
        version: i16,
        share: &mut [&mut PartitionReader],
        may_wait: bool,
    ) {
        // Only the first partition with records is sure to get a batch, so they take turns.
        share.sort_by_key(|reader| reader.route.served);
        share.iter_mut().for_each(|reader| reader.route.is_asked = true);
        let tuning = &self.cluster.tuning;
        let topics = share.chunk_by(|a, b| a.partition.topic == b.partition.topic).map(|readers| {
            let partitions = readers.iter().map(|reader| {
                let request = reader.request(version >= VERSION_WITH_EPOCH);
                request.with_partition_max_bytes(tuning.partition_fetch_bytes)
            });
            FetchTopic::default()
                .with_topic(wire::topic_name(&readers[0].partition.topic))
                .with_partitions(partitions.collect())
        });
        let longest_wait = if may_wait { i32::MAX } else { SHORT_WAIT_MS };
        let request = FetchRequest::default()
            .with_isolation_level(READ_COMMITTED)
            .with_max_wait_ms(tuning.fetch_wait_ms.min(longest_wait))
            .with_min_bytes(tuning.fetch_min_bytes)
            .with_max_bytes(tuning.fetch_bytes)
            .with_topics(topics.collect());
        let answers = self.answers.0.clone();
        self.wire.send(broker, version, &request, move |answer| _ = answers.send((broker, answer)));
        self.busy.insert(broker);
    }

    fn receive(
        &mut self,
        lanes: &mut Lanes,
        broker: i32,
        answer: Result<FetchResponse, Code>,
    ) -> Result<(), KafkaError> {
        self.busy.remove(&broker);
        self.answered += 1;
        let answer = answer.and_then(|it| wire::check(it.error_code).map(|()| it.responses));
        let (failure, mut parts) = (answer.as_ref().err().copied(), BTreeMap::new());
        for topic in answer.unwrap_or_default() {
            let own: &mut BTreeMap<_, _> = parts.entry(topic.topic.to_string()).or_default();
            own.extend(topic.partitions.into_iter().map(|part| (part.partition_index, part)));
        }
        let readers = lanes.iter_mut().map(|lane| &mut lane.supply);
        let mut asked = Vec::from_iter(readers.filter(|it| it.route.leader == Some(broker)));
        asked.retain_mut(|reader| std::mem::take(&mut reader.route.is_asked));
        for reader in asked {
            // A broker that throttles a client leaves its partitions out.
            let topic = parts.get_mut(&reader.partition.topic);
            let part = topic.and_then(|parts| parts.remove(&reader.partition.index));
            match failure.or_else(|| wire::check(part.as_ref()?.error_code).err()) {
                Some(code) => {
                    reader.route.leader = None;
                    match code {
                        Code::OffsetOutOfRange => reader.recover()?,
                        _ => reader.route.fail(code),
                    }
                }
                None => {
                    reader.route.trouble = None;
                    let Some(part) = part else { continue };
                    if part.records.as_ref().is_some_and(|records| !records.is_empty()) {
                        reader.route.served = self.answered;
                    }
                    reader.receive(part)?;
                }
            }
        }
        Ok(())
    }

    fn find_leaders(&mut self, lanes: &mut Lanes) {
        let is_lost = |it: &PartitionReader| it.route.is_doubtful() && !it.is_fetched();
        // The question may queue behind a Fetch that waits for records.
        let wait = LOOKUP_TIMEOUT + Duration::from_millis(self.cluster.tuning.fetch_wait_ms as u64);
        let mut outage = None;
        for lanes in lanes.chunk_by_mut(|a, b| a.topic == b.topic) {
            if !lanes.iter().any(|lane| is_lost(&lane.supply)) {
                continue;
            }
            let topic = Some(&*lanes[0].supply.partition.topic);
            let metadata = outage.map_or_else(|| self.wire.metadata(topic, wait), Err);
            outage = metadata.as_ref().err().copied();
            let leaders = metadata.and_then(|metadata| wire::leaders(&metadata));
            for reader in lanes.iter_mut().map(|lane| &mut lane.supply).filter(|it| is_lost(it)) {
                let own = |all: &Vec<_>| *all.get(reader.partition.index as usize)?;
                match leaders.as_ref().map(own) {
                    Ok(Some(leader)) => reader.route.leader = Some(leader),
                    Ok(None) => reader.route.fail(Code::LeaderNotAvailable),
                    Err(&code) => reader.route.fail(code),
                }
            }
            self.next_lookup = Instant::now() + LOOKUP_PAUSE;
        }
    }

    /// An election or a new connection takes a moment, and is not worth a word.
    fn report(&self, lanes: &Lanes) -> Result<(), KafkaError> {
        self.wire.listen();
        let troubles = lanes.iter().filter_map(|it| Some((&it.supply, it.supply.route.trouble?)));
        let notable = troubles.filter(|(reader, (since, code))| {
            !is_transient(*code) || since.elapsed() > REQUEST_TIMEOUT && !reader.route.is_asked
        });
        let Some((reader, (_, code))) = notable.min_by_key(|(_, (_, code))| is_transient(*code))
        else {
            return Ok(());
        };
        self.cluster
            .patience
            .tolerate(self.wire.explain(&format!("read {}", reader.partition), code))
    }
}
