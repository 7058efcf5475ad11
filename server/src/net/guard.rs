//! Decides from its headers whether a request may reach a route.
//!
//! Listening on loopback keeps other machines out, but not the web pages that the user has open.
//! A page can post here, open a WebSocket, or point its own domain name at 127.0.0.1. The first two
//! show in `Origin`, and the last in `Host`.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Request};

use super::Users;
use crate::error::{ApiError, Code};

pub(crate) struct Guard {
    /// Whoever is not listed is refused. Without a list, everyone is let in.
    pub users: Option<Users>,
    /// The names, besides `localhost`, that clients may know the server by.
    pub host_names: Vec<String>,
}

impl Guard {
    pub(crate) fn admit<B>(&self, request: &Request<B>) -> Result<(), ApiError> {
        let headers = request.headers();
        // HTTP/2 has the host in the request's target.
        let target = request.uri().authority().map(|authority| authority.as_str().as_bytes());
        let host = target.or(headers.get(HOST).map(HeaderValue::as_bytes));
        if !headers.get_all(ORIGIN).iter().all(|origin| is_same_origin(origin.as_bytes(), host)) {
            let message = "a web page on another origin cannot use this server";
            return Err(ApiError::new(Code::Forbidden, message));
        }
        match &self.users {
            // A browser keeps credentials by origin, so a page under a borrowed name has none.
            Some(users) if users.admit(headers.get(AUTHORIZATION)) => Ok(()),
            Some(_) => {
                let message = "this server needs a valid user name and password";
                Err(ApiError::new(Code::NotAuthenticated, message))
            }
            None if host.is_none_or(|host| self.is_own_name(host)) => Ok(()),
            None => {
                let message = "the server is not known by the name in the Host header; \
                               start it with --allow-host NAME";
                Err(ApiError::new(Code::Forbidden, message))
            }
        }
    }

    fn is_own_name(&self, host: &[u8]) -> bool {
        let Ok(authority) = Authority::try_from(host) else { return false };
        let name = authority.host();
        let mut known = self.host_names.iter().map(String::as_str).chain(["localhost"]);
        // No DNS server has a say in where an address leads.
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || known.any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// The scheme is not compared, because a proxy in front may be what speaks TLS.
fn is_same_origin(origin: &[u8], host: Option<&[u8]>) -> bool {
    let page = origin.strip_prefix(b"http://").or(origin.strip_prefix(b"https://"));
    page.zip(host).is_some_and(|(page, host)| page.eq_ignore_ascii_case(host))
}
