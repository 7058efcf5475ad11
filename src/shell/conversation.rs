//! Sends statements one at a time.
//!
//! A server forgets SET and DEFINE after each request and reads no file for RUN SCRIPT, so those
//! are run here, and the properties and variables go with every request.

use std::collections::BTreeSet;
use std::path::Path;

use millrace_compiler::{Outcome, Session, SqlFile, StatementText, split};
use millrace_connectors::Topics;
use millrace_engine::{FileEnvironment, read_sql_file};
use millrace_server::{Answer, Client};
use serde_json::{Map, Value as Json, json};
use tokio::signal::ctrl_c;

use super::{entities, rows};
use crate::error::Error;
use crate::messages::Messages;

const LOCAL_STATEMENTS: [&str; 5] = ["SET", "UNSET", "DEFINE", "UNDEFINE", "RUN"];
const MAX_SCRIPT_DEPTH: usize = 16;

/// The `error_code` with which `/ksql` says that a statement is for `/query`.
const IS_QUERY: u32 = 40002;

pub(super) struct Conversation {
    client: Client,
    messages: Messages,
    local: Session,
    /// The number of RUN SCRIPTs that are under way.
    depth: usize,
}

impl Conversation {
    pub(super) fn new(client: Client, messages: Messages) -> Self {
        Self { client, messages, local: Session::default(), depth: 0 }
    }

    /// Runs the statements of `text` up to the first that fails.
    pub(super) async fn run(&mut self, name: &str, text: String) -> Result<(), Error> {
        let file = SqlFile { name: name.to_owned(), text };
        for statement in split(0, &file.text) {
            let sql = &file.text[statement.span().start..statement.span().end];
            let first_word =
                sql.split(|letter: char| !letter.is_alphabetic()).next().unwrap_or_default();
            if LOCAL_STATEMENTS.iter().any(|word| word.eq_ignore_ascii_case(first_word)) {
                self.run_here(&statement, &file).await?;
            } else {
                self.send(sql).await?;
            }
        }
        Ok(())
    }

    async fn run_here(&mut self, statement: &StatementText, file: &SqlFile) -> Result<(), Error> {
        let (topics, mut diagnostics) = (Topics::default(), Vec::new());
        let outcome =
            self.local.execute(statement, &FileEnvironment::new(&topics), &mut diagnostics);
        // Whether a property has an effect is for the server to say.
        for diagnostic in diagnostics.iter().filter(|diagnostic| diagnostic.code != "no-effect") {
            self.messages.diagnostic(diagnostic, std::slice::from_ref(file));
        }
        let Outcome::RunScript(path) = outcome.ok_or(Error::Reported)? else { return Ok(()) };
        if self.depth == MAX_SCRIPT_DEPTH {
            return Err(Error::Failed(format!(
                "RUN SCRIPT nests more than {MAX_SCRIPT_DEPTH} deep"
            )));
        }
        let path = Path::new(&file.name).with_file_name(path.text);
        let script = read_sql_file(&path).map_err(Error::Failed)?;
        self.depth += 1;
        let outcome = Box::pin(self.run(&script.name, script.text)).await;
        self.depth -= 1;
        outcome
    }

    async fn send(&self, sql: &str) -> Result<(), Error> {
        let request = self.request(&format!("{sql};"));
        let reply = tokio::select! {
            reply = self.execute(&request) => reply?,
            _ = ctrl_c() => return Err(Error::failed("interrupted; the statement may still take effect")),
        };
        match reply {
            Json::Array(all) => {
                all.iter().try_for_each(|entity| entities::print(entity, self.messages))
            }
            error if error["error_code"] == IS_QUERY => {
                let mut printer = rows::Printer::default();
                let outcome = tokio::select! {
                    biased;
                    _ = ctrl_c() => Ok(()),
                    outcome = self.query(&request, &mut printer) => outcome,
                };
                printer.finish().and(outcome)
            }
            error => Err(refusal(&error)),
        }
    }

    async fn execute(&self, request: &Json) -> Result<Json, Error> {
        read_json(self.client.post("/ksql", request).await.map_err(Error::Failed)?).await
    }

    async fn query(&self, request: &Json, printer: &mut rows::Printer) -> Result<(), Error> {
        let answer = self.client.post("/query", request).await.map_err(Error::Failed)?;
        match answer.status {
            200 => printer.print(answer).await,
            _ => Err(refusal(&read_json(answer).await?)),
        }
    }

    fn request(&self, sql: &str) -> Json {
        let member = |(name, value): (&str, &str)| (name.to_owned(), json!(value));
        json!({
            "ksql": sql,
            "streamsProperties": Map::from_iter(self.local.settings().iter().map(member)),
            "sessionVariables": Map::from_iter(self.local.variables().map(member)),
        })
    }

    /// The names of the streams, tables, columns, functions and queries, to complete from.
    pub(super) async fn names(&self) -> Result<BTreeSet<String>, Error> {
        let request =
            json!({"ksql": "DESCRIBE STREAMS; DESCRIBE TABLES; SHOW FUNCTIONS; SHOW QUERIES;"});
        let reply = self.execute(&request).await?;
        if !reply.is_array() {
            return Err(refusal(&reply));
        }
        let (mut names, mut unseen) = (BTreeSet::new(), vec![&reply]);
        while let Some(json) = unseen.pop() {
            names.extend(
                ["name", "id"].iter().filter_map(|field| json[field].as_str()).map(str::to_owned),
            );
            unseen.extend(json.as_array().into_iter().flatten());
            unseen.extend(json.as_object().into_iter().flat_map(Map::values));
        }
        Ok(names)
    }
}

async fn read_json(answer: Answer) -> Result<Json, Error> {
    let status = answer.status;
    let text = answer.text().await.map_err(Error::Failed)?;
    serde_json::from_str(&text)
        .map_err(|_| Error::Failed(format!("the server answered {status}, and not in JSON")))
}

pub(super) fn refusal(error: &Json) -> Error {
    Error::failed(error["message"].as_str().unwrap_or("the server refused, and gave no reason"))
}
