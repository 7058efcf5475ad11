//! The ordered rows of one partition: its leaders in a list, and the others in a tree.
//!
//! A change costs the logarithm of the partition's size, plus the number of leaders if it is
//! among them.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry as TreeEntry;
use std::rc::Rc;

use arrow_schema::DataType;
use millrace_columns::Flags;
use millrace_columns::stored::{self, Checked};
use millrace_plans::{Ranking, Ties, TopN};

#[derive(Clone, Copy)]
pub(super) struct Rules {
    ranking: Ranking,
    ties: Ties,
    offset: u64,
    limit: u64,
    pub shows_rank: bool,
    /// The rows behind the leaders are held too.
    pub keeps_followers: bool,
}

impl Rules {
    pub(super) fn new(step: &TopN) -> Self {
        Self {
            ranking: step.ranking,
            ties: step.ties,
            offset: step.offset,
            limit: step.limit.unwrap_or(u64::MAX),
            shows_rank: step.rank_column.is_some(),
            keeps_followers: !step.leaders_only,
        }
    }

    /// The number of each of `entries`, which are in order.
    fn ranks<'a>(
        self,
        entries: impl Iterator<Item = &'a Entry>,
    ) -> impl Iterator<Item = (&'a Entry, u64)> {
        let (mut previous, mut rank): (Option<&Entry>, u64) = (None, 0);
        entries.zip(1..).map(move |(entry, number)| {
            let is_peer =
                || previous.is_some_and(|previous| previous.sort_key() == entry.sort_key());
            rank = match self.ranking {
                Ranking::RowNumber => number,
                _ if is_peer() => rank,
                Ranking::Rank => number,
                Ranking::DenseRank => rank + 1,
            };
            previous = Some(entry);
            (entry, rank)
        })
    }

    /// How many of `entries`, which are in order, are within the limit.
    fn leading(self, entries: &[Entry]) -> usize {
        match self.ranking {
            _ if entries.len() as u64 <= self.limit => entries.len(),
            Ranking::RowNumber => self.limit as usize,
            _ => self.ranks(entries.iter()).take_while(|&(_, rank)| rank <= self.limit).count(),
        }
    }
}

/// A sort key, the packed row, and the key's length. Entries compare by key and then by row.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry(Rc<[u8]>);

impl Entry {
    pub(super) fn new(
        sort_key: &[u8],
        scratch: &mut Vec<u8>,
        row: impl FnOnce(&mut Vec<u8>),
    ) -> Self {
        scratch.clear();
        scratch.extend_from_slice(sort_key);
        row(scratch);
        scratch.extend_from_slice(&(sort_key.len() as u32).to_le_bytes());
        Self(scratch[..].into())
    }

    /// The entry that had these [`Self::bytes`], with a row of these types.
    pub(super) fn load(types: &[DataType], bytes: &[u8]) -> Checked<Self> {
        stored::row(types, stored::sorted_row(bytes)?.1)?;
        Ok(Self(bytes.into()))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    fn parts(&self) -> (&[u8], &[u8]) {
        stored::sorted_row(&self.0).expect("an entry ends in a length")
    }

    #[inline]
    fn sort_key(&self) -> &[u8] {
        self.parts().0
    }

    pub(super) fn row(&self) -> &[u8] {
        self.parts().1
    }
}

#[derive(Default)]
pub(super) struct Partition {
    /// The rows whose number is within the limit, in order.
    leaders: Vec<Entry>,
    /// The number of copies of each other row.
    followers: BTreeMap<Entry, usize>,
}

impl Partition {
    /// The partition of what [`Self::entries`] gave.
    pub(super) fn restore(entries: Vec<Entry>, rules: Rules) -> Self {
        let mut partition = Self { leaders: entries, followers: BTreeMap::new() };
        partition.demote(rules);
        partition.leaders.shrink_to_fit();
        partition
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        let followers = self.followers.iter().flat_map(|(entry, &n)| std::iter::repeat_n(entry, n));
        self.leaders.iter().chain(followers)
    }

    pub(super) fn leaders(&self) -> &[Entry] {
        &self.leaders
    }

    pub(super) fn is_empty(&self) -> bool {
        self.leaders.is_empty() && self.followers.is_empty()
    }

    /// False if a row with this key is certain to be behind the leaders.
    #[inline]
    pub(super) fn may_lead(&self, sort_key: &[u8], rules: Rules) -> bool {
        let Some(last) = self.leaders.last() else { return true };
        let is_full = || match rules.ranking {
            Ranking::RowNumber | Ranking::Rank => self.leaders.len() as u64 >= rules.limit,
            Ranking::DenseRank => rules.ranks(self.leaders.iter()).any(|(_, n)| n >= rules.limit),
        };
        sort_key <= last.sort_key() || !is_full()
    }

    pub(super) fn insert(&mut self, entry: Entry, rules: Rules) {
        if !self.may_lead(entry.sort_key(), rules) {
            return self.follow(entry, rules);
        }
        let place = self.leaders.partition_point(|leader| match rules.ties {
            Ties::Row => *leader <= entry,
            Ties::Earlier => leader.sort_key() <= entry.sort_key(),
            Ties::Later => leader.sort_key() < entry.sort_key(),
        });
        // Most partitions stay small, so they get no spare room until they have a few rows.
        if self.leaders.len() < 2 {
            self.leaders.reserve_exact(1);
        }
        self.leaders.insert(place, entry);
        self.demote(rules);
    }

    pub(super) fn remove(&mut self, entry: &Entry, rules: Rules) {
        if self.unfollow(entry) {
            return;
        }
        let Ok(place) = self.leaders.binary_search(entry) else { return };
        self.leaders.remove(place);
        while let Some(next) = self.followers.keys().next().cloned() {
            self.leaders.push(next.clone());
            if rules.leading(&self.leaders) < self.leaders.len() {
                self.leaders.pop();
                break;
            }
            self.unfollow(&next);
        }
    }

    fn demote(&mut self, rules: Rules) {
        let leading = rules.leading(&self.leaders);
        while self.leaders.len() > leading
            && let Some(entry) = self.leaders.pop()
        {
            self.follow(entry, rules);
        }
    }

    fn follow(&mut self, entry: Entry, rules: Rules) {
        if rules.keeps_followers {
            *self.followers.entry(entry).or_default() += 1;
        }
    }

    /// Takes a copy of `entry` from the followers, if they have one.
    fn unfollow(&mut self, entry: &Entry) -> bool {
        let TreeEntry::Occupied(mut copies) = self.followers.entry(entry.clone()) else {
            return false;
        };
        *copies.get_mut() -= 1;
        if *copies.get() == 0 {
            copies.remove();
        }
        true
    }

    /// Reports the rows of `before` that are no longer shown as they were, and then the new ones.
    pub(super) fn differences(
        &self,
        before: &[Entry],
        rules: Rules,
        mut report: impl FnMut(Flags, &Entry, u64),
    ) {
        let shown = |leaders| {
            let ranked =
                rules.ranks(<[Entry]>::iter(leaders)).filter(|&(_, rank)| rank > rules.offset);
            let ranked =
                ranked.map(|(entry, rank)| (if rules.shows_rank { rank } else { 0 }, entry));
            let mut shown: smallvec::SmallVec<[(u64, &Entry); 16]> = ranked.collect();
            // Rows that tie are in order of arrival, which a merge cannot follow.
            if rules.ties != Ties::Row {
                shown.sort();
            }
            shown
        };
        let (old, new) = (shown(before), shown(&self.leaders));
        for (flags, rows, others) in [(Flags::RETRACT, &old, &new), (Flags::NONE, &new, &old)] {
            let mut others = others.iter().peekable();
            for row in rows {
                let compare = |other: &&(u64, &Entry)| match Rc::ptr_eq(&other.1.0, &row.1.0) {
                    true => other.0.cmp(&row.0),
                    false => (*other).cmp(row),
                };
                while others.next_if(|other| compare(other) == Ordering::Less).is_some() {}
                if others.next_if(|other| compare(other) == Ordering::Equal).is_none() {
                    report(flags, row.1, row.0);
                }
            }
        }
    }
}
