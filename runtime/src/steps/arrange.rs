//! Brings each row to the owner of its key, and adds it to that worker's arrangement.

use arrow_schema::DataType;
use millrace_columns::Batch;
use millrace_columns::stored::Checked;
use millrace_plans::{Arrange, Shape};

use super::{Lifetime, null_keys, pack_keys, whole_rows};
use crate::Epoch;
use crate::dataflow::{Operator, Schedule};
use crate::render::{Arranged, Edge, Rendered, Site};
use crate::state::{ArrangementWriter, Records, StateLog};

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    step: &Arrange,
    input: &Edge<'s>,
) -> Rendered<'s> {
    let key = input.indexes(&step.key)?;
    let append_only = input.output.shape == Shape::Stream;
    let lifetime = Lifetime::new(step.expiry.as_ref(), input)?;
    let arranger = Arranger::new(site, input, key.clone(), append_only, step.nulls_match, lifetime);
    let rows = arranger.writer.reader.clone();
    let arrangement =
        Some(Arranged { rows, nulls_match: step.nulls_match, expires: lifetime.is_some() });
    let batches = site.stateful(vec![input.by_key(&key)], Schedule::default(), arranger);
    Ok(Edge { arrangement, ..site.edge(batches).routed_by(Some(key)) })
}

pub(super) struct Arranger {
    pub key: Vec<usize>,
    pub types: Vec<DataType>,
    /// Rows with a NULL in their key are held too.
    nulls_match: bool,
    lifetime: Option<Lifetime>,
    pub writer: ArrangementWriter,
    /// The mean size of a row in the last epoch, to size the next block.
    row_bytes: usize,
}

impl Arranger {
    pub(super) fn new(
        site: &Site,
        input: &Edge,
        key: Vec<usize>,
        append_only: bool,
        nulls_match: bool,
        lifetime: Option<Lifetime>,
    ) -> Self {
        let mut writer = ArrangementWriter::new(site.scope, append_only);
        site.seed.into_iter().for_each(|rows| writer.adopt(rows));
        Self { key, types: input.arrow_types(), nulls_match, lifetime, writer, row_bytes: 0 }
    }
}

impl Operator for Arranger {
    fn process(&mut self, epoch: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let batch = inputs.remove(0);
        let (keys, rows) = (pack_keys(&batch, &self.key), whole_rows(&batch));
        let unmatched = null_keys(&batch, &self.key).filter(|_| !self.nulls_match);
        let mut updates = self.writer.builder(batch.len(), batch.len() * self.row_bytes);
        for row in 0..batch.len() {
            let diff = batch.flags_at(row).weight() as i32;
            if diff != 0 && unmatched.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                let timestamp = batch.timestamps[row];
                let expires = self.lifetime.map_or(timestamp, |lifetime| lifetime.end(&batch, row));
                updates.push(keys.get(row), timestamp, expires, diff, |out| rows.write(row, out));
            }
        }
        self.row_bytes = updates.bytes() / batch.len().max(1) * 9 / 8 + 1;
        self.writer.insert(epoch, updates);
        Ok(batch)
    }

    fn advance(&mut self, frontier: Option<Epoch>) {
        self.writer.reader.advance(frontier);
    }

    fn save(&mut self, log: &mut StateLog) {
        self.writer.save(log);
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        self.writer.load(&self.types, records)
    }
}
