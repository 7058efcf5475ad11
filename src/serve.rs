//! `millrace serve`: the engine as a long-running process behind one port.

mod cluster;
#[cfg(feature = "kafka")]
mod kafka;

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use millrace_engine::{Emit, live, read_plans};
use millrace_server::{Access, Identity, Limits, Server, Users};
use tokio::net::{TcpListener, TcpSocket};

use crate::cluster::ClusterOptions;
use crate::error::Error;
use crate::load::{assignment, read_topics};
use crate::messages::Messages;
use crate::run::durability::{Upgrading, duration};

/// Keep queries running, and answer ksqlDB's REST API
#[derive(clap::Args)]
#[command(after_help = "Examples:
  millrace serve
  millrace serve --plans plans --data-dir /var/lib/millrace
  millrace serve --kafka localhost:9092 --schema-registry http://localhost:8081
  millrace serve --listen 0.0.0.0:8088 --users users.txt --tls-cert chain.pem --tls-key key.pem")]
pub(crate) struct Arguments {
    /// The address to answer on; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8088", value_parser = address)]
    listen: SocketAddr,
    /// The directory of the log and the checkpoints, which is made if it is missing
    #[arg(long, value_name = "DIR", default_value = "millrace-data")]
    data_dir: PathBuf,
    /// Run this plan directory, and refuse statements that change the catalog
    #[arg(long, value_name = "DIR")]
    plans: Option<PathBuf>,
    /// A JSON file of topics to create and schemas to register
    #[arg(long, value_name = "FILE")]
    topics: Option<PathBuf>,
    /// Give a property its value for every request
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = assignment)]
    properties: Vec<(String, String)>,
    /// How much of each table's changelog to write
    #[arg(long, value_name = "WHEN", default_value = "batched")]
    emit: Changes,
    /// The threads of each runtime
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: u16,
    /// How long a topic without RETENTION_MS keeps a record, such as `7d` [default: for ever]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    retention: Option<Duration>,
    /// The time between checkpoints
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration)]
    checkpoint_interval: Duration,
    #[cfg(feature = "kafka")]
    #[command(flatten)]
    kafka: kafka::Kafka,
    #[command(flatten)]
    upgrading: Upgrading,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten, next_help_heading = "Access")]
    access: AccessArguments,
    #[command(flatten, next_help_heading = "Limits")]
    limits: LimitArguments,
}

#[derive(clap::Args)]
struct AccessArguments {
    /// Require Basic authentication, by a file with one `name:password` a line
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,
    /// Speak TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without --users, so that anyone who can connect can run statements
    #[arg(long, conflicts_with = "users")]
    allow_unauthenticated: bool,
    /// A name, besides localhost, that clients without a login may know the server by
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

#[derive(clap::Args)]
struct LimitArguments {
    /// The longest request body, or line of /inserts-stream
    #[arg(long, value_name = "N", default_value_t = Limits::default().body_bytes)]
    max_body_bytes: usize,
    /// The most open connections
    #[arg(long, value_name = "N", default_value_t = Limits::default().connections)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_connections: u32,
    /// The most SELECTs and PRINTs that are open at once
    #[arg(long, value_name = "N", default_value_t = live::Limits::default().open_queries)]
    max_open_queries: usize,
    /// The rows that may wait for one client
    #[arg(long, value_name = "N", default_value_t = live::Limits::default().queued_rows)]
    #[arg(value_parser = |text: &str| text.parse().map(NonZeroUsize::get))]
    max_queued_rows: usize,
    /// How long a client may take to send a request, or go without reading its answer
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    client_timeout: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
enum Changes {
    /// One update for each input record
    EveryChange,
    /// At most one update for each key and batch
    Batched,
}

pub(crate) fn run(arguments: Arguments, messages: Messages) -> Result<(), Error> {
    let seat = arguments.cluster.seat()?;
    let access = arguments.access.for_address(arguments.listen, messages)?;
    let config = arguments.engine()?;
    #[cfg(feature = "kafka")]
    let config = arguments.kafka.add_to(config, messages)?;
    let LimitArguments { max_body_bytes, max_connections, client_timeout, .. } = arguments.limits;
    let limits =
        Limits { body_bytes: max_body_bytes, connections: max_connections, client_timeout };

    let runtime = millrace_server::runtime().map_err(Error::failed)?;
    let outcome = runtime.block_on(async {
        let listener = listen(arguments.listen).map_err(|why| {
            Error::Failed(format!("cannot listen on {}: {why}", arguments.listen))
        })?;
        let scheme = if access.identity.is_some() { "https" } else { "http" };
        let address = listener.local_addr().map_err(Error::failed)?;
        let greeting = format!("listening on {scheme}://{address}\n");
        let mut config = config;
        if let Some(seat) = &seat {
            let peers = arguments.join(seat, &config)?;
            if seat.process > 0 {
                return cluster::assist(peers, listener, limits, greeting).await;
            }
            config.crew = Some(cluster::crew(peers, messages)?);
        }
        let crew = config.crew.clone();
        let serving = async {
            let server = Server::open(config, limits)?;
            let signal = stop_signal().map_err(Error::failed)?;
            crate::print(greeting)?;
            let asked = cluster::open_until_asked(seat.as_ref().zip(crew.as_deref()), address);
            let stop = async {
                tokio::select! {
                    () = signal => {}
                    () = asked => {}
                }
            };
            server.serve(listener, access, stop).await;
            server.close().map_err(Error::failed)
        };
        let outcome = serving.await;
        crew.inspect(|crew| cluster::dismiss(crew, &outcome));
        outcome
    });
    runtime.shutdown_background();
    outcome
}

impl Arguments {
    fn engine(&self) -> Result<live::Config, Error> {
        Ok(live::Config {
            topics: read_topics(self.topics.as_deref())?,
            plans: self.plans.as_deref().map(read_plans).transpose().map_err(Error::failed)?,
            consent: self.upgrading.consent(),
            properties: self.properties.clone(),
            workers: NonZeroUsize::new(self.workers.into()).unwrap_or(NonZeroUsize::MIN),
            emit: match self.emit {
                Changes::EveryChange => Emit::EveryChange,
                Changes::Batched => Emit::Batched,
            },
            checkpoint_interval: self.checkpoint_interval,
            retention: self.retention,
            limits: live::Limits {
                open_queries: self.limits.max_open_queries,
                queued_rows: self.limits.max_queued_rows,
                // The query gives up before the socket does, which leaves time to say why.
                slow_client: self.limits.client_timeout / 2,
                ..live::Limits::default()
            },
            ..live::Config::new(&self.data_dir)
        })
    }
}

impl AccessArguments {
    fn for_address(&self, address: SocketAddr, messages: Messages) -> Result<Access, Error> {
        if !address.ip().to_canonical().is_loopback() {
            if self.users.is_none() && !self.allow_unauthenticated {
                return Err(Error::Usage(format!(
                    "other machines can reach {address}: give --users FILE, or --allow-unauthenticated"
                )));
            }
            if self.users.is_some() && self.tls_cert.is_none() {
                messages
                    .warning("no-tls", "without --tls-cert, passwords cross the network in clear");
            }
        }
        let files = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        let identity = files.map(|(chain, key)| Identity::load(chain, key));
        Ok(Access {
            users: self.users.as_deref().map(read_users).transpose()?,
            identity: identity.transpose().map_err(Error::Failed)?,
            host_names: self.allow_host.clone(),
        })
    }
}

fn read_users(path: &Path) -> Result<Users, Error> {
    let users = millrace_plans::read_text(path)
        .map_err(|why| why.to_string())
        .and_then(|text| Users::parse(&text));
    users.map_err(|why| Error::Failed(format!("cannot read users from {}: {why}", path.display())))
}

/// The usual backlog of 128 would drop some of a crowd of clients that reconnect at once.
fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Starts to listen at once, so that a signal is not fatal however soon it comes.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let mut addresses = text.to_socket_addrs().map_err(|why| why.to_string())?;
    addresses.next().ok_or_else(|| "the host has no address".to_owned())
}
