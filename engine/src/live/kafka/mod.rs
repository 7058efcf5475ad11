//! The live engine on Kafka, joined to the machine at its edges.
//!
//! ```text
//! clients' rows ──▶ Kafka ──▶ ingress ──▶ journal ──▶ machine ──▶ outbox ──▶ egress
//!                    │ ▲                                                       │
//! SELECT, PRINT ◀────┘ └─────────────── transactions, each with a mark ────────┘
//! ```
//!
//! Queries read only what has come from Kafka, even if another query wrote it. So a topic has one
//! content, one order and one set of offsets, whoever writes it and whenever it is read. The mark
//! is the place in the journal up to which Kafka has the results, and a replay posts none of those.

mod egress;
mod ingress;
mod monitor;
mod needs;
mod reading;
mod requests;
mod schemas;
mod settling;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use millrace_connectors::{SchemaStore, Topic};
use millrace_kafka::{Appender, Cluster, KafkaError, Patience, Registry, Settings, Writer};

use self::schemas::Schemas;
use super::journal::{Control, Entry, MirrorChange};
use super::remote::{Fetcher, Remote, SERVICE_FILE, Span};
use super::sequencer::Message;
use super::shared::{STACK_BYTES, Shared};
use super::{Error, ErrorKind, TopicDescription};
use crate::checkpoint::sync_directory;
use crate::signal::lock;

/// The pause before what has failed is tried again.
const RETRY: Duration = Duration::from_secs(1);

/// The cluster and the registry that an engine runs on.
#[derive(Clone)]
pub struct KafkaConfig {
    /// Where the brokers are. No request waits for them much longer than its timeout.
    pub settings: Settings,
    /// It must give up in time, and hears of outages.
    pub patience: Arc<Patience>,
    /// The Schema Registry.
    pub registry: Option<Arc<Registry>>,
    /// Tells this server from others on the cluster.
    pub service_id: String,
}

struct Kafka {
    config: KafkaConfig,
    cluster: Cluster,
    cluster_id: String,
    /// The name of the consumer group, of the transactions, and of an empty topic. The group
    /// always has an offset in that topic, and so a place for the mark.
    name: String,
    schemas: Arc<Schemas>,
    /// When the newest listing was asked for, and its topics by name.
    listed: Mutex<(Instant, Arc<Vec<Topic>>)>,
    /// Somebody has looked at them, and may be waiting for a change.
    is_watched: AtomicBool,
    /// Somebody waits for the next commit.
    is_hurried: AtomicBool,
    /// How many topics have gone. A producer must not take a new topic for an old one.
    deletions: AtomicU64,
    troubles: Mutex<BTreeMap<Part, String>>,
    /// The writer that fenced off the others, until the egress takes it.
    writer: Mutex<Option<Writer>>,
    /// Writes clients' rows. It was made after so many deletions.
    appender: Mutex<Option<(Appender, u64)>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Brokers,
    Ingress,
    Egress,
}

/// Reaches the brokers and the registry, and ties the data directory to the service.
pub(super) fn connect(
    config: &KafkaConfig,
    data_dir: &Path,
    is_new: bool,
) -> Result<Arc<dyn Remote>, Error> {
    let id = &config.service_id;
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if id.is_empty() || id.len() > 200 || !id.chars().all(is_legal) {
        let rule = "a service id has 1 to 200 letters, digits, dots, underscores and hyphens";
        return Err(Error::bad_request(rule));
    }
    let cluster = Cluster::stable(&config.settings, &config.patience)?;
    let kafka = Kafka {
        listed: Mutex::new((Instant::now(), Arc::new(sorted(cluster.topics()?)))),
        cluster_id: cluster.id().ok_or_else(|| Error::failed("the brokers tell no cluster id"))?,
        name: format!("_millrace-{id}"),
        schemas: Arc::new(Schemas::new(config.registry.clone())?),
        config: config.clone(),
        cluster,
        is_watched: AtomicBool::default(),
        is_hurried: AtomicBool::default(),
        deletions: AtomicU64::default(),
        troubles: Mutex::default(),
        writer: Mutex::default(),
        appender: Mutex::default(),
    };
    claim(data_dir, &format!("{id} on cluster {}", kafka.cluster_id), is_new)?;
    Ok(Arc::new(kafka))
}

/// Offsets and the mark mean nothing to another service or cluster.
fn claim(data_dir: &Path, service: &str, is_new: bool) -> Result<(), Error> {
    let path = data_dir.join(SERVICE_FILE);
    if is_new {
        let written = File::create(&path).and_then(|mut file| {
            writeln!(file, "{service}")?;
            file.sync_data()?;
            sync_directory(data_dir)
        });
        return written.map_err(|cause| Error::file(&path, cause));
    }
    if !path.exists() {
        return Err(Error::file(data_dir, "it holds an embedded log; give another --data-dir"));
    }
    match fs::read_to_string(&path).map_err(|cause| Error::file(&path, cause))?.trim() {
        owner if owner == service => Ok(()),
        owner => {
            Err(Error::file(data_dir, format!("it belongs to service {owner}, not {service}")))
        }
    }
}

fn sorted(mut topics: Vec<Topic>) -> Vec<Topic> {
    topics.sort_by(|a, b| a.name.cmp(&b.name));
    topics
}

impl Remote for Kafka {
    fn ids(&self) -> (&str, &str) {
        (&self.config.service_id, &self.cluster_id)
    }

    fn schemas(&self) -> Arc<dyn SchemaStore> {
        self.schemas.clone()
    }

    fn take_over(&self, journal_end: u64) -> Result<u64, Error> {
        let (writer, mark) = egress::take_over(self, journal_end)?;
        *lock(&self.writer) = Some(writer);
        Ok(mark)
    }

    fn start(self: Arc<Self>, shared: &Arc<Shared>) -> Result<(), Error> {
        self.schemas.finish_replay(&shared.catalog().session)?;
        // This gives the mark a value that an earlier copy, and a new directory, cannot have.
        change(shared, MirrorChange::Follow(BTreeMap::new()))?;
        type Work = fn(&Kafka, &Shared) -> Result<(), Error>;
        let threads: [(&str, Work); 4] = [
            ("ingress", ingress::run),
            ("egress", egress::run),
            ("monitor", monitor::watch_topics),
            ("settler", monitor::settle_catch_ups),
        ];
        for (name, work) in threads {
            let (kafka, shared) = (self.clone(), shared.clone());
            // Nobody joins it, since it may be waiting for a broker that is away.
            let run = move || {
                let panicked = |_| Err(Error::failed("it panicked; this is a bug in millrace"));
                let result = catch_unwind(AssertUnwindSafe(|| work(&kafka, &shared)));
                if let Err(error) = result.unwrap_or_else(panicked)
                    && !is_stopped(&shared)
                {
                    kafka.config.patience.warn(&error.message);
                    shared.send(Message::Fail(error));
                }
            };
            let thread = std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
            thread.spawn(run).map_err(Error::failed)?;
        }
        self.commit_now(shared)
    }

    fn topics(&self) -> Vec<TopicDescription> {
        self.is_watched.store(true, Ordering::Relaxed);
        let describe = |Topic { name, partitions, replicas }| TopicDescription {
            name,
            partitions,
            replicas,
            records: 0,
            bytes: 0,
        };
        self.listed().iter().cloned().map(describe).collect()
    }

    fn refresh(&self) -> Result<(), Error> {
        self.check_reachable()?;
        Ok(self.list(&self.cluster)?)
    }

    fn trouble(&self) -> Option<String> {
        lock(&self.troubles).values().next().cloned()
    }

    fn execute(&self, shared: &Shared, entries: Vec<Entry>) -> Result<(), Error> {
        requests::execute(self, shared, entries)
    }

    fn skip_to_end(&self, shared: &Shared, topics: &[String]) -> Result<(), Error> {
        settling::skip_to_end(self, shared, topics)
    }

    fn read(
        self: Arc<Self>,
        shared: &Shared,
        spans: &[(&str, Span)],
    ) -> Result<Box<dyn Fetcher>, Error> {
        Ok(Box::new(reading::ClientReader::open(self, shared, spans)?))
    }
}

impl Kafka {
    fn listed(&self) -> Arc<Vec<Topic>> {
        lock(&self.listed).1.clone()
    }

    fn find(&self, name: &str) -> Option<Topic> {
        let listed = self.listed();
        listed.binary_search_by(|topic| (*topic.name).cmp(name)).ok().map(|at| listed[at].clone())
    }

    fn list(&self, cluster: &Cluster) -> Result<(), KafkaError> {
        let (asked, topics) = (Instant::now(), sorted(cluster.topics()?));
        let mut listed = lock(&self.listed);
        if asked >= listed.0 {
            *listed = (asked, Arc::new(topics));
        }
        Ok(())
    }

    /// Spares a request the wait for brokers that are known to be away.
    fn check_reachable(&self) -> Result<(), Error> {
        let trouble = lock(&self.troubles).get(&Part::Brokers).cloned();
        trouble.map_or(Ok(()), |cause| Err(Error::new(ErrorKind::Timeout, cause)))
    }

    /// Notes whether `part` works, for the health check and the log.
    fn report(&self, part: Part, trouble: Option<&KafkaError>) {
        let Some(cause) = trouble.map(KafkaError::to_string) else {
            lock(&self.troubles).remove(&part);
            return;
        };
        self.config.patience.report_outage(&cause);
        lock(&self.troubles).insert(part, cause);
    }
}

fn change(shared: &Shared, change: MirrorChange) -> Result<(), Error> {
    shared.submit(vec![Entry::Control(Control::Mirror(change))])()
}

fn is_stopped(shared: &Shared) -> bool {
    shared.mirrors.state().is_stopped
}

/// Sleeps, unless the engine stops.
fn pause(shared: &Shared, time: Duration) {
    shared.mirrors.wait(time, |_| false);
}

impl From<KafkaError> for Error {
    fn from(error: KafkaError) -> Self {
        let kind = match error {
            KafkaError::Unavailable(_) => ErrorKind::Timeout,
            KafkaError::Refused(_) => ErrorKind::BadStatement,
            _ => ErrorKind::Failed,
        };
        Self::new(kind, error)
    }
}
