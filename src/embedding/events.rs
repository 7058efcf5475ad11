//! Carries what a run has to say from its threads to the embedder's.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use millrace_connectors::{FileFormat, RowWriter};
use millrace_engine::{
    Destination, Inputs, Observer, Outputs, Rejected, RunError, RunOptions, Supervision,
    run_supervised,
};

use super::{Error, Run, STACK_BYTES};

/// How many events may wait for the embedder before the run has to.
const BACKLOG: usize = 4096;

/// Something that a run has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A result. Those of one stream or table come in order, one for each change.
    #[non_exhaustive]
    Row {
        /// The stream or table, in upper case unless the SQL quotes its name.
        sink: String,
        /// An object. A table's row replaces that with its key, unless it has `"_deleted": true`.
        json: String,
    },
    /// A record was skipped, or an expression failed for it. The run goes on.
    #[non_exhaustive]
    Rejected {
        /// Its place and the cause.
        message: String,
    },
    /// The SQL has a risk, or an input is not what it expects.
    #[non_exhaustive]
    Warning {
        /// What is amiss.
        message: String,
    },
}

/// The events of a run, as they happen. An error is the last item.
///
/// The run waits while events go untaken, so feed a pipe from another thread than this one, or take
/// events between writes. Dropping this stops the run.
#[must_use = "dropping the events stops the run"]
pub struct Events {
    events: Receiver<Event>,
    run: Option<io::Result<JoinHandle<Result<(), RunError>>>>,
    stop: Arc<AtomicBool>,
}

impl Events {
    pub(super) fn of(run: Run) -> Self {
        let (sender, events) = sync_channel(BACKLOG);
        let supervision = Supervision::default();
        let stop = supervision.stop.clone();
        let thread = thread::Builder::new().name("millrace".to_owned()).stack_size(STACK_BYTES);
        Self { events, run: Some(thread.spawn(|| execute(run, supervision, Post(sender)))), stop }
    }
}

impl Iterator for Events {
    type Item = Result<Event, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Ok(event) = self.events.recv() {
            return Some(Ok(event));
        }
        let outcome = match self.run.take()? {
            Ok(thread) => thread.join().unwrap_or(Err(RunError::Panic)).map_err(Error::new),
            Err(error) => Err(Error(format!("cannot start a thread: {error}"))),
        };
        outcome.err().map(Err)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Release);
    }
}

fn execute(run: Run, supervision: Supervision, mut post: Post) -> Result<(), RunError> {
    let job = &run.application.job;
    post.warn(&run.application.warnings)?;
    let inputs = Inputs::readers(job, run.inputs)?;
    post.warn(inputs.warnings())?;
    let mut outputs = Outputs::default();
    for (index, sink) in job.sinks().iter().enumerate() {
        let writer = RowWriter::new(&sink.source, FileFormat::JsonLines, true);
        let rows = Rows { sink: sink.source.name.clone(), post: post.clone() };
        outputs.add(rows, [(index, Arc::new(writer) as _)]);
    }
    let options = RunOptions { workers: run.workers, ..RunOptions::default() };
    let summary = run_supervised(job, inputs, outputs, options, supervision, &mut post)?;
    post.warn(&summary.warnings)
}

#[derive(Clone)]
struct Post(SyncSender<Event>);

impl Post {
    fn send(&self, event: Event) -> Result<(), RunError> {
        let source = io::ErrorKind::BrokenPipe.into();
        self.0.send(event).map_err(|_| RunError::Write { target: "an event".to_owned(), source })
    }

    fn warn(&self, warnings: &[String]) -> Result<(), RunError> {
        warnings
            .iter()
            .try_for_each(|message| self.send(Event::Warning { message: message.clone() }))
    }
}

impl Observer for Post {
    fn rejected(&mut self, rejected: &Rejected, _: bool) -> Result<(), RunError> {
        self.send(Event::Rejected { message: rejected.to_string() })
    }

    fn advanced(&mut self, _: u64) -> Result<(), RunError> {
        Ok(())
    }
}

/// The destination of one sink.
struct Rows {
    sink: String,
    post: Post,
}

impl Destination for Rows {
    fn write(&mut self, rows: &[u8]) -> Result<(), RunError> {
        String::from_utf8_lossy(rows).lines().try_for_each(|json| {
            self.post.send(Event::Row { sink: self.sink.clone(), json: json.to_owned() })
        })
    }

    fn flush(&mut self) -> Result<(), RunError> {
        Ok(())
    }
}
