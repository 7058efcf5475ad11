//! `millrace shell`: statements from a person or a pipe, sent to a server or an embedded engine.

mod conversation;
mod editor;
mod entities;
mod rows;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::{env, thread};

use millrace_engine::live;
use millrace_server::{Client, Limits, Server};
use tokio::signal::ctrl_c;
use tokio::sync::mpsc;

use self::conversation::Conversation;
use self::editor::{Editor, Word, is_complete};
use crate::error::Error;
use crate::messages::Messages;
use crate::table;

/// Other users can read a process's arguments, so the password is never one.
const PASSWORD_VARIABLE: &str = "MILLRACE_PASSWORD";

const HELP: &str = "\
End a statement with `;`. Tab completes, Up and Ctrl-R recall, Ctrl-C ends a query, Ctrl-D leaves.
  SHOW STREAMS; SHOW TABLES; SHOW QUERIES; DESCRIBE name; EXPLAIN id; RUN SCRIPT 'file.sql';
";

/// Type statements at a server, or at an embedded engine
#[derive(clap::Args)]
#[command(after_help = "Examples:
  millrace shell
  millrace shell http://localhost:8088 < migration.sql
  MILLRACE_PASSWORD=... millrace shell https://millrace.internal:8088 --user ada")]
pub(crate) struct Arguments {
    /// The server [default: an engine in this process]
    url: Option<String>,
    /// Log in under this name, with the password in MILLRACE_PASSWORD
    #[arg(long, short, value_name = "NAME", requires = "url")]
    user: Option<String>,
    /// Trust the certificates in this PEM file, and not the public authorities
    #[arg(long, value_name = "FILE", requires = "url")]
    ca_cert: Option<PathBuf>,
    /// Where the embedded engine keeps its data [default: a directory that goes on exit]
    #[arg(long, value_name = "DIR", conflicts_with = "url")]
    data_dir: Option<PathBuf>,
}

pub(crate) fn run(arguments: Arguments, messages: Messages) -> Result<(), Error> {
    if let Some(url) = &arguments.url {
        let missing = |_| Error::Usage(format!("--user needs the password in {PASSWORD_VARIABLE}"));
        let password = arguments.user.as_ref().map(|_| env::var(PASSWORD_VARIABLE));
        let password = password.transpose().map_err(missing)?;
        let login = arguments.user.as_deref().zip(password.as_deref());
        let client = Client::remote(url, login, arguments.ca_cert.as_deref());
        return converse(client.map_err(Error::Usage)?, messages);
    }
    let scratch;
    let mut config = live::Config::new(match arguments.data_dir {
        Some(directory) => directory,
        None => {
            scratch = tempfile::tempdir().map_err(Error::failed)?;
            scratch.path().to_owned()
        }
    });
    // Nothing else writes to this engine, so a query from the end would never show a row.
    config.properties.push(("auto.offset.reset".to_owned(), "earliest".to_owned()));
    let server = Server::open(config, Limits::default())?;
    let outcome = converse(server.client(), messages);
    outcome.and(server.close().map_err(Error::failed))
}

fn converse(client: Client, messages: Messages) -> Result<(), Error> {
    let runtime = millrace_server::runtime().map_err(Error::failed)?;
    let mut conversation = Conversation::new(client, messages);
    let outcome = match io::stdin().is_terminal() {
        true => runtime.block_on(with_person(&mut conversation, messages)),
        false => runtime.block_on(with_pipe(&mut conversation)),
    };
    runtime.shutdown_background();
    outcome
}

/// An error is reported, and the prompt comes back.
async fn with_person(conversation: &mut Conversation, messages: Messages) -> Result<(), Error> {
    let mut editor = Editor::new(conversation.names().await?);
    crate::print(format!("millrace {}. Type `help` for help.\n", env!("CARGO_PKG_VERSION")))?;
    while let Some(text) = editor.read()? {
        match Word::of(&text) {
            Some(Word::Exit) => break,
            Some(Word::Help) => crate::print(HELP)?,
            None => {
                if let Err(error) = conversation.run("input", text).await {
                    error.report(messages);
                }
                tokio::select! {
                    Ok(names) = conversation.names() => editor.offer(names),
                    _ = tokio::time::sleep(editor::NAMES_WAIT) => {}
                }
            }
        }
    }
    Ok(())
}

/// Each statement runs as soon as it has arrived, and the first error is the last.
async fn with_pipe(conversation: &mut Conversation) -> Result<(), Error> {
    let (sender, mut lines) = mpsc::channel(1);
    thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    let mut text = String::new();
    loop {
        let line = tokio::select! {
            line = lines.recv() => line,
            _ = ctrl_c() => return Err(Error::failed("interrupted")),
        };
        let Some(line) = line else { return conversation.run("input", text).await };
        let line =
            line.map_err(|why| Error::Failed(format!("cannot read standard input: {why}")))?;
        match Word::of(&line).filter(|_| is_complete(&text)) {
            Some(Word::Exit) => return Ok(()),
            Some(Word::Help) => crate::print(HELP)?,
            None => text.extend([line.trim_start_matches('\u{feff}'), "\n"]),
        }
        if line.contains(';') && is_complete(&text) {
            conversation.run("input", std::mem::take(&mut text)).await?;
        }
    }
}
