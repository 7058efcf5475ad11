//! The way into and out of a recursion: between batches and differential's collections.

use std::collections::BTreeMap;

use arrow_schema::DataType;
use differential_dataflow::AsCollection;
use millrace_columns::packed::{Rows, unpack, write_int};
use millrace_columns::stored::Checked;
use millrace_columns::{Batch, Flags};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator as _;

use super::{Collection, Row};
use crate::Epoch;
use crate::dataflow::{Batches, Effects, Operator, Parcel, Reporter};
use crate::render::Edge;
use crate::state::{Records, StateLog};
use crate::steps::copies::Counts;
use crate::steps::{check_results, without_null_values};

/// Passes rows on and counts them, to send them all again after a restore.
pub(super) struct Remember {
    counts: Counts,
    types: Vec<DataType>,
}

impl Remember {
    pub(super) fn new(input: &Edge) -> Self {
        Self { counts: Counts::default(), types: input.arrow_types() }
    }
}

impl Operator for Remember {
    fn process(&mut self, epoch: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        let batch = without_null_values(inputs.remove(0));
        if epoch == Epoch::START && batch.is_empty() {
            self.counts.0.iter().try_for_each(|(_, &count)| check_results(count as usize))?;
            let copies = |(row, &count)| std::iter::repeat_n(row, count as usize);
            let rows: Vec<&[u8]> = self.counts.0.iter().flat_map(copies).collect();
            let (positions, timestamps) = (vec![0; rows.len()].into(), vec![0; rows.len()]);
            return Ok(Batch { positions, ..Batch::new(unpack(&self.types, rows), timestamps) });
        }
        for (row, packed) in Rows::pack(&batch.columns, batch.len()).iter().enumerate() {
            self.counts.add(packed, batch.flags_at(row).weight());
        }
        Ok(batch)
    }

    fn save(&mut self, log: &mut StateLog) {
        self.counts.save(log);
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        self.counts.load(&self.types, records)
    }
}

/// Each row at its own position, or at its epoch's if only the net effect is needed.
pub(super) fn pack(batches: Batches<'_>, every_change: bool) -> Collection<'_, u64> {
    let updates =
        batches.unary::<CapacityContainerBuilder<Vec<_>>, _, _, _>(Pipeline, "pack", |_, _| {
            move |input, output| {
                input.for_each(|capability, parcel| {
                    let batch = parcel.take();
                    let mut session = output.session(&capability);
                    for (row, packed) in Rows::pack(&batch.columns, batch.len()).iter().enumerate()
                    {
                        let position = batch.positions[row];
                        let time = if every_change { position } else { Epoch::of(position).time() };
                        session.give((
                            packed.to_vec(),
                            time,
                            batch.flags_at(row).weight() as isize,
                        ));
                    }
                });
            }
        });
    updates.as_collection()
}

/// The consolidated changes as batches. At one position, retractions come first.
pub(super) fn unpack_changes(
    changes: Collection<'_, u64>,
    types: Vec<DataType>,
    reporter: Reporter,
) -> Batches<'_> {
    changes.inner.unary::<CapacityContainerBuilder<Parcel>, _, _, _>(Pipeline, "unpack", |_, _| {
        move |input, output| {
            // One message may span epochs, so the capability must go back to each epoch's start.
            input.for_each(|capability, updates| {
                let mut epochs: BTreeMap<Epoch, Vec<_>> = BTreeMap::new();
                for update in updates.drain(..) {
                    epochs.entry(Epoch::of(update.1)).or_default().push(update);
                }
                for updates in epochs.into_values() {
                    let first = updates.iter().map(|update| update.1).min().unwrap_or(0);
                    match to_batch(&updates, &types) {
                        Ok(batch) => output
                            .session(&capability.delayed(&first, 0))
                            .give_container(&mut Parcel::new(batch)),
                        Err(message) => reporter.fail(message),
                    }
                }
            });
        }
    })
}

fn to_batch(updates: &[(Row, u64, isize)], types: &[DataType]) -> Result<Batch, String> {
    check_results(
        updates.iter().fold(0, |sum, update| sum.saturating_add(update.2.unsigned_abs())),
    )?;
    let positions = updates.iter().map(|update| update.1).collect();
    let causes = Batch { positions, ..Batch::new(Vec::new(), vec![0; updates.len()]) };
    let (mut effects, mut rows) = (Effects::default(), Vec::new());
    for (cause, (row, _, diff)) in updates.iter().enumerate() {
        for copy in 0..diff.abs() {
            let flags = if *diff < 0 { Flags::RETRACT } else { Flags::NONE };
            effects.push_sorted(cause, 0, flags, |path| {
                write_int(flags.weight(), path);
                path.extend_from_slice(row);
                write_int(copy as i64, path);
            });
            rows.push(&row[..]);
        }
    }
    Ok(Batch::merge(vec![effects.into_batch(&causes, unpack(types, rows))]))
}

/// Gives each change the timestamp of the input that caused it. The first inlet has the changes,
/// and the others have the inputs of all workers.
pub(super) struct Restamp {
    pub resumed: bool,
}

impl Operator for Restamp {
    fn process(&mut self, epoch: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        if self.resumed && epoch == Epoch::START {
            return Ok(Batch::default());
        }
        let changes = inputs.remove(0);
        let causes = inputs.iter().flat_map(|input| input.positions.iter().zip(&input.timestamps));
        let mut causes: Vec<(u64, i64)> =
            causes.map(|(&position, &time)| (position, time)).collect();
        causes.sort_unstable();
        let timestamp = |&position: &u64| {
            let after = causes.partition_point(|cause| cause.0 <= position);
            causes.get(after.saturating_sub(1)).map_or(0, |cause| cause.1)
        };
        Ok(Batch { timestamps: changes.positions.iter().map(timestamp).collect(), ..changes })
    }
}
