//! One group for each key, over a stream or over changes.

use millrace_columns::stored::Checked;
use millrace_columns::{Batch, Flags};

use super::Groups;
use crate::Epoch;
use crate::dataflow::{Operator, prefix_paths};
use crate::state::{Keyed, Record, Records, StateLog};
use crate::steps::{Change, changes};

pub(super) struct Unwindowed {
    groups: Groups,
    slots: Keyed<u32>,
    /// There are no group columns, and this worker has yet to emit the single row.
    initial_row: bool,
}

impl Unwindowed {
    pub(super) fn new(groups: Groups, initial_row: bool) -> Self {
        Self { groups, slots: Keyed::default(), initial_row }
    }

    fn apply(&mut self, batch: &Batch) -> Result<Batch, String> {
        let keys = self.groups.keys(batch);
        let mut emptied = Vec::new();
        for change in changes(batch, &keys) {
            let row = change.row();
            if batch.flags_at(row).has(Flags::NULL_VALUE) {
                self.slots.get(keys.get(row)).inspect(|&&slot| self.groups.forget(slot, row));
                emptied.push(row);
                continue;
            }
            let slot = *self.slots.update(keys.get(row), || self.groups.create([0; 2]));
            // A row that moves between groups changes two, the old one first.
            let branch = self.groups.has_retractions().then_some(i64::from(change.new.is_some()));
            self.groups.update(slot, batch, row, change, branch);
            if change.new.is_none() && !self.groups.is_present(slot) {
                emptied.push(row);
            }
        }
        self.groups.settle(batch);
        for key in emptied.into_iter().map(|row| keys.get(row)) {
            if let Some(&slot) = self.slots.get(key).filter(|&&slot| !self.groups.is_present(slot))
            {
                self.slots.remove(key);
                self.groups.release(slot);
            }
        }
        self.groups.finish(batch, batch)
    }

    /// The aggregates of no rows, and then what the constant rows make of them.
    fn start(&mut self, constants: Batch) -> Result<Batch, String> {
        let slot = *self.slots.update(&[], || self.groups.create([0; 2]));
        let nulls = constants.columns.iter().map(|c| arrow_array::new_null_array(c.data_type(), 1));
        // A cause that adds no row. It is null-valued, so that no failure is reported for it.
        let flags = Flags::column([Flags::NULL_VALUE]);
        let cause = Batch { flags, ..Batch::new(nulls.collect(), vec![0]) };
        self.groups.update(slot, &cause, 0, Change { old: None, new: None }, None);
        self.groups.settle(&cause);
        let initial = self.groups.finish(&cause, &cause)?;
        Ok(Batch::concat(vec![prefix_paths(initial, 0), prefix_paths(self.apply(&constants)?, 1)]))
    }
}

impl Operator for Unwindowed {
    fn process(&mut self, _: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let batch = inputs.remove(0);
        if std::mem::take(&mut self.initial_row) { self.start(batch) } else { self.apply(&batch) }
    }

    fn save(&mut self, log: &mut StateLog) {
        self.slots.save(log, |log, key, slot| {
            log.keyed(key, |out| slot.into_iter().for_each(|&slot| self.groups.save(slot, out)));
        });
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        for record in records {
            match record {
                Record::Keyed { key, body: [] } => {
                    self.slots.remove(key).inspect(|&slot| self.groups.release(slot));
                }
                Record::Keyed { key, mut body } => {
                    let slot = *self.slots.update(key, || self.groups.create([0; 2]));
                    self.groups.load(slot, key, &mut body)?;
                }
                Record::Shared(_) => {}
            }
        }
        self.groups.finish_loading();
        Ok(())
    }
}
