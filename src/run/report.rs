//! What a run says on standard error: progress, the first rejected records, and a summary.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use millrace_engine::{Cause, Inputs, Observer, Rejected, RunError, StepSummary, Summary};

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
    keeps_dead_letters: bool,
    /// Present if the steps are to be measured.
    pub(super) analysis: Option<Vec<StepSummary>>,
}

impl Reporter {
    pub(super) fn new(messages: Messages, inputs: &Inputs, keeps_dead_letters: bool) -> Self {
        let bar = match inputs.size().filter(|_| messages == Messages::Human) {
            Some(size) => {
                let template = "{wide_bar} {percent:>3}%  {msg} records  {eta} left";
                let style = ProgressStyle::with_template(template).expect("the template is valid");
                ProgressBar::new(size).with_style(style)
            }
            None => ProgressBar::hidden(),
        };
        Self {
            messages,
            started: Instant::now(),
            bar,
            bytes_read: Box::new(inputs.progress()),
            seen: BTreeMap::new(),
            keeps_dead_letters,
            analysis: None,
        }
    }

    /// Results will go to standard output. If that is the terminal, a bar would garble them.
    pub(super) fn give_way_to_results(&self) {
        if io::stdout().is_terminal() {
            self.bar.set_draw_target(ProgressDrawTarget::hidden());
        }
    }

    /// Clears the bar, and sums up a run that went well.
    pub(super) fn finish(self, outcome: Result<Summary, RunError>) -> Result<(), RunError> {
        self.bar.finish_and_clear();
        if let Some(steps) = self.analysis.filter(|steps| !steps.is_empty()) {
            super::analysis::print(&steps, self.messages);
        }
        let summary = outcome?;
        for warning in &summary.warnings {
            self.messages.warning("input", warning);
        }
        for ((query, cause), &count) in &summary.rejections {
            let query = query.as_ref().map(|id| format!("query {id}: ")).unwrap_or_default();
            self.messages.warning("rejected", &format!("{query}{} {cause}", HumanCount(count)));
        }
        if !self.keeps_dead_letters && self.seen.values().any(|&seen| seen > REJECTIONS_SHOWN) {
            let hint = "only the first rejections are shown; --dead-letter FILE keeps them all";
            self.messages.note("rejected", hint);
        }
        if summary.is_interrupted {
            self.messages.note("stopped", "stopped by a signal, with no window closed");
        }
        self.messages.note("summary", &totals(&summary, self.started.elapsed()));
        Ok(())
    }
}

impl Observer for Reporter {
    fn rejected(&mut self, rejected: &Rejected, stops_run: bool) -> Result<(), RunError> {
        let seen = self.seen.entry(rejected.cause()).or_default();
        *seen += 1;
        if *seen <= REJECTIONS_SHOWN && !stops_run {
            self.bar.suspend(|| self.messages.warning("rejected", &rejected.to_string()));
        }
        Ok(())
    }

    fn advanced(&mut self, records: u64) -> Result<(), RunError> {
        if !self.bar.is_hidden() && self.started.elapsed() > PATIENCE {
            self.bar.set_message(HumanCount(records).to_string());
            self.bar.set_position((self.bytes_read)());
        }
        Ok(())
    }

    fn analyzes(&self) -> bool {
        self.analysis.is_some()
    }

    fn analyzed(&mut self, steps: Vec<StepSummary>) {
        self.analysis = Some(steps);
    }

    fn noted(&mut self, message: &str) {
        self.messages.note("checkpoint", message);
    }
}

fn totals(summary: &Summary, elapsed: Duration) -> String {
    let read = HumanCount(summary.inputs.iter().map(|input| input.records).sum());
    let rejected = HumanCount(summary.inputs.iter().map(|input| input.rejected).sum());
    let written = HumanCount(summary.sinks.iter().map(|sink| sink.rows).sum());
    let seconds = elapsed.as_secs_f64();
    format!("rows: {read} in, {written} out, {rejected} rejected ({seconds:.2} s)")
}
