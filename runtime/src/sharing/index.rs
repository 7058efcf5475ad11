//! Finds the guards that admit a value, in time that does not grow with those that do not.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::guard::{Guard, Range};

/// A hash table of the single values, and a segment tree of the other ranges.
pub(super) struct Index {
    points: HashMap<Box<[u8]>, SmallVec<[u32; 2]>, RandomState>,
    /// The ends of the ranges, in order. They cut the values into slots: each end, and each gap.
    ends: Vec<Vec<u8>>,
    /// Node `n` covers what nodes `2n` and `2n + 1` do, and the second half are the slots. A guard
    /// is listed at the highest nodes that its range covers.
    tree: Vec<Vec<u32>>,
    /// The guards that admit NULL.
    pub nulls: Vec<u32>,
}

impl Index {
    /// Numbers `guards` from 0.
    pub(super) fn new<'a>(guards: impl Iterator<Item = &'a Guard>) -> Self {
        let mut index = Self {
            points: HashMap::default(),
            ends: Vec::new(),
            tree: Vec::new(),
            nulls: Vec::new(),
        };
        let mut ranges: Vec<(u32, &Range)> = Vec::new();
        for (number, guard) in (0..).zip(guards) {
            index.nulls.extend(guard.wants_nulls.then_some(number));
            for range in &guard.ranges {
                match range.point() {
                    Some(point) => index.points.entry(point.into()).or_default().push(number),
                    None => ranges.push((number, range)),
                }
            }
        }
        let ends = ranges.iter().flat_map(|(_, range)| range.low.iter().chain(&range.high));
        index.ends = ends.cloned().collect();
        index.ends.sort_unstable();
        index.ends.dedup();
        let slots = 2 * index.ends.len() + 1;
        index.tree = vec![Vec::new(); 2 * slots];
        for (number, Range { low, high }) in ranges {
            let mut from = slots + low.as_ref().map_or(0, |low| index.slot(low));
            let mut to = slots + high.as_ref().map_or(slots, |high| index.slot(high) + 1);
            while from < to {
                if from % 2 == 1 {
                    index.tree[from].push(number);
                }
                if to % 2 == 1 {
                    index.tree[to - 1].push(number);
                }
                (from, to) = (from.div_ceil(2), to / 2);
            }
        }
        index
    }

    /// Calls `visit` with each guard that admits the value with this sort key, perhaps repeatedly.
    #[inline]
    pub(super) fn find(&self, key: &[u8], mut visit: impl FnMut(u32)) {
        self.points.get(key).into_iter().flatten().for_each(|&guard| visit(guard));
        let mut node = self.tree.len() / 2 + self.slot(key);
        while node > 0 {
            self.tree[node].iter().for_each(|&guard| visit(guard));
            node /= 2;
        }
    }

    #[inline]
    fn slot(&self, key: &[u8]) -> usize {
        match self.ends.binary_search_by(|end| end[..].cmp(key)) {
            Ok(end) => 2 * end + 1,
            Err(gap) => 2 * gap,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use millrace_plans::Expr;

    use super::*;

    #[test]
    fn it_finds_just_the_guards_that_admit_a_value() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..40 {
            let mut range = || {
                let (low, width) = (random.u8(1..20), random.u8(..4).pow(2));
                let open = random.u8(..6);
                Range {
                    low: (open != 0).then(|| vec![low]),
                    high: (open != 1).then(|| vec![low + width]),
                }
            };
            let guard = |_| Guard {
                subject: Expr::column("X"),
                ranges: vec![range(), range()],
                wants_nulls: false,
            };
            let guards: Vec<_> = (0..count).map(guard).collect();
            let index = Index::new(guards.iter());
            for key in (0..32).map(|value| vec![value]) {
                let admits = |Range { low, high }: &Range| {
                    low.iter().all(|low| *low <= key) && high.iter().all(|high| key <= *high)
                };
                let expected = (0..count).filter(|&n| guards[n as usize].ranges.iter().any(admits));
                let mut found = BTreeSet::new();
                index.find(&key, |guard| _ = found.insert(guard));
                assert_eq!(found, expected.collect());
            }
        }
    }
}
