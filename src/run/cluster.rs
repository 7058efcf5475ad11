//! `millrace run` as one of several processes.

use std::io;

use indicatif::HumanCount;
use millrace_engine::cluster::{Peers, Seat, Terms, follow, terms_of_run};
use millrace_engine::{Binding, InputPath, Inputs, Job, Outputs, RunError, Supervision};

use super::{Arguments, tables};
use crate::error::Error;
use crate::messages::Messages;

impl Arguments {
    /// This process's place, unless it runs alone. A pipe is refused before it is waited for.
    pub(super) fn seat(&self) -> Result<Option<Seat>, Error> {
        let seat = self.cluster.seat()?;
        if self.analyze && seat.is_some() {
            return Err(Error::Unsupported("--analyze is not supported with --cluster".to_owned()));
        }
        let paths = self.input.iter().map(|binding| match binding {
            Binding::Named(_, path) => path.clone(),
            Binding::Path(path) => path.clone().into(),
        });
        let mut paths = paths.chain(self.records.clone().map(InputPath::from));
        match paths.find(InputPath::is_pipe).filter(|_| seat.is_some()) {
            Some(pipe) => Err(Error::Unsupported(format!(
                "--cluster is not supported on a pipe, and {pipe} is one; give files or Kafka"
            ))),
            None => Ok(seat),
        }
    }

    /// Waits for the other processes, if there are any.
    pub(super) fn join(
        &self,
        seat: Option<Seat>,
        job: &Job,
        terms: impl FnOnce() -> Terms,
        supervision: &Supervision,
    ) -> Result<Option<Peers>, RunError> {
        seat.iter().try_for_each(|_| refuse_watchers(job))?;
        let (workers, stop) = (self.options().workers, &supervision.stop);
        seat.map(|seat| Peers::join(seat, workers, terms(), stop)).transpose()
    }

    /// All that affects what a process computes or sends. `inputs` is `None` on Kafka.
    pub(super) fn terms(&self, job: &Job, inputs: Option<&Inputs>) -> Terms {
        let mut terms = terms_of_run(job, inputs);
        let output = match self.directory() {
            _ if self.discard => "discarded".to_owned(),
            Some(_) => format!("{:?} files", self.file_format()),
            None if self.output.is_some() => "envelopes".to_owned(),
            None => "the default".to_owned(),
        };
        let options = [
            ("the input", if inputs.is_some() { "files" } else { "Kafka" }.to_owned()),
            ("the output", output),
            ("--emit", name_of(&self.emit)),
            ("--on-error", name_of(&self.on_error)),
            ("--batch-size", self.batch_size.to_string()),
        ];
        terms.extend(options.map(|(name, value)| (name.to_owned(), value)));
        terms
    }

    /// Does the part of a process other than 0. `open` gives what [`Self::execute`] takes.
    pub(super) fn follow(
        &self,
        seat: Seat,
        terms: Terms,
        job: &Job,
        open: impl FnOnce() -> Result<(Inputs, Option<Outputs<'static>>), RunError>,
        messages: Messages,
    ) -> Result<(), Error> {
        refuse_watchers(job)?;
        let (process, options) = (seat.process, self.options());
        let supervision = self.durability.without_checkpoints(true)?;
        let peers = Peers::join(seat, options.workers, terms, &supervision.stop)?;
        let open = || open().map(|(inputs, topics)| (inputs, self.encoders(job, topics)));
        let records = HumanCount(follow(peers, job, open, options, &supervision)?);
        let summary =
            format!("rows: {records} read by process {process}; process 0 has the results");
        messages.note("summary", &summary);
        Ok(())
    }

    /// Outputs that encode as those of process 0 do, and are never written.
    fn encoders(&self, job: &Job, topics: Option<Outputs<'static>>) -> Outputs<'static> {
        let shown = self.shown(job, topics.is_some());
        let mut outputs = match self.directory() {
            _ if self.discard => Outputs::default(),
            Some(path) => Outputs::files_in(job, path, self.file_format(), self.options().emit),
            None if self.output.is_some() => Outputs::envelopes(job, "", io::sink()),
            None => topics.unwrap_or_default(),
        };
        tables::add(&mut outputs, &shown, false);
        outputs
    }
}

/// Only the workers of one process can report to its dynamic catalog.
fn refuse_watchers(job: &Job) -> Result<(), RunError> {
    let message = "reading the tcq_ streams and tables is not supported with --cluster";
    if job.is_watched() { Err(RunError::Unsupported(message.to_owned())) } else { Ok(()) }
}

fn name_of(choice: &impl clap::ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
