//! What process 0 of a server and the others say to each other.

use std::sync::Arc;

use millrace_columns::Batch;
use millrace_connectors::{Header, Record};
use millrace_plans::{Query, Source};
use millrace_runtime::{Epoch, Lineage, from_frame, to_frame};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::schemas::Question;
use crate::Emit;
use crate::cluster::State;
use crate::live::dataflow::Prepared;
use crate::live::journal::to_json;
use crate::live::log::Frame;
use crate::live::runtime::{Produced, Round, RoundInput, Task};
use crate::rejects::{Rejecter, Rejection};
use crate::source::ReadSource;

/// From process 0. All but the first are the calls of a worker's share.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Where the server answers.
    Announce(String),
    Start {
        /// A [`SentPlan`] as JSON.
        plan: ByteBuf,
        emits_every_change: bool,
        resumed: bool,
    },
    Stop(String),
    Fold {
        query: String,
        is_folded: bool,
    },
    /// The reply is a [`SentProduct`] for each task.
    Run(SentRound),
    /// The reply is the [`State`] of all workers.
    Save {
        is_full: bool,
        query: Option<String>,
    },
    /// The reply only sets the pace.
    Restore(State),
}

/// To process 0.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Schema(Question),
    /// A signal has asked the sender to stop.
    Stop,
}

/// A query, its sink, the sources that it reads, and its lineage.
pub(super) type SentPlan = (Query, Source, Vec<Source>, Lineage);

pub(super) fn start_order(prepared: &Prepared, emit: Emit, resumed: bool) -> Order {
    let sources: Vec<_> = prepared.sources.iter().map(|it| &it.reader.source).collect();
    let plan =
        to_json(&(prepared.program.query(), &prepared.sink, sources, &prepared.lineage)).into();
    Order::Start { plan, emits_every_change: emit == Emit::EveryChange, resumed }
}

/// A [`Round`], with only the records that the workers of one process decode.
#[derive(Serialize, Deserialize)]
pub(super) struct SentRound {
    pub(super) epoch: u64,
    inputs: Vec<SentInput>,
    tasks: Vec<Task>,
}

#[derive(Serialize, Deserialize)]
struct SentInput {
    wanted: Vec<bool>,
    /// Those of all records.
    ranks: Vec<u32>,
    /// The index of the first of `records`.
    start: usize,
    records: Vec<SentRecord>,
}

impl SentRound {
    pub(super) fn new(round: &Round, epoch: Epoch, process: usize, processes: usize) -> Self {
        let input = |RoundInput { wanted, frame, .. }: &RoundInput| {
            let [start, end] = [process, process + 1].map(|it| frame.len() * it / processes);
            let records = frame.records[start..end].iter().cloned().map(Into::into).collect();
            SentInput { wanted: wanted.clone(), ranks: frame.ranks.clone(), start, records }
        };
        let inputs = round.inputs.iter().map(input).collect();
        Self { epoch: epoch.0, inputs, tasks: round.tasks.clone() }
    }

    /// The round, with blanks for the records of others. `None` unless it fits the queries that
    /// `find` has.
    pub(super) fn open<'a>(self, find: impl Fn(&str) -> Option<&'a Prepared>) -> Option<Round> {
        let mut readers = vec![None; self.inputs.len()];
        for task in &self.tasks {
            let sources = &find(&task.query)?.sources;
            for &(source, input) in &task.inputs {
                *readers.get_mut(input)? = Some(&sources.get(source)?.reader);
            }
        }
        let input = |(sent, reader): (SentInput, Option<&Arc<ReadSource>>)| {
            let (SentInput { wanted, ranks, start, records: sent }, reader) =
                (sent, reader?.clone());
            let mut records = vec![Record::default(); ranks.len()];
            let slots = records.get_mut(start..)?.get_mut(..sent.len())?;
            slots.iter_mut().zip(sent).for_each(|(slot, record)| *slot = record.into());
            let input = RoundInput { reader, wanted, frame: Arc::new(Frame { ranks, records }) };
            (input.wanted.len() == input.reader.wanted.len()).then_some(input)
        };
        let inputs = self.inputs.into_iter().zip(readers).map(input).collect::<Option<_>>()?;
        Some(Round { inputs, tasks: self.tasks })
    }
}

/// A [`Produced`].
#[derive(Serialize, Deserialize)]
pub(super) struct SentProduct {
    records: Vec<SentRecord>,
    places: ByteBuf,
    rejections: Vec<Rejection>,
    failure: Option<String>,
    latest_time: Option<i64>,
}

impl From<Produced> for SentProduct {
    fn from(Produced { records, places, rejections, failure, latest_time }: Produced) -> Self {
        let places = if places.is_empty() { Vec::new() } else { to_frame(Batch::concat(places)) };
        let records = records.into_iter().map(Into::into).collect();
        Self { records, places: places.into(), rejections, failure, latest_time }
    }
}

impl SentProduct {
    /// `None` unless it can have come of a round with so many `inputs`.
    pub(super) fn open(self, inputs: usize) -> Option<Produced> {
        let Self { records, places, rejections, failure, latest_time } = self;
        let places = (!places.is_empty()).then(|| from_frame(&places)).transpose().ok()?;
        let is_known =
            |it: &Rejection| !matches!(it.by, Rejecter::Source(input) if input >= inputs);
        let is_sound = places.as_ref().map_or(0, Batch::len) == records.len()
            && places.iter().all(|places| places.columns.is_empty())
            && rejections.iter().all(is_known);
        let (records, places) =
            (records.into_iter().map(Into::into).collect(), Vec::from_iter(places));
        is_sound.then_some(Produced { records, places, rejections, failure, latest_time })
    }
}

type Bytes = Option<ByteBuf>;

/// A [`Record`]: its key, value, headers, timestamp, partition and offset.
#[derive(Serialize, Deserialize)]
struct SentRecord(Bytes, Bytes, Vec<(String, Bytes)>, i64, i32, i64);

impl From<Record> for SentRecord {
    fn from(Record { key, value, headers, timestamp, partition, offset }: Record) -> Self {
        let headers = headers.into_iter().map(|it| (it.key, it.value.map(Into::into))).collect();
        Self(key.map(Into::into), value.map(Into::into), headers, timestamp, partition, offset)
    }
}

impl From<SentRecord> for Record {
    fn from(SentRecord(key, value, headers, timestamp, partition, offset): SentRecord) -> Self {
        let bytes = |bytes: Bytes| bytes.map(ByteBuf::into_vec);
        let headers = headers.into_iter().map(|(key, value)| Header { key, value: bytes(value) });
        let (key, value, headers) = (bytes(key), bytes(value), headers.collect());
        Self { key, value, headers, timestamp, partition, offset }
    }
}
