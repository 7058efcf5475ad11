//! One side of a join: its arrangement, and during an epoch the rows that each key can match.

use std::cell::OnceCell;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use millrace_columns::packed::{Rows, skip, unpack_column};
use millrace_columns::{Batch, unread_column};
use smallvec::SmallVec;

use super::Layout;
use crate::Epoch;
use crate::render::{Arranged, Edge};
use crate::state::{Arrangement, Found, KeyIds, Snapshot};
use crate::steps::{null_keys, pack_keys};

/// The key id of a row whose key matches nothing.
pub(super) const NO_KEY: u32 = u32::MAX;

pub(super) struct Side {
    pub key: Vec<usize>,
    /// `None` for a stream that only looks rows up.
    arrangement: Option<Arrangement>,
    pub nulls_match: bool,
    pub expires: bool,
    pub types: Vec<DataType>,
    /// The columns worth unpacking.
    pub wanted: Vec<bool>,
}

impl Side {
    /// The side of an arrangement.
    pub(super) fn arranged(edge: &Edge, layout: &Layout, side: usize) -> Self {
        let key = edge.routed_by.clone().expect("an arrangement is routed by its key");
        let Arranged { rows, nulls_match, expires } =
            edge.arrangement.clone().expect("the plan was checked");
        Self {
            arrangement: Some(rows),
            nulls_match,
            expires,
            ..Self::probing(edge, key, layout, side)
        }
    }

    pub(super) fn probing(edge: &Edge, key: Vec<usize>, layout: &Layout, side: usize) -> Self {
        let wanted = (0..edge.columns().len()).map(|column| layout.reads(side, column)).collect();
        Self {
            key,
            arrangement: None,
            nulls_match: false,
            expires: false,
            types: edge.arrow_types(),
            wanted,
        }
    }

    pub(super) fn keys(&self, batch: &Batch) -> Rows {
        pack_keys(batch, &self.key)
    }

    /// The id of each row's key among `distinct`, or [`NO_KEY`].
    pub(super) fn key_ids<'a>(
        &self,
        batch: &Batch,
        keys: &'a Rows,
        distinct: &mut KeyIds<'a>,
    ) -> Vec<u32> {
        let mut ids = distinct.number(keys);
        if let Some(nulls) = null_keys(batch, &self.key).filter(|_| !self.nulls_match) {
            (!nulls.inner()).set_indices().for_each(|row| ids[row] = NO_KEY);
        }
        ids
    }

    pub(super) fn before(&mut self, epoch: Epoch) -> Snapshot {
        self.arrangement.as_mut().expect("only an arrangement is looked up").before(epoch)
    }

    pub(super) fn advance(&mut self, frontier: Option<Epoch>) {
        self.arrangement.iter_mut().for_each(|arrangement| arrangement.advance(frontier));
    }

    pub(super) fn expire(&self, horizon: i64) {
        self.arrangement.iter().for_each(|arrangement| arrangement.expire(horizon));
    }
}

/// A side's rows during one epoch. Those of its batch are numbered first, then the fetched ones.
pub(super) struct SideRows<'a> {
    batch: &'a Batch,
    packed: OnceCell<Rows>,
    fetched: Vec<Found<'a>>,
    append_only: bool,
    /// For each key id that the other side asks about, its rows, in the arrangement's order.
    live: Vec<Option<SmallVec<[u32; 2]>>>,
}

impl<'a> SideRows<'a> {
    /// Fetches the rows of each key for which `asked` gives a range of timestamps.
    pub(super) fn fetch(
        batch: &'a Batch,
        snapshot: &'a Snapshot,
        distinct: &KeyIds,
        asked: &[Option<[i64; 2]>],
    ) -> Self {
        let mut live: Vec<_> = asked.iter().map(|times| times.map(|_| SmallVec::new())).collect();
        let mut fetched = Vec::new();
        let keys = distinct.keys.iter().zip(asked).enumerate();
        snapshot.find(
            keys.filter_map(|(id, (&key, &times))| Some((id, key, times?))),
            |id, rows| {
                let first = (batch.len() + fetched.len()) as u32;
                fetched.extend(rows);
                live[id] = Some((first..(batch.len() + fetched.len()) as u32).collect());
            },
        );
        Self {
            batch,
            packed: OnceCell::new(),
            fetched,
            append_only: snapshot.is_append_only(),
            live,
        }
    }

    /// The rows that the key has now, if it was asked about.
    #[inline]
    pub(super) fn of(&self, key: u32) -> &[u32] {
        self.live.get(key as usize).and_then(Option::as_deref).unwrap_or_default()
    }

    #[inline]
    pub(super) fn timestamp(&self, row: u32) -> i64 {
        match (row as usize).checked_sub(self.batch.len()) {
            Some(fetched) => self.fetched[fetched].timestamp,
            None => self.batch.timestamps[row as usize],
        }
    }

    fn bytes(&self, row: u32) -> &[u8] {
        let pack = || Rows::pack(&self.batch.columns, self.batch.len());
        match (row as usize).checked_sub(self.batch.len()) {
            Some(fetched) => self.fetched[fetched].row,
            None => self.packed.get_or_init(pack).get(row as usize),
        }
    }

    /// Adds or withdraws a row of the batch.
    #[inline]
    pub(super) fn apply(&mut self, key: u32, row: usize) {
        let Some(mut rows) = self.live.get_mut(key as usize).and_then(Option::take) else { return };
        let (weight, row) = (self.batch.flags_at(row).weight(), row as u32);
        let is_latest = |rows: &[u32]| {
            rows.last().is_none_or(|&last| self.timestamp(last) <= self.timestamp(row))
        };
        let after = |rows: &[u32]| match self.append_only {
            true if is_latest(rows) => rows.len(),
            true => rows.partition_point(|&other| self.timestamp(other) <= self.timestamp(row)),
            false => rows.partition_point(|&other| self.bytes(other) <= self.bytes(row)),
        };
        if weight > 0 {
            rows.insert(after(&rows), row);
        } else if weight < 0
            && let Some(last) = after(&rows).checked_sub(1)
            && self.bytes(rows[last]) == self.bytes(row)
        {
            rows.remove(last);
        }
        self.live[key as usize] = Some(rows);
    }

    /// The wanted columns of all the rows.
    pub(super) fn columns(&self, side: &Side) -> Vec<ArrayRef> {
        if self.fetched.is_empty() {
            return self.batch.columns.clone();
        }
        let mut rows: Vec<&[u8]> = self.fetched.iter().map(|found| found.row).collect();
        let needed = side.wanted.iter().rposition(|&wanted| wanted).map_or(0, |last| last + 1);
        let column = |index: usize| {
            if !side.wanted[index] {
                rows.iter_mut().for_each(|row| skip(&side.types[index], row));
                return unread_column(0);
            }
            let fetched = unpack_column(&side.types[index], &mut rows);
            arrow_select::concat::concat(&[&self.batch.columns[index], &fetched])
                .expect("the two parts have one type")
        };
        (0..needed).map(column).collect()
    }
}

/// For each of `count` keys, all timestamps if it is among `ids`.
pub(super) fn asked_about<'a>(
    count: usize,
    ids: impl IntoIterator<Item = &'a u32>,
) -> Vec<Option<[i64; 2]>> {
    let mut asked = vec![None; count];
    for &id in ids.into_iter().filter(|&&id| id != NO_KEY) {
        asked[id as usize] = Some(crate::state::ALL_TIMES);
    }
    asked
}
