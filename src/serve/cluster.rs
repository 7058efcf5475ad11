//! `millrace serve` as one of several processes.
//!
//! Process 0 answers every request. The others pass their clients' connections on to it, byte for
//! byte, so that logins, TLS, HTTP/2 and WebSockets are as they are there.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use millrace_engine::cluster::{Peers, Seat, terms_of_server};
use millrace_engine::live::{self, Crew};
use millrace_server::Limits;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::{Arguments, stop_signal};
use crate::error::Error;
use crate::messages::Messages;

/// The time between two looks at a flag, or two tries to accept.
const POLL: Duration = Duration::from_millis(50);

impl Arguments {
    /// Waits for the other processes.
    pub(super) fn join(&self, seat: &Seat, config: &live::Config) -> Result<Peers, Error> {
        #[cfg(feature = "kafka")]
        if config.kafka.is_some() {
            let message = "`serve --cluster` is not supported with --kafka; `run --cluster` is";
            return Err(Error::Unsupported(message.to_owned()));
        }
        let is_local = |host: &String| {
            let mut addresses = host.to_socket_addrs().into_iter().flatten();
            addresses.all(|address| address.ip().is_loopback())
        };
        if seat.process == 0 && self.listen.ip().is_loopback() && !seat.hosts.iter().all(is_local) {
            return Err(Error::Usage(format!(
                "the other processes pass requests on to process 0, and cannot reach it at {}; \
                 give it another --listen",
                self.listen
            )));
        }
        let mut terms = terms_of_server(config);
        let access = [("--users", &self.access.users), ("--tls-cert", &self.access.tls_cert)];
        for (name, _) in access.into_iter().filter(|(_, file)| file.is_some()) {
            terms.insert(name.to_owned(), "given".to_owned());
        }
        Ok(Peers::join(seat.clone(), config.workers, terms, &AtomicBool::new(false))?)
    }
}

/// The others, for process 0. It ends as in a crash if one is lost, and the journal has it all.
pub(super) fn crew(peers: Peers, messages: Messages) -> Result<Arc<Crew>, Error> {
    let on_loss = move |failure: String| {
        messages.error("failed", &failure);
        std::process::exit(1);
    };
    Crew::new(peers, on_loss).map_err(Error::failed)
}

/// Tells the others that the server listens on `address`. Returns when one has had a signal to stop.
pub(super) async fn open_until_asked(cluster: Option<(&Seat, &Crew)>, address: SocketAddr) {
    let Some((seat, crew)) = cluster else { return std::future::pending().await };
    crew.announce(&match seat.hosts[0].rsplit_once(':') {
        Some((host, _)) if address.ip().is_unspecified() => format!("{host}:{}", address.port()),
        _ => address.to_string(),
    });
    while !crew.is_asked_to_stop() {
        sleep(POLL).await;
    }
}

/// Ends the others as this process is about to end.
pub(super) fn dismiss(crew: &Crew, outcome: &Result<(), Error>) {
    crew.dismiss(match outcome {
        Err(Error::Failed(cause)) => Some(format!("process 0 failed: {cause}")),
        _ => None,
    });
}

/// Does the part of a process other than 0, and prints `greeting` once the server answers.
pub(super) async fn assist(
    peers: Peers,
    listener: TcpListener,
    limits: Limits,
    greeting: String,
) -> Result<(), Error> {
    let (signal, stop) = (stop_signal().map_err(Error::failed)?, Arc::new(AtomicBool::new(false)));
    let (announce, mut announced) = watch::channel(String::new());
    let (flag, on_open) = (stop.clone(), move |address| drop(announce.send(address)));
    tokio::spawn(async move {
        signal.await;
        flag.store(true, Ordering::Relaxed);
    });
    tokio::spawn(async move {
        if announced.changed().await.is_ok() {
            let server = announced.borrow().clone();
            drop(crate::print(greeting));
            pass_on(listener, server.into(), limits).await;
        }
    });
    let assisting = tokio::task::spawn_blocking(|| live::assist(peers, stop, on_open));
    assisting.await.map_err(Error::failed)?.map_err(Error::failed)
}

/// Beyond the limit on connections, clients wait in the kernel's queue.
async fn pass_on(listener: TcpListener, server: Arc<str>, limits: Limits) {
    let places = Arc::new(Semaphore::new(limits.connections as usize));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((client, _)) = listener.accept().await else {
            sleep(POLL).await;
            continue;
        };
        let server = server.clone();
        tokio::spawn(
            async move { drop((relay(client, &server, limits.client_timeout).await, place)) },
        );
    }
}

/// It lasts for as long as the server keeps its end, and the client reads within `patience`.
async fn relay(mut client: TcpStream, server: &str, patience: Duration) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (from_server, mut to_server)) =
        (client.split(), server.split());
    let requests = async {
        drop(tokio::io::copy(&mut from_client, &mut to_server).await);
        drop(to_server.shutdown().await);
        std::future::pending().await
    };
    let answers = async {
        let mut from_server = BufReader::new(from_server);
        while let bytes @ [_, ..] = from_server.fill_buf().await? {
            let written = timeout(patience, to_client.write(bytes)).await??;
            from_server.consume(written);
        }
        Ok(())
    };
    tokio::select! {
        answered = answers => answered,
        never = requests => never,
    }
}
