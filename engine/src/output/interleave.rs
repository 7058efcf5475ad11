//! Puts the rows that several workers and queries encoded into the order of the input.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use millrace_columns::Batch;
use millrace_connectors::EncodedRows;

/// One worker's share of what one query wrote in one epoch.
pub(crate) struct Piece {
    /// An index in [`crate::Job::queries`].
    pub(crate) query: usize,
    /// The rows' positions and paths, without their columns.
    pub(crate) places: Batch,
    /// `None` if the sink has no destination.
    pub(crate) encoded: Option<EncodedRows>,
}

impl Piece {
    /// The number of rows before `position`.
    pub(crate) fn rows_before(&self, position: u64) -> usize {
        self.places.positions.partition_point(|&other| other < position)
    }

    pub(crate) fn bytes(&self, rows: Range<usize>) -> &[u8] {
        let Some(EncodedRows { bytes, ends }) = &self.encoded else { return &[] };
        let start = |row: usize| row.checked_sub(1).map_or(0, |before| ends[before]);
        &bytes[start(rows.start)..start(rows.end)]
    }

    /// Queries come before paths, as they do for the readers of a topic that several write.
    fn order(&self, row: usize) -> (u64, usize, &[u8]) {
        (self.places.positions[row], self.query, self.places.path(row))
    }
}

/// Gives `take` the rows of `pieces` before position `end`, in order, in runs as long as can be.
pub(crate) fn interleave<E>(
    pieces: &[Piece],
    end: u64,
    mut take: impl FnMut(&Piece, Range<usize>) -> Result<(), E>,
) -> Result<(), E> {
    let lengths: Vec<usize> = pieces.iter().map(|piece| piece.rows_before(end)).collect();
    let head = |index: usize, row: usize| {
        (row < lengths[index]).then(|| Reverse((pieces[index].order(row), index, row)))
    };
    let mut heads: BinaryHeap<_> = (0..pieces.len()).filter_map(|index| head(index, 0)).collect();
    while let Some(Reverse((_, index, start))) = heads.pop() {
        let (piece, len) = (&pieces[index], lengths[index]);
        let overtaken = heads.peek().and_then(|Reverse((rival, ..))| {
            (start + 1..len).find(|&row| piece.order(row) > *rival)
        });
        let stop = overtaken.unwrap_or(len);
        take(piece, start..stop)?;
        heads.extend(head(index, stop));
    }
    Ok(())
}
