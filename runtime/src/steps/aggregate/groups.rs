//! The groups of an aggregate, and the changes that they report: each one, an epoch's net effect,
//! or only the last.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use millrace_columns::packed::{Rows, unpack, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_columns::{Batch, Flags, arrow_type};
use millrace_plans::{Aggregate, Column, WindowBounds};

use super::Accumulators;
use crate::dataflow::Effects;
use crate::render::{Edge, Site};
use crate::steps::{Change, Order, check_results, pack_keys, take_all};

/// A window's start and end. A step without windows ignores them.
pub(super) type Bounds = [i64; 2];

pub(super) struct Groups {
    /// The input columns that are grouped by.
    key: Vec<usize>,
    key_columns: Vec<Column>,
    key_types: Vec<DataType>,
    windowed: bool,
    /// A group's row may be deleted, and not only replaced.
    deletes: bool,
    keep_empty: bool,
    retractions: bool,
    old_rows: bool,
    reporting: Reporting,
    accumulators: Accumulators,
    /// By slot.
    groups: Vec<Group>,
    results: Results,
    /// The groups that changed in this epoch, when only its net effect is reported.
    touched: Vec<Touched>,
    /// The keys of the results, when they are reported on closing.
    closed_keys: Rows,
}

#[derive(Clone, Copy, PartialEq)]
enum Reporting {
    EachChange,
    EachEpoch,
    OnClose,
}

#[derive(Clone, Copy, Default)]
struct Group {
    bounds: Bounds,
    timestamp: i64,
    rows: i64,
    /// It has a row in the table.
    present: bool,
    touched: bool,
}

struct Touched {
    slot: u32,
    /// The first row to touch the group, and its branch: where the report goes.
    cause: usize,
    branch: Option<i64>,
    /// The group's results and window before that, if it had a row that may need retracting.
    old: Option<(u32, Bounds)>,
}

#[derive(Default)]
struct Results {
    effects: Effects,
    /// The row of the accumulators' output that each result shows.
    values: Vec<u32>,
    bounds: Vec<Bounds>,
}

impl Groups {
    pub(super) fn new(
        site: &Site,
        step: &Aggregate,
        input: &Edge,
        retractions: bool,
    ) -> Result<Self, String> {
        let key = input.indexes(&step.group)?;
        let reporting = match step.window {
            Some(window) if window.emit_final => Reporting::OnClose,
            _ if site.demand.every_change => Reporting::EachChange,
            _ => Reporting::EachEpoch,
        };
        let sessions =
            step.window.is_some_and(|w| matches!(w.bounds, WindowBounds::Session { .. }));
        Ok(Self {
            key_columns: key.iter().map(|&index| input.columns()[index].clone()).collect(),
            key_types: key.iter().map(|&index| arrow_type(&input.columns()[index].ty)).collect(),
            windowed: step.window.is_some(),
            deletes: retractions || sessions || input.expires_keys,
            keep_empty: step.keep_empty_groups || key.is_empty(),
            key,
            retractions,
            old_rows: site.demand.old_rows,
            reporting,
            accumulators: Accumulators::new(&step.aggregates, input.columns(), retractions, site)?,
            groups: Vec::new(),
            results: Results::default(),
            touched: Vec::new(),
            closed_keys: Rows::default(),
        })
    }

    pub(super) fn keys(&self, batch: &Batch) -> Rows {
        pack_keys(batch, &self.key)
    }

    pub(super) fn reports_on_close(&self) -> bool {
        self.reporting == Reporting::OnClose
    }

    pub(super) fn has_retractions(&self) -> bool {
        self.retractions
    }

    /// A slot for a group that has no row yet.
    #[inline]
    pub(super) fn create(&mut self, bounds: Bounds) -> u32 {
        let slot = self.accumulators.allocate();
        let group = Group { bounds, timestamp: i64::MIN, ..Group::default() };
        match self.groups.get_mut(slot as usize) {
            Some(reused) => *reused = group,
            None => self.groups.push(group),
        }
        slot
    }

    pub(super) fn release(&mut self, slot: u32) {
        self.accumulators.release(slot);
    }

    pub(super) fn is_present(&self, slot: u32) -> bool {
        self.groups[slot as usize].present
    }

    pub(super) fn bounds(&self, slot: u32) -> Bounds {
        self.groups[slot as usize].bounds
    }

    /// Applies `change`, which `cause` stands for, to a group.
    #[inline(always)]
    pub(super) fn update(
        &mut self,
        slot: u32,
        batch: &Batch,
        cause: usize,
        change: Change,
        branch: Option<i64>,
    ) {
        let before = self.groups[slot as usize];
        // A function such as RANDOM can retract a row that was never there.
        let old = change.old.filter(|_| before.rows > 0);
        let rows = before.rows + i64::from(change.new.is_some()) - i64::from(old.is_some());
        let present = rows > 0 || self.keep_empty;
        let timestamp = before.timestamp.max(batch.timestamps[cause]);
        match self.reporting {
            Reporting::EachChange if before.present && (self.old_rows || !present) => {
                self.report(slot, cause, timestamp, Flags::RETRACT, branch);
            }
            Reporting::EachEpoch if !before.touched => self.touch(slot, cause, branch),
            _ => {}
        }
        old.inspect(|&row| self.accumulators.remove(slot, row));
        change.new.inspect(|&row| self.accumulators.add(slot, row));
        let group = &mut self.groups[slot as usize];
        (group.rows, group.present, group.timestamp) = (rows, present, timestamp);
        if !present {
            group.timestamp = i64::MIN;
            self.accumulators.clear(slot);
        } else if self.reporting == Reporting::EachChange {
            self.report(slot, cause, timestamp, Flags::NONE, branch);
        }
    }

    /// Takes a group's row out of the table, and keeps its accumulators.
    pub(super) fn withdraw(&mut self, slot: u32, cause: usize, branch: Option<i64>) {
        let group = self.groups[slot as usize];
        match self.reporting {
            Reporting::EachChange => {
                self.report(slot, cause, group.timestamp, Flags::RETRACT, branch)
            }
            Reporting::EachEpoch if !group.touched => self.touch(slot, cause, branch),
            _ => {}
        }
        self.groups[slot as usize].present = false;
    }

    /// Deletes a group's row, and empties the group.
    pub(super) fn forget(&mut self, slot: u32, cause: usize) {
        self.withdraw(slot, cause, None);
        self.accumulators.clear(slot);
        let group = &mut self.groups[slot as usize];
        (group.rows, group.timestamp) = (0, i64::MIN);
    }

    /// Moves the rows of a withdrawn group into another.
    pub(super) fn merge(&mut self, into: u32, from: u32) {
        self.accumulators.merge(into, from);
        let from = self.groups[from as usize];
        let into = &mut self.groups[into as usize];
        (into.rows, into.timestamp) = (into.rows + from.rows, into.timestamp.max(from.timestamp));
    }

    /// Gives a withdrawn group another window.
    pub(super) fn set_bounds(&mut self, slot: u32, bounds: Bounds) {
        self.groups[slot as usize].bounds = bounds;
    }

    fn touch(&mut self, slot: u32, cause: usize, branch: Option<i64>) {
        let group = &mut self.groups[slot as usize];
        group.touched = true;
        let may_go = self.old_rows || self.deletes;
        let old = (group.present && may_go).then(|| (self.accumulators.emit(slot), group.bounds));
        self.touched.push(Touched { slot, cause, branch, old });
    }

    #[inline]
    fn report(
        &mut self,
        slot: u32,
        cause: usize,
        timestamp: i64,
        flags: Flags,
        branch: Option<i64>,
    ) {
        let shown = (self.accumulators.emit(slot), self.groups[slot as usize].bounds);
        self.results.effects.push(cause, timestamp, flags, branch);
        self.show(shown);
    }

    #[inline]
    fn show(&mut self, (values, bounds): (u32, Bounds)) {
        self.results.values.push(values);
        if self.windowed {
            self.results.bounds.push(bounds);
        }
    }

    /// Fails once the epoch's work has grown beyond reason.
    pub(super) fn check_size(&self) -> Result<(), String> {
        check_results(self.accumulators.queued())
    }

    /// Reports the net effect of the epoch's rows, if that is what is reported.
    pub(super) fn settle(&mut self, batch: &Batch) {
        for Touched { slot, cause, branch, old } in std::mem::take(&mut self.touched) {
            self.groups[slot as usize].touched = false;
            let Group { bounds, timestamp, present, .. } = self.groups[slot as usize];
            let timestamp = timestamp.max(batch.timestamps[cause]);
            if let Some(old) = old.filter(|old| self.old_rows || !present || old.1 != bounds) {
                self.results.effects.push(cause, timestamp, Flags::RETRACT, branch);
                self.show(old);
            }
            if present {
                self.report(slot, cause, timestamp, Flags::NONE, branch);
            }
        }
    }

    /// Ends a group's window at the rise numbered `rise`, and frees its slot.
    pub(super) fn close(&mut self, slot: u32, key: &[u8], rise: usize) {
        if self.reporting == Reporting::OnClose {
            self.report(slot, rise, self.groups[slot as usize].timestamp, Flags::NONE, None);
            self.closed_keys.push(key);
        }
        self.release(slot);
    }

    /// Runs the accumulators over `batch`, and gives the epoch's results. `rises` are the causes
    /// that [`Self::close`] referred to.
    pub(super) fn finish(&mut self, batch: &Batch, rises: &Batch) -> Result<Batch, String> {
        let mut aggregates = self.accumulators.run(batch)?;
        let Results { effects, values, bounds } = std::mem::take(&mut self.results);
        if !values.iter().copied().eq(0..aggregates.first().map_or(0, |column| column.len() as u32))
        {
            aggregates = take_all(&aggregates, values);
        }
        let bound = |end: usize| {
            Arc::new(Int64Array::from_iter_values(bounds.iter().map(|b| b[end]))) as ArrayRef
        };
        let bound_columns = if self.windowed { vec![bound(0), bound(1)] } else { Vec::new() };
        if self.reporting != Reporting::OnClose {
            let keys = take_all(&batch.select(&self.key).columns, effects.causes().iter().copied());
            return Ok(effects.into_batch(batch, [keys, bound_columns, aggregates].concat()));
        }

        // Windows that close together come out by start and then key, whichever worker has them.
        let keys = unpack(&self.key_types, std::mem::take(&mut self.closed_keys).iter());
        let order = Order::ascending(&self.key_columns, &Vec::from_iter(0..keys.len()));
        let order = order.keys(&keys);
        let effects = effects.with_suffixes(|row, path| {
            write_int(bounds[row][0], path);
            order.write(row, path);
        });
        let columns = [keys.clone(), bound_columns, aggregates].concat();
        Ok(Batch::merge(vec![effects.into_batch(rises, columns)]))
    }

    /// Frees the slots that loading has released.
    pub(super) fn finish_loading(&mut self) {
        self.accumulators.flush();
        (self.results, self.closed_keys) = Default::default();
    }

    pub(super) fn save(&self, slot: u32, out: &mut Vec<u8>) {
        let Group { bounds: [start, end], timestamp, rows, .. } = self.groups[slot as usize];
        [start, end, timestamp, rows].into_iter().for_each(|number| write_int(number, out));
        self.accumulators.save(slot, out);
    }

    /// The window of the group that `bytes` starts with.
    pub(super) fn saved_bounds(mut bytes: &[u8]) -> Checked<Bounds> {
        stored::ints(&mut bytes)
    }

    /// Replaces what `slot` holds by the group of `key` at the front of `bytes`.
    pub(super) fn load(&mut self, slot: u32, key: &[u8], bytes: &mut &[u8]) -> Checked<()> {
        stored::row(&self.key_types, key)?;
        let ([start, end, timestamp], rows) = (stored::ints(bytes)?, stored::count(bytes)?);
        let group = Group { bounds: [start, end], timestamp, rows, present: true, touched: false };
        self.groups[slot as usize] = group;
        self.accumulators.load(slot, bytes)
    }
}
