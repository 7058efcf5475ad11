//! Where results go. Workers turn rows into bytes with an [`Encoder`], in parallel; one at a time
//! then hands those bytes to a [`Destination`], in the order of the input.

mod envelopes;
mod file;
mod files;
pub(crate) mod interleave;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

pub use files::sink_files;
use millrace_columns::Batch;
use millrace_connectors::EncodedRows;
use serde_json::Value;

use self::file::OutputFile;
use crate::checkpoint::progress::Progress;
use crate::{Bookmark, Job, RunError};

/// Turns a sink's rows into bytes.
pub trait Encoder: Send + Sync {
    /// Encodes `rows`, which are in the sink's record columns. A row that cannot be encoded gets
    /// no bytes, and goes to `failures` with the reason.
    fn encode(&self, rows: &Batch, failures: &mut Vec<(usize, String)>) -> EncodedRows;
}

/// Takes the encoded rows of one or more sinks.
///
/// Each checkpoint has two phases: [`Self::prepare`] when all rows before it are written and none
/// after it, and [`Self::commit`] once it is on disk. The defaults suit an output that can take
/// nothing back.
pub trait Destination: Send {
    /// Takes some whole rows.
    fn write(&mut self, rows: &[u8]) -> Result<(), RunError>;

    /// Called when an epoch's rows are complete, and more may be long in coming.
    fn flush(&mut self) -> Result<(), RunError>;

    /// Called once, when the run ends, even if it fails.
    fn finish(&mut self) -> Result<(), RunError> {
        self.flush()
    }

    /// The name under which checkpoints keep its [`Prepared::mark`].
    fn id(&self) -> Option<&str> {
        None
    }

    /// True if rows count only by [`Self::commit`]. It then gets none between the two phases.
    fn is_transactional(&self) -> bool {
        false
    }

    /// The id in the last [`Commit`] that took effect, in any run. A transactional destination is
    /// asked before all else, since the answer decides which checkpoint the run resumes from.
    fn committed(&mut self) -> Result<Option<u64>, RunError> {
        Ok(None)
    }

    /// Called once, before any rows, with its mark in the checkpoint that the run resumes from.
    fn start(&mut self, _mark: Option<&Value>, _guarantee: Guarantee) -> Result<(), RunError> {
        Ok(())
    }

    /// The first phase. The workers are waiting, so what is slow belongs in [`Prepared::sync`].
    fn prepare(&mut self) -> Result<Prepared, RunError> {
        self.flush().map(|()| Prepared::default())
    }

    /// The second phase.
    fn commit(&mut self, _commit: &Commit) -> Result<(), RunError> {
        Ok(())
    }
}

/// How often a result is written, if a run crashes and resumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// What followed the last checkpoint is taken back.
    ExactlyOnce,
    /// It stays, and comes again.
    AtLeastOnce,
}

/// A destination's part in a checkpoint.
#[derive(Default)]
pub struct Prepared {
    /// What [`Destination::start`] needs to go on from here.
    pub mark: Option<Value>,
    /// Makes the rows so far durable. It runs in the background, before the checkpoint is written.
    pub sync: Option<Syncer>,
}

pub(crate) type Syncer = Box<dyn FnOnce() -> Result<(), RunError> + Send>;

/// A checkpoint that is on disk, and counts if the destinations commit.
pub struct Commit<'a> {
    /// Its id, for [`Destination::committed`].
    pub id: u64,
    /// Where each input goes on after it, by the input's id.
    pub bookmarks: &'a BTreeMap<String, Bookmark>,
}

/// The outputs of a run. The rows of a sink that has none are computed, counted and dropped.
#[derive(Default)]
pub struct Outputs<'a> {
    pub(crate) destinations: Vec<Box<dyn Destination + 'a>>,
    pub(crate) routes: Vec<Route>,
    /// An index in `destinations`.
    dead_letters: Option<usize>,
}

/// The way from one of [`Job::sinks`] to one of [`Outputs::destinations`].
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) sink: usize,
    pub(crate) encoder: Arc<dyn Encoder>,
    pub(crate) destination: usize,
}

impl<'a> Outputs<'a> {
    /// Sends `destination` the rows of some of [`Job::sinks`], each given by its index and with
    /// its encoder. A sink can have only one destination.
    pub fn add(
        &mut self,
        destination: impl Destination + 'a,
        sinks: impl IntoIterator<Item = (usize, Arc<dyn Encoder>)>,
    ) {
        let index = self.destinations.len();
        self.destinations.push(Box::new(destination));
        let route = |(sink, encoder)| Route { sink, encoder, destination: index };
        self.routes.extend(sinks.into_iter().map(route));
    }

    /// Has some sinks encoded, in a process that leaves the writing to another.
    #[cfg(feature = "kafka")]
    pub(crate) fn add_encoders(&mut self, sinks: impl Iterator<Item = (usize, Arc<dyn Encoder>)>) {
        self.add(Buffered::new(String::new(), io::sink()), sinks);
    }

    /// Writes each rejection to the file at `path`, as a line of JSON.
    pub fn add_dead_letters(&mut self, path: &Path) {
        self.dead_letters = Some(self.destinations.len());
        self.add(OutputFile::new("dead letters".to_owned(), path.into(), Vec::new(), false), []);
    }

    /// Notes in `progress` how far each destination has come. Gives what makes that much durable.
    pub(crate) fn prepare(&mut self, progress: &mut Progress) -> Result<Vec<Syncer>, RunError> {
        let mut syncs = Vec::new();
        for destination in &mut self.destinations {
            let prepared = destination.prepare()?;
            progress.outputs.extend(destination.id().map(str::to_owned).zip(prepared.mark));
            syncs.extend(prepared.sync);
        }
        Ok(syncs)
    }

    pub(crate) fn dead_letters(&mut self) -> Option<&mut Box<dyn Destination + 'a>> {
        self.destinations.get_mut(self.dead_letters?)
    }

    /// Writes the records of every sink to `writer`, as envelopes. Messages call it `name`.
    pub fn envelopes(job: &Job, name: &str, writer: impl Write + Send + 'a) -> Self {
        let encoders = job.sinks.iter().map(|sink| sink.codec.clone() as Arc<dyn Encoder>);
        let mut outputs = Self::default();
        outputs.add(Buffered::new(name.to_owned(), writer), encoders.enumerate());
        outputs
    }
}

/// A destination that writes the bytes as they are.
struct Buffered<W: Write> {
    name: String,
    writer: BufWriter<W>,
}

impl<W: Write> Buffered<W> {
    /// Large enough that rows interleaved from several workers cost few system calls.
    const CAPACITY: usize = 256 << 10;

    fn new(name: String, writer: W) -> Self {
        Self { name, writer: BufWriter::with_capacity(Self::CAPACITY, writer) }
    }

    fn error(&self, source: io::Error) -> RunError {
        RunError::Write { target: self.name.clone(), source }
    }
}

impl<W: Write + Send> Destination for Buffered<W> {
    fn write(&mut self, rows: &[u8]) -> Result<(), RunError> {
        self.writer.write_all(rows).map_err(|error| self.error(error))
    }

    fn flush(&mut self) -> Result<(), RunError> {
        self.writer.flush().map_err(|error| self.error(error))
    }
}
