//! The live engine behind ksqlDB's REST and WebSocket protocols.
//!
//! ```text
//! socket ──▶ net (TLS, guard) ──▶ routes ──blocking call──▶ engine
//!    ▲                              │ entities                │ bounded queue
//!    └────────── wire (framing) ◀───┴──────── results ◀───────┘
//! ```
//!
//! Sockets are served by tasks, and the engine is called on threads that may block. Rows are taken
//! from a query only as its socket takes them, so the engine's queue is the only one.

mod client;
mod entities;
mod error;
mod metrics;
mod net;
mod results;
mod routes;
mod stopping;
mod wire;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use client::{Answer, Client};
use millrace_engine::live::{self, Engine};
pub use net::{Identity, Users};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::error::{ApiError, Code};
use crate::metrics::Metrics;
use crate::stopping::Stopping;

/// An open engine, and its routes.
pub struct Server(Arc<State>);

/// What every route can reach.
struct State {
    engine: Engine,
    metrics: Arc<Metrics>,
    limits: Limits,
    stopping: Stopping,
}

/// The bounds on what clients can make the server hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest request body, or line of `/inserts-stream`.
    pub body_bytes: usize,
    /// The most open connections.
    pub connections: u32,
    /// How long a client may take to send a request, or go without reading its answer.
    pub client_timeout: Duration,
}

/// Who may use a port.
pub struct Access {
    /// With this, every request needs a login.
    pub users: Option<Users>,
    /// With this, the port speaks only TLS.
    pub identity: Option<Identity>,
    /// The names, besides `localhost`, that clients without a login may know the server by.
    pub host_names: Vec<String>,
}

impl Server {
    /// Opens the engine, which restores what its data directory holds.
    pub fn open(mut config: live::Config, limits: Limits) -> Result<Self, live::Error> {
        let metrics = Arc::new(Metrics::default());
        config.listeners.push(metrics.clone());
        let engine = Engine::open(config)?;
        Ok(Self(Arc::new(State { engine, metrics, limits, stopping: Stopping::new() })))
    }

    /// Answers on `listener` until `stop` comes, and then lets open requests finish.
    pub async fn serve(
        &self,
        listener: TcpListener,
        access: Access,
        stop: impl Future<Output = ()>,
    ) {
        let State { limits, stopping, .. } = &*self.0;
        let Access { users, identity, host_names } = access;
        let (routes, guard) = (routes::all(self.0.clone()), net::Guard { users, host_names });
        let accepting = net::accept(listener, routes, guard, identity, *limits, stopping.clone());
        tokio::join!(accepting, async {
            stop.await;
            stopping.begin();
        });
    }

    /// A client that needs no port.
    pub fn client(&self) -> Client {
        Client::embedded(routes::all(self.0.clone()))
    }

    /// Takes a last checkpoint, and frees the data directory.
    pub fn close(self) -> Result<(), live::Error> {
        self.0.engine.close()
    }
}

/// The threads for a [`Server`] to run on.
pub fn runtime() -> io::Result<Runtime> {
    // The compiler maps a stack for each statement unless it finds this much. Only the part in use
    // is resident.
    const STACK_BYTES: usize = 128 << 20;
    let mut threads = tokio::runtime::Builder::new_multi_thread();
    threads.enable_all().thread_stack_size(STACK_BYTES).max_blocking_threads(256).build()
}

impl Default for Limits {
    fn default() -> Self {
        Self { body_bytes: 16 << 20, connections: 4096, client_timeout: Duration::from_secs(60) }
    }
}

impl State {
    /// Does `work` on a thread that may block. A panic there fails only this request.
    async fn call<T: Send + 'static, E: Into<ApiError>>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, E> + Send + 'static,
    ) -> Result<T, ApiError> {
        let state = Arc::clone(self);
        let outcome = tokio::task::spawn_blocking(move || work(&state).map_err(Into::into)).await;
        outcome
            .unwrap_or_else(|why| Err(ApiError::new(Code::Fault, format!("internal error: {why}"))))
    }
}
