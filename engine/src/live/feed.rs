//! From a topic's frames to the rows that a dataflow takes.

use std::ops::Range;

use arrow_array::BinaryViewArray;
use millrace_columns::Batch;
use millrace_plans::Query;
use millrace_runtime::Epoch;

use super::Error;
use super::log::{Cursor, Frame};
use crate::rejects::Rejection;
use crate::source::ReadSource;

/// How many records a reader that is behind takes at a time.
pub(super) const SLICE_RECORDS: usize = 8_192;

/// Joins whole epochs up to `last` into one, until it has `budget` records: a frame for each cursor.
///
/// The records keep the order that a query would have seen them in, had it been running.
pub(super) fn read_slice(
    cursors: &mut [Cursor],
    last: u64,
    budget: usize,
) -> Result<Vec<Frame>, Error> {
    let mut slice = vec![Frame::default(); cursors.len()];
    let (mut records, mut next_rank) = (0, 0);
    while records < budget {
        let epochs = cursors.iter_mut().map(Cursor::next_epoch).collect::<Result<Vec<_>, _>>()?;
        let Some(epoch) = epochs.into_iter().flatten().min().filter(|&epoch| epoch <= last) else {
            break;
        };
        let frames = cursors.iter_mut().map(|cursor| cursor.next_until(epoch));
        let frames = frames.collect::<Result<Vec<_>, _>>()?;
        let mut ranks: Vec<u32> =
            frames.iter().flatten().flat_map(|frame| frame.ranks.iter().copied()).collect();
        ranks.sort_unstable();
        ranks.dedup();
        for (joined, frame) in slice.iter_mut().zip(frames) {
            let Some(frame) = frame else { continue };
            let dense = |rank: &u32| next_rank + ranks.partition_point(|other| other < rank) as u32;
            records += frame.len();
            joined.ranks.extend(frame.ranks.iter().map(dense));
            joined.records.extend(frame.records);
        }
        next_rank += ranks.len() as u32;
    }
    Ok(slice)
}

/// Which read columns of its source `query` needs, added to `wanted`.
pub(super) fn add_wanted(reader: &ReadSource, query: &Query, wanted: &mut [bool]) {
    let columns = reader.source.read_columns();
    for scan in query.scans().filter(|scan| scan.source == reader.source.name) {
        for (column, wanted) in columns.iter().zip(&mut *wanted) {
            *wanted |= scan.columns.iter().any(|used| used.name == column.name);
        }
    }
}

/// The good rows of `part` of `frame`, at their positions in `epoch`.
pub(super) fn decode(
    reader: &ReadSource,
    wanted: &[bool],
    (frame, part): (&Frame, Range<usize>),
    epoch: Epoch,
    rejections: &mut Vec<Rejection>,
) -> Batch {
    let ranks = &frame.ranks;
    let mut decoded = reader.codec.decode(&frame.records[part.clone()], wanted);
    let positions = ranks[part.clone()].iter().map(|&rank| epoch.position(rank as usize));
    decoded.batch.positions = positions.collect();
    if ranks.windows(2).any(|pair| pair[0] == pair[1]) {
        let path =
            |index: usize| index.saturating_sub(ranks.partition_point(|&rank| rank < ranks[index]));
        let paths = part.map(|index| (path(index) as u32).to_be_bytes());
        decoded.batch.paths = Some(BinaryViewArray::from_iter_values(paths));
    }
    reader.admit(decoded, rejections)
}
