//! The steps that count the copies of each row: DISTINCT, and making up a key.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_schema::DataType;
use millrace_columns::Batch;
use millrace_columns::packed::{Rows, write_int};
use millrace_columns::stored::{self, Checked};

use super::without_null_values;
use crate::Epoch;
use crate::dataflow::{Operator, Schedule};
use crate::render::{Edge, Rendered, Site};
use crate::state::{Keyed, Record, Records, StateLog};

pub(crate) fn render_distinct<'s>(site: &mut Site<'s, '_>, input: &Edge<'s>) -> Rendered<'s> {
    render(site, input, |batch, _, copies| batch.retain(|row| copies[row] == 1))
}

pub(crate) fn render_identify<'s>(site: &mut Site<'s, '_>, input: &Edge<'s>) -> Rendered<'s> {
    render(site, input, |mut batch, rows, copies| {
        let mut ids = StringViewBuilder::with_capacity(batch.len());
        let mut id = String::new();
        for (row, copy) in rows.iter().zip(copies) {
            id.clear();
            _ = write!(id, "{:032x}-{copy}", xxhash_rust::xxh3::xxh3_128(row));
            ids.append_value(&id);
        }
        batch.columns.push(Arc::new(ids.finish()));
        batch.retain(|row| copies[row] > 0)
    })
}

/// Makes a step's results from its rows, their packed form, and the number of the copy that each
/// adds or withdraws.
type Finish = fn(Batch, &Rows, &[i64]) -> Batch;

fn render<'s>(site: &mut Site<'s, '_>, input: &Edge<'s>, finish: Finish) -> Rendered<'s> {
    let whole_row: Vec<usize> = (0..input.columns().len()).collect();
    let operator = CountCopies { counts: Counts::default(), types: input.arrow_types(), finish };
    let batches = site.stateful(vec![input.by_key(&whole_row)], Schedule::default(), operator);
    Ok(site.edge(batches).routed_by(Some(whole_row)))
}

struct CountCopies {
    counts: Counts,
    types: Vec<DataType>,
    finish: Finish,
}

impl Operator for CountCopies {
    fn process(&mut self, _: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let batch = without_null_values(inputs.remove(0));
        let rows = Rows::pack(&batch.columns, batch.len());
        let count = |row| self.counts.add(rows.get(row), batch.flags_at(row).weight());
        let copies: Vec<i64> = (0..batch.len()).map(count).collect();
        Ok((self.finish)(batch, &rows, &copies))
    }

    fn save(&mut self, log: &mut StateLog) {
        self.counts.save(log);
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        self.counts.load(&self.types, records)
    }
}

/// A multiset of packed rows.
#[derive(Default)]
pub(super) struct Counts(pub Keyed<i64>);

impl Counts {
    /// Adds or withdraws a copy, and gives its number from 1; or 0 if there is none to withdraw.
    pub(super) fn add(&mut self, row: &[u8], weight: i64) -> i64 {
        let count = self.0.update(row, || 0);
        let copy = (*count).max(*count + weight);
        *count += weight;
        if *count <= 0 {
            self.0.remove(row);
        }
        copy
    }

    pub(super) fn save(&mut self, log: &mut StateLog) {
        self.0.save(log, |log, row, count| {
            log.keyed(row, |out| write_int(count.copied().unwrap_or(0), out));
        });
    }

    pub(super) fn load(&mut self, types: &[DataType], records: &mut Records) -> Checked<()> {
        for record in records {
            let Record::Keyed { key, mut body } = record else { continue };
            match stored::count(&mut body)? {
                count @ 1.. => *self.0.update(stored::row(types, key)?, || 0) = count,
                _ => _ = self.0.remove(key),
            }
        }
        Ok(())
    }
}
