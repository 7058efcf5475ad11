//! The three ways to lay a sequence of JSON items out in one response.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, Version};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};

use crate::error::{ApiError, Code};

const DELIMITED: &str = "application/vnd.ksqlapi.delimited.v1";
const JSON: &str = "application/json";
const KSQL_V1: &str = "application/vnd.ksql.v1+json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    /// One JSON array of tagged elements: a header, rows, and a final message.
    Elements,
    /// JSON Lines, with rows as bare arrays.
    Lines,
    /// The items of [`Self::Lines`] in one JSON array.
    Array,
}

/// The routes that stream, each of which reads `Accept` in its own way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Query,
    QueryStream,
    InsertsStream,
}

impl Framing {
    /// The framing for the most wanted media type that `route` has.
    pub(crate) fn negotiate(route: Route, headers: &HeaderMap) -> Result<Self, ApiError> {
        let Some(accept) = headers.get(ACCEPT).filter(|accept| !accept.is_empty()) else {
            return Ok(if route == Route::Query { Self::Elements } else { Self::Lines });
        };
        let offer = |range: &str| {
            let mut parts = range.split(';').map(str::trim);
            let framing = match (parts.next()?.to_ascii_lowercase().as_str(), route) {
                ("*/*" | "application/*" | DELIMITED, _) => Self::Lines,
                (JSON, Route::Query) | (KSQL_V1, Route::Query | Route::QueryStream) => {
                    Self::Elements
                }
                (JSON, _) => Self::Array,
                _ => return None,
            };
            let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok());
            Some((framing, quality.unwrap_or(1.0))).filter(|(_, quality)| *quality > 0.0)
        };
        let offers = accept.to_str().unwrap_or_default().split(',').filter_map(offer);
        let best = offers.min_by(|first, second| second.1.total_cmp(&first.1));
        best.map(|(framing, _)| framing).ok_or_else(|| {
            ApiError::new(
                Code::NotAcceptable,
                format!("this route answers in {JSON} or {DELIMITED}"),
            )
        })
    }
}

/// Some items that are ready together, each one line of JSON.
pub(crate) struct Items {
    pub items: Vec<String>,
    /// Nothing follows them.
    pub are_last: bool,
}

/// Puts the punctuation around items.
pub(crate) struct Framer {
    framing: Framing,
    /// Clients of HTTP/2 parse each DATA frame as one item.
    is_item_a_frame: bool,
    has_begun: bool,
}

impl Framer {
    pub(crate) fn new(framing: Framing, version: Version) -> Self {
        Self { framing, is_item_a_frame: version == Version::HTTP_2, has_begun: false }
    }

    /// A response that sends `first`, and then each of `rest` as it comes.
    pub(crate) fn respond(
        mut self,
        first: Items,
        rest: impl Stream<Item = Items> + Send + 'static,
    ) -> Response {
        let content_type = if self.framing == Framing::Lines { DELIMITED } else { JSON };
        let body = if first.are_last && !self.is_item_a_frame {
            Body::from(self.lines(first).concat())
        } else {
            let groups = stream::iter([first]).chain(rest);
            let chunks = groups.flat_map(move |items| stream::iter(self.chunks(items)));
            Body::from_stream(chunks.map(Ok::<_, Infallible>))
        };
        ([(CONTENT_TYPE, content_type)], body).into_response()
    }

    fn chunks(&mut self, items: Items) -> Vec<String> {
        let lines = self.lines(items);
        if self.is_item_a_frame || lines.len() < 2 { lines } else { vec![lines.concat()] }
    }

    /// Clients read elements by the line, so a comma goes out with the element before it. The last
    /// group of elements must therefore not be empty.
    fn lines(&mut self, Items { mut items, are_last }: Items) -> Vec<String> {
        match self.framing {
            Framing::Lines => items.iter_mut().for_each(|item| item.push('\n')),
            Framing::Elements => {
                let count = items.len();
                for (index, item) in items.iter_mut().enumerate() {
                    item.push_str(if are_last && index + 1 == count { "]\n" } else { ",\n" });
                    if !std::mem::replace(&mut self.has_begun, true) {
                        item.insert(0, '[');
                    }
                }
            }
            Framing::Array => {
                for item in &mut items {
                    item.insert(
                        0,
                        if std::mem::replace(&mut self.has_begun, true) { ',' } else { '[' },
                    );
                }
                items.extend(
                    are_last.then(|| if self.has_begun { "]\n" } else { "[]\n" }.to_owned()),
                );
            }
        }
        items
    }
}
