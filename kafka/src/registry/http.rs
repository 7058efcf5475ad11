//! Requests to the registry, and the line between its answers and its outages.
//!
//! A reader that took an outage for "no such schema" would reject good records. So only an error
//! in the registry's own words counts as an answer, and not, say, the 404 page of a proxy.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::Request;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::{KafkaError, Patience, Settings};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The registry's codes for a subject, a version and a schema that it does not have.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

pub(super) struct Http {
    url: String,
    authorization: Option<String>,
    agent: ureq::Agent,
    settings: Settings,
    patience: Arc<Patience>,
}

#[derive(Deserialize)]
struct Refusal {
    error_code: u32,
    message: String,
}

impl Http {
    pub(super) fn new(
        url: &str,
        settings: &Settings,
        patience: &Arc<Patience>,
    ) -> Result<Self, KafkaError> {
        let registry = &settings.registry;
        let roots = registry.ca_file.as_deref().map_or(Ok(RootCerts::WebPki), read_roots)?;
        #[expect(deprecated, reason = "its successor needs a far larger C library")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots);
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(REQUEST_TIMEOUT))
            .tls_config(tls.build());
        let authorization = registry.username.as_ref().map(|username| {
            let password = registry.password.as_deref().unwrap_or_default();
            format!("Basic {}", STANDARD.encode(format!("{username}:{password}")))
        });
        let (agent, settings) = (config.build().into(), settings.clone());
        Ok(Self { url: url.to_owned(), authorization, agent, settings, patience: patience.clone() })
    }

    /// Posts `body`, or else gets `path`. `None` means that the registry has no such thing.
    pub(super) fn request<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<Option<T>, KafkaError> {
        let say =
            |what: String| self.settings.redact(&format!("the registry at {} {what}", self.url));
        self.patience.retry(|| {
            let (status, text) = (self.exchange(path, body)).map_err(|error| {
                KafkaError::Unavailable(say(format!("does not answer: {error}")))
            })?;
            if status == 200 {
                let garbled = |error| say(format!("gives a garbled answer to {path}: {error}"));
                return serde_json::from_str(&text)
                    .map(Some)
                    .map_err(|error| KafkaError::Unavailable(garbled(error)));
            }
            match (status, serde_json::from_str::<Refusal>(&text)) {
                (404, Ok(refusal)) if NOT_FOUND.contains(&refusal.error_code) => Ok(None),
                (401 | 403, _) => {
                    Err(KafkaError::Denied(say(format!("denies access to {path} (HTTP {status})"))))
                }
                (409 | 422, Ok(refusal)) if body.is_some() => {
                    Err(KafkaError::Refused(say(format!("refuses: {}", refusal.message))))
                }
                _ => {
                    Err(KafkaError::Unavailable(say(format!("answers {path} with HTTP {status}"))))
                }
            }
        })
    }

    fn exchange(
        &self,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<(u16, String), ureq::Error> {
        let mut request = Request::builder().uri(format!("{}{path}", self.url));
        request = request.header("Accept", format!("{MEDIA_TYPE}, application/json"));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = match body {
            Some(body) => {
                let request = request.method("POST").header("Content-Type", MEDIA_TYPE);
                self.agent.run(request.body(body.to_string())?)?
            }
            None => self.agent.run(request.body(())?)?,
        };
        Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
    }
}

fn read_roots(path: &str) -> Result<RootCerts, KafkaError> {
    let wrong = |cause: String| KafkaError::Settings(format!("cannot read {path}: {cause}"));
    let pem = std::fs::read(path).map_err(|error| wrong(error.to_string()))?;
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    match parse_pem(&pem).filter_map(certificate).collect::<Vec<_>>() {
        none if none.is_empty() => Err(wrong("it holds no certificate in PEM form".into())),
        certificates => Ok(RootCerts::new_with_certs(&certificates)),
    }
}
