//! The end of a query: turns its rows into the sink's records, and hands them to an outlet.

use arrow_schema::DataType;
use millrace_columns::packed::{read_int, unpack, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_columns::{Batch, Flags};
use millrace_plans::{Shape, Source, SourceKind, explain};

use super::{Order, pack_keys, whole_rows};
use crate::dataflow::{Effects, Operator, Schedule};
use crate::render::{Edge, Site};
use crate::state::{KeyIds, Keyed, Record, Records, StateLog};
use crate::{Emit, Epoch, Outlet, Program};

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    result: &Edge<'s>,
    program: &Program,
    emit: Emit,
    outlet: Box<dyn Outlet>,
) -> Result<(), String> {
    let sink = program.sink.as_ref();
    let key = sink.map(Source::key_indexes).unwrap_or_default();
    let (inlet, mode) = match (sink.map(|sink| sink.kind), emit) {
        (None, _) => (result.in_place(), Mode::Silent),
        (Some(SourceKind::Stream), _) => (result.in_place(), Mode::EveryChange),
        // Only the halves of a change need to meet.
        (_, Emit::EveryChange) if result.output.shape != Shape::Changes => {
            (result.in_place(), Mode::EveryChange)
        }
        (_, Emit::EveryChange) => (result.together(&key).0, Mode::EveryChange),
        (_, Emit::Batched) => (result.together(&key).0, Mode::Batched),
        (_, Emit::Final) => {
            let mut order =
                Order::new(&program.order, &sink.map(Source::record_columns).unwrap_or_default())?;
            order.then_ascending(result.columns(), &key);
            let table = Table { rows: Keyed::default(), types: result.arrow_types(), order };
            (result.by_key(&key), Mode::Final(table))
        }
    };
    let is_final = matches!(mode, Mode::Final(_));
    let schedule = Schedule { at_end: is_final, ..Schedule::default() };
    // No step's name starts with a slash, and the state does not belong to the last step.
    let name = if is_final { "/final" } else { "/sink" };
    let is_table = sink.is_some_and(|sink| sink.kind == SourceKind::Table);
    site.stateful_as(name.to_owned(), vec![inlet], schedule, Sink { key, is_table, mode, outlet });
    Ok(())
}

/// What the end of `program` does, in words.
pub(crate) fn describe(program: &Program) -> String {
    match &program.sink {
        Some(sink) => format!("write {}", explain::name(&sink.name)),
        None => "write nothing".to_owned(),
    }
}

struct Sink {
    key: Vec<usize>,
    is_table: bool,
    mode: Mode,
    outlet: Box<dyn Outlet>,
}

enum Mode {
    Silent,
    EveryChange,
    Batched,
    Final(Table),
}

impl Operator for Sink {
    fn process(&mut self, epoch: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let batch = inputs.remove(0);
        let records = match &mut self.mode {
            Mode::Silent => Batch::default(),
            Mode::EveryChange => without_replaced_rows(batch, &self.key),
            Mode::Batched => last_of_each_key(batch, &self.key),
            Mode::Final(table) => {
                table.apply(&batch, &self.key);
                if epoch == Epoch::END { table.drain() } else { Batch::default() }
            }
        };
        if !records.is_empty() {
            self.outlet.rows(if self.is_table { as_table_records(records) } else { records });
        }
        Ok(Batch::default())
    }

    fn advance(&mut self, frontier: Option<Epoch>) {
        self.outlet.progress(frontier);
    }

    fn save(&mut self, log: &mut StateLog) {
        if let Mode::Final(table) = &mut self.mode {
            table.rows.save(log, |log, key, row| {
                log.keyed(key, |out| out.extend_from_slice(row.map_or(&[], |row| row)));
            });
        }
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        let Mode::Final(table) = &mut self.mode else { return Ok(()) };
        for record in records {
            match record {
                Record::Keyed { key, body: [] } => _ = table.rows.remove(key),
                Record::Keyed { key, body } => {
                    let mut row = body;
                    stored::int(&mut row).and_then(|_| stored::row(&table.types, row))?;
                    *table.rows.update(key, Vec::new) = body.to_vec();
                }
                Record::Shared(_) => {}
            }
        }
        Ok(())
    }
}

/// Drops the old half of each update, which the new half overwrites.
fn without_replaced_rows(batch: Batch, key: &[usize]) -> Batch {
    if !(0..batch.len()).any(|row| batch.starts_update(row)) {
        return batch;
    }
    let keys = pack_keys(&batch, key);
    batch.clone().retain(|row| !(batch.starts_update(row) && keys.get(row) == keys.get(row + 1)))
}

fn last_of_each_key(batch: Batch, key: &[usize]) -> Batch {
    let keys = pack_keys(&batch, key);
    let mut distinct = KeyIds::default();
    let ids = distinct.number(&keys);
    let mut last = vec![0; distinct.keys.len()];
    ids.iter().enumerate().for_each(|(row, &id)| last[id as usize] = row);
    batch.retain(|row| last[ids[row] as usize] == row)
}

/// A retraction that nothing replaces is a deletion. It keeps its values, for outputs that show
/// which row went. And a table's row has a key, even if the record that it came from had none.
fn as_table_records(mut batch: Batch) -> Batch {
    if let Some(flags) = &batch.flags {
        let record =
            |flags: Flags| if flags.weight() > 0 { Flags::NONE } else { Flags::NULL_VALUE };
        batch.flags = Flags::column(flags.iter().map(|&bits| record(Flags(bits))));
    }
    batch
}

/// The rows of a table that is written only at the end: for each key, a timestamp and a row.
struct Table {
    rows: Keyed<Vec<u8>>,
    types: Vec<DataType>,
    order: Order,
}

impl Table {
    fn apply(&mut self, batch: &Batch, key: &[usize]) {
        let batch = last_of_each_key(batch.clone(), key);
        let (keys, rows) = (pack_keys(&batch, key), whole_rows(&batch));
        let mut packed = Vec::new();
        for (row, key) in keys.iter().enumerate() {
            if batch.flags_at(row).weight() > 0 {
                packed.clear();
                write_int(batch.timestamps[row], &mut packed);
                rows.write(row, &mut packed);
                self.rows.update(key, Vec::new).clone_from(&packed);
            } else {
                self.rows.remove(key);
            }
        }
    }

    fn drain(&mut self) -> Batch {
        let held = std::mem::take(&mut self.rows);
        let mut rows: Vec<&[u8]> = held.iter().map(|(_, row)| &row[..]).collect();
        let timestamps: Vec<i64> = rows.iter_mut().map(|row| read_int(row).unwrap_or(0)).collect();
        let columns = unpack(&self.types, rows);
        let order = self.order.keys(&columns);
        let mut effects = Effects::default();
        for (row, timestamp) in timestamps.into_iter().enumerate() {
            effects.push_sorted(0, timestamp, Flags::NONE, |path| order.write(row, path));
        }
        Batch::merge(vec![effects.into_batch(&Epoch::END.moment(), columns.clone())])
    }
}
