//! Adds to each row of a stream the aggregates of its partition so far.

use millrace_columns::Batch;
use millrace_columns::stored::Checked;
use millrace_plans::Running;

use super::aggregate::Accumulators;
use super::{pack_keys, without_null_values};
use crate::Epoch;
use crate::dataflow::{Operator, Schedule};
use crate::render::{Edge, Rendered, Site};
use crate::state::{Keyed, Record, Records, StateLog};

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    step: &Running,
    input: &Edge<'s>,
) -> Rendered<'s> {
    let partition = input.indexes(&step.partition)?;
    let accumulators = Accumulators::new(&step.aggregates, input.columns(), false, site)?;
    let inlets = vec![input.by_key(&partition)];
    let operator = Runner { partition: partition.clone(), slots: Keyed::default(), accumulators };
    let batches = site.stateful(inlets, Schedule::default(), operator);
    Ok(site.edge(batches).routed_by(Some(partition)))
}

struct Runner {
    partition: Vec<usize>,
    slots: Keyed<u32>,
    accumulators: Accumulators,
}

impl Operator for Runner {
    fn process(&mut self, _: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let mut batch = without_null_values(inputs.remove(0));
        for (row, key) in pack_keys(&batch, &self.partition).iter().enumerate() {
            let slot = *self.slots.update(key, || self.accumulators.allocate());
            self.accumulators.add(slot, row);
            self.accumulators.emit(slot);
        }
        let results = self.accumulators.run(&batch)?;
        batch.columns.extend(results);
        Ok(batch)
    }

    fn save(&mut self, log: &mut StateLog) {
        self.slots.save(log, |log, key, slot| {
            slot.inspect(|&&slot| log.keyed(key, |out| self.accumulators.save(slot, out)));
        });
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        for record in records {
            if let Record::Keyed { key, mut body } = record {
                let slot = *self.slots.update(key, || self.accumulators.allocate());
                self.accumulators.load(slot, &mut body)?;
            }
        }
        Ok(())
    }
}
