//! The format of dead letters: enough to find a rejected record, mend it and feed it in again.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::Rejected;

/// Writes `rejected` as one line of JSON.
pub fn write_dead_letter(rejected: &Rejected, mut out: impl Write) -> io::Result<()> {
    let (input, line) = rejected.place().unzip();
    let letter = json!({
        "input": input,
        "line": line,
        "queries": rejected.rejection.by.queries(rejected.job).collect::<Vec<_>>(),
        "cause": rejected.cause().to_string(),
        "message": rejected.message(),
        "raw": str::from_utf8(rejected.bytes()).ok(),
        "raw_base64": BASE64_STANDARD.encode(rejected.bytes()),
    });
    writeln!(out, "{letter}")
}
