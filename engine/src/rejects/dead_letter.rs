//! The format of dead letters: enough to find a rejected record, mend it and feed it in again.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::Rejected;

/// `rejected` as one line of JSON.
pub(crate) fn dead_letter(rejected: &Rejected) -> String {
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
    format!("{letter}\n")
}
