//! Prints the answer of `/query` as it arrives.

use std::io::{self, IsTerminal};
use std::time::Duration;

use millrace_server::Answer;
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::conversation::refusal;
use super::table::{Heading, Table};
use crate::error::Error;

/// Rows wait this long for others, so that the columns are seldom widened.
const GATHER: Duration = Duration::from_millis(100);
const PAGE_ROWS: usize = 1000;

#[derive(Default)]
pub(super) struct Printer {
    table: Option<Table>,
    waiting: Vec<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Element {
    header: Option<Header>,
    row: Option<Row>,
    error_message: Option<Json>,
}

#[derive(Deserialize)]
struct Header {
    schema: String,
}

#[derive(Deserialize)]
struct Row {
    /// As text, because a DECIMAL may have more digits than any float.
    columns: Vec<Box<RawValue>>,
    #[serde(default)]
    tombstone: bool,
}

impl Printer {
    /// Prints all but the last rows, which [`Self::finish`] prints however the query ends.
    pub(super) async fn print(&mut self, mut answer: Answer) -> Result<(), Error> {
        let mut due = None;
        loop {
            let arrived = match due {
                Some(due) => timeout_at(due, answer.lines()).await.ok(),
                None => Some(answer.lines().await),
            };
            if let Some(arrived) = arrived {
                let Some(lines) = arrived.map_err(Error::Failed)? else { return Ok(()) };
                lines.lines().try_for_each(|line| self.take(line))?;
            }
            if *due.get_or_insert(Instant::now() + GATHER) <= Instant::now()
                || self.waiting.len() >= PAGE_ROWS
            {
                // A person is shown the heading of a quiet query. In a file it would come out twice.
                if !self.waiting.is_empty() || io::stdout().is_terminal() {
                    self.flush()?;
                }
                due = None;
                // Rows that never pause must not keep Ctrl-C from being heard.
                tokio::task::yield_now().await;
            }
        }
    }

    pub(super) fn finish(mut self) -> Result<(), Error> {
        self.flush()?;
        self.table.map_or(Ok(()), |_| crate::print("\n"))
    }

    fn flush(&mut self) -> Result<(), Error> {
        let rows = std::mem::take(&mut self.waiting);
        self.table.as_mut().map_or(Ok(()), |table| crate::print(table.draw(&rows)))
    }

    fn take(&mut self, line: &str) -> Result<(), Error> {
        let json = line.trim_matches(['[', ']', ',', ' ']);
        if json.is_empty() {
            return Ok(());
        }
        let Element { header, row, error_message } = serde_json::from_str(json)
            .map_err(|why| Error::Failed(format!("cannot read the server's answer: {why}")))?;
        if let Some(header) = header {
            self.table = Some(Table::new(headings(&header.schema)));
        }
        if let Some(Row { columns, tombstone }) = row {
            let cell = |json: &str| match json {
                "null" => if tombstone { "" } else { "NULL" }.to_owned(),
                _ => serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()),
            };
            let remark = tombstone.then(|| "(deleted)".to_owned());
            self.waiting.push(columns.iter().map(|json| cell(json.get())).chain(remark).collect());
        }
        error_message.map_or(Ok(()), |error| Err(refusal(&error)))
    }
}

/// The columns of a schema such as `` `K` INTEGER KEY, `S` STRUCT<`A` STRING, `B` DOUBLE> ``.
fn headings(schema: &str) -> Vec<Heading> {
    let (mut is_quoted, mut depth) = (false, 0);
    let is_separator = |letter| {
        match letter {
            '`' => is_quoted = !is_quoted,
            '<' | '(' if !is_quoted => depth += 1,
            '>' | ')' if !is_quoted => depth -= 1,
            _ => {}
        }
        letter == ',' && !is_quoted && depth == 0
    };
    let heading = |column: &str| {
        let mut is_quoted = false;
        let ends_name = |letter| {
            is_quoted ^= letter == '`';
            letter == ' ' && !is_quoted
        };
        let (name, ty) = column.trim().split_once(ends_name).unwrap_or((column, ""));
        let name = name.strip_prefix('`').and_then(|name| name.strip_suffix('`')).unwrap_or(name);
        let is_numeric =
            ["INTEGER", "BIGINT", "DOUBLE", "DECIMAL"].iter().any(|word| ty.starts_with(word));
        Heading { name: name.replace("``", "`"), is_numeric }
    };
    schema.split(is_separator).map(heading).collect()
}
