//! HTTP/2, straight on `h2`.
//!
//! Some clients parse each DATA frame as one line of JSON. `hyper` would cut a line in two wherever
//! the flow-control window ends, so here a chunk waits until it fits whole. The same wait is where
//! a client that stops reading one stream of a healthy connection is found out.

use std::future::poll_fn;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::Request;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::MAX_HEADER_BYTES;
use crate::stopping::Stopping;

/// The longest frame that every client takes.
const FRAME_BYTES: usize = 16 << 10;
const WINDOW_BYTES: u32 = 1 << 20;
const MAX_STREAMS: u32 = 1024;

/// A client with a tiny window may never open it wide enough, so after this a chunk goes in parts.
const WHOLE_FRAME_WAIT: Duration = Duration::from_secs(2);

/// Answers each request of a connection in a task of its own.
pub(super) async fn serve<F: Future<Output = Response> + Send + 'static>(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(Request<Body>) -> F,
    patience: Duration,
    stopping: &Stopping,
) -> Result<(), h2::Error> {
    let mut settings = h2::server::Builder::new();
    (settings.initial_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES))
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEADER_BYTES);
    let (mut connection, mut is_closing) = (settings.handshake(socket).await?, false);
    loop {
        tokio::select! {
            accepted = connection.accept() => {
                let Some((request, reply)) = accepted.transpose()? else { return Ok(()) };
                tokio::spawn(respond(answer(request.map(receive)), reply, patience));
            }
            () = stopping.wait(), if !is_closing => {
                connection.graceful_shutdown();
                is_closing = true;
            }
        }
    }
}

fn receive(mut body: RecvStream) -> Body {
    Body::from_stream(stream::poll_fn(move |context| {
        body.poll_data(context).map(|chunk| {
            let release =
                |chunk: Bytes| body.flow_control().release_capacity(chunk.len()).map(|()| chunk);
            Some(chunk?.and_then(release))
        })
    }))
}

/// Returning early drops the response, which frees its query, and resets the stream.
async fn respond(
    response: impl Future<Output = Response>,
    mut reply: SendResponse<Bytes>,
    patience: Duration,
) -> Result<(), h2::Error> {
    let (head, body) = tokio::select! {
        response = response => response.into_parts(),
        reset = poll_fn(|context| reply.poll_reset(context)) => return reset.map(drop),
    };
    let mut stream = reply.send_response(Response::from_parts(head, ()), false)?;
    let mut chunks = body.into_data_stream();
    loop {
        let chunk = tokio::select! {
            biased;
            chunk = chunks.next() => chunk,
            reset = poll_fn(|context| stream.poll_reset(context)) => return reset.map(drop),
        };
        let Some(chunk) = chunk else { return stream.send_data(Bytes::new(), true) };
        let mut chunk = chunk.map_err(|_| Reason::INTERNAL_ERROR)?;
        while !chunk.is_empty() {
            let wanted = chunk.len().min(FRAME_BYTES);
            stream.reserve_capacity(wanted);
            if timeout(WHOLE_FRAME_WAIT, room(&mut stream, wanted)).await.is_err() {
                _ = timeout(patience, room(&mut stream, 1)).await;
            }
            match stream.capacity().min(wanted) {
                0 => return Err(Reason::CANCEL.into()),
                length => stream.send_data(chunk.split_to(length), false)?,
            }
        }
    }
}

/// Waits until the client will take `bytes`, or has gone.
async fn room(stream: &mut SendStream<Bytes>, bytes: usize) {
    while stream.capacity() < bytes
        && let Some(Ok(_)) = poll_fn(|context| stream.poll_capacity(context)).await
    {}
}
