//! Where records come from. Each input is a [`Feed`] of chunks, which are cut in order and
//! decoded in parallel; [`crate::merge`] then gives their records one order.

mod binding;
mod envelopes;
mod feed;
mod inserted;
mod live;
mod rows;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use binding::{Binding, InputPath};
pub use feed::Bookmark;
pub(crate) use feed::{ChunkReader, DecodedChunk, Feed, NextChunk, Precedence, RawChunk, Share};
use feed::{Reader, cannot_seek, parse_place};
pub(crate) use inserted::evaluate as evaluate_rows;
use millrace_connectors::Input;

use crate::{Job, RunError};

/// The inputs of a run.
pub struct Inputs {
    pub(crate) feeds: Vec<Feed>,
    pub(crate) end_closes_windows: bool,
    /// What is amiss with the bindings, as far as can be told before reading.
    pub(crate) warnings: Vec<String>,
    sizes: Vec<(Option<u64>, Arc<AtomicU64>)>,
    files: Vec<std::path::PathBuf>,
}

impl Inputs {
    /// Files of plain rows, merged by event time. When they end, windows close.
    pub fn rows(job: &Job, bindings: &[Binding]) -> Result<Self, RunError> {
        let mut inputs = Self::inserted(job, true)?;
        let bound = binding::resolve(job, bindings, &mut inputs.warnings)?;
        inputs.files = bound.files;
        let mut files_of = vec![0; job.sources.len()];
        for (path, source) in bound.sources {
            // A file that is known by its path would be read again after a mere rename.
            files_of[source.index] += 1;
            let id = format!("file {} of {}", files_of[source.index], source.source.name);
            let input = inputs.measure(path.open()?);
            let name = source.source.name.clone();
            let feed = Feed { id, ..rows::feed(path.to_string(), input, source)? };
            inputs.feeds.push(feed.again(move |job| {
                let read = job.sources.iter().find(|read| read.source.name == name);
                read.map(|read| rows::feed(path.to_string(), path.open()?, read.clone()))
                    .transpose()
            }));
        }
        let fed: Vec<usize> = inputs.feeds.iter().flat_map(|feed| feed.sources.clone()).collect();
        inputs.warnings.extend(binding::unbound_sources(job, &fed));
        Ok(inputs)
    }

    /// A file of envelopes, in its own order. Its end closes nothing.
    pub fn envelopes(job: &Job, path: &InputPath) -> Result<Self, RunError> {
        let mut inputs = Self::envelopes_from(job, path.to_string(), path.open()?)?;
        inputs.files.extend(path.file().map(Into::into));
        let path = path.clone();
        let again = move |job: &Job| envelopes::feed(job, path.to_string(), path.open()?).map(Some);
        let feed = inputs.feeds.pop().map(|feed| feed.again(again));
        inputs.feeds.extend(feed);
        Ok(inputs)
    }

    pub(crate) fn envelopes_from(job: &Job, name: String, input: Input) -> Result<Self, RunError> {
        let mut inputs = Self::inserted(job, false)?;
        let input = inputs.measure(input);
        inputs.feeds.push(envelopes::feed(job, name, input)?);
        Ok(inputs)
    }

    /// Feeds of unknown size whose records may be long in coming. Their end closes nothing.
    #[cfg(feature = "kafka")]
    pub(crate) fn live(job: &Job, feeds: impl IntoIterator<Item = Feed>) -> Result<Self, RunError> {
        let mut inputs = Self::inserted(job, false)?;
        inputs.sizes.push((None, Arc::default()));
        inputs.feeds.extend(feeds.into_iter().map(|feed| feed.live_if(true)));
        Ok(inputs)
    }

    /// The files that the user gave as input, whether or not a query needs them.
    pub fn files(&self) -> &[std::path::PathBuf] {
        &self.files
    }

    /// What is amiss with the bindings.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// True if records may be a long time coming, as from a pipe.
    pub fn is_live(&self) -> bool {
        self.size().is_none()
    }

    /// The bytes to read, unless an input is live.
    pub fn size(&self) -> Option<u64> {
        self.sizes.iter().map(|(size, _)| *size).sum()
    }

    /// A function that tells how many bytes have been read.
    pub fn progress(&self) -> impl Fn() -> u64 + Send + use<> {
        let counters: Vec<_> = self.sizes.iter().map(|(_, read)| read.clone()).collect();
        move || counters.iter().map(|read| read.load(Ordering::Relaxed)).sum()
    }

    /// The rows of INSERT … VALUES alone.
    fn inserted(job: &Job, end_closes_windows: bool) -> Result<Self, RunError> {
        Ok(Self::of(inserted::feed(job)?.into_iter().collect(), end_closes_windows))
    }

    pub(crate) fn of(feeds: Vec<Feed>, end_closes_windows: bool) -> Self {
        let (warnings, sizes, files) = Default::default();
        Self { feeds, end_closes_windows, warnings, sizes, files }
    }

    fn measure(&mut self, input: Input) -> Input {
        self.sizes.push((input.size(), input.progress()));
        input
    }
}
