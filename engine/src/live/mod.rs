//! The long-running engine: a catalog, its queries and an embedded log, behind blocking calls.
//!
//! ```text
//! request ──sandbox──▶ entries ──▶ sequencer ──▶ journal (synced) ──▶ machine ──▶ runtimes
//! append ─────────────────┘                                            │  ▲          │
//!                                       SELECTs ◀── topics ◀───────────┘  └──────────┘
//! ```
//!
//! Everything that changes anything is an entry of one journal, and the machine is a function of
//! those entries. So a checkpoint and the entries after it are all that a restart needs.

mod cluster;
mod common;
mod config;
mod dataflow;
mod deploy;
mod error;
mod feed;
mod journal;
#[cfg(feature = "kafka")]
mod kafka;
mod log;
mod machine;
mod mirrors;
mod records;
mod registry;
mod remote;
mod request;
mod rows;
mod runtime;
mod schemas;
mod select;
mod sequencer;
mod shared;
#[cfg(test)]
mod tests;
mod validator;
mod watching;

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

pub use cluster::{Crew, assist};
pub use config::{Config, Limits};
pub use error::{Error, ErrorKind};
pub use journal::CommandStatus;
#[cfg(feature = "kafka")]
pub use kafka::KafkaConfig;
pub use log::TopicDescription;
use millrace_compiler::Session;
use millrace_connectors::SchemaStore;
pub use records::NewRow;
pub use registry::{Counters, Event, Listener, QueryDescription, QueryState, QueryType};
pub use request::{Executed, Outcome, Request};
pub use rows::{End, Header, Next, ResultColumn, Row, Rows};
pub use shared::Statistics;

use self::shared::Shared;
use crate::signal::lock;
pub use crate::watch::Status;

/// An open data directory and the queries that run on it. Any thread may call any method.
pub struct Engine {
    shared: Arc<Shared>,
    /// Held while a request is planned and its commands are applied.
    planning: Mutex<()>,
    sequencer: Mutex<Option<JoinHandle<()>>>,
}

impl Engine {
    /// Opens or creates the data directory, and brings back all that was ever acknowledged.
    pub fn open(config: Config) -> Result<Self, Error> {
        let (shared, sequencer) = sequencer::start(config)?;
        let engine =
            Self { shared, planning: Mutex::new(()), sequencer: Mutex::new(Some(sequencer)) };
        if let Some(remote) = engine.shared.remote.clone() {
            remote.start(&engine.shared)?;
        }
        engine.deploy()?;
        Ok(engine)
    }

    /// Ends every SELECT, takes a last checkpoint and frees the directory. Dropping does the same.
    pub fn close(&self) -> Result<(), Error> {
        self.stop(sequencer::Message::Close);
        self.shared.failure().map_or(Ok(()), Err)
    }

    fn stop(&self, message: sequencer::Message) {
        let mut sequencer = lock(&self.sequencer);
        if let Some(thread) = sequencer.take() {
            self.shared.send(message);
            // A panic has already been printed, and recorded as the engine's failure.
            drop(thread.join());
        }
    }

    /// The catalog, the plans and the server's properties.
    pub fn session(&self) -> Arc<Session> {
        self.shared.catalog().session.clone()
    }

    /// The topics, by name.
    pub fn topics(&self) -> Vec<TopicDescription> {
        let local = self.shared.log.describe();
        let Some(remote) = &self.shared.remote else { return local };
        let with_counts = |topic: TopicDescription| {
            let mirror = local.binary_search_by(|at| at.name.cmp(&topic.name)).ok();
            let (records, bytes) = mirror.map_or((0, 0), |at| (local[at].records, local[at].bytes));
            TopicDescription { records, bytes, ..topic }
        };
        remote.topics().into_iter().map(with_counts).collect()
    }

    /// On Kafka, the ids of the service and of the cluster.
    pub fn kafka_ids(&self) -> Option<(&str, &str)> {
        self.shared.remote.as_ref().map(|remote| remote.ids())
    }

    /// Why records do not flow from or to Kafka for now, if they do not.
    pub fn outage(&self) -> Option<String> {
        self.shared.remote.as_ref()?.trouble()
    }

    /// The registered schemas.
    pub fn schemas(&self) -> Arc<dyn SchemaStore> {
        self.shared.topics.schemas()
    }

    /// The persistent queries and the SELECTs that are open, by id.
    pub fn queries(&self) -> Vec<QueryDescription> {
        self.shared.registry.describe_all()
    }

    /// The query called `id`.
    pub fn describe_query(&self, id: &str) -> Option<QueryDescription> {
        self.shared.registry.describe(id)
    }

    /// The steps of `query` as a tree, with what it shares and with whom, if it is running.
    pub fn explain(&self, query: &millrace_plans::Query) -> String {
        lock(&self.shared.sharing).explain(query)
    }

    /// The queries that read a stream or table.
    pub fn readers_of(&self, source: &str) -> Vec<QueryDescription> {
        self.shared.registry.readers_of(source)
    }

    /// The query that came with a stream or table, and those that insert into it.
    pub fn writers_of(&self, source: &str) -> Vec<QueryDescription> {
        self.shared.registry.writers_of(source)
    }

    /// Ends the SELECT called `id`. False if there is none.
    pub fn close_query(&self, id: &str) -> bool {
        self.shared.registry.close(id)
    }

    /// The latest commands, oldest first. All of them succeeded.
    pub fn commands(&self) -> Vec<CommandStatus> {
        self.shared.progress().commands.iter().cloned().collect()
    }

    /// Waits until the command with this sequence number is applied.
    pub fn wait_for_command(&self, sequence: u64, timeout: Duration) -> Result<(), Error> {
        let what = || format!("command {sequence}");
        self.shared.wait(timeout, what, |progress| progress.next_command() > sequence)
    }

    /// Totals since the engine was opened.
    pub fn statistics(&self) -> Statistics {
        self.shared.progress().statistics
    }

    /// Why the engine takes no more writes, if it does not: a full disk, for one.
    pub fn failure(&self) -> Option<Error> {
        self.shared.failure()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.stop(sequencer::Message::Close);
    }
}
