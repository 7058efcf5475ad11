//! Records in and out of topics: as bytes, as envelopes, and as rows.

use std::sync::Arc;

use millrace_columns::{Batch, Flags, Value};
use millrace_compiler::Session;
use millrace_connectors::{Envelope, MAX_RECORD_BYTES, Record, TopicCodec};
use millrace_plans::{Expr, InsertedRow, Source, SourceKind, SqlType};
use millrace_runtime::MAX_EPOCH_RECORDS;

use super::journal::Entry;
use super::remote::{Feed, Span};
use super::shared::{Shared, now};
use super::{Engine, Error, ErrorKind};
use crate::input::evaluate_rows;

/// A row for [`Engine::insert`].
#[derive(Clone, Debug, PartialEq)]
pub struct NewRow {
    /// For each declared column, NULL or a value of its type.
    pub values: Vec<Value>,
    /// ROWTIME, if it is not to be the present time.
    pub timestamp: Option<i64>,
}

impl Engine {
    /// Appends `records`, and gives them their partitions and offsets. When it returns they are
    /// durable, and every running query reflects them.
    pub fn append(&self, topic: &str, records: Vec<Record>) -> Result<(), Error> {
        self.shared.log.topic(topic)?;
        if millrace_plans::Tcq::on_topic(topic).is_some() {
            return Err(Error::bad_request(format!("topic '{topic}' is read-only")));
        }
        self.shared.execute(appends(topic, records)?)
    }

    /// Like [`Self::append`], for envelopes, one a line. One that is bad refuses them all. Gives
    /// their number.
    pub fn append_envelopes(&self, topic: &str, lines: &[u8]) -> Result<usize, Error> {
        let (codec, now) = (codec_of(&self.shared, topic)?, now());
        let lines = (1..).zip(lines.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii));
        let record = |(number, line): (usize, &[u8])| {
            let record = Envelope::parse_for(topic, line).and_then(|envelope| {
                let timestamp = envelope.timestamp.unwrap_or(now);
                Ok(Record { timestamp, ..codec.record_of(&envelope, 0)? })
            });
            record.map_err(|cause| Error::bad_request(format!("line {number}: {cause}")))
        };
        let records: Vec<_> =
            lines.filter(|(_, line)| !line.is_empty()).map(record).collect::<Result<_, _>>()?;
        let count = records.len();
        self.append(topic, records).map(|()| count)
    }

    /// Like [`Self::append`], for rows of a stream or table.
    pub fn insert(&self, source: &str, rows: &[NewRow]) -> Result<(), Error> {
        let session = self.session();
        let target = session.catalog().source(source).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("stream or table `{source}` does not exist"))
        })?;
        let refuse =
            |why: &str| Error::bad_request(format!("cannot insert into `{source}`: {why}"));
        if target.read_only || target.window.is_some() {
            return Err(refuse(if target.read_only {
                "it is read-only"
            } else {
                "it is windowed"
            }));
        }
        if rows.iter().any(|row| row.values.len() != target.columns.len()) {
            return Err(refuse("a row does not have a value for each column"));
        }
        let keys = target.key_indexes();
        let has_key = |row: &NewRow| keys.iter().any(|&key| !row.values[key].is_null());
        if target.kind == SourceKind::Table && !rows.iter().all(has_key) {
            return Err(refuse("a row of a table needs its PRIMARY KEY"));
        }
        let columns = (target.columns.iter().enumerate())
            .map(|(at, column)| Value::column(&column.ty, rows.iter().map(|row| &row.values[at])));
        let flags = rows.iter().map(|row| if has_key(row) { Flags::NONE } else { Flags::NULL_KEY });
        let now = now();
        let timestamps: Vec<_> = rows.iter().map(|row| row.timestamp.unwrap_or(now)).collect();
        let batch =
            Batch { flags: Flags::column(flags), ..Batch::new(columns.collect(), timestamps) };
        self.append(&target.topic, encode(&self.shared, target, &batch).map_err(|e| refuse(&e))?)
    }

    /// Gives `take` each record that `topic` has, in the order of appending, until it gives false.
    pub fn read(&self, topic: &str, take: &mut dyn FnMut(Record) -> bool) -> Result<(), Error> {
        let mut feed = Feed::open(&self.shared, &[(topic, Span::UntilNow)])?;
        let last = self.shared.epoch();
        while let Some(frame) = feed.next(last)?.pop().filter(|frame| frame.len() > 0) {
            if !frame.records.into_iter().all(&mut *take) {
                break;
            }
        }
        Ok(())
    }

    /// Like [`Self::read`], with each record as a line that holds its envelope.
    pub fn read_envelopes(
        &self,
        topic: &str,
        take: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<(), Error> {
        let (codec, mut line, mut written) = (codec_of(&self.shared, topic)?, Vec::new(), Ok(()));
        self.read(topic, &mut |record| {
            line.clear();
            written = codec.write_envelope(&record, &mut line).map_err(|cause| {
                let Record { partition, offset, .. } = record;
                Error::bad_request(format!("partition {partition}, offset {offset}: {cause}"))
            });
            written.is_ok() && take(&line)
        })?;
        written
    }
}

/// The codec of the oldest stream or table on `topic`.
pub(super) fn codec_of(shared: &Shared, topic: &str) -> Result<Arc<TopicCodec>, Error> {
    shared.log.topic(topic)?;
    let session = shared.catalog().session.clone();
    let planned = session.plans().filter_map(|plan| plan.create.as_ref());
    let source = planned.chain(session.catalog().sources()).find(|source| source.topic == topic);
    let source = source.ok_or_else(|| {
        Error::bad_request(format!("no stream or table says what formats topic '{topic}' has"))
    })?;
    Ok(shared.reader(source)?.codec.clone())
}

/// The entries for the rows of INSERT … VALUES.
pub(super) fn inserted(
    shared: &Shared,
    session: &Session,
    rows: &[InsertedRow],
) -> Result<Vec<Entry>, Error> {
    let mut entries = Vec::new();
    for run in rows.chunk_by(|a, b| a.source == b.source) {
        let name = &run[0].source;
        let refuse = |why: String| Error::bad_statement(format!("INSERT INTO `{name}`: {why}"));
        let target = session.catalog().source(name).ok_or_else(|| refuse("it is gone".into()))?;
        let mut run = run.to_vec();
        for row in &mut run {
            row.timestamp.get_or_insert_with(|| Expr::literal(SqlType::Bigint, now()));
        }
        let batch = evaluate_rows(target, &Vec::from_iter(&run)).map_err(refuse)?;
        entries.extend(appends(&target.topic, encode(shared, target, &batch).map_err(refuse)?)?);
    }
    Ok(entries)
}

fn encode(shared: &Shared, target: &Source, batch: &Batch) -> Result<Vec<Record>, String> {
    let reader = shared.reader(target).map_err(|error| error.message)?;
    reader.codec.encode(batch).into_iter().collect()
}

/// `records` as entries that each fit an epoch.
fn appends(topic: &str, records: Vec<Record>) -> Result<Vec<Entry>, Error> {
    for (number, record) in (1..).zip(&records) {
        let size = [&record.key, &record.value].into_iter().flatten().map(Vec::len).sum::<usize>();
        let problem = match record.timestamp {
            ..0 => "its timestamp is negative".to_owned(),
            _ if size > MAX_RECORD_BYTES => format!("it has more than {MAX_RECORD_BYTES} bytes"),
            _ => continue,
        };
        return Err(Error::bad_request(format!("record {number}: {problem}")));
    }
    let (mut records, mut entries) = (records.into_iter(), Vec::new());
    while records.len() > 0 {
        let epoch = records.by_ref().take(MAX_EPOCH_RECORDS).collect();
        entries.push(Entry::Append(vec![(topic.to_owned(), epoch)]));
    }
    Ok(entries)
}
