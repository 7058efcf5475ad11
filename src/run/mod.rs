//! `millrace run`: an application over files, a pipe or Kafka.

mod analysis;
mod cluster;
pub(crate) mod durability;
#[cfg(feature = "kafka")]
mod kafka;
mod report;
mod tables;

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use millrace_connectors::FileFormat;
use millrace_engine::cluster::{Peers, lead};
use millrace_engine::{
    Binding, Emit, Guarantee, Inputs, Job, MAX_EPOCH_RECORDS, OnError, Outputs, RunError,
    RunOptions, Sink, Supervision, run_supervised, sink_files,
};

use self::durability::Durability;
use self::report::Reporter;
use crate::cluster::ClusterOptions;
use crate::error::Error;
use crate::load::Sources;
use crate::messages::Messages;

/// Each pair of workers has channels of its own, so far more than this would only waste memory.
pub(crate) const MAX_WORKERS: u16 = 256;

/// Run an application over files, standard input or Kafka
#[derive(clap::Args)]
#[command(after_help = "Examples:
  millrace run app.sql --input orders=orders.jsonl
  millrace run plans --input data/ --output out/ --emit final
  tail -f orders.jsonl | millrace run plans --input orders=-")]
pub(crate) struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// Rows for a source or topic, as JSON Lines or CSV (FILE may be gzipped, or `-`), or a
    /// directory of files that are named after their sources
    #[arg(long, short, value_name = "NAME=FILE|DIR", value_parser = binding)]
    input: Vec<Binding>,
    /// Envelopes with topic, key, value and timestamp, to take in file order (FILE may be `-`)
    #[arg(long, value_name = "FILE", conflicts_with = "input")]
    records: Option<PathBuf>,
    /// A directory for one file a sink, or `-` to print envelopes [default: readable tables]
    #[arg(long, short, value_name = "DIR|-")]
    output: Option<PathBuf>,
    /// The format of the files in the output directory [default: jsonl]
    #[arg(long, value_name = "FORMAT", requires = "output")]
    output_format: Option<OutputFormat>,
    /// Compute every result, and drop it before it is encoded
    #[arg(long, conflicts_with = "output")]
    discard: bool,
    /// How much of each table's changelog to write
    #[arg(long, value_name = "WHEN", default_value = "batched")]
    emit: EmitChoice,
    /// What a rejected record or a failed expression does to the run
    #[arg(long, value_name = "ACTION", default_value = "skip")]
    on_error: ErrorChoice,
    /// Write each rejected record to FILE, with its place and cause
    #[arg(long, value_name = "FILE")]
    dead_letter: Option<PathBuf>,
    /// The number of threads, which has no effect on results [default: one a core]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_WORKERS)))]
    workers: Option<u16>,
    /// The most input records in one batch
    #[arg(long, value_name = "N", default_value_t = MAX_EPOCH_RECORDS as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_EPOCH_RECORDS as i64))]
    batch_size: u32,
    /// Print each step's rows, time and state at the end
    #[arg(long)]
    analyze: bool,
    #[command(flatten)]
    durability: Durability,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[cfg(feature = "kafka")]
    #[command(flatten)]
    kafka: kafka::Kafka,
}

#[derive(Clone, Copy, ValueEnum)]
enum OutputFormat {
    /// One JSON object a line
    Jsonl,
    /// Comma-separated values with a header
    Csv,
    /// CSV in which a spreadsheet takes no text for a formula
    SpreadsheetCsv,
}

#[derive(Clone, Copy, ValueEnum)]
enum EmitChoice {
    /// One update for each input record
    EveryChange,
    /// At most one update for each key and batch
    Batched,
    /// The rows that are left when the input ends
    Final,
}

#[derive(Clone, Copy, ValueEnum)]
enum ErrorChoice {
    /// Count it, report it and go on
    Skip,
    /// Stop at the first one
    Fail,
}

pub(crate) fn run(arguments: Arguments, messages: Messages) -> Result<(), Error> {
    if arguments.output_format.is_some() && arguments.directory().is_none() {
        return Err(Error::Usage("--output-format needs a directory as --output".to_owned()));
    }
    #[cfg(feature = "kafka")]
    return kafka::run(arguments, messages);
    #[cfg(not(feature = "kafka"))]
    run_on_files(&arguments, messages)
}

fn run_on_files(arguments: &Arguments, messages: Messages) -> Result<(), Error> {
    let seat = arguments.seat()?;
    let loaded = arguments.sources.load(messages)?;
    let job = Job::new(&loaded.application, &loaded.selects, &loaded.topics)?;
    if job.sinks().is_empty() {
        messages.warning("no-queries", "the application has no query, so there are no results");
    }
    let inputs = match &arguments.records {
        Some(path) => Inputs::envelopes(&job, &path.clone().into())?,
        None => Inputs::rows(&job, &arguments.input)?,
    };
    for warning in inputs.warnings() {
        messages.warning("input", warning);
    }
    if let Some(seat) = seat.clone().filter(|seat| seat.process > 0) {
        let terms = arguments.terms(&job, Some(&inputs));
        return arguments.follow(seat, terms, &job, || Ok((inputs, None)), messages);
    }
    arguments.refuse_overwriting(&job, &inputs)?;
    let supervision = arguments.durability.supervision(arguments.durability.has_data_dir())?;
    arguments.warn_of_weak_guarantees(&job, &inputs, messages);
    let peers =
        arguments.join(seat, &job, || arguments.terms(&job, Some(&inputs)), &supervision)?;
    arguments.execute(&job, inputs, None, (supervision, peers), messages)
}

impl Arguments {
    /// Runs `job`. Its sinks go to `topics` if there are any, and else where the options say.
    fn execute(
        &self,
        job: &Job,
        inputs: Inputs,
        topics: Option<Outputs<'static>>,
        (supervision, peers): (Supervision, Option<Peers>),
        messages: Messages,
    ) -> Result<(), Error> {
        let mut reporter = Reporter::new(messages, &inputs, self.dead_letter.is_some());
        reporter.analysis = self.analyze.then(Vec::new);
        let mut outputs = self.outputs(job, &inputs, topics, &reporter)?;
        if let Some(path) = &self.dead_letter {
            outputs.add_dead_letters(path);
        }
        let options = self.options();
        let outcome = match peers {
            None => run_supervised(job, inputs, outputs, options, supervision, &mut reporter),
            Some(peers) => lead(peers, job, inputs, outputs, options, supervision, &mut reporter),
        };
        Ok(reporter.finish(outcome)?)
    }

    fn options(&self) -> RunOptions {
        let count = |count: usize| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let workers = self.workers.map_or_else(cores, usize::from);
        RunOptions {
            workers: count(workers.min(MAX_WORKERS.into())),
            batch_size: count(self.batch_size as usize),
            emit: match self.emit {
                EmitChoice::EveryChange => Emit::EveryChange,
                EmitChoice::Batched => Emit::Batched,
                EmitChoice::Final => Emit::Final,
            },
            on_error: match self.on_error {
                ErrorChoice::Skip => OnError::Skip,
                ErrorChoice::Fail => OnError::Fail,
            },
        }
    }

    fn directory(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| path.as_os_str() != "-")
    }

    fn file_format(&self) -> FileFormat {
        match self.output_format {
            None | Some(OutputFormat::Jsonl) => FileFormat::JsonLines,
            Some(OutputFormat::Csv) => FileFormat::Csv,
            Some(OutputFormat::SpreadsheetCsv) => FileFormat::SpreadsheetCsv,
        }
    }

    fn outputs(
        &self,
        job: &Job,
        inputs: &Inputs,
        topics: Option<Outputs<'static>>,
        reporter: &Reporter,
    ) -> Result<Outputs<'static>, RunError> {
        let shown = self.shown(job, topics.is_some());
        let mut outputs = match self.directory() {
            _ if self.discard => return Ok(Outputs::default()),
            Some(path) => Outputs::files(job, path, self.file_format(), self.options().emit)?,
            None if self.output.is_some() => {
                reporter.give_way_to_results();
                return Ok(Outputs::envelopes(job, STANDARD_OUTPUT, io::stdout()));
            }
            None => topics.unwrap_or_default(),
        };
        if !shown.is_empty() {
            reporter.give_way_to_results();
        }
        tables::add(&mut outputs, &shown, inputs.is_live());
        Ok(outputs)
    }

    /// The sinks that are printed as tables, with their indexes.
    fn shown<'a>(&self, job: &'a Job, has_topics: bool) -> Vec<(usize, &'a Sink)> {
        let prints = !self.discard && (self.output.is_none() || self.directory().is_some());
        let shows_all = self.output.is_none() && !has_topics;
        let is_shown = |(_, sink): &(_, &Sink)| prints && (shows_all || sink.selected.is_some());
        job.sinks().iter().enumerate().filter(is_shown).collect()
    }

    fn warn_of_weak_guarantees(&self, job: &Job, inputs: &Inputs, messages: Messages) {
        if self.durability.has_data_dir() && inputs.is_live() {
            let warning = "a pipe cannot be read again: what was read of it after the last \
                checkpoint is lost when the run stops, and all that a restart reads is new";
            messages.warning("checkpoint", warning);
        }
        let has_select = job.sinks().iter().any(|sink| sink.selected.is_some());
        let prints = !self.discard && (self.directory().is_none() || has_select);
        if prints && self.durability.guarantee() == Guarantee::ExactlyOnce {
            let warning = "standard output cannot be taken back: after a crash, what was printed \
                since the last checkpoint is printed again";
            messages.warning("checkpoint", warning);
        }
    }

    /// Output files are emptied before any input is read, so this comes first.
    fn refuse_overwriting(&self, job: &Job, inputs: &Inputs) -> Result<(), Error> {
        let sinks = self.directory().map(|path| sink_files(job, path, self.file_format()));
        let sinks: Vec<PathBuf> = sinks.into_iter().flatten().map(|(_, path)| path).collect();
        let is_same = |a: &Path, b: &Path| same_file::is_same_file(a, b).unwrap_or(a == b);
        // Opening a pipe to compare it would disturb it, and writing cannot destroy one anyway.
        let read = inputs.files().iter().chain(self.sources.files()).filter(|path| path.is_file());
        let read: Vec<&PathBuf> = read.collect();
        for path in sinks.iter().chain(&self.dead_letter).filter(|path| path.is_file()) {
            let is_stdin =
                || same_file::Handle::from_path(path).ok() == same_file::Handle::stdin().ok();
            if read.iter().any(|input| is_same(input, path)) || is_stdin() {
                let path = path.display();
                return Err(Error::Failed(format!("{path} is an input, and would be overwritten")));
            }
        }
        let absolute = |path: &Path| std::path::absolute(path).ok();
        if let Some(path) = &self.dead_letter
            && sinks.iter().any(|sink| absolute(sink) == absolute(path))
        {
            return Err(Error::Usage(format!("{} is the file of a sink", path.display())));
        }
        Ok(())
    }
}

const STANDARD_OUTPUT: &str = "to standard output";

/// A path that exists is taken as it is, since `day=1/` is a common name for a directory.
pub(crate) fn binding(text: &str) -> Result<Binding, &'static str> {
    match text.split_once('=') {
        Some(("", _) | (_, "")) => Err("expected NAME=FILE, or a directory"),
        Some((name, path)) if !Path::new(text).exists() => {
            Ok(Binding::Named(name.to_owned(), PathBuf::from(path).into()))
        }
        _ => Ok(Binding::Path(text.into())),
    }
}

impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Unsupported(message) => Self::Unsupported(message),
            _ if error.is_closed_pipe() => Self::ClosedPipe,
            _ => Self::failed(error),
        }
    }
}
