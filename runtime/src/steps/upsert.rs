//! Turns a table's upserts into changes, by looking each key up in the arrangement that it keeps.

use arrow_array::Array;
use millrace_columns::packed::unpack;
use millrace_columns::stored::Checked;
use millrace_columns::{Batch, Flags};
use millrace_plans::Upsert;

use super::arrange::Arranger;
use super::pack_keys;
use crate::Epoch;
use crate::dataflow::{Effects, Operator, Schedule};
use crate::render::{Arranged, Edge, Rendered, Site};
use crate::state::{ALL_TIMES, KeyIds, Records, StateLog};

pub(crate) fn render<'s>(site: &mut Site<'s, '_>, step: &Upsert, input: &Edge<'s>) -> Rendered<'s> {
    let key = input.indexes(&step.key)?;
    // A key may have NULL columns. It still names a row, though no join will match it.
    let arranger = Arranger::new(site, input, key.clone(), false, true, None);
    let rows = arranger.writer.reader.clone();
    let arrangement = Some(Arranged { rows, nulls_match: false, expires: false });
    let operator = Upserter { arranger };
    let batches = site.stateful(vec![input.by_key(&key)], Schedule::default(), operator);
    Ok(Edge { arrangement, ..site.edge(batches).routed_by(Some(key)) })
}

struct Upserter {
    arranger: Arranger,
}

/// A row of the epoch's batch, or one of those that were fetched: which of the two, and where.
type Place = (usize, usize);
const IN_BATCH: usize = 0;
const FETCHED: usize = 1;

impl Upserter {
    fn changes(&mut self, epoch: Epoch, batch: &Batch) -> Batch {
        let keys = pack_keys(batch, &self.arranger.key);
        let mut distinct = KeyIds::default();
        let ids = distinct.number(&keys);

        let snapshot = self.arranger.writer.reader.before(epoch);
        let mut current: Vec<Option<Place>> = vec![None; distinct.keys.len()];
        let mut fetched = Vec::new();
        let wanted = distinct.keys.iter().enumerate().map(|(id, &key)| (id, key, ALL_TIMES));
        snapshot.find(wanted, |id, rows| {
            if let Some(found) = rows.next() {
                current[id] = Some((FETCHED, fetched.len()));
                fetched.push(found.row);
            }
        });

        let mut effects = Effects::default();
        let mut places: Vec<Place> = Vec::with_capacity(batch.len());
        for (row, id) in ids.into_iter().enumerate() {
            let (flags, timestamp) = (batch.flags_at(row), batch.timestamps[row]);
            let new = (flags.weight() > 0).then_some((IN_BATCH, row));
            if let Some(old) = std::mem::replace(&mut current[id as usize], new) {
                effects.push(row, timestamp, Flags::RETRACT, None);
                places.push(old);
            }
            effects.push(row, timestamp, flags, None);
            places.push((IN_BATCH, row));
        }
        if places.len() == batch.len() {
            return batch.clone();
        }
        let fetched = unpack(&self.arranger.types, fetched);
        let columns = batch.columns.iter().zip(fetched).map(|(new, old)| {
            arrow_select::interleave::interleave(&[new as &dyn Array, &old], &places)
                .expect("the rows are in the columns")
        });
        effects.into_batch(batch, columns.collect())
    }
}

impl Operator for Upserter {
    fn process(&mut self, epoch: Epoch, inputs: Vec<Batch>) -> Result<Batch, String> {
        let changes = self.changes(epoch, &inputs[0]);
        self.arranger.process(epoch, vec![changes])
    }

    fn advance(&mut self, frontier: Option<Epoch>) {
        self.arranger.advance(frontier);
    }

    fn save(&mut self, log: &mut StateLog) {
        self.arranger.save(log);
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        self.arranger.load(records)
    }
}
