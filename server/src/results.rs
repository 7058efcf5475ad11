//! A query's rows as items of JSON, taken from the engine without a thread for each client.

use std::sync::Arc;

use millrace_engine::live::{End, Header, Next, QueryType, Row, Rows};
use millrace_plans::quote_name;
use serde_json::json;
use tokio::sync::Notify;

use crate::error::{ApiError, Code};
use crate::stopping::Stopping;
use crate::wire::{Framing, write_row};

/// Rows that are ready go out together, up to about this size.
const GROUP_BYTES: usize = 32 << 10;

/// An open query. Dropping it frees the query.
pub(crate) struct Results {
    rows: Rows,
    framing: Framing,
    /// Made when the client first has to wait, which most pull queries never do.
    news: Option<Arc<Notify>>,
    stopping: Stopping,
}

/// How a result ended: with a message for people, or with an error.
pub(crate) type Ending = Result<&'static str, ApiError>;

impl Results {
    pub(crate) fn new(rows: Rows, framing: Framing, stopping: Stopping) -> Self {
        Self { rows, framing, news: None, stopping }
    }

    pub(crate) fn header(&self) -> &Header {
        self.rows.header()
    }

    /// Adds the rows that are ready to `items`, and says if they are the last.
    pub(crate) fn take_ready(&mut self, items: &mut Vec<String>) -> Option<Ending> {
        if self.stopping.has_begun() {
            return Some(Err(ApiError::stopping()));
        }
        let mut bytes = 0;
        while bytes < GROUP_BYTES {
            match self.rows.try_next() {
                Next::Row(row) => items.push(self.row_item(&row)),
                Next::Pending => break,
                Next::End(end) => return Some(self.ending(end)),
            }
            bytes += items.last().map_or(0, String::len);
        }
        None
    }

    /// Waits for a row or the end, and then is [`Self::take_ready`]. It is safe to cancel.
    pub(crate) async fn take(&mut self, items: &mut Vec<String>) -> Option<Ending> {
        let before = items.len();
        loop {
            let ending = self.take_ready(items);
            if ending.is_some() || items.len() > before {
                return ending;
            }
            match &self.news {
                Some(news) => _ = self.stopping.interrupt(news.notified()).await,
                None => {
                    let news = Arc::clone(self.news.insert(Arc::default()));
                    self.rows.on_ready(move || news.notify_one());
                }
            }
        }
    }

    fn ending(&self, end: End) -> Ending {
        let is_pull =
            matches!(self.header().query_type, QueryType::TablePull | QueryType::StreamPull);
        match end {
            End::LimitReached => Ok("Limit Reached"),
            End::Closed if is_pull => {
                Err(ApiError::new(Code::BadRequest, "the query was closed before its last row"))
            }
            End::Completed | End::Closed => Ok("Query Completed"),
            End::Failed(error) => Err(error.into()),
        }
    }

    pub(crate) fn header_item(&self) -> String {
        let Header { query_id, query_type, columns, .. } = self.header();
        if self.framing != Framing::Elements {
            let names: Vec<_> = columns.iter().map(|column| &column.name).collect();
            let types: Vec<_> = columns.iter().map(|column| &column.ty).collect();
            return json!({"queryId": query_id, "columnNames": names, "columnTypes": types})
                .to_string();
        }
        let columns = columns.iter().map(|column| {
            let key =
                if column.is_key && *query_type == QueryType::TablePull { " KEY" } else { "" };
            format!("{} {}{key}", quote_name(&column.name), column.ty)
        });
        let schema = columns.collect::<Vec<_>>().join(", ");
        json!({"header": {"queryId": query_id, "schema": schema}}).to_string()
    }

    fn row_item(&self, row: &Row) -> String {
        let (before, after) = match (self.framing, row.tombstone) {
            (Framing::Lines | Framing::Array, _) => ("", ""),
            (Framing::Elements, false) => (r#"{"row":{"columns":"#, "}}"),
            (Framing::Elements, true) => (r#"{"row":{"columns":"#, r#","tombstone":true}}"#),
        };
        let mut item = String::with_capacity(128) + before;
        write_row(&row.values, self.header().columns.iter().map(|column| &column.ty), &mut item);
        item + after
    }

    /// The item that follows the last row, if there is one.
    pub(crate) fn closing_item(&self, ending: Ending) -> Option<String> {
        let Header { query_type, consistency_token, .. } = self.header();
        let token = consistency_token.as_ref().map(|token| json!({"consistencyToken": token}));
        let item = match (self.framing, ending) {
            (Framing::Elements, Err(error)) => json!({"errorMessage": error.to_json()}),
            (Framing::Elements, Ok(_)) if *query_type == QueryType::TablePull => {
                json!({"consistencyToken": token?})
            }
            (Framing::Elements, Ok(message)) => json!({"finalMessage": message}),
            (Framing::Lines | Framing::Array, Err(error)) => error.to_json(),
            (Framing::Lines | Framing::Array, Ok(_)) => token?,
        };
        Some(item.to_string())
    }
}
