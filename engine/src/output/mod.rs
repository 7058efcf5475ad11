//! Where results go. Workers turn rows into bytes with an [`Encoder`], in parallel; one at a time
//! then hands those bytes to a [`Destination`], in the order of the input.

mod envelopes;
mod files;
pub(crate) mod interleave;

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

pub use files::sink_files;
use millrace_columns::Batch;
use millrace_connectors::EncodedRows;

use crate::{Job, RunError};

/// Turns a sink's rows into bytes.
pub trait Encoder: Send + Sync {
    /// Encodes `rows`, which are in the sink's record columns. A row that cannot be encoded gets
    /// no bytes, and goes to `failures` with the reason.
    fn encode(&self, rows: &Batch, failures: &mut Vec<(usize, String)>) -> EncodedRows;
}

/// Takes the encoded rows of one or more sinks.
pub trait Destination: Send {
    /// Takes some whole rows.
    fn write(&mut self, rows: &[u8]) -> Result<(), RunError>;

    /// Called when an epoch's rows are complete, and more may be long in coming.
    fn flush(&mut self) -> Result<(), RunError>;

    /// Called once, when the run ends, even if it fails.
    fn finish(&mut self) -> Result<(), RunError> {
        self.flush()
    }
}

/// The outputs of a run. The rows of a sink that has none are computed, counted and dropped.
#[derive(Default)]
pub struct Outputs<'a> {
    pub(crate) destinations: Vec<Box<dyn Destination + 'a>>,
    pub(crate) routes: Vec<Route>,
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
