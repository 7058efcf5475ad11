//! A time to live: says when a key has had no row for a while, so that the next step forgets it.

use arrow_schema::DataType;
use millrace_columns::packed::{Rows, unpack, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_columns::{Batch, Flags, null_column};
use millrace_plans::{Column, Expire, Shape};

use super::{Order, pack_keys, without_null_values};
use crate::Epoch;
use crate::dataflow::{Effects, Operator, Schedule, StreamTime, Timeline};
use crate::render::{Edge, Rendered, Site};
use crate::state::{Keyed, Record, Records, StateLog, Timer, Timers};

pub(crate) fn render<'s>(site: &mut Site<'s, '_>, step: &Expire, input: &Edge<'s>) -> Rendered<'s> {
    let key = input.indexes(&step.key)?;
    let mut rows = input.clone();
    if input.output.shape == Shape::Stream {
        rows.batches = site.map(&input.batches, without_null_values);
    }
    let types = input.arrow_types();
    let operator = Expirer {
        key_types: key.iter().map(|&column| types[column].clone()).collect(),
        order: Order::ascending(input.columns(), &key),
        key: key.clone(),
        columns: input.columns().to_vec(),
        ttl_ms: step.ttl_ms,
        keys: Keyed::default(),
        timers: Timers::default(),
        time: Default::default(),
    };
    let inlets = vec![rows.by_key(&key), site.clock(&rows.batches)];
    let batches = site.stateful(inlets, Schedule::default(), operator);
    Ok(Edge { expires_keys: true, ..site.edge(batches).routed_by(Some(key)) })
}

struct Expirer {
    key: Vec<usize>,
    key_types: Vec<DataType>,
    columns: Vec<Column>,
    order: Order,
    ttl_ms: i64,
    keys: Keyed<Deadline>,
    timers: Timers,
    time: [StreamTime; 1],
}

#[derive(Default)]
struct Deadline {
    due: i64,
    timer: Timer,
}

impl Expirer {
    fn renew(&mut self, key: &[u8], due: i64) {
        let deadline = self.keys.update(key, Deadline::default);
        deadline.due = due;
        self.timers.schedule(&mut deadline.timer, key, due);
    }

    /// A null-valued row for each of `keys`, just before the row that took stream time to its due.
    fn notices(&self, keys: &Rows, dues: &[i64], timeline: &Timeline, epoch: Epoch) -> Batch {
        let nulls = self.columns.iter().map(|column| null_column(&column.ty, keys.len()));
        let mut columns: Vec<_> = nulls.collect();
        for (&at, column) in self.key.iter().zip(unpack(&self.key_types, keys.iter())) {
            columns[at] = column;
        }
        let order = self.order.keys(&columns);
        let mut effects = Effects::default();
        for (row, &due) in dues.iter().enumerate() {
            effects.push_sorted(timeline.reached(due), due, Flags::NULL_VALUE, |path| {
                write_int(-1, path);
                order.write(row, path);
            });
        }
        effects.into_batch(&timeline.causes(epoch), columns.clone())
    }
}

impl Operator for Expirer {
    fn process(&mut self, epoch: Epoch, inputs: Vec<Batch>) -> Result<Batch, String> {
        let (batch, timeline) = (&inputs[0], self.time[0].advance(&inputs[1]));
        let (mut expired, mut dues) = (Rows::default(), Vec::new());
        let mut passed = Effects::default();
        let keys = pack_keys(batch, &self.key);
        for ((row, before), key) in timeline.times(batch).enumerate().zip(keys.iter()) {
            let (now, flags) = (before.max(batch.timestamps[row]), batch.flags_at(row));
            if let Some(deadline) = self.keys.get(key).filter(|deadline| deadline.due <= now) {
                expired.push(key);
                dues.push(deadline.due);
            }
            match flags.weight() {
                0 => _ = self.keys.remove(key),
                _ => self.renew(key, now.saturating_add(self.ttl_ms)),
            }
            passed.push(row, batch.timestamps[row], flags, Some(0));
        }
        while let Some((time, key)) = self.timers.pop(self.time[0].now) {
            let fired =
                self.keys.get_mut(&key).and_then(|it| it.timer.fire(time).then_some(it.due));
            match fired {
                Some(due) if due <= self.time[0].now => {
                    self.keys.remove(&key);
                    expired.push(&key);
                    dues.push(due);
                }
                Some(due) => self.renew(&key, due),
                None => {}
            }
        }
        let passed = passed.into_batch(batch, batch.columns.clone());
        Ok(Batch::merge(vec![self.notices(&expired, &dues, &timeline, epoch), passed]))
    }

    fn save(&mut self, log: &mut StateLog) {
        StreamTime::save(&self.time, log);
        self.keys.save(log, |log, key, deadline| {
            log.keyed(key, |out| deadline.into_iter().for_each(|it| write_int(it.due, out)));
        });
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        for record in records {
            match record {
                Record::Shared(bytes) => StreamTime::load(&mut self.time, bytes)?,
                Record::Keyed { key, body: [] } => _ = self.keys.remove(key),
                Record::Keyed { key, mut body } => {
                    self.renew(stored::row(&self.key_types, key)?, stored::int(&mut body)?)
                }
            }
        }
        Ok(())
    }
}
