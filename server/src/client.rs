//! The other end of the protocol, as far as the shell needs it.

use std::error::Error;
use std::path::Path;

use axum::Router;
use axum::body::{Body, BodyDataStream};
use axum::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use axum::http::{Request, Response, Uri};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::StreamExt;
use hyper::client::conn::http1;
use hyper::service::Service;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::ServerName;
use serde_json::Value as Json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::net;

type Failure = Box<dyn Error + Send + Sync>;

/// Sends requests to a server, over a socket or within the process.
pub struct Client(Transport);

enum Transport {
    Embedded(TowerToHyperService<Router>),
    Remote(Remote),
}

struct Remote {
    url: Uri,
    tls: Option<TlsConnector>,
    authorization: Option<String>,
}

/// A response whose body is still arriving. Dropping it ends its query.
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    chunks: BodyDataStream,
    arrived: Vec<u8>,
}

impl Client {
    /// A client of the server at `url`. It logs in with a user name and a password if it has them,
    /// and for HTTPS trusts only the PEM file `authorities` if it has that.
    pub fn remote(
        url: &str,
        login: Option<(&str, &str)>,
        authorities: Option<&Path>,
    ) -> Result<Self, String> {
        if url.contains('@') {
            return Err("the server's URL cannot hold a login: use --user".to_owned());
        }
        let invalid = || format!("`{url}` is not a URL such as http://localhost:8088");
        let url: Uri = url.parse().map_err(|_| invalid())?;
        let tls = match url.scheme_str() {
            Some("http") => None,
            Some("https") => Some(net::connector(authorities)?),
            _ => return Err(invalid()),
        };
        let basic = |(name, password)| BASE64_STANDARD.encode(format!("{name}:{password}"));
        let authorization = login.map(|login| format!("Basic {}", basic(login)));
        Ok(Self(Transport::Remote(Remote { url, tls, authorization })))
    }

    pub(crate) fn embedded(routes: Router) -> Self {
        Self(Transport::Embedded(TowerToHyperService::new(routes)))
    }

    /// Posts `body` to a route.
    pub async fn post(&self, route: &str, body: &Json) -> Result<Answer, String> {
        let request = (Request::post(route))
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/json")
            .body(Body::from(body.to_string()))
            .map_err(|why| why.to_string())?;
        let response = match &self.0 {
            Transport::Embedded(routes) => {
                routes.call(request).await.unwrap_or_else(|never| match never {})
            }
            Transport::Remote(remote) => (remote.send(request).await)
                .map_err(|why| format!("cannot reach {}: {why}", remote.url))?,
        };
        let status = response.status().as_u16();
        Ok(Answer { status, chunks: response.into_body().into_data_stream(), arrived: Vec::new() })
    }
}

impl Remote {
    /// Each request has a connection of its own, whose end tells the server to end the query.
    async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, Failure> {
        let authority = self.url.authority().ok_or("the URL has no host")?;
        let prefix = self.url.path().trim_end_matches('/');
        *request.uri_mut() = format!("{prefix}{}", request.uri()).parse()?;
        request.headers_mut().insert(HOST, authority.as_str().parse()?);
        if let Some(authorization) = &self.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.parse()?);
        }
        let host = authority.host().trim_matches(['[', ']']);
        let port = authority.port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 });
        let socket = TcpStream::connect((host, port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return exchange(socket, request).await };
        exchange(tls.connect(ServerName::try_from(host.to_owned())?, socket).await?, request).await
    }
}

async fn exchange(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Body>,
) -> Result<Response<Body>, Failure> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Body::new))
}

impl Answer {
    /// Waits for a whole line, and gives all the lines that have arrived: `None` at the end. It
    /// loses nothing if it is cancelled.
    pub async fn lines(&mut self) -> Result<Option<String>, String> {
        let end = loop {
            let Some(chunk) = self.chunks.next().await else { break self.arrived.len() };
            let chunk = chunk.map_err(|why| format!("the connection was lost: {why}"))?;
            self.arrived.extend_from_slice(&chunk);
            if let Some(unfinished) = chunk.iter().rev().position(|byte| *byte == b'\n') {
                break self.arrived.len() - unfinished;
            }
        };
        let lines = String::from_utf8_lossy(self.arrived.drain(..end).as_slice()).into_owned();
        Ok(Some(lines).filter(|lines| !lines.is_empty()))
    }

    /// The rest of the body.
    pub async fn text(mut self) -> Result<String, String> {
        let mut text = String::new();
        while let Some(lines) = self.lines().await? {
            text += &lines;
        }
        Ok(text)
    }
}
