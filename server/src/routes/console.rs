//! The console: one page, put together from the files of `server/console`.
//!
//! The page is the same for everyone and holds no data. Its policy lets only its own script and
//! style run, and lets them reach only this server, so a slip in the script cannot run a user's text.

use std::sync::LazyLock;

use axum::http::HeaderMap;
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, VARY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{Html, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, digest};

const PAGE: &str = include_str!("../../console/page.html");
const STYLE: &str = include_str!("../../console/style.css");
/// They run as one module, so each sees what the earlier ones define.
const SCRIPT: &str = concat!(
    include_str!("../../console/dom.js"),
    include_str!("../../console/client.js"),
    include_str!("../../console/script.js"),
    include_str!("../../console/results.js"),
    include_str!("../../console/editor.js"),
    include_str!("../../console/layout.js"),
    include_str!("../../console/graph.js"),
    include_str!("../../console/watch.js"),
);

/// The page and its policy.
static CONSOLE: LazyLock<(String, String)> = LazyLock::new(|| {
    // A browser hashes the text with plain line ends, whatever the checkout had.
    let [style, script] = [STYLE, SCRIPT].map(|text| text.replace('\r', ""));
    let page = PAGE.replacen("</script>", &format!("{script}</script>"), 1);
    let page = page.replacen("</style>", &format!("{style}</style>"), 1);
    let hash = |text: &str| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes()));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
        hash(&script),
        hash(&style),
    );
    (page, policy)
});

pub(super) async fn page() -> Response {
    let (page, policy) = &*CONSOLE;
    let headers = [
        (CONTENT_SECURITY_POLICY, policy.as_str()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, Html(page.as_str())).into_response()
}

/// A browser is sent to the console. Other clients are sent to `/info`, as ksqlDB sends them.
pub(super) async fn root(headers: HeaderMap) -> Response {
    let accept = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok());
    let is_browser = accept.is_some_and(|accept| accept.contains("text/html"));
    let redirect = Redirect::temporary(if is_browser { "console" } else { "info" });
    ([(VARY, "accept")], redirect).into_response()
}
