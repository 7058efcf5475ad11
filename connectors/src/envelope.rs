//! Topic records as lines of JSON, which `--records` reads and `--output -` prints.
//!
//! An envelope only stands for bytes. It is turned into them and decoded like any record from a
//! broker, so that a test through envelopes is a test of the real formats.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use millrace_plans::WindowKind;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::write_string;
use crate::number::write_integer;
use crate::scalar::{decode_base64, excerpt};
use crate::topic::PartCodec;
use crate::{Header, Record, TopicCodec, window};

/// One record with its topic, before its formats are known.
#[derive(Debug, Deserialize)]
pub struct Envelope {
    /// The topic that the record is on.
    pub topic: String,
    key: Option<Box<RawValue>>,
    value: Option<Box<RawValue>>,
    /// Milliseconds since 1970, if it says.
    pub timestamp: Option<i64>,
    window: Option<EnvelopeWindow>,
    headers: Option<Vec<EnvelopeHeader>>,
}

#[derive(Debug, Deserialize)]
struct EnvelopeWindow {
    start: i64,
    end: i64,
}

#[derive(Debug, Deserialize)]
struct EnvelopeHeader {
    #[serde(rename = "KEY", alias = "key")]
    key: String,
    #[serde(rename = "VALUE", alias = "value")]
    value: Option<String>,
}

impl Envelope {
    /// Reads one envelope.
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(json).map_err(|error| {
            // serde counts lines from the start of the envelope, which would mislead.
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            format!("not a record envelope: {cause}")
        })
    }

    /// Reads an envelope that is known to be on `topic`, and so need not say it.
    pub fn parse_for(topic: &str, json: &[u8]) -> Result<Self, String> {
        let Some(fields) = json.strip_prefix(b"{") else {
            return Err("not a record envelope: it is not a JSON object".to_owned());
        };
        let mut named = b"{\"topic\":".to_vec();
        write_string(topic, &mut named);
        named.extend(fields.trim_ascii_start().first().filter(|&&next| next != b'}').map(|_| b','));
        named.extend_from_slice(fields);
        Self::parse(&named).or_else(|error| Self::parse(json).map_err(|_| error))
    }
}

impl TopicCodec {
    /// The record that `envelope` stands for, at `offset` in partition 0.
    pub fn record_of(&self, envelope: &Envelope, offset: i64) -> Result<Record, String> {
        let bytes = |part: &PartCodec, json: &Option<Box<RawValue>>| match json {
            // No column reads it, so any bytes will do, and its format may have no schema.
            Some(json) if part.columns.is_empty() => Ok(Some(json.get().into())),
            Some(json) => part.codec.bytes_of_envelope(json.get()).map(Some),
            None => Ok(None),
        };
        let mut key = bytes(&self.key, &envelope.key).map_err(|cause| format!("key: {cause}"))?;
        match (self.source.window, &envelope.window) {
            (Some(window), Some(EnvelopeWindow { start, end })) => {
                window::append([*start, *end], window, key.get_or_insert_default());
            }
            (Some(_), None) if key.is_some() => {
                return Err("the source is windowed, but the envelope has no window".to_owned());
            }
            _ => {}
        }
        let header = |header: &EnvelopeHeader| {
            let value = header.value.as_deref().map(decode_base64).transpose();
            let value =
                value.map_err(|cause| format!("header {}: {cause}", excerpt(&header.key)))?;
            Ok::<_, String>(Header { key: header.key.clone(), value })
        };
        Ok(Record {
            key,
            value: bytes(&self.value, &envelope.value)
                .map_err(|cause| format!("value: {cause}"))?,
            headers: envelope.headers.iter().flatten().map(header).collect::<Result<_, _>>()?,
            timestamp: envelope.timestamp.unwrap_or_default(),
            partition: 0,
            offset,
        })
    }

    /// Appends the envelope of `record`, as one line. After an error, `out` is as it was.
    pub fn write_envelope(&self, record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        self.write_fields(record, out).inspect_err(|_| out.truncate(start))
    }

    fn write_fields(&self, record: &Record, out: &mut Vec<u8>) -> Result<(), String> {
        let (key, bounds) = self.split_key(record.key.as_deref())?;
        out.extend_from_slice(b"{\"topic\":");
        write_string(&self.source.topic, out);
        for (lead, part, bytes) in
            [(",\"key\":", &self.key, key), (",\"value\":", &self.value, record.value.as_deref())]
        {
            out.extend_from_slice(lead.as_bytes());
            match bytes {
                Some(bytes) => part.codec.envelope_of_bytes(bytes, out)?,
                None => out.extend_from_slice(b"null"),
            }
        }
        out.extend_from_slice(b",\"timestamp\":");
        write_integer(record.timestamp, out);
        if let Some(([start, end], window)) = bounds.zip(self.source.window) {
            let kind = if window.kind == WindowKind::Session { "session" } else { "time" };
            let window = format!(r#","window":{{"start":{start},"end":{end},"type":"{kind}"}}"#);
            out.extend_from_slice(window.as_bytes());
        }
        if !record.headers.is_empty() {
            let header = |Header { key, value }: &Header| {
                let value = value.as_ref().map(|value| BASE64_STANDARD.encode(value));
                serde_json::json!({ "KEY": key, "VALUE": value })
            };
            let headers: serde_json::Value = record.headers.iter().map(header).collect();
            out.extend_from_slice(format!(",\"headers\":{headers}").as_bytes());
        }
        out.extend_from_slice(b"}\n");
        Ok(())
    }
}

/// The text of a JSON string, or the spelling of a number or a boolean.
pub(crate) fn scalar_text(json: &str) -> Result<String, String> {
    match json.as_bytes().first() {
        Some(b'"') => serde_json::from_str(json).map_err(|error| error.to_string()),
        Some(b'{' | b'[') => Err(format!("{} is not a string or a number", excerpt(json))),
        _ => Ok(json.to_owned()),
    }
}
