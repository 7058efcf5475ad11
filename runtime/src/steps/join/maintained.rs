//! Keeps the join of two arrangements up to date under changes to either.

use arrow_array::ArrayRef;
use millrace_columns::packed::Rows;
use millrace_columns::sortable::SortKeys;
use millrace_columns::stored::Checked;
use millrace_columns::{Batch, Flags};
use millrace_plans::{Join, JoinKind, JoinTimestamp};

use super::side::asked_about;
use super::{
    Cause, LEFT, Layout, Matches, NO_ROW, RIGHT, Side, SideRows, causes, in_turn, kept_unmatched,
};
use crate::Epoch;
use crate::dataflow::{Operator, Schedule, StreamTime};
use crate::render::{Edge, Rendered, Site};
use crate::state::{KeyIds, Records, StateLog};
use crate::steps::{Change, Order, changes, check_results};

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    step: &Join,
    left: &Edge<'s>,
    right: &Edge<'s>,
) -> Rendered<'s> {
    let layout = Layout::new(&step.columns, left, right)?;
    let mut sides = [Side::arranged(right, &layout, RIGHT), Side::arranged(left, &layout, LEFT)];
    let primary_key = step.left_primary_key.as_ref().map(|key| left.indexes(key)).transpose()?;
    primary_key.iter().flatten().for_each(|&column| sides[LEFT].wanted[column] = true);

    let mut inlets = vec![right.in_place(), left.in_place()];
    if sides.iter().any(|side| side.expires) {
        inlets.extend([site.clock(&right.batches), site.clock(&left.batches)]);
    }
    let routed_by = layout.routing(step.kind, [&sides[RIGHT].key, &sides[LEFT].key]);
    let rules = Rules {
        kind: step.kind,
        timestamp: step.timestamp,
        left_primary_key: primary_key.map(|key| Order::ascending(left.columns(), &key)),
    };
    let operator = Maintained { rules, sides, layout, times: Default::default() };
    let batches = site.stateful(inlets, Schedule::default(), operator);
    Ok(site.edge(batches).routed_by(routed_by))
}

struct Maintained {
    rules: Rules,
    sides: [Side; 2],
    layout: Layout,
    /// Each side's stream time, if rows expire.
    times: [StreamTime; 2],
}

struct Rules {
    kind: JoinKind,
    timestamp: JoinTimestamp,
    left_primary_key: Option<Order>,
}

impl Operator for Maintained {
    fn process(&mut self, epoch: Epoch, inputs: Vec<Batch>) -> Result<Batch, String> {
        let keys = [RIGHT, LEFT].map(|side| self.sides[side].keys(&inputs[side]));
        let mut distinct = KeyIds::default();
        let ids = [RIGHT, LEFT]
            .map(|side| self.sides[side].key_ids(&inputs[side], &keys[side], &mut distinct));
        let snapshots = self.sides.each_mut().map(|side| side.before(epoch));
        let rows = [RIGHT, LEFT].map(|side| {
            // A change also needs its own side's rows if it may be its key's first or last.
            let own = if self.rules.counts_matter(side) { &ids[side][..] } else { &[] };
            let asked = asked_about(distinct.keys.len(), ids[1 - side].iter().chain(own));
            SideRows::fetch(&inputs[side], &snapshots[side], &distinct, &asked)
        });
        let columns = [RIGHT, LEFT].map(|side| rows[side].columns(&self.sides[side]));

        let mut replay = Replay {
            rules: &self.rules,
            inputs: &inputs,
            left: &columns[LEFT],
            rows,
            matches: Matches::default(),
        };
        let changes = [RIGHT, LEFT].map(|side| changes(&inputs[side], &keys[side]));
        for (side, change) in in_turn(&inputs, changes, |change| change.row()) {
            replay.apply(side, ids[side][change.row()], change);
            check_results(replay.matches.effects.len())?;
        }
        let result = replay.matches.finish(
            &self.layout,
            [&columns[RIGHT], &columns[LEFT]],
            &causes(&inputs),
        );

        for (time, clock) in self.times.iter_mut().zip(&inputs[2..]) {
            time.advance(clock);
        }
        let horizon = self.times[RIGHT].now.min(self.times[LEFT].now);
        self.sides.iter().filter(|side| side.expires).for_each(|side| side.expire(horizon));
        // The halves of a change to the join key were replayed apart, and share their paths.
        let in_order = inputs[..2].iter().all(|input| input.flags.is_none());
        Ok(if in_order { result } else { Batch::merge(vec![result]) })
    }

    fn advance(&mut self, frontier: Option<Epoch>) {
        self.sides.iter_mut().for_each(|side| side.advance(frontier));
    }

    fn save(&mut self, log: &mut StateLog) {
        StreamTime::save(&self.times, log);
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        StreamTime::load_last(&mut self.times, records)
    }
}

impl Rules {
    /// True if the other side's rows fare differently when `side` has no row for their key.
    fn counts_matter(&self, side: usize) -> bool {
        kept_unmatched(self.kind)[1 - side] || (side == RIGHT && self.kind == JoinKind::Semi)
    }
}

/// One epoch's changes, taken in order.
struct Replay<'a> {
    rules: &'a Rules,
    inputs: &'a [Batch],
    left: &'a [ArrayRef],
    rows: [SideRows<'a>; 2],
    matches: Matches,
}

/// Where a change can pad or unpad other rows, each half may cause whole changes of its own. This
/// puts those of a lone retraction before those of the new row that shares its path.
const BEFORE_NEW_ROW: i64 = -(1 << 32);

impl Replay<'_> {
    fn apply(&mut self, side: usize, key: u32, change: Change) {
        let batch = &self.inputs[side];
        let cause = Cause::new(self.inputs, side, change.row());
        let now = batch.timestamps[change.row()];
        let was_empty = self.rows[side].of(key).is_empty();
        [change.old, change.new]
            .into_iter()
            .flatten()
            .for_each(|row| self.rows[side].apply(key, row));
        let is_empty = self.rows[side].of(key).is_empty();

        // What each row of the other side was paired with, and is paired with now.
        let new_row = change.new.filter(|&row| batch.flags_at(row).weight() > 0);
        let mut own = [change.old, new_row].map(|row| row.map(|row| row as u32));
        let mut others = self.rows[1 - side].of(key);
        let stands_apart = change.new.is_none() && self.rules.counts_matter(side);
        let first_branch = if stands_apart { BEFORE_NEW_ROW } else { 0 };
        let filters = matches!(self.rules.kind, JoinKind::Semi | JoinKind::Anti);
        if filters && side == LEFT {
            let passes = others.is_empty() == (self.rules.kind == JoinKind::Anti);
            others = if passes { &[NO_ROW] } else { &[] };
        } else if others.is_empty() {
            others = if kept_unmatched(self.rules.kind)[side] { &[NO_ROW] } else { &[] };
        } else if self.rules.counts_matter(side) {
            let alone =
                |empty: bool| (empty != (self.rules.kind == JoinKind::Semi)).then_some(NO_ROW);
            own = match filters {
                true if was_empty == is_empty => [None; 2],
                true => [alone(was_empty), alone(is_empty)],
                false => [own[0].or(alone(was_empty)), own[1].or(alone(is_empty))],
            };
        }
        if own == [None; 2] || own == [Some(NO_ROW); 2] {
            others = &[];
        }

        let sorted =
            self.rules.left_primary_key.as_ref().filter(|_| side == RIGHT && others.len() > 1);
        let sorted = sorted.map(|key| sorted_rows(&key.keys(self.left), others));
        for (branch, &other) in (first_branch..).zip(sorted.as_deref().unwrap_or(others)) {
            let timestamp = match self.rules.timestamp {
                JoinTimestamp::Greater if other != NO_ROW => {
                    now.max(self.rows[1 - side].timestamp(other))
                }
                _ => now,
            };
            for (row, flags) in own.into_iter().zip([Flags::RETRACT, Flags::NONE]) {
                row.inspect(|&row| {
                    self.matches.push(cause, [row, other], timestamp, flags, branch)
                });
            }
        }
        if let Some(deletion) = change.new.filter(|_| new_row.is_none())
            && side == LEFT
            && self.rules.left_primary_key.is_some()
        {
            self.matches.push(cause, [deletion as u32, NO_ROW], now, Flags::NULL_VALUE, 0);
        }
    }
}

fn sorted_rows(order: &SortKeys, rows: &[u32]) -> Vec<u32> {
    let mut keys = Rows::default();
    rows.iter().for_each(|&row| keys.push_with(|out| order.write(row as usize, out)));
    let mut sorted: Vec<(&[u8], u32)> = keys.iter().zip(rows.iter().copied()).collect();
    sorted.sort_unstable();
    sorted.into_iter().map(|(_, row)| row).collect()
}
