//! The properties that shape fetches and batches. They have librdkafka's names and bounds.

use std::time::Duration;

use crate::batch::Compression;
use crate::{KafkaError, Settings};

pub(crate) const COMPRESSION: [&str; 2] = ["compression.type", "compression.codec"];

/// These tune librdkafka's own consumer and producer. One that ends with a dot is a prefix.
const UNSUPPORTED: &[&str] = &[
    "client.rack",
    "compression.level",
    "delivery.",
    "enable.gapless.guarantee",
    "fetch.error.backoff.ms",
    "fetch.queue.backoff.ms",
    "linger.ms",
    "message.send.max.retries",
    "message.timeout.ms",
    "queue.buffering.",
    "queued.",
    "retries",
    "sticky.partitioning.linger.ms",
];

#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    pub fetch_wait_ms: i32,
    pub fetch_min_bytes: i32,
    pub fetch_bytes: i32,
    pub partition_fetch_bytes: i32,
    pub checks_crcs: bool,
    pub compression: Compression,
    /// The limits of a batch before compression.
    pub batch_bytes: usize,
    pub batch_records: usize,
    /// The limit of a batch that has one record.
    pub record_bytes: usize,
    /// How long a leader waits for its replicas.
    pub request_timeout_ms: i32,
    pub transaction_timeout: Duration,
}

/// Fails if one of the properties would have no effect.
pub(crate) fn refuse_unsupported(Settings { properties, .. }: &Settings) -> Result<(), KafkaError> {
    let covers = |name: &str, it: &str| name == it || it.ends_with('.') && name.starts_with(it);
    match properties.keys().find(|name| UNSUPPORTED.iter().any(|it| covers(name, it))) {
        Some(name) => Err(KafkaError::Unsupported(format!(
            "the Kafka property `{name}` is not supported, since millrace does its own fetching \
             and batching; remove it"
        ))),
        None => Ok(()),
    }
}

impl Tuning {
    pub(crate) fn of(Settings { properties, .. }: &Settings) -> Result<Self, KafkaError> {
        let wrong = |name: &str, kind: &str| {
            KafkaError::Settings(format!("the Kafka settings are wrong: `{name}` must be {kind}"))
        };
        let find = |names: &[&str]| names.iter().find_map(|&name| properties.get_key_value(name));
        let number = |names: &[&str], default: i32| match find(names) {
            Some((name, text)) => {
                text.parse().ok().filter(|it| *it >= 0).ok_or_else(|| wrong(name, "a whole number"))
            }
            None => Ok(default),
        };
        let compression = match find(&COMPRESSION) {
            Some((name, text)) => Compression::named(text)
                .ok_or_else(|| wrong(name, "none, gzip, snappy, lz4 or zstd"))?,
            None => Compression::Lz4,
        };
        let checks_crcs = match find(&["check.crcs"]) {
            Some((name, text)) => text.parse().map_err(|_| wrong(name, "true or false"))?,
            None => true,
        };
        let record_bytes = number(&["message.max.bytes"], 1_000_000)?;
        let partition_fetch = ["max.partition.fetch.bytes", "fetch.message.max.bytes"];
        let transaction_timeout = number(&["transaction.timeout.ms"], 60_000)?;
        Ok(Self {
            fetch_wait_ms: number(&["fetch.wait.max.ms"], 100)?,
            fetch_min_bytes: number(&["fetch.min.bytes"], 1)?,
            fetch_bytes: number(&["fetch.max.bytes"], 50 << 20)?,
            partition_fetch_bytes: number(&partition_fetch, 1 << 20)?,
            checks_crcs,
            compression,
            batch_bytes: number(&["batch.size"], 1_000_000)?.min(record_bytes) as usize,
            batch_records: number(&["batch.num.messages"], 10_000)? as usize,
            record_bytes: record_bytes as usize,
            request_timeout_ms: number(&["request.timeout.ms"], 30_000)?,
            transaction_timeout: Duration::from_millis(transaction_timeout as u64),
        })
    }
}
