//! The format of dead letters: enough to find a rejected record, mend it and feed it in again.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::Rejected;

/// `rejected` as one line of JSON.
pub(crate) fn dead_letter(rejected: &Rejected) -> String {
    let nowhere = json!({"input": null, "line": null});
    let mut letter = rejected.location().map_or(nowhere, |location| json!(location));
    let details = json!({
        "queries": rejected.rejection.by.queries(rejected.job).collect::<Vec<_>>(),
        "cause": rejected.cause().to_string(),
        "message": rejected.message(),
        "raw": str::from_utf8(rejected.bytes()).ok(),
        "raw_base64": BASE64_STANDARD.encode(rejected.bytes()),
    });
    for (name, value) in details.as_object().into_iter().flatten() {
        letter[name] = value.clone();
    }
    format!("{letter}\n")
}
