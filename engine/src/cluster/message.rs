//! What process 0 and a follower say to each other during a run.
//!
//! A place in an input is JSON, which travels as text since bincode cannot describe it.

use std::collections::BTreeMap;

use millrace_connectors::EncodedRows;
use millrace_runtime::{Epoch, Lineage, SavedState, from_frame, to_frame};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Job;
use crate::collector::{Progress, Results};
use crate::merge::{ChunkId, Outline, Portion};
use crate::output::interleave::Piece;
use crate::rejects::{Rejecter, Rejection};

/// From process 0.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// A piece of the follower's share of the checkpoint. The reply only sets the pace.
    Restore(State),
    /// Comes after all of those.
    Start {
        /// The ids of the queries that go on from the checkpoint.
        resumed: Vec<String>,
        lineages: BTreeMap<String, Lineage>,
        /// For each feed that the follower alone reads, where it starts.
        shares: Vec<(usize, String)>,
    },
    /// Read the chunk at this place of a file, and decode it. The reply is a [`RangeRead`].
    ReadRange(ChunkId, String),
    /// Decode one more chunk of this share, when there is one.
    ReadShare(usize),
    /// What a worker is to send, and the first epoch that may come after that.
    Turn { worker: usize, portions: Vec<Portion>, frontier: Option<u64> },
    /// The reply is a [`crate::merge::Detail`] for each of some records.
    Describe(ChunkId, std::ops::Range<usize>),
    /// The reply is the place, and the records to skip there, after so many of a chunk's.
    Bookmark(ChunkId, usize),
    /// Nothing more will be asked about a chunk.
    Forget(ChunkId),
    /// The reply is the [`State`] of all workers.
    Save { is_full: bool },
}

/// Where the next chunk starts, or `None` if the file had ended.
pub(super) type RangeRead = Result<Option<String>, String>;

/// From a follower.
#[derive(Serialize, Deserialize)]
pub(super) enum News {
    /// A chunk is decoded, or its input has ended or failed.
    Decoded {
        chunk: ChunkId,
        worker: usize,
        outline: Result<Option<Outline>, String>,
        /// What is amiss with all that the follower has decoded of that input.
        warnings: Vec<String>,
    },
    Report(Report),
    /// A signal has asked it to stop.
    Stop,
}

/// A [`SavedState`].
#[derive(Serialize, Deserialize)]
pub(crate) struct State(String, String, ByteBuf, i64);

impl From<SavedState> for State {
    fn from(SavedState { query, step, records, growth }: SavedState) -> Self {
        Self(query, step, records.into(), growth)
    }
}

impl From<State> for SavedState {
    fn from(State(query, step, records, growth): State) -> Self {
        Self { query, step, records: records.into_vec(), growth }
    }
}

/// What a worker gives the collector.
#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) worker: usize,
    progress: [u64; 2],
    pieces: Vec<SentPiece>,
    rejections: Vec<Rejection>,
    for_log: Vec<Rejection>,
}

#[derive(Serialize, Deserialize)]
struct SentPiece {
    query: usize,
    places: ByteBuf,
    encoded: Option<(ByteBuf, Vec<usize>)>,
}

impl Report {
    pub(super) fn new(worker: usize, progress: Progress, results: Results) -> Self {
        let Results { pieces, rejections, for_log } = results;
        let send = |Piece { query, mut places, encoded }| {
            places.headers = None;
            let encoded = encoded.map(|EncodedRows { bytes, ends }| (bytes.into(), ends));
            SentPiece { query, places: to_frame(places).into(), encoded }
        };
        let progress = [progress.all.0, progress.before_log.0];
        Self {
            worker,
            progress,
            pieces: pieces.into_iter().map(send).collect(),
            rejections,
            for_log,
        }
    }

    /// What was sent, unless it cannot have come of `job`.
    pub(super) fn open(self, job: &Job) -> Option<(Progress, Results)> {
        let Self { progress: [all, before_log], pieces, rejections, for_log, .. } = self;
        let open = |SentPiece { query, places, encoded }| {
            let places = from_frame(&places).ok()?;
            let encoded =
                encoded.map(|(bytes, ends)| EncodedRows { bytes: bytes.into_vec(), ends });
            let fits = encoded.as_ref().is_none_or(|EncodedRows { bytes, ends }| {
                ends.len() == places.len() && ends.is_sorted() && ends.last() <= Some(&bytes.len())
            });
            let is_sound = fits && query < job.queries.len() && !places.is_empty();
            is_sound.then_some(Piece { query, places, encoded })
        };
        let pieces = pieces.into_iter().map(open).collect::<Option<_>>()?;
        let are_known = rejections.iter().chain(&for_log).all(|rejection| match rejection.by {
            Rejecter::Input => true,
            Rejecter::Source(source) => source < job.sources.len(),
            Rejecter::Query(query) => query < job.queries.len(),
        });
        let progress = Progress { all: Epoch(all), before_log: Epoch(before_log) };
        are_known.then_some((progress, Results { pieces, rejections, for_log }))
    }
}
