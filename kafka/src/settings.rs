//! Where the brokers and the registry are, and the credentials for them.
//!
//! Secrets stay inside this crate. `Debug` shows no value, errors name settings without quoting
//! them, and what a library says goes through [`Settings::redact`].

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use toml::{Table, Value};

use crate::{KafkaError, tuning};

pub(crate) const BROKERS: &str = "bootstrap.servers";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// The properties that the guarantees rest on, or that a flag of its own sets.
const RESERVED: &[&str] = &[
    "acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "isolation.level",
    "partitioner",
    "request.required.acks",
    "transactional.id",
];

/// The settings of the connections.
#[derive(Clone, Default)]
pub struct Settings {
    /// librdkafka's properties.
    pub(crate) properties: BTreeMap<String, String>,
    pub(crate) registry: RegistrySettings,
    timeout: Option<Duration>,
}

#[derive(Clone, Default)]
pub(crate) struct RegistrySettings {
    /// It has no credentials in it, and no slash at its end.
    pub url: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub ca_file: Option<String>,
}

impl Settings {
    /// Reads `file`, then the `MILLRACE_` variables, then the two flags. The later one wins.
    pub fn load(
        file: Option<&Path>,
        brokers: Option<&str>,
        registry: Option<&str>,
    ) -> Result<Self, KafkaError> {
        let blame =
            |place: &dyn fmt::Display, cause| KafkaError::Settings(format!("{place}: {cause}"));
        let mut settings = Self::default();
        if let Some(file) = file {
            let text = millrace_plans::read_text(file).map_err(|error| error.to_string());
            let read = text.and_then(|text| settings.read_toml(&text));
            read.map_err(|cause| blame(&file.display(), cause))?;
        }
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let read = settings.read_variable(&name, &value.to_string_lossy());
            read.map_err(|cause| blame(&name, cause))?;
        }
        for (name, value) in
            [("kafka.bootstrap.servers", brokers), ("schema-registry.url", registry)]
        {
            value
                .map_or(Ok(()), |value| settings.set(name, value))
                .map_err(KafkaError::Settings)?;
        }
        tuning::refuse_unsupported(&settings)?;
        Ok(settings)
    }

    /// The addresses of the brokers, if there are any.
    pub fn brokers(&self) -> Option<&str> {
        self.properties.get(BROKERS).map(String::as_str)
    }

    /// How long a command that is starting waits for a service.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// A property that is a number of milliseconds.
    pub(crate) fn duration(&self, name: &str) -> Option<Duration> {
        self.properties.get(name)?.parse().ok().map(Duration::from_millis)
    }

    /// `text` without any secret.
    pub(crate) fn redact(&self, text: &str) -> String {
        let is_secret = |name: &str| {
            ["password", "secret", "passphrase", "key.pem", "jaas", "oauthbearer.config"]
                .iter()
                .any(|word| name.contains(word))
        };
        let properties = self.properties.iter().filter(|(name, _)| is_secret(name));
        let secrets = properties.map(|(_, value)| value).chain(&self.registry.password);
        let secrets = secrets.filter(|secret| !secret.is_empty());
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }

    fn read_toml(&mut self, text: &str) -> Result<(), String> {
        // The parser's own report quotes the line, which may hold a password.
        let table = text.parse::<Table>().map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            format!("line {line}: {}", error.message())
        })?;
        table.iter().try_for_each(|(name, value)| self.read_value(name, value))
    }

    /// TOML takes `sasl.username` for a nested table, and that is joined again here.
    fn read_value(&mut self, name: &str, value: &Value) -> Result<(), String> {
        match value {
            Value::Table(table) => table
                .iter()
                .try_for_each(|(inner, value)| self.read_value(&format!("{name}.{inner}"), value)),
            Value::String(text) => self.set(name, text),
            Value::Integer(number) => self.set(name, &number.to_string()),
            Value::Float(number) => self.set(name, &number.to_string()),
            Value::Boolean(truth) => self.set(name, &truth.to_string()),
            Value::Array(_) | Value::Datetime(_) => {
                Err(format!("`{name}` must be a string, a number or a boolean"))
            }
        }
    }

    fn read_variable(&mut self, name: &str, value: &str) -> Result<(), String> {
        let name = name.to_ascii_lowercase();
        if let Some(property) = name.strip_prefix("millrace_kafka_") {
            self.set(&format!("kafka.{}", property.replace('_', ".")), value)
        } else if let Some(setting) = name.strip_prefix("millrace_schema_registry_") {
            self.set(&format!("schema-registry.{}", setting.replace('_', "-")), value)
        } else if name == "millrace_connect_timeout_ms" {
            self.set("connect-timeout-ms", value)
        } else {
            Ok(())
        }
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match (name, name.strip_prefix("kafka.")) {
            (_, Some(property)) if RESERVED.contains(&property) => {
                return Err(format!("`{property}` cannot be set, because millrace sets it"));
            }
            (_, Some(property)) => _ = self.properties.insert(property.into(), value.into()),
            ("schema-registry.url", _) => self.registry.set_url(value)?,
            ("schema-registry.username", _) => self.registry.username = Some(value.into()),
            ("schema-registry.password", _) => self.registry.password = Some(value.into()),
            ("schema-registry.ca-file", _) => self.registry.ca_file = Some(value.into()),
            ("connect-timeout-ms", _) => {
                let number =
                    value.parse().map_err(|_| format!("`{name}` must be a whole number"))?;
                self.timeout = Some(Duration::from_millis(number));
            }
            _ => return Err(format!("there is no setting `{name}`")),
        }
        Ok(())
    }
}

impl RegistrySettings {
    /// Moves any credentials out of the URL, which messages show.
    fn set_url(&mut self, url: &str) -> Result<(), String> {
        let Some((scheme @ ("http" | "https"), mut rest)) = url.split_once("://") else {
            return Err("the registry's URL must start with http:// or https://".into());
        };
        if let Some((credentials, address)) = rest.rsplit_once('@') {
            let decode = |text| Some(percent_decode_str(text).decode_utf8_lossy().into_owned());
            let (username, password) = credentials.split_once(':').unwrap_or((credentials, ""));
            (self.username, self.password, rest) = (decode(username), decode(password), address);
        }
        let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
        url.parse::<ureq::http::Uri>().map_err(|error| format!("the registry's URL: {error}"))?;
        self.url = Some(url);
        Ok(())
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("properties", &self.properties.keys())
            .field("registry", &self.registry.url)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings, String> {
        let mut settings = Settings::default();
        settings.read_toml(text).map(|()| settings)
    }

    #[test]
    fn keys_may_be_dotted_or_quoted_and_variables_win() {
        let text =
            "[kafka]\nbootstrap.servers = 'a:1'\n'socket.timeout.ms' = 20\nsasl.username = 'ann'";
        let mut settings = parse(text).unwrap();
        settings.read_variable("MILLRACE_KAFKA_SASL_USERNAME", "bo").unwrap();
        settings.read_variable("MILLRACE_SCHEMA_REGISTRY_CA_FILE", "ca.pem").unwrap();
        settings.read_variable("PATH", "/bin").unwrap();
        assert_eq!(settings.brokers(), Some("a:1"));
        assert_eq!(settings.duration("socket.timeout.ms"), Some(Duration::from_millis(20)));
        assert_eq!(settings.properties["sasl.username"], "bo");
        assert_eq!(settings.registry.ca_file.as_deref(), Some("ca.pem"));
    }

    #[test]
    fn secrets_are_not_shown() {
        let text = "kafka.sasl.password = 'hunter2'\nschema-registry.url = 'https://me:p%40ss@r/'";
        let settings = parse(text).unwrap();
        assert_eq!(settings.registry.url.as_deref(), Some("https://r"));
        assert_eq!(settings.redact("hunter2 or p@ss"), "[hidden] or [hidden]");
        assert!(!format!("{settings:?}").contains("hunter2"));
    }

    #[test]
    fn mistakes_are_named_without_their_values() {
        for (text, message) in [
            ("[kafka]\nsasl.password = hunter2", "line 2: "),
            ("[kafka]\nsasl.password = 'hunter2", "line 2: "),
            ("kafka.sasl.password = ['hunter2']", "`kafka.sasl.password` must be a string"),
            ("[registry]\npassword = 'hunter2'", "there is no setting `registry.password`"),
            ("schema-registry.url = 'me:hunter2@r'", "must start with http"),
            ("kafka.isolation.level = 'read_uncommitted'", "because millrace sets it"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(message) && !error.contains("hunter2"), "{error}");
        }
    }
}
