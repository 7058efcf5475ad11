//! What a run says on standard error: progress, the first rejected records, and a summary.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use millrace_engine::{Cause, Inputs, Observer, Rejected, RunError, Summary, write_dead_letter};

use crate::messages::Messages;

/// How many rejections of each cause are shown one by one.
const REJECTIONS_SHOWN: u64 = 5;

/// A run that ends sooner shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Reporter {
    messages: Messages,
    started: Instant,
    bar: ProgressBar,
    bytes_read: Box<dyn Fn() -> u64 + Send>,
    seen: BTreeMap<Cause, u64>,
    dead_letters: Option<DeadLetters>,
}

struct DeadLetters {
    name: String,
    file: BufWriter<File>,
}

impl Reporter {
    pub(super) fn new(
        messages: Messages,
        inputs: &Inputs,
        dead_letters: Option<&Path>,
    ) -> Result<Self, RunError> {
        let bar = match inputs.size().filter(|_| messages == Messages::Human) {
            Some(size) => {
                let template = "{wide_bar} {percent:>3}%  {msg} records  {eta} left";
                let style = ProgressStyle::with_template(template).expect("the template is valid");
                ProgressBar::new(size).with_style(style)
            }
            None => ProgressBar::hidden(),
        };
        Ok(Self {
            messages,
            started: Instant::now(),
            bar,
            bytes_read: Box::new(inputs.progress()),
            seen: BTreeMap::new(),
            dead_letters: dead_letters.map(DeadLetters::create).transpose()?,
        })
    }

    /// Results will go to standard output. If that is the terminal, a bar would garble them.
    pub(super) fn give_way_to_results(&self) {
        if io::stdout().is_terminal() {
            self.bar.set_draw_target(ProgressDrawTarget::hidden());
        }
    }

    /// Clears the bar, and sums up a run that went well.
    pub(super) fn finish(mut self, outcome: Result<Summary, RunError>) -> Result<(), RunError> {
        self.bar.finish_and_clear();
        let flushed = self.flush();
        let summary = outcome?;
        flushed?;
        for warning in &summary.warnings {
            self.messages.warning("input", warning);
        }
        for ((query, cause), &count) in &summary.rejections {
            let query = query.as_ref().map(|id| format!("query {id}: ")).unwrap_or_default();
            self.messages.warning("rejected", &format!("{query}{} {cause}", HumanCount(count)));
        }
        if self.dead_letters.is_none() && self.seen.values().any(|&seen| seen > REJECTIONS_SHOWN) {
            let hint = "only the first rejections are shown; --dead-letter FILE keeps them all";
            self.messages.note("rejected", hint);
        }
        self.messages.note("summary", &totals(&summary, self.started.elapsed()));
        Ok(())
    }

    fn flush(&mut self) -> Result<(), RunError> {
        self.dead_letters.as_mut().map_or(Ok(()), |letters| letters.with_file(Write::flush))
    }
}

impl Observer for Reporter {
    fn rejected(&mut self, rejected: &Rejected, stops_run: bool) -> Result<(), RunError> {
        let seen = self.seen.entry(rejected.cause()).or_default();
        *seen += 1;
        if *seen <= REJECTIONS_SHOWN && !stops_run {
            self.bar.suspend(|| self.messages.warning("rejected", &rejected.to_string()));
        }
        let Some(letters) = &mut self.dead_letters else { return Ok(()) };
        letters.with_file(|file| write_dead_letter(rejected, file))
    }

    fn advanced(&mut self, records: u64) -> Result<(), RunError> {
        if !self.bar.is_hidden() && self.started.elapsed() > PATIENCE {
            self.bar.set_message(HumanCount(records).to_string());
            self.bar.set_position((self.bytes_read)());
        }
        self.flush()
    }
}

impl DeadLetters {
    fn create(path: &Path) -> Result<Self, RunError> {
        let name = path.display().to_string();
        match File::create(path) {
            Ok(file) => Ok(Self { name, file: BufWriter::new(file) }),
            Err(source) => Err(RunError::Write { target: name, source }),
        }
    }

    fn with_file(
        &mut self,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<(), RunError> {
        write(&mut self.file)
            .map_err(|source| RunError::Write { target: self.name.clone(), source })
    }
}

fn totals(summary: &Summary, elapsed: Duration) -> String {
    let read = HumanCount(summary.inputs.iter().map(|input| input.records).sum());
    let rejected = HumanCount(summary.inputs.iter().map(|input| input.rejected).sum());
    let written = HumanCount(summary.sinks.iter().map(|sink| sink.rows).sum());
    let seconds = elapsed.as_secs_f64();
    format!("rows: {read} in, {written} out, {rejected} rejected ({seconds:.2} s)")
}
