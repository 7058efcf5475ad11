//! A source as its queries see it. Whichever way a record comes, from a file, an envelope or
//! another query, it gets its event time here or is rejected.

use std::sync::Arc;

use millrace_columns::{Batch, Flags};
use millrace_connectors::{Decoded, TopicCodec, Topics};
use millrace_functions::EventTime;
use millrace_plans::{Source, SourceKind, Tcq, quote_name};

use crate::RunError;
use crate::job::codec;
use crate::rejects::{Cause, Rejecter, Rejection};

/// A source that at least one query reads.
pub(crate) struct ReadSource {
    /// Its index in [`crate::Job::sources`].
    pub(crate) index: usize,
    pub(crate) source: Source,
    /// For each of the source's read columns, whether anything needs it.
    pub(crate) wanted: Vec<bool>,
    pub(crate) codec: Arc<TopicCodec>,
    event_time: Option<EventTime>,
}

impl ReadSource {
    pub(crate) fn new(
        index: usize,
        source: &Source,
        columns_in_use: &[&str],
        topics: &Topics,
    ) -> Result<Self, RunError> {
        let columns = source.read_columns();
        let timestamp = source.timestamp.as_ref();
        let is_wanted = |name: &str| {
            columns_in_use.contains(&name) || timestamp.is_some_and(|time| time.column == name)
        };
        let event_time = (timestamp.map(|time| EventTime::new(time, &columns)).transpose())
            .map_err(|error| RunError::Plan(format!("{}: {error}", quote_name(&source.name))))?;
        Ok(Self {
            index,
            source: source.clone(),
            wanted: columns.iter().map(|column| is_wanted(&column.name)).collect(),
            codec: codec(source, topics)?,
            event_time,
        })
    }

    /// Which stream or table of the dynamic catalog it is, if any.
    pub(crate) fn tcq(&self) -> Option<Tcq> {
        Tcq::on_topic(&self.source.topic)
    }

    /// The good rows of `decoded` with their event times. The others go to `rejections`.
    pub(crate) fn admit(&self, decoded: Decoded, rejections: &mut Vec<Rejection>) -> Batch {
        let Decoded { mut batch, rejects } = decoded;
        let by = Rejecter::Source(self.index);
        let mut dropped = Vec::new();
        let len = batch.len();
        let mut drop_row = |row: usize| {
            dropped.resize(len, false);
            !std::mem::replace(&mut dropped[row], true)
        };
        for bad in rejects {
            drop_row(bad.row);
            let rejection = Rejection::new(batch.positions[bad.row], by, Cause::Decode, bad.cause);
            rejections.push(Rejection { bytes: Some(bad.raw), ..rejection });
        }
        if let Some(event_time) = &self.event_time {
            let (mut times, failures) = event_time.extract(&batch.columns, len);
            let is_strict = self.source.timestamp.as_ref().is_some_and(|time| time.fail_on_invalid);
            for failure in failures {
                let row = failure.row;
                // A deletion has no value to take a time from, and must not be lost for that.
                if self.source.kind == SourceKind::Table
                    && batch.flags_at(row).has(Flags::NULL_VALUE)
                {
                    times[row] = batch.timestamps[row];
                } else if drop_row(row) {
                    let is_fatal = is_strict && event_time.is_unparsable(&batch.columns, row);
                    let rejection =
                        Rejection::new(batch.positions[row], by, Cause::Timestamp, failure.message);
                    rejections.push(Rejection { is_fatal, ..rejection });
                }
            }
            batch.timestamps = times.into();
        }
        if dropped.is_empty() { batch } else { batch.retain(|row| !dropped[row]) }
    }

    /// Like [`Self::admit`], for records that `places` gives the positions and paths of.
    pub(crate) fn admit_at(
        &self,
        mut decoded: Decoded,
        places: &Batch,
        rejections: &mut Vec<Rejection>,
    ) -> Batch {
        decoded.batch.positions = places.positions.clone();
        decoded.batch.paths = places.paths.clone();
        self.admit(decoded, rejections)
    }
}
