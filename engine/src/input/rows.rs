//! A file of plain rows as the feed of one source.

mod paced;

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use millrace_connectors::{Chunk, FileReader, Input, RowDecoder};
use millrace_plans::{SourceKind, quote_name};
use serde_json::{Value, json};

use super::{
    Bookmark, ChunkReader, DecodedChunk, Feed, NextChunk, Precedence, RawChunk, cannot_seek,
    parse_place,
};
use crate::rejects::Location;
use crate::signal::lock;
use crate::source::ReadSource;
use crate::{Inputs, Job, RunError};

impl Inputs {
    /// Like [`Self::rows`], from live readers. Each comes with the name of its source.
    pub fn readers(
        job: &Job,
        readers: Vec<(String, Box<dyn Read + Send>)>,
    ) -> Result<Self, RunError> {
        let mut inputs = Self::inserted(job, true)?;
        for (name, reader) in readers {
            let called = |name: &str| job.sources.iter().find(|read| read.source.name == name);
            let source =
                called(&name).or_else(|| called(&name.to_uppercase())).ok_or_else(|| {
                    RunError::Binding(format!(
                        "no query reads a source called {}",
                        quote_name(&name)
                    ))
                })?;
            let input = inputs.measure(Input::from_reader(&name, reader)?);
            inputs.feeds.push(feed(name, input, source.clone())?);
        }
        let fed: Vec<usize> = inputs.feeds.iter().flat_map(|feed| feed.sources.clone()).collect();
        inputs.warnings.extend(super::binding::unbound_sources(job, &fed));
        Ok(inputs)
    }
}

pub(super) fn feed(name: String, input: Input, read: Arc<ReadSource>) -> Result<Feed, RunError> {
    let is_live = input.size().is_none();
    let (reader, decoder) = FileReader::rows(input, &read.source, &read.wanted)?;
    let precedence = match read.source.kind {
        SourceKind::Table => Precedence::Table,
        SourceKind::Stream => Precedence::Stream,
    };
    let sources = vec![read.index];
    let (has_decoded, elsewhere) = Default::default();
    let file = RowFile { name: name.clone(), decoder, read, is_live, has_decoded, elsewhere };
    let file = Arc::new(file);
    let reader = RowReader { reader, file: file.clone() };
    let feed = Feed::new(name, sources, precedence, reader).live_if(is_live);
    Ok(Feed { warnings: Box::new(move || file.warnings()), ..feed })
}

struct RowReader {
    reader: FileReader,
    file: Arc<RowFile>,
}

impl ChunkReader for RowReader {
    fn next_chunk(&mut self) -> NextChunk {
        let rows = self.reader.next_chunk()?.map(|chunk| Rows { chunk, file: self.file.clone() });
        Ok(rows.map(|rows| Box::new(rows) as _))
    }

    fn resume(&mut self, place: &Value) -> Result<(), RunError> {
        if self.file.is_live {
            return Err(cannot_seek(&self.file.name));
        }
        Ok(self.reader.resume(&parse_place(&self.file.name, place)?)?)
    }

    fn place(&self) -> Option<Value> {
        self.reader.next_position().map(|position| json!(position))
    }

    fn compare_warnings(&self, theirs: Vec<String>) {
        let mut elsewhere = lock(&self.file.elsewhere);
        elsewhere.get_or_insert_with(|| theirs.clone()).retain(|warning| theirs.contains(warning));
    }
}

struct RowFile {
    name: String,
    decoder: RowDecoder,
    read: Arc<ReadSource>,
    is_live: bool,
    has_decoded: AtomicBool,
    /// The warnings that hold for every chunk that other processes have decoded, if any have.
    elsewhere: Mutex<Option<Vec<String>>>,
}

impl RowFile {
    fn warnings(&self) -> Vec<String> {
        let (file, source) = (&self.name, quote_name(&self.read.source.name));
        let warn = |column: String| {
            let column = quote_name(&column);
            format!("no record of {file} has column {column} of {source}, so it is always NULL")
        };
        let here = self.decoder.absent_columns().into_iter().map(warn);
        match lock(&self.elsewhere).clone() {
            None => here.collect(),
            Some(elsewhere) if !self.has_decoded.load(Ordering::Relaxed) => elsewhere,
            Some(elsewhere) => here.filter(|warning| elsewhere.contains(warning)).collect(),
        }
    }
}

struct Rows {
    chunk: Chunk,
    file: Arc<RowFile>,
}

impl RawChunk for Rows {
    fn decode(&self) -> DecodedChunk {
        self.file.has_decoded.store(true, Ordering::Relaxed);
        let decoded = self.file.decoder.decode(&self.chunk);
        let (len, mut rejections) = (decoded.batch.len(), Vec::new());
        let batch = self.file.read.admit(decoded, &mut rejections);
        DecodedChunk { len, batches: vec![(0, batch)], rejections }
    }

    fn location<'a>(&'a self, input: &'a str, record: usize) -> Location<'a> {
        Location::Line { input, line: self.chunk.line(record) }
    }

    fn bytes(&self, record: usize) -> &[u8] {
        self.chunk.raw(record)
    }

    /// The whole chunk is read again, so that epochs end where they would have without a restart.
    fn bookmark(&self, taken: usize) -> Bookmark {
        match self.file.is_live {
            true => Bookmark::default(),
            false => Bookmark { place: json!(self.chunk.position()), skip: taken },
        }
    }
}
