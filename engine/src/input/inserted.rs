//! The rows of INSERT … VALUES as a feed. They are written to their topics like a query's rows.

use millrace_columns::{Batch, Flags, Value};
use millrace_functions::evaluate_constant;
use millrace_plans::{Column, InsertedRow, Source, quote_name};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Bookmark, ChunkReader, DecodedChunk, Feed, NextChunk, Precedence, RawChunk, parse_place,
};
use crate::job::codec;
use crate::rejects::{Location, Rejecter};
use crate::relay::Relay;
use crate::{Job, RunError};

const NAME: &str = "INSERT VALUES";

/// The feed, unless no query reads any inserted row.
pub(super) fn feed(job: &Job) -> Result<Option<Feed>, RunError> {
    let mut inserted = Inserted { checksums: checksums(&job.inserted_rows), writes: Vec::new() };
    let mut sources = Vec::new();
    for target in &job.declared {
        let rows = (0..).zip(&job.inserted_rows).filter(|(_, row)| row.source == target.name);
        let (positions, rows): (Vec<u64>, Vec<_>) = rows.unzip();
        if rows.is_empty() {
            continue;
        }
        let batch = evaluate(target, &rows).map_err(|error| {
            RunError::Plan(format!("INSERT INTO {}: {error}", quote_name(&target.name)))
        })?;
        let batch = Batch { positions: positions.into(), ..batch };
        let codec = codec(target, &job.topics)?;
        for reader in job.sources_on(&target.topic) {
            sources.push(reader.index);
            let relay = Relay::new(Rejecter::Input, target, codec.clone(), reader.clone());
            inserted.writes.push((relay, batch.clone()));
        }
    }
    let reader = InsertedReader(Some(inserted));
    let is_read = !sources.is_empty();
    Ok(is_read
        .then(|| Feed::new(NAME.to_owned(), sources, Precedence::Inserted, reader).again(feed)))
}

/// For each row, a checksum of it and all before it.
fn checksums(rows: &[InsertedRow]) -> Vec<u64> {
    let add = |checksum: &mut u64, row| {
        *checksum = xxh3_64_with_seed(&serde_json::to_vec(row).expect("plans are JSON"), *checksum);
        Some(*checksum)
    };
    rows.iter().scan(0, add).collect()
}

pub(crate) fn evaluate(target: &Source, rows: &[&InsertedRow]) -> Result<Batch, String> {
    let value = |row: &InsertedRow, column: &Column| match row
        .values
        .iter()
        .find(|value| value.name == column.name)
    {
        Some(value) if value.expr.sql_type(&[])? != column.ty => {
            Err(format!("the value of {} is no {}", quote_name(&column.name), column.ty))
        }
        Some(value) => evaluate_constant(&value.expr),
        None => Ok(Value::Null),
    };
    let mut columns = Vec::new();
    for column in target.record_columns() {
        let values: Result<Vec<_>, _> = rows.iter().map(|row| value(row, &column)).collect();
        columns.push(Value::column(&column.ty, &values?));
    }
    let timestamp = |row: &&InsertedRow| match row.timestamp.as_ref().map(evaluate_constant) {
        None | Some(Ok(Value::Null)) => Ok(0),
        Some(Ok(Value::Bigint(time @ 0..))) => Ok(time),
        Some(Ok(_)) => Err("ROWTIME must be a BIGINT that is not negative".to_owned()),
        Some(Err(error)) => Err(error),
    };
    let timestamps = rows.iter().map(timestamp).collect::<Result<Vec<_>, _>>()?;
    let keys = target.key_indexes();
    let flags = Flags::column((0..rows.len()).map(|row| {
        let has_key = keys.iter().any(|&key| columns[key].is_valid(row));
        if has_key { Flags::NONE } else { Flags::NULL_KEY }
    }));
    Ok(Batch { flags, ..Batch::new(columns, timestamps) })
}

/// Gives all rows as one chunk.
struct InsertedReader(Option<Inserted>);

impl ChunkReader for InsertedReader {
    fn next_chunk(&mut self) -> NextChunk {
        Ok(self.0.take().map(|chunk| Box::new(chunk) as _))
    }

    fn resume(&mut self, place: &serde_json::Value) -> Result<(), RunError> {
        let taken: u64 = parse_place(NAME, place)?;
        if self.0.as_ref().is_some_and(|rows| rows.checksums.contains(&taken)) {
            return Ok(());
        }
        Err(RunError::Unsupported(format!(
            "the rows of {NAME} have changed since the checkpoint, and only adding rows after the \
             last one is supported"
        )))
    }
}

struct Inserted {
    checksums: Vec<u64>,
    /// For each of the feed's sources, the rows written to its topic.
    writes: Vec<(Relay, Batch)>,
}

impl RawChunk for Inserted {
    fn decode(&self) -> DecodedChunk {
        let mut rejections = Vec::new();
        let batches = self.writes.iter().map(|(relay, rows)| relay.carry(rows, &mut rejections));
        DecodedChunk {
            len: self.checksums.len(),
            batches: batches.enumerate().collect(),
            rejections,
        }
    }

    /// The number of the row among all that the script inserts.
    fn location<'a>(&'a self, input: &'a str, record: usize) -> Location<'a> {
        Location::Line { input, line: record as u64 + 1 }
    }

    fn bytes(&self, _: usize) -> &[u8] {
        &[]
    }

    fn bookmark(&self, taken: usize) -> Bookmark {
        Bookmark { place: json!(self.checksums[..taken].last()), skip: taken }
    }
}
