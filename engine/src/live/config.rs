//! What an engine is opened with.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use millrace_connectors::Topics;
use millrace_plans::Application;
use millrace_plans::upgrade::Consent;

use super::Listener;
use crate::Emit;

/// The options of an [`super::Engine`].
#[derive(Clone)]
pub struct Config {
    /// Holds the log and the checkpoints. One engine at a time may use it.
    pub data_dir: PathBuf,
    /// The cluster that holds the topics, if the data directory is not to.
    #[cfg(feature = "kafka")]
    pub kafka: Option<super::KafkaConfig>,
    /// Topics to create if they are missing, and schemas to register.
    pub topics: Topics,
    /// What should exist. With this, statements that change the catalog are refused.
    pub plans: Option<Application>,
    /// What deploying `plans` may do to the queries that ran last.
    pub consent: Consent,
    /// The default properties of every request. ALTER SYSTEM overrides them.
    pub properties: Vec<(String, String)>,
    /// The threads of each runtime, unless `num.stream.threads` is set.
    pub workers: NonZeroUsize,
    /// How much of a table's changelog is written. [`Emit::Final`] is refused.
    pub emit: Emit,
    /// The time between checkpoints.
    pub checkpoint_interval: Duration,
    /// How long a topic without RETENTION_MS keeps a record; `None` is for ever.
    pub retention: Option<Duration>,
    /// The size at which the log starts a new file.
    pub segment_bytes: u64,
    /// The other processes, if this is the first of a cluster.
    pub crew: Option<Arc<super::Crew>>,
    /// The bounds on queries and their clients.
    pub limits: Limits,
    /// They hear of every query, including those that opening restores.
    pub listeners: Vec<Arc<dyn Listener>>,
}

/// The bounds on queries and their clients.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most persistent queries, unless `ksql.query.persistent.active.limit` is set.
    pub persistent_queries: usize,
    /// The most dedicated runtimes.
    pub dedicated_runtimes: usize,
    /// The most SELECTs and PRINTs that are open at once.
    pub open_queries: usize,
    /// The rows that may wait for one client.
    pub queued_rows: usize,
    /// How long a query waits for room among those rows before it cuts the client off.
    pub slow_client: Duration,
    /// How long a pull query waits for a consistency token, or for a query to catch up.
    pub pull_wait: Duration,
}

impl Config {
    /// The defaults, in `data_dir`.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: data_dir.into(),
            #[cfg(feature = "kafka")]
            kafka: None,
            topics: Topics::default(),
            plans: None,
            consent: Consent::default(),
            properties: Vec::new(),
            workers: NonZeroUsize::MIN,
            emit: Emit::Batched,
            checkpoint_interval: Duration::from_secs(1),
            retention: None,
            segment_bytes: 16 << 20,
            crew: None,
            limits: Limits::default(),
            listeners: Vec::new(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            persistent_queries: 10_000,
            dedicated_runtimes: 32,
            open_queries: 1_000,
            queued_rows: 100_000,
            slow_client: Duration::from_secs(30),
            pull_wait: Duration::from_secs(30),
        }
    }
}
