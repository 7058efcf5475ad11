//! A file of plain rows as the feed of one source.

use std::sync::Arc;

use millrace_connectors::{Chunk, FileReader, Input, RowDecoder};
use millrace_plans::{SourceKind, quote_name};

use super::{DecodedChunk, Feed, Precedence, RawChunk};
use crate::RunError;
use crate::source::ReadSource;

pub(super) fn feed(name: String, input: Input, read: Arc<ReadSource>) -> Result<Feed, RunError> {
    let is_live = input.size().is_none();
    let (mut reader, decoder) = FileReader::rows(input, &read.source, &read.wanted)?;
    let precedence = match read.source.kind {
        SourceKind::Table => Precedence::Table,
        SourceKind::Stream => Precedence::Stream,
    };
    let sources = vec![read.index];
    let file = Arc::new(RowFile { name: name.clone(), decoder, read });
    let shared = file.clone();
    let next_chunk = move || {
        let rows = reader.next_chunk()?.map(|chunk| Rows { chunk, file: shared.clone() });
        Ok(rows.map(|rows| Box::new(rows) as _))
    };
    let feed = Feed::new(name, sources, precedence, next_chunk).live_if(is_live);
    Ok(Feed { warnings: Box::new(move || file.warnings()), ..feed })
}

struct RowFile {
    name: String,
    decoder: RowDecoder,
    read: Arc<ReadSource>,
}

impl RowFile {
    fn warnings(&self) -> Vec<String> {
        let (file, source) = (&self.name, quote_name(&self.read.source.name));
        let warn = |column: String| {
            let column = quote_name(&column);
            format!("no record of {file} has column {column} of {source}, so it is always NULL")
        };
        self.decoder.absent_columns().into_iter().map(warn).collect()
    }
}

struct Rows {
    chunk: Chunk,
    file: Arc<RowFile>,
}

impl RawChunk for Rows {
    fn decode(&self) -> DecodedChunk {
        let decoded = self.file.decoder.decode(&self.chunk);
        let (len, mut rejections) = (decoded.batch.len(), Vec::new());
        let batch = self.file.read.admit(decoded, &mut rejections);
        DecodedChunk { len, batches: vec![(0, batch)], rejections }
    }

    fn line(&self, record: usize) -> u64 {
        self.chunk.line(record)
    }

    fn bytes(&self, record: usize) -> &[u8] {
        self.chunk.raw(record)
    }
}
