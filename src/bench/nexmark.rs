//! `millrace bench nexmark`: the queries of `examples/nexmark`, on data that is made for the run.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use millrace_compiler::SqlFile;
use millrace_connectors::Topics;
use millrace_engine::{FileEnvironment, Job};

use super::market::{self, SOURCES, Shape};
use super::measure::{Interruption, Subject};
use super::{Options, Session};
use crate::error::Error;
use crate::messages::Messages;

macro_rules! scripts {
    ($($name:ident)*) => {
        [$((stringify!($name), scripts!(@text $name))),*]
    };
    (@text $name:ident) => {
        include_str!(concat!("../../examples/nexmark/", stringify!($name), ".sql"))
    };
}

const QUERIES: [(&str, &str); 24] = scripts! {
    q0 q1 q2 q3 q4 q5 q6 q7 q8 q9 q10 q11 q12 q13 q14 q15 q16 q17 q18 q19 q20 q21 q22 q23
};

/// Measure the queries of the Nexmark benchmark, an online auction
#[derive(clap::Args)]
#[command(after_help = "Examples:
  millrace bench nexmark --queries q4,q5 --events 8000000
  millrace bench nexmark --generate data/
  millrace bench nexmark --input data/ --save before.json")]
pub(super) struct Arguments {
    /// The queries, from q0 to q23, separated by commas [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = query)]
    queries: Vec<&'static str>,
    #[command(flatten)]
    shape: Shape,
    /// Write the data to DIR, and measure nothing
    #[arg(long, value_name = "DIR", conflicts_with_all = ["queries", "Options"])]
    generate: Option<PathBuf>,
    /// Use the data that --generate wrote to DIR
    #[arg(long, short, value_name = "DIR", conflicts_with_all = ["Shape", "generate"])]
    input: Option<PathBuf>,
    #[command(flatten)]
    pub(super) options: Options,
}

pub(super) fn run(arguments: &Arguments, messages: Messages) -> Result<(), Error> {
    let Arguments { queries, shape, generate, input, options } = arguments;
    if let Some(directory) = generate {
        return write_data(shape, directory, &Interruption::watch()?);
    }
    let mut session = Session::start(options, messages)?;
    let scratch;
    let (data, events) = match input {
        Some(directory) => (directory.as_path(), count_events(directory)?),
        None => {
            scratch = tempfile::Builder::new().prefix("millrace-nexmark-").tempdir().map_err(
                |error| Error::Failed(format!("cannot make a temporary directory: {error}")),
            )?;
            write_data(shape, scratch.path(), &session.interruption)?;
            (scratch.path(), shape.events)
        }
    };
    for (query, _) in QUERIES {
        if queries.is_empty() || queries.contains(&query) {
            let subject = Subject::Nexmark { query: query.to_owned(), data: data.into() };
            session.measure(query, &subject, Some(events))?;
        }
    }
    session.finish()
}

/// Compiles one of the queries.
pub(super) fn job(name: &str) -> Result<Job, Error> {
    let scripts =
        scripts!(sources).into_iter().chain(QUERIES.into_iter().filter(|it| it.0 == name));
    let file = |(name, text): (&str, &str)| SqlFile { name: name.into(), text: text.into() };
    let (files, topics) = (scripts.map(file).collect::<Vec<_>>(), Topics::default());
    let compiled =
        millrace_compiler::compile(&files, &Default::default(), &FileEnvironment::new(&topics));
    assert!(!compiled.has_errors(), "the built-in queries compile");
    Ok(Job::new(&compiled.application, &[], &topics)?)
}

fn query(text: &str) -> Result<&'static str, &'static str> {
    let mut names = QUERIES.into_iter().map(|(name, _)| name);
    names.find(|name| name.eq_ignore_ascii_case(text)).ok_or("the queries are q0 to q23")
}

fn paths(directory: &Path) -> [PathBuf; 4] {
    SOURCES.map(|source| directory.join(format!("{source}.jsonl")))
}

/// No file gets its name until all are whole, so that a part is never taken for a data set.
fn write_data(shape: &Shape, directory: &Path, interruption: &Interruption) -> Result<(), Error> {
    let write = || {
        fs::create_dir_all(directory)?;
        let parts = tempfile::Builder::new().prefix(".part-").tempdir_in(directory)?;
        let [a, b, c, d] = paths(parts.path()).map(File::create);
        let buffered = |file| BufWriter::with_capacity(1 << 20, interruption.guard(file));
        let mut files = [a?, b?, c?, d?].map(buffered);
        market::generate(shape, &mut files)?;
        files.into_iter().try_for_each(|mut file| file.flush())?;
        let mut moves = paths(parts.path()).into_iter().zip(paths(directory));
        moves.try_for_each(|(part, whole)| fs::rename(part, whole))
    };
    write().map_err(|error: io::Error| {
        Error::Failed(format!("cannot write the data to {}: {error}", directory.display()))
    })
}

/// The lines of the three streams. Reading them also brings them into the page cache.
fn count_events(directory: &Path) -> Result<u64, Error> {
    let count = |path: &Path| {
        let (mut reader, mut lines) = (BufReader::with_capacity(1 << 20, File::open(path)?), 0);
        while reader.skip_until(b'\n')? > 0 {
            lines += 1;
        }
        Ok(lines)
    };
    let [people, auctions, bids, side_input] = paths(directory).map(|path| {
        count(&path).map_err(|error: io::Error| {
            let path = path.display();
            Error::Failed(format!("cannot read {path}: {error}; write the data with --generate"))
        })
    });
    let events = people? + auctions? + bids?;
    side_input.map(|_| events)
}
