//! Logical time: a record's position in the merged input, made of an epoch and a rank.
//!
//! Frontiers move an epoch at a time, and the order within an epoch is data in the batch. So
//! progress tracking costs the same for one record as for thousands.

use millrace_columns::Batch;

/// The most input records that one epoch may hold.
pub const MAX_EPOCH_RECORDS: usize = 65_536;

/// More than a dense count needs, so that readers may number their records sparsely.
const RANK_BITS: u32 = 24;

/// A run of consecutive input records that the dataflows take in as one batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch(pub u64);

impl Epoch {
    /// Holds what is there before any input: constant rows and restored state.
    pub const START: Self = Self(0);
    /// The first epoch of input.
    pub const FIRST: Self = Self(1);
    /// Holds what the end of the input causes.
    pub const END: Self = Self((u64::MAX >> RANK_BITS) - 1);

    /// The epoch that `position` lies in.
    pub fn of(position: u64) -> Self {
        Self(position >> RANK_BITS)
    }

    /// The rank of `position` within its epoch.
    pub fn rank_of(position: u64) -> usize {
        (position & ((1 << RANK_BITS) - 1)) as usize
    }

    /// The position of the epoch's record number `rank`, counted from 0.
    pub fn position(self, rank: usize) -> u64 {
        (self.0 << RANK_BITS) + rank as u64
    }

    /// False for a stored epoch that leaves too few after it. A thousand a second take 34 years to
    /// get there.
    pub fn is_plausible(self) -> bool {
        self.0 < Self::END.0 - (1 << 32)
    }

    /// The epoch after this one.
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// One row without columns at the epoch's first position, as the cause of what no record causes.
    pub(crate) fn moment(self) -> Batch {
        Batch { positions: vec![self.time()].into(), ..Batch::new(Vec::new(), vec![0]) }
    }

    /// The timely time of the epoch's messages.
    pub(crate) fn time(self) -> u64 {
        self.position(0)
    }
}
