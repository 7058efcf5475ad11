//! Nets the changes of each input record, or of a whole epoch where that is all the demand.

use std::ops::Range;

use millrace_columns::packed::Packer;
use millrace_columns::{Batch, Flags};
use smallvec::SmallVec;

use super::{pack_keys, take_all, whole_rows, without_null_values};
use crate::Epoch;
use crate::dataflow::{Effects, Operator, Schedule};
use crate::render::{Edge, Rendered, Site};
use crate::state::KeyIds;

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    key: &[String],
    input: &Edge<'s>,
) -> Rendered<'s> {
    let key = input.indexes(key)?;
    let (inlet, routed_by) = input.together(&key);
    let operator = Consolidate { key, by_record: site.demand.every_change };
    let batches = site.stateful(vec![inlet], Schedule::default(), operator);
    Ok(site.edge(batches).routed_by(Some(routed_by)))
}

struct Consolidate {
    key: Vec<usize>,
    by_record: bool,
}

const NONE: u32 = u32::MAX;

impl Operator for Consolidate {
    fn process(&mut self, _: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let batch = without_null_values(inputs.remove(0));
        let keys = pack_keys(&batch, &self.key);
        let mut distinct = KeyIds::default();
        let ids = distinct.number(&keys);

        // Chain each row to the one before it that has its key and is netted with it.
        let mut latest = vec![NONE; distinct.keys.len()];
        let mut previous = vec![NONE; batch.len()];
        let mut is_last = vec![true; batch.len()];
        for (row, id) in ids.into_iter().enumerate() {
            let before = std::mem::replace(&mut latest[id as usize], row as u32);
            let apart =
                || self.by_record && batch.positions[before as usize] != batch.positions[row];
            if before != NONE && !apart() {
                (previous[row], is_last[before as usize]) = (before, false);
            }
        }

        let mut net = Net { packer: whole_rows(&batch), bytes: Vec::new(), rows: Vec::new() };
        let (mut effects, mut rows) = (Effects::default(), Vec::new());
        for last in (0..batch.len()).filter(|&row| is_last[row]) {
            let earlier = |&row: &usize| (previous[row] != NONE).then(|| previous[row] as usize);
            let left = net.of(&batch, std::iter::successors(Some(last), earlier).collect());
            // The halves of a change may have different keys, and each may be its key's last row.
            let branch = i64::from(!batch.flags_at(last).has(Flags::RETRACT));
            for row in left.into_iter().flatten() {
                effects.push(last, batch.timestamps[last], batch.flags_at(row), Some(branch));
                rows.push(row as u32);
            }
        }
        Ok(effects.into_batch(&batch, take_all(&batch.columns, rows)))
    }
}

/// Scratch space for netting the rows of one key.
struct Net<'a> {
    packer: Packer<'a>,
    bytes: Vec<u8>,
    rows: Vec<(Range<usize>, usize)>,
}

impl Net<'_> {
    /// The row that is gone and the row that is new, once equal rows among `rows` have cancelled.
    fn of(&mut self, batch: &Batch, rows: SmallVec<[usize; 4]>) -> [Option<usize>; 2] {
        let weight = |row| batch.flags_at(row).weight();
        let mut left = [None; 2];
        if let [row] = rows[..] {
            left[usize::from(weight(row) > 0)] = Some(row);
            return left;
        }
        self.bytes.clear();
        self.rows.clear();
        for row in rows {
            let start = self.bytes.len();
            self.packer.write(row, &mut self.bytes);
            self.rows.push((start..self.bytes.len(), row));
        }
        let bytes = |(range, _): &(Range<usize>, usize)| &self.bytes[range.clone()];
        self.rows.sort_unstable_by_key(bytes);
        for equal in self.rows.chunk_by(|a, b| bytes(a) == bytes(b)) {
            let sign = equal.iter().map(|&(_, row)| weight(row)).sum::<i64>().signum();
            if let Some(&(_, row)) = equal.iter().find(|&&(_, row)| weight(row) == sign) {
                left[usize::from(sign > 0)] = Some(row);
            }
        }
        left
    }
}
