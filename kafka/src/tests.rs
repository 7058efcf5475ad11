//! The reader and the writer against librdkafka's mock brokers, which can be told to fail.

use std::time::{Duration, Instant};

use millrace_connectors::RecordRef;
use rdkafka::mocking::{MockCluster, MockCoordinator};
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::RDKafkaApiKey as Api;
use rdkafka::types::RDKafkaRespErr::{self as Response, *};

use crate::*;

type Mock = MockCluster<'static, DefaultProducerContext>;

/// Three brokers with the topic `t`, and batches of ten records.
pub(crate) fn brokers(partitions: i32) -> (Mock, Cluster) {
    let mock = MockCluster::new(3).unwrap();
    mock.create_topic("t", partitions, 3).unwrap();
    let mut settings = Settings::default();
    for (name, value) in [
        ("bootstrap.servers", &*mock.bootstrap_servers()),
        ("batch.num.messages", "10"),
        ("fetch.wait.max.ms", "10"),
        // The mock's transaction markers have no checksum.
        ("check.crcs", "false"),
    ] {
        settings.properties.insert(name.into(), value.into());
    }
    let cluster = Cluster::new(&settings, &Patience::new(Duration::from_secs(60), |_| {}));
    (mock, cluster.unwrap())
}

/// A record for each of `times`.
fn frames(times: std::ops::Range<i64>) -> Vec<u8> {
    let mut frames = Vec::new();
    for timestamp in times {
        let key = Some(&timestamp.to_be_bytes()[..]);
        append_frame(&mut frames, "t", RecordRef { key, timestamp, ..RecordRef::default() }, 0);
    }
    frames
}

pub(crate) fn whole_topic() -> ReadOptions {
    ReadOptions {
        topics: vec!["t".into()],
        start: Offsets::new(),
        stops_at_end: true,
        limit: None,
        skips_lost_offsets: false,
    }
}

fn reader(cluster: &Cluster) -> Reader {
    Reader::open(cluster, whole_topic()).unwrap()
}

/// The times of all the records. `meddle` is called after the first of them.
fn read(mut reader: Reader, meddle: impl FnOnce()) -> Result<Vec<i64>, KafkaError> {
    let (mut times, mut meddle, started) = (Vec::new(), Some(meddle), Instant::now());
    let mut clock = |_, block: &Block| block.iter().map(|record| record.timestamp).collect();
    while let Some(records) = reader.read(Duration::from_millis(50), &mut clock)? {
        assert!(started.elapsed().as_secs() < 60, "the reader is stuck");
        times.extend(records.iter().map(|(_, record)| record.timestamp));
        meddle.take_if(|_| !times.is_empty()).into_iter().for_each(|meddle| meddle());
    }
    Ok(times)
}

fn commit(writer: &mut Writer, times: std::ops::Range<i64>) -> Result<(), KafkaError> {
    let offsets = [(Partition { topic: "t".into(), index: 0 }, times.end)].into();
    let checkpoint = Some(times.end as u64);
    writer.write(&frames(times));
    writer.commit(&Commit { offsets, checkpoint })
}

#[test]
fn errors_that_pass_lose_and_repeat_nothing() {
    const CUT: Response = RD_KAFKA_RESP_ERR__TRANSPORT;
    let (mock, cluster) = brokers(4);
    let coordinating =
        [CUT, RD_KAFKA_RESP_ERR_NOT_COORDINATOR, RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS];
    for api in [
        Api::InitProducerId,
        Api::AddPartitionsToTxn,
        Api::AddOffsetsToTxn,
        Api::TxnOffsetCommit,
        Api::EndTxn,
    ] {
        mock.request_errors(api, &coordinating);
    }
    let leading =
        [CUT, RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION, RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT];
    mock.request_errors(Api::Produce, &leading);
    mock.request_errors(Api::Fetch, &leading);
    let mut writer = Writer::open(&cluster, "app", Guarantee::ExactlyOnce).unwrap();
    commit(&mut writer, 0..200).unwrap();
    assert_eq!(writer.take_delivered().values().sum::<i64>(), 200);
    assert_eq!(read(reader(&cluster), || ()), Ok(Vec::from_iter(0..200)));
}

#[test]
fn leaders_and_coordinators_are_followed() {
    let (mock, cluster) = brokers(2);
    let move_to = |broker| {
        (0..2).for_each(|index| mock.partition_leader("t", index, Some(broker)).unwrap());
        mock.coordinator(MockCoordinator::Transaction("app".into()), broker).unwrap();
        mock.coordinator(MockCoordinator::Group("app".into()), broker).unwrap();
    };
    move_to(1);
    let mut writer = Writer::open(&cluster, "app", Guarantee::ExactlyOnce).unwrap();
    commit(&mut writer, 0..100).unwrap();
    move_to(2);
    commit(&mut writer, 100..200).unwrap();
    let lose_leader = || {
        mock.broker_down(2).unwrap();
        move_to(3);
    };
    assert_eq!(read(reader(&cluster), lose_leader), Ok(Vec::from_iter(0..200)));
    commit(&mut writer, 200..300).unwrap();
    // Each partition also holds the markers of the two earlier transactions.
    assert_eq!(writer.take_delivered().values().sum::<i64>(), 304);
}

#[test]
fn a_producer_that_a_broker_has_forgotten_goes_on_under_a_new_id() {
    let (mock, cluster) = brokers(1);
    let mut appender = Appender::new(&cluster).unwrap();
    appender.append(&frames(0..5)).unwrap();
    mock.request_errors(Api::Produce, &[RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID]);
    assert_eq!(Vec::from_iter(appender.append(&frames(5..30)).unwrap().into_values()), [30]);
    assert_eq!(read(reader(&cluster), || ()), Ok(Vec::from_iter(0..30)));
}

#[test]
fn errors_that_last_name_their_place() {
    let (mock, cluster) = brokers(1);
    let denied = [RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED];
    let mut writer = Writer::open(&cluster, "app", Guarantee::ExactlyOnce).unwrap();
    commit(&mut writer, 0..5).unwrap();
    mock.request_errors(Api::Produce, &denied);
    let error = commit(&mut writer, 5..9).unwrap_err();
    assert!(matches!(&error, KafkaError::Rejected { topic, .. } if topic == "t"), "{error}");

    mock.request_errors(Api::Fetch, &denied);
    let error = read(reader(&cluster), || ()).unwrap_err().to_string();
    assert!(error.starts_with("cannot read partition 0 of topic `t`"), "{error}");

    mock.apiversion(Api::InitProducerId, Some(0), Some(0)).unwrap();
    let error = Appender::new(&cluster).err().unwrap().to_string();
    assert!(error.ends_with("Kafka 2.1 or later"), "{error}");
}

#[test]
fn the_oldest_versions_that_are_spoken_work() {
    let (mock, cluster) = brokers(2);
    for (api, version) in [
        (Api::Fetch, 10),
        (Api::Produce, 7),
        (Api::FindCoordinator, 1),
        (Api::InitProducerId, 1),
        (Api::AddPartitionsToTxn, 1),
        (Api::AddOffsetsToTxn, 1),
        (Api::TxnOffsetCommit, 2),
        (Api::EndTxn, 1),
    ] {
        mock.apiversion(api, Some(0), Some(version)).unwrap();
    }
    commit(&mut Writer::open(&cluster, "app", Guarantee::ExactlyOnce).unwrap(), 0..50).unwrap();
    assert_eq!(read(reader(&cluster), || ()), Ok(Vec::from_iter(0..50)));
}
