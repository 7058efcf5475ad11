//! Puts the rows of several batches back into the order of the input.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use crate::{Batch, Flags};

/// With more sorted runs than this, sorting from scratch is quicker than merging them.
const MAX_RUNS: usize = 32;

impl Batch {
    /// The rows of `batches`, which have the same columns, in order of position and path.
    pub fn merge(batches: Vec<Self>) -> Self {
        let all = Self::concat(batches);
        let starts_run = |&row: &u32| row == 0 || all.goes_before(row, row - 1);
        let starts: Vec<u32> =
            (0..all.len() as u32).filter(starts_run).take(MAX_RUNS + 1).collect();
        match starts.len() {
            0 | 1 => all,
            2..=MAX_RUNS => all.take(all.merge_runs(&starts, all.len() as u32)),
            _ => all.take(all.sorted_rows()),
        }
    }

    /// The rows of the sorted runs that have these `starts`, of which the last goes on to `end`.
    fn merge_runs(&self, starts: &[u32], end: u32) -> Vec<u32> {
        if let &[start] = starts {
            return (start..end).collect();
        }
        let (first, second) = starts.split_at(starts.len() / 2);
        let (earlier, later) = (self.merge_runs(first, second[0]), self.merge_runs(second, end));
        let (mut rows, mut a, mut b) = (Vec::with_capacity(earlier.len() + later.len()), 0, 0);
        // Which worker had a row is a toss of a coin, so nothing here may branch on it.
        while let (Some(&left), Some(&right)) = (earlier.get(a), later.get(b)) {
            let takes_right = self.goes_before(right, left);
            rows.push(select_unpredictable(takes_right, right, left));
            (a, b) = (a + usize::from(!takes_right), b + usize::from(takes_right));
        }
        rows.extend(earlier[a..].iter().chain(&later[b..]));
        rows
    }

    /// The position and the first bytes of the path settle most comparisons without a look at a row.
    fn sorted_rows(&self) -> Vec<u32> {
        let keyed = |row: u32| {
            let path = self.path(row as usize).iter().take(size_of::<u128>());
            let head = path
                .zip(1..)
                .fold(0, |head, (&byte, at)| head | u128::from(byte) << (128 - 8 * at));
            ((self.positions[row as usize], head), row)
        };
        let mut rows: Vec<_> = (0..self.len() as u32).map(keyed).collect();
        rows.sort_unstable_by(|(a, first), (b, second)| {
            a.cmp(b)
                .then_with(|| self.compare_within_position(*first, *second).then(first.cmp(second)))
        });
        rows.into_iter().map(|(_, row)| row).collect()
    }

    #[inline]
    fn goes_before(&self, row: u32, other: u32) -> bool {
        let [own, others] = [row, other].map(|row| self.positions[row as usize]);
        if own == others { self.compare_within_position(row, other).is_lt() } else { own < others }
    }

    /// Of the two halves of a change, the retraction comes first.
    fn compare_within_position(&self, row: u32, other: u32) -> Ordering {
        let is_new = |row: u32| !self.flags_at(row as usize).has(Flags::RETRACT);
        let by_path = self.path(row as usize).iter().cmp(self.path(other as usize));
        by_path.then_with(|| is_new(row).cmp(&is_new(other)))
    }
}
