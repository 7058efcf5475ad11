//! Saved state: for each step, a log of keyed records that the step itself can replay.
//!
//! A record's key says which worker owns it, so state restores on any number of workers.

use std::ops::Range;

use millrace_columns::packed::{read_bytes, write_bytes, write_bytes_with};
use millrace_columns::stored::{self, Checked, Malformed};

use crate::dataflow::owner;

/// How much of the state to save.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Everything, so that no earlier save is needed.
    All,
    /// What has changed since the last save. The first save of a run must be [`Self::All`].
    Changes,
}

/// A piece of what one worker saved of one step. The pieces must be restored in their order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedState {
    /// The query id: the first half of the state id.
    pub query: String,
    /// The step's name: the second half.
    pub step: String,
    /// The records. Loading checks only their form, so whoever stores them must detect damage.
    pub records: Vec<u8>,
    /// About how many bytes the step's whole state has gained since it was last saved. The rest of
    /// `records` replaces earlier records. It need not be stored.
    pub growth: i64,
}

impl SavedState {
    /// The part of it that `workers` load, out of `peers`.
    pub fn for_workers(&self, workers: Range<usize>, peers: usize) -> Result<Self, String> {
        let (mut rest, mut records) = (&self.records[..], Vec::new());
        while !rest.is_empty() {
            let record = rest;
            let key = pass_record(&mut rest).map_err(|cause| self.blame(cause))?;
            if key.is_none_or(|key| workers.contains(&owner(key, peers))) {
                records.extend_from_slice(&record[..record.len() - rest.len()]);
            }
        }
        Ok(Self { query: self.query.clone(), step: self.step.clone(), records, growth: 0 })
    }

    /// The records that `worker` owns, and the shared ones.
    pub(crate) fn share(&self, worker: usize, peers: usize) -> Checked<Records<'_>> {
        let mut rest = &self.records[..];
        while !rest.is_empty() {
            pass_record(&mut rest)?;
        }
        Ok(Records { rest: &self.records, worker, peers })
    }

    /// Says that this piece cannot be read.
    pub(crate) fn blame(&self, cause: Malformed) -> String {
        let (query, step) = self.holders().next().unwrap_or_default();
        format!("the state of step {step} of query {query} is unreadable ({cause})")
    }
}

/// Takes a record off the front of `bytes`, and gives its key.
fn pass_record<'a>(bytes: &mut &'a [u8]) -> Checked<Option<&'a [u8]>> {
    let key = stored::nullable_string(bytes)?;
    stored::string(bytes).map(|_| key)
}

/// One piece of saved state.
pub(crate) enum Record<'a> {
    /// Belongs to the owner of a packed key.
    Keyed { key: &'a [u8], body: &'a [u8] },
    /// Goes to every worker, as stream time does.
    Shared(&'a [u8]),
}

pub(crate) struct Records<'a> {
    rest: &'a [u8],
    worker: usize,
    peers: usize,
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        while !self.rest.is_empty() {
            let (key, body) = (read_bytes(&mut self.rest), read_bytes(&mut self.rest)?);
            match key {
                None => return Some(Record::Shared(body)),
                Some(key) if owner(key, self.peers) == self.worker => {
                    return Some(Record::Keyed { key, body });
                }
                Some(_) => {}
            }
        }
        None
    }
}

/// A piece ends once it has this many bytes, so that a restore never holds much besides the state.
const PIECE_BYTES: usize = 4 << 20;

/// Collects the records that a step saves.
pub(crate) struct StateLog {
    pub extent: Extent,
    /// The number of records that the whole state would take.
    pub live: usize,
    /// Present if the state is only to be measured: an estimate of its bytes. Such a save must
    /// leave the state's note of what has changed as it is.
    pub measured: Option<usize>,
    written: usize,
    full_pieces: Vec<Vec<u8>>,
    records: Vec<u8>,
}

impl StateLog {
    pub(crate) fn new(extent: Extent) -> Self {
        let (full_pieces, records) = Default::default();
        Self { extent, live: 0, measured: None, written: 0, full_pieces, records }
    }

    /// The bytes that have been written.
    pub(crate) fn bytes(&self) -> usize {
        self.full_pieces.iter().map(Vec::len).sum::<usize>() + self.records.len()
    }

    pub(crate) fn keyed(&mut self, key: &[u8], body: impl FnOnce(&mut Vec<u8>)) {
        write_bytes(key, &mut self.records);
        self.write_body(body);
    }

    pub(crate) fn shared(&mut self, body: impl FnOnce(&mut Vec<u8>)) {
        // A packed NULL in place of the key.
        self.records.push(0);
        self.write_body(body);
    }

    fn write_body(&mut self, body: impl FnOnce(&mut Vec<u8>)) {
        write_bytes_with(&mut self.records, body);
        self.written += 1;
        if self.records.len() >= PIECE_BYTES {
            let next = Vec::with_capacity(PIECE_BYTES + PIECE_BYTES / 16);
            self.full_pieces.push(std::mem::replace(&mut self.records, next));
        }
    }

    /// The pieces. `live_before` is what [`Self::live`] came to in the step's last save.
    pub(crate) fn finish(
        self,
        query: &str,
        step: &str,
        live_before: usize,
    ) -> impl Iterator<Item = SavedState> {
        let gained = (self.live as f64 - live_before as f64) / self.written as f64;
        let piece = move |records: Vec<u8>| SavedState {
            query: query.into(),
            step: step.into(),
            growth: (gained * records.len() as f64) as i64,
            records,
        };
        let pieces = self.full_pieces.into_iter().chain([self.records]);
        pieces.filter(|records| !records.is_empty()).map(piece)
    }
}
