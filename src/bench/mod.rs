//! `millrace bench`: what an application costs, and how soon its results are out.
//!
//! The runs are those of `millrace run --discard`. Each has a process of its own (`measure`).

mod market;
mod measure;
mod nexmark;
mod report;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use indicatif::{HumanCount, ProgressBar};
use millrace_engine::{Binding, Emit, InputPath, Inputs, Job, RunOptions};

use self::measure::{Cost, Interruption, Part, Subject, Task};
use self::report::{Entry, Report};
use crate::error::Error;
use crate::load::Sources;
use crate::messages::Messages;
use crate::run::durability::duration;
use crate::run::{MAX_WORKERS, binding};

/// Measure the speed, memory and latency of an application, or of Nexmark's queries
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(disable_help_subcommand = true, subcommand_value_name = "SUITE")]
#[command(after_help = "Examples:
  millrace bench nexmark --queries q4,q5
  millrace bench plans --input data/ --save before.json
  millrace bench app.sql --input orders=orders.jsonl --compare before.json")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    suite: Option<Suite>,
    #[command(flatten)]
    sources: Sources,
    /// Rows for a source or topic, or a directory of files, as for `run`, but no pipe
    #[arg(long, short, value_name = "NAME=FILE|DIR", value_parser = binding, required = true)]
    input: Vec<Binding>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Suite {
    Nexmark(nexmark::Arguments),
}

#[derive(clap::Args)]
struct Options {
    /// The number of threads [default: one a core]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_WORKERS)))]
    workers: Option<u16>,
    /// How much of each table's changelog to compute
    #[arg(long, value_name = "WHEN", default_value = "batched")]
    emit: EmitChoice,
    /// Report the best of so many runs at full speed
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZeroU32,
    /// Measure latency with this many input records a second
    #[arg(long, value_name = "N", default_value = "100000")]
    rate: NonZeroU32,
    /// Keep up that rate for this long, or until the input ends
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = duration)]
    duration: Duration,
    /// Do not measure latency
    #[arg(long, conflicts_with_all = ["rate", "duration"])]
    no_latency: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Keep the results in FILE, as JSON
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Give each figure also as a multiple of the one that was saved in FILE
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
}

/// Final rows wait for the end of the input, so they have no latency to measure.
#[derive(Clone, Copy, PartialEq, ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
enum EmitChoice {
    /// One update for each input record
    EveryChange,
    /// At most one update for each key and batch
    Batched,
}

pub(crate) fn run(arguments: Arguments, messages: Messages) -> Result<(), Error> {
    if let Some(task) = Task::assigned()? {
        return arguments.perform(task, messages);
    }
    if let Some(Suite::Nexmark(arguments)) = &arguments.suite {
        return nexmark::run(arguments, messages);
    }
    let job = arguments.job(messages)?;
    if job.sinks().is_empty() {
        return Err(Error::failed("the application has no query, so there is nothing to measure"));
    }
    // Opening a pipe would wait for it, so the names are looked at first.
    if arguments.input.iter().any(is_pipe) {
        return Err(Error::Usage("--input must name files, since each is read many times".into()));
    }
    for warning in Inputs::rows(&job, &arguments.input)?.warnings() {
        messages.warning("input", warning);
    }
    let mut session = Session::start(&arguments.options, messages)?;
    session.measure("application", &Subject::Application, None)?;
    session.finish()
}

fn is_pipe(binding: &Binding) -> bool {
    match binding {
        Binding::Named(_, path) => path.is_pipe(),
        Binding::Path(path) => InputPath::File(path.clone()).is_pipe(),
    }
}

impl Arguments {
    fn job(&self, messages: Messages) -> Result<Job, Error> {
        let loaded = self.sources.load(messages)?;
        Ok(Job::new(&loaded.application, &loaded.selects, &loaded.topics)?)
    }

    /// Does the work of a child process.
    fn perform(&self, task: Task, messages: Messages) -> Result<(), Error> {
        let options = match &self.suite {
            Some(Suite::Nexmark(arguments)) => &arguments.options,
            None => &self.options,
        };
        task.part.perform(options, || match task.subject {
            Subject::Application => Ok((self.job(messages)?, self.input.clone())),
            Subject::Nexmark { query, data } => {
                Ok((nexmark::job(&query)?, vec![Binding::Path(data.into())]))
            }
        })
    }
}

impl Options {
    fn run_options(&self) -> RunOptions {
        let chosen = self.workers.and_then(|workers| NonZeroUsize::new(workers.into()));
        let workers = chosen.or(std::thread::available_parallelism().ok());
        let emit = match self.emit {
            EmitChoice::EveryChange => Emit::EveryChange,
            EmitChoice::Batched => Emit::Batched,
        };
        RunOptions { workers: workers.unwrap_or(NonZeroUsize::MIN), emit, ..Default::default() }
    }
}

/// The measurements of one command.
struct Session<'a> {
    options: &'a Options,
    messages: Messages,
    interruption: Interruption,
    report: Report,
    earlier: Option<Report>,
}

impl<'a> Session<'a> {
    /// Finds fault with the files to compare and to save before any time is spent.
    fn start(options: &'a Options, messages: Messages) -> Result<Self, Error> {
        let earlier = options.compare.as_deref().map(Report::read).transpose()?;
        options.save.as_deref().map_or(Ok(()), Report::check_destination)?;
        if cfg!(debug_assertions) {
            messages.warning("bench", "this is a debug build, which is many times slower");
        }
        let report = Report::new(options.run_options().workers.get(), options.emit);
        Ok(Self { options, messages, interruption: Interruption::watch()?, report, earlier })
    }

    /// `events` is the size of the input, if that is more than the records which the run reads.
    fn measure(&mut self, name: &str, subject: &Subject, events: Option<u64>) -> Result<(), Error> {
        let Self { options, messages, interruption, .. } = self;
        let status = match messages {
            Messages::Human => ProgressBar::new_spinner(),
            Messages::Json => ProgressBar::hidden(),
        };
        let task = |part| Task { subject: subject.clone(), part };
        let mut costs = Vec::new();
        for run in 1..=options.runs.get() {
            status.set_message(format!("{name}: run {run} of {}", options.runs));
            costs.push(task(Part::Cost).delegate::<Cost>(name, interruption)?);
        }
        let cost = costs.into_iter().reduce(Cost::best).expect("there is a run");
        if cost.records == 0 {
            return Err(Error::Failed(format!("{name} has no input record to measure")));
        }
        status.set_message(format!("{name}: latency"));
        let latency =
            (!options.no_latency).then(|| task(Part::Latency).delegate(name, interruption));
        let latency = latency.transpose()?;
        status.finish_and_clear();

        if cost.rejected > 0 {
            let count = HumanCount(cost.rejected);
            let warning = format!("{name} rejects {count} records; `millrace run` says why");
            messages.warning("rejected", &warning);
        }
        self.report.results.push(Entry::new(name, events.unwrap_or(cost.records), cost, latency));
        Ok(())
    }

    fn finish(mut self) -> Result<(), Error> {
        // The results are printed even if they cannot be saved.
        let saved = self.options.save.as_deref().map_or(Ok(()), |path| self.report.write(path));
        for warning in self.earlier.iter().flat_map(|earlier| self.report.compare(earlier)) {
            self.messages.warning("bench", &warning);
        }
        let text = if self.options.json { self.report.json() } else { self.report.table() };
        saved.and(crate::print(text))
    }
}
