//! The entries of the journal: every command, record and tick, in the one order that counts.
//!
//! A command holds plans, never SQL to compile, so a new compiler cannot change what is restored.

use millrace_columns::packed::{write_bytes, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_compiler::Change;
use millrace_connectors::Record;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::log::{TopicSpec, read_placed, read_record, write_placed, write_record};
use super::machine::Observation;
use super::mirrors::{Positions, TopicOffsets};

/// What a command did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandStatus {
    /// Its kind, subject and verb, such as ``stream/`CLICKS`/create``.
    pub id: String,
    /// Its number among all commands, from 0.
    pub sequence: u64,
    /// What happened, for people.
    pub message: String,
    /// The query that it started or replaced.
    pub query_id: Option<String>,
}

pub(super) enum Entry {
    /// One epoch of records from outside, in runs for one topic.
    Append(Vec<(String, Vec<Record>)>),
    Fetched(Fetched),
    Control(Control),
}

/// One epoch of records from Kafka, merged by event time, with their partitions and offsets.
pub(super) struct Fetched {
    /// The query that is behind and gets them, or `None` for all that are running.
    pub query: Option<String>,
    pub topics: Vec<String>,
    /// A topic's index, a partition, and its offsets before and after. An offset also moves past
    /// transaction markers.
    pub moves: Vec<(usize, i32, Option<i64>, i64)>,
    /// Each with the index of its topic.
    pub records: Vec<(usize, Record)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MirrorChange {
    /// These topics are read from these offsets, unless they are read already.
    Follow(Positions),
    /// Records of a topic are gone unread. Its readers fail, and it is read from these offsets.
    Lose { topic: String, offsets: TopicOffsets, cause: String },
    /// Kafka does not take what these queries write, or lacks what they read.
    Fail { queries: Vec<String>, cause: String },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Control {
    Command {
        status: CommandStatus,
        action: Action,
    },
    CreateTopics(Vec<TopicSpec>),
    Mirror(MirrorChange),
    /// A query that is behind reads about this many records.
    CatchUp {
        query: String,
        records: usize,
    },
    /// A query gets rows of the dynamic catalog.
    Observe(Observation),
    /// A query's state is computed from the log again.
    Rebuild {
        query: String,
    },
    /// An idle query's stream time moves.
    Tick {
        query: String,
        time: i64,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Define {
        changes: Vec<Change>,
        delete_topic: Option<String>,
        /// New queries read streams from the start, unless their plans say otherwise.
        from_start: bool,
    },
    Pause(Vec<String>),
    Resume(Vec<String>),
    Set {
        property: String,
        value: String,
    },
}

const APPEND: u8 = b'A';
const CONTROL: u8 = b'C';
const FETCHED: u8 = b'K';

impl Entry {
    pub(super) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Append(runs) => {
                let mut out = vec![APPEND];
                for (topic, records) in runs {
                    write_bytes(topic.as_bytes(), &mut out);
                    write_int(records.len() as i64, &mut out);
                    records.iter().for_each(|record| write_record(record, &mut out));
                }
                out
            }
            Self::Fetched(Fetched { query, topics, moves, records }) => {
                let mut out = vec![FETCHED];
                write_bytes(&to_json(&(query, topics, moves)), &mut out);
                for (topic, record) in records {
                    write_placed(*topic as u32, record, &mut out);
                }
                out
            }
            Self::Control(control) => [vec![CONTROL], to_json(control)].concat(),
        }
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, String> {
        match bytes {
            [APPEND, runs @ ..] => Ok(Self::Append(read_runs(runs)?)),
            [FETCHED, rest @ ..] => read_fetched(rest).map(Self::Fetched),
            [CONTROL, json @ ..] => from_json(json).map(Self::Control),
            _ => Err("it is of an unknown kind".to_owned()),
        }
    }

    /// The number of records that it appends.
    pub(super) fn records(&self) -> usize {
        match self {
            Self::Append(runs) => runs.iter().map(|(_, records)| records.len()).sum(),
            Self::Fetched(_) | Self::Control(_) => 0,
        }
    }
}

fn read_runs(mut bytes: &[u8]) -> Checked<Vec<(String, Vec<Record>)>> {
    let mut runs = Vec::new();
    while !bytes.is_empty() {
        runs.push((stored::text(&mut bytes)?.to_owned(), stored::list(&mut bytes, read_record)?));
    }
    Ok(runs)
}

fn read_fetched(mut bytes: &[u8]) -> Result<Fetched, String> {
    let (query, topics, moves) = from_json(stored::string(&mut bytes)?)?;
    let mut fetched = Fetched { query, topics, moves, records: Vec::new() };
    while !bytes.is_empty() {
        let (topic, record) = read_placed(&mut bytes)?;
        fetched.records.push((topic as usize, record));
    }
    let moved = fetched.moves.iter().map(|(topic, ..)| topic);
    let mut named = fetched.records.iter().map(|(topic, _)| topic).chain(moved);
    stored::require(named.all(|&topic| topic < fetched.topics.len()), "it lacks a topic")?;
    Ok(fetched)
}

pub(super) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("plans and numbers are JSON")
}

/// Reads what [`to_json`] wrote. Expressions nest deeper than serde allows by default.
pub(super) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer).map_err(|error| error.to_string())
}
