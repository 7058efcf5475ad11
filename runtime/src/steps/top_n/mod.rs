//! Keeps the leading rows of each partition, and reports how they change.

mod partition;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_schema::DataType;
use millrace_columns::packed::{Rows, unpack, write_bytes, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_columns::{Batch, Flags};
use millrace_plans::TopN;
use partition::{Entry, Partition, Rules};

use super::{Lifetime, Order, changes, check_results, pack_keys, whole_rows, without_null_values};
use crate::Epoch;
use crate::dataflow::{Effects, Operator, Schedule, StreamTime};
use crate::render::{Edge, Rendered, Site};
use crate::state::{Key, Keyed, Record, Records, StateLog};

pub(crate) fn render<'s>(site: &mut Site<'s, '_>, step: &TopN, input: &Edge<'s>) -> Rendered<'s> {
    let key = input.indexes(&step.partition)?;
    let order = Order::new(&step.order, input.columns())?;
    let lifetime = Lifetime::new(step.expiry.as_ref(), input)?;
    let mut inlets = vec![input.by_key(&key)];
    inlets.extend(lifetime.map(|_| site.clock(&input.batches)));
    let operator = Leaders {
        key: key.clone(),
        order,
        rules: Rules::new(step),
        types: input.arrow_types(),
        every_change: site.demand.every_change,
        expires_keys: input.expires_keys,
        partitions: Keyed::default(),
        lifetime,
        expiries: BTreeMap::new(),
        time: Default::default(),
    };
    let batches = site.stateful(inlets, Schedule::default(), operator);
    Ok(site.edge(batches).routed_by(Some(key)))
}

struct Leaders {
    key: Vec<usize>,
    order: Order,
    rules: Rules,
    types: Vec<DataType>,
    every_change: bool,
    expires_keys: bool,
    partitions: Keyed<Held>,
    lifetime: Option<Lifetime>,
    /// The partitions to forget after each stream time.
    expiries: BTreeMap<i64, Vec<Key>>,
    time: [StreamTime; 1],
}

struct Held {
    partition: Partition,
    expires: i64,
    /// Its leaders have changed, and the change is still to be reported.
    touched: bool,
}

/// A partition's leaders before the row `cause` first changed them.
struct Before {
    cause: usize,
    leaders: Vec<Entry>,
}

#[derive(Default)]
struct Results {
    effects: Effects,
    rows: Rows,
    ranks: Vec<i64>,
}

impl Leaders {
    fn partition(&mut self, key: &[u8], expires: impl FnOnce() -> i64) -> &mut Held {
        self.partitions.update(key, || {
            let expires = expires();
            if expires < i64::MAX {
                self.expiries.entry(expires).or_default().push(Key::from_slice(key));
            }
            Held { partition: Partition::default(), expires, touched: false }
        })
    }

    fn report(&mut self, batch: &Batch, key: &[u8], before: Before, results: &mut Results) {
        let rules = self.rules;
        let held = self.partition(key, || i64::MAX);
        held.touched = false;
        // The halves of a change may be in different partitions, and the old one goes first.
        let mut branch =
            if batch.flags_at(before.cause).has(Flags::RETRACT) { -(1 << 32) } else { 0 };
        held.partition.differences(&before.leaders, rules, |flags, entry, rank| {
            results.effects.push(before.cause, batch.timestamps[before.cause], flags, Some(branch));
            results.rows.push(entry.row());
            results.ranks.push(rank as i64);
            branch += 1;
        });
        if held.partition.is_empty() {
            self.partitions.remove(key);
        }
    }

    fn expire(&mut self) {
        while let Some(due) =
            self.expiries.first_entry().filter(|due| *due.key() < self.time[0].now)
        {
            due.remove().iter().for_each(|key| _ = self.partitions.remove(key));
        }
    }
}

impl Operator for Leaders {
    fn process(&mut self, _: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let batch = inputs.remove(0);
        let batch = if self.expires_keys { batch } else { without_null_values(batch) };
        let (keys, rows) = (pack_keys(&batch, &self.key), whole_rows(&batch));
        let mut sort_keys = Rows::with_capacity(batch.len(), 16 * batch.len());
        let order = self.order.keys(&batch.columns);
        (0..batch.len()).for_each(|row| sort_keys.push_with(|out| order.write(row, out)));

        let (rules, lifetime) = (self.rules, self.lifetime);
        let mut results = Results::default();
        let mut touched = Vec::new();
        let mut scratch = Vec::new();
        for change in changes(&batch, &keys) {
            let cause = change.row();
            let key = keys.get(cause);
            let held =
                self.partition(key, || lifetime.map_or(i64::MAX, |life| life.end(&batch, cause)));
            for row in [change.old, change.new].into_iter().flatten() {
                let is_over = batch.flags_at(row).has(Flags::NULL_VALUE);
                let may_lead = is_over || held.partition.may_lead(sort_keys.get(row), rules);
                if may_lead && !std::mem::replace(&mut held.touched, true) {
                    touched.push(Before { cause, leaders: held.partition.leaders().to_vec() });
                }
                if is_over {
                    held.partition = Partition::default();
                } else if may_lead || rules.keeps_followers {
                    let entry =
                        Entry::new(sort_keys.get(row), &mut scratch, |out| rows.write(row, out));
                    match change.old == Some(row) {
                        true => held.partition.remove(&entry, rules),
                        false => held.partition.insert(entry, rules),
                    }
                }
            }
            if let Some(before) = touched.pop_if(|_| self.every_change) {
                self.report(&batch, key, before, &mut results);
                check_results(results.effects.len())?;
            }
        }
        for before in touched {
            self.report(&batch, keys.get(before.cause), before, &mut results);
        }
        if let Some(clock) = inputs.first() {
            self.time[0].advance(clock);
            self.expire();
        }

        let mut columns = unpack(&self.types, results.rows.iter());
        if rules.shows_rank {
            columns.push(Arc::new(Int64Array::from(results.ranks)));
        }
        Ok(results.effects.into_batch(&batch, columns))
    }

    fn save(&mut self, log: &mut StateLog) {
        StreamTime::save(&self.time, log);
        self.partitions.save(log, |log, key, held| {
            log.keyed(key, |out| {
                let Some(held) = held else { return };
                write_int(held.expires, out);
                held.partition.entries().for_each(|entry| write_bytes(entry.bytes(), out));
            });
        });
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        for record in records {
            match record {
                Record::Shared(bytes) => StreamTime::load(&mut self.time, bytes)?,
                Record::Keyed { key, body: [] } => _ = self.partitions.remove(key),
                Record::Keyed { key, mut body } => {
                    let (expires, mut entries) = (stored::int(&mut body)?, Vec::new());
                    while !body.is_empty() {
                        entries.push(Entry::load(&self.types, stored::string(&mut body)?)?);
                    }
                    let partition = Partition::restore(entries, self.rules);
                    self.partition(key, || expires).partition = partition;
                }
            }
        }
        Ok(())
    }
}
