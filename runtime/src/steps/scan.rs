//! Reads a source's feed, and keeps the columns that the query uses.

use std::sync::Arc;

use arrow_array::Int64Array;
use millrace_columns::packed::write_int;
use millrace_columns::stored::{self, Checked};
use millrace_columns::{Batch, Flags};
use millrace_plans::{ROWOFFSET, Scan, Source, find_column};

use crate::dataflow::{Batches, Operator, Schedule};
use crate::program::scannable_columns;
use crate::render::{Rendered, Site};
use crate::state::{Record, Records, StateLog};
use crate::{Epoch, RejectCause};

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    scan: &Scan,
    source: &Source,
    records: &Batches<'s>,
    lacks_offsets: bool,
) -> Rendered<'s> {
    let indexes = indexes(scan, source)?;
    let mut edge = site.edge(site.map(records, move |mut batch| {
        batch.columns.push(Arc::new(Int64Array::new(batch.timestamps.clone(), None)));
        batch.select(&indexes)
    }));

    let declares_offset = source.columns.iter().any(|column| column.name == ROWOFFSET);
    if let Ok(column) = edge.index(ROWOFFSET)
        && lacks_offsets
        && !declares_offset
    {
        let numbering = NumberOffsets { column, next: 0 };
        let batches = site.stateful(vec![edge.by_key(&[])], Schedule::default(), numbering);
        edge = site.edge(batches);
    }
    if scan.reject_null_keys {
        let reporter = site.reporter.clone();
        let message = format!("a record of table `{}` has no key", scan.source);
        edge = site.edge(site.map(&edge.batches, move |batch| {
            let Some(flags) = batch.flags.clone() else { return batch };
            reporter.screen(batch, RejectCause::NullKey, |row| {
                Flags(flags[row]).has(Flags::NULL_KEY).then(|| message.clone())
            })
        }));
    }
    Ok(edge)
}

/// Where the columns of `scan` are among those that `source` offers.
pub(crate) fn indexes(scan: &Scan, source: &Source) -> Result<Vec<usize>, String> {
    let available = scannable_columns(source);
    scan.columns.iter().map(|column| Ok(find_column(&available, &column.name)?.0)).collect()
}

/// Counts the records of a source that queries write. One worker must see them all.
struct NumberOffsets {
    column: usize,
    next: i64,
}

impl Operator for NumberOffsets {
    fn process(&mut self, _: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let mut batch = inputs.remove(0);
        let offsets = self.next..self.next + batch.len() as i64;
        self.next = offsets.end;
        batch.columns[self.column] = Arc::new(Int64Array::from_iter_values(offsets));
        Ok(batch)
    }

    fn save(&mut self, log: &mut StateLog) {
        if self.next > 0 {
            log.keyed(&[], |out| write_int(self.next, out));
        }
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        if let Some(Record::Keyed { mut body, .. }) = records.last() {
            self.next = stored::count(&mut body)?;
        }
        Ok(())
    }
}
