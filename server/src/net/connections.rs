//! Accepts connections, and speaks HTTP/1.1 or HTTP/2 on each, whichever its first bytes ask for.
//!
//! Connections are counted, and one that is silent, deaf or gone is closed, so that no client can
//! keep what it does not use.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::Request;
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, future};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::impatient::Impatient;
use super::{Guard, Identity, MAX_HEADER_BYTES, http2};
use crate::Limits;
use crate::stopping::Stopping;

/// How long open requests get to finish once the server stops.
const GRACE: Duration = Duration::from_secs(2);

/// As much of it as tells it from any method of HTTP/1.1.
const HTTP2_PREFACE: &[u8] = b"PRI";

/// What all connections share.
struct Port {
    routes: TowerToHyperService<Router>,
    guard: Guard,
    identity: Option<Identity>,
    patience: Duration,
    stopping: Stopping,
}

/// Serves `routes` until the server stops.
pub(crate) async fn accept(
    listener: TcpListener,
    routes: Router,
    guard: Guard,
    identity: Option<Identity>,
    limits: Limits,
    stopping: Stopping,
) {
    let (routes, patience) = (TowerToHyperService::new(routes), limits.client_timeout);
    let port = Arc::new(Port { routes, guard, identity, patience, stopping });
    let places = Arc::new(Semaphore::new(limits.connections as usize));
    let accepting = async {
        // Beyond the limit, clients wait in the kernel's queue.
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            let Ok((socket, _)) = listener.accept().await else {
                // Out of file descriptors, most likely: some will come free.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            tune(&socket, patience);
            let (port, socket) = (Arc::clone(&port), Impatient::new(socket, patience, place));
            tokio::spawn(async move { port.greet(socket).await });
        }
    };
    port.stopping.interrupt(accepting).await;
    drop(listener);
    _ = timeout(GRACE, places.acquire_many(limits.connections)).await;
}

/// Neither option is needed to answer correctly, so a failure to set one is no reason to hang up.
fn tune(socket: &TcpStream, patience: Duration) {
    _ = socket.set_nodelay(true);
    // A client whose machine is gone sends no FIN, and a quiet query would never find out.
    let probes = TcpKeepalive::new().with_time(patience).with_interval(patience);
    _ = SockRef::from(socket).set_tcp_keepalive(&probes);
}

impl Port {
    async fn greet(&self, socket: Impatient) {
        let Some(identity) = &self.identity else { return self.converse(socket).await };
        if let Ok(Ok(secured)) = timeout(self.patience, identity.acceptor().accept(socket)).await {
            self.converse(secured).await;
        }
    }

    /// A connection's errors are the client's doing, and it is no longer there to be told.
    async fn converse(&self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let was_admitted = AtomicBool::new(false);
        let answer = |request: Request<Body>| {
            let routed = self.guard.admit(&request).map(|()| self.routes.call(request));
            was_admitted.fetch_or(routed.is_ok(), Ordering::Relaxed);
            async move {
                match routed {
                    Ok(response) => response.await.into_response(),
                    Err(refusal) => refusal.into_response(),
                }
            }
        };
        let serving = async {
            let mut socket = BufReader::with_capacity(HTTP2_PREFACE.len(), socket);
            match self.stopping.interrupt(socket.fill_buf()).await {
                Some(Ok(HTTP2_PREFACE)) => {
                    _ = http2::serve(socket, answer, self.patience, &self.stopping).await
                }
                Some(Ok(_)) => self.serve_http1(socket, answer).await,
                Some(Err(_)) | None => {}
            }
        };
        let stranger = async {
            sleep(self.patience).await;
            if was_admitted.load(Ordering::Relaxed) {
                future::pending::<()>().await;
            }
        };
        tokio::select! {
            () = serving => {}
            () = stranger => {}
        }
    }

    async fn serve_http1<F: Future<Output = Response>>(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        answer: impl Fn(Request<Body>) -> F,
    ) {
        let service = service_fn(|request: Request<Incoming>| {
            answer(request.map(Body::new)).map(Ok::<_, Infallible>)
        });
        let connection = (http1::Builder::new().timer(TokioTimer::new()))
            .header_read_timeout(self.patience)
            .max_buf_size(MAX_HEADER_BYTES as usize)
            .serve_connection(TokioIo::new(socket), service);
        let mut connection = pin!(connection.with_upgrades());
        if self.stopping.interrupt(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}
