//! Reads and rewrites the records that steps save. Their layouts are part of the checkpoint format.
//!
//! No key changes, and each record is rewritten on its own. So the pieces of a full checkpoint and
//! of the changes after it can be taken one by one, and still replace one another as they did.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use millrace_columns::packed::{Rows, write_bytes, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_columns::{arrow_type, null_column};
use millrace_functions::aggregate::{Accumulator, Action, accumulator};
use millrace_plans::upgrade::{Carry, Upgrade};
use millrace_plans::{AggregateCall, Op, Output, Shape, Ties};

use super::Steps;
use super::table::TimedRow;
use crate::state::{Record, StateLog, saved_update};
use crate::{Extent, SavedState};

/// Appends the new body of a keyed record, given the old one, which is not empty.
pub(super) type Rewrite = Box<dyn Fn(&[u8], &mut Vec<u8>) -> Checked<()>>;

/// A group starts with its window's bounds, its timestamp and its number of rows.
const GROUP_NUMBERS: usize = 4;
/// An arrangement's update starts with its timestamp, its expiry and its number of copies.
const UPDATE_NUMBERS: usize = 3;

/// `piece` as the state of the step called `step`.
pub(super) fn carry(
    piece: &SavedState,
    step: &str,
    rewrite: Option<&Rewrite>,
) -> Checked<Vec<SavedState>> {
    let Some(rewrite) = rewrite else {
        return Ok(vec![SavedState { step: step.to_owned(), ..piece.clone() }]);
    };
    let (mut log, mut rewritten) = (StateLog::new(Extent::All), Ok(()));
    for record in piece.share(0, 1)? {
        match record {
            Record::Shared(body) => log.shared(|out| out.extend_from_slice(body)),
            Record::Keyed { key, body: [] } => log.keyed(key, |_| {}),
            Record::Keyed { key, body } => log.keyed(key, |out| rewritten = rewrite(body, out)),
        }
        rewritten?;
    }
    Ok(log.finish(&piece.query, step, 0).collect())
}

/// How the records of an old step become those of a new one, unless they stay as they are.
pub(super) fn rewrite(
    upgrade: &Upgrade,
    (old, had): (&Steps, usize),
    (new, has): (&Steps, usize),
) -> Result<Option<Rewrite>, String> {
    let parts = |step: usize| match &upgrade.steps[step] {
        Carry::From { parts, .. } => parts.clone(),
        Carry::Nothing | Carry::Recomputed => Vec::new(),
    };
    let columns = |side: usize, parts| {
        let columns = old.outputs[old.input(had, side)].columns.iter();
        Columns { types: columns.map(|column| arrow_type(&column.ty)).collect(), parts }
    };
    Ok(Some(match &new.list[has].op {
        op @ (Op::Aggregate(_) | Op::Running(_)) => {
            let numbers = if matches!(op, Op::Aggregate(_)) { GROUP_NUMBERS } else { 0 };
            let (parts, count) = (parts(has), old.list[had].op.aggregates().len());
            let mut empty = Vec::new();
            for call in op.aggregates() {
                let mut bytes = Vec::new();
                Slots::new(call, &new.outputs[new.input(has, 0)], 1)?.state.save(0, &mut bytes);
                empty.push(bytes);
            }
            // A record has several groups if they are the sessions of a key.
            Box::new(move |mut body, out| {
                while !body.is_empty() {
                    copy_numbers(numbers, &mut body, out)?;
                    let held = (0..count).map(|_| stored::string(&mut body));
                    let held = held.collect::<Checked<Vec<_>>>()?;
                    for (part, empty) in parts.iter().zip(&empty) {
                        write_bytes(part.map_or(empty, |at| held[at]), out);
                    }
                    stored::require(numbers > 0 || body.is_empty(), "it is too long")?;
                }
                Ok(())
            })
        }
        Op::Upsert(_) | Op::Arrange(_) => {
            let columns = columns(0, parts(has));
            Box::new(move |mut body, out| {
                copy_numbers(UPDATE_NUMBERS, &mut body, out)?;
                columns.of(body).map(|row| out.extend(row))
            })
        }
        // The side, of which the right is the first, a timestamp, and the unmatched rows.
        Op::WindowJoin(_) => {
            let sides = [1, 0].map(|side| columns(side, parts(new.input(has, side))));
            Box::new(move |mut body, out| {
                let side = &sides[usize::from(stored::int(&mut &*body)? != 0)];
                copy_numbers(2, &mut body, out)?;
                strings(body).try_for_each(|row| side.of(row?).map(|row| write_bytes(&row, out)))
            })
        }
        // An expiry, and the entries in order: each a sort key, a row and the key's length.
        Op::TopN(top) => {
            let (columns, rows_break_ties) = (columns(0, parts(has)), top.ties == Ties::Row);
            Box::new(move |mut body, out| {
                copy_numbers(1, &mut body, out)?;
                let entry = |entry: Checked<&[u8]>| {
                    let (sort_key, row) = stored::sorted_row(entry?)?;
                    let len = (sort_key.len() as u32).to_le_bytes();
                    Ok([sort_key, &columns.of(row)?, &len].concat())
                };
                let mut entries = strings(body).map(entry).collect::<Checked<Vec<_>>>()?;
                if rows_break_ties {
                    entries.sort();
                }
                entries.iter().for_each(|entry| write_bytes(entry, out));
                Ok(())
            })
        }
        _ => return Ok(None),
    }))
}

/// The key and the present rows of the upsert or unwindowed aggregate at `index`.
pub(super) fn held_rows(
    steps: &Steps,
    index: usize,
    state: &[SavedState],
) -> Result<(Vec<String>, Vec<TimedRow>), String> {
    let step = &steps.list[index];
    let unreadable = |cause| format!("the state of step {} is unreadable ({cause})", step.name);
    let types = Vec::from_iter(steps.outputs[index].columns.iter().map(|it| arrow_type(&it.ty)));
    let pieces = state.iter().filter(|piece| piece.step == step.name);
    let pieces: Checked<Vec<_>> = pieces.map(|piece| piece.share(0, 1)).collect();
    let records =
        pieces.map_err(unreadable)?.into_iter().flatten().filter_map(|record| match record {
            Record::Keyed { key, body } => Some((key, body)),
            Record::Shared(_) => None,
        });
    match &step.op {
        Op::Upsert(upsert) => {
            let mut rows = BTreeMap::<&[u8], (i64, i64)>::new();
            for (key, body) in records {
                let update = saved_update(&types, key, body).map_err(unreadable)?;
                let held = rows.entry(update.row).or_default();
                *held = (update.timestamp, held.1 + i64::from(update.diff));
            }
            let present = rows.into_iter().filter(|(_, (_, copies))| *copies > 0);
            Ok((upsert.key.clone(), present.map(|(row, (time, _))| (time, row.to_vec())).collect()))
        }
        Op::Aggregate(aggregate) => {
            let mut groups = BTreeMap::new();
            groups.extend(records);
            groups.retain(|_, body| !body.is_empty());
            let start = |(key, body): (&&[u8], &mut &[u8])| {
                let [_, _, timestamp, _] = stored::ints::<GROUP_NUMBERS>(body)?;
                Ok((timestamp, stored::row(&types[..aggregate.group.len()], key)?.to_vec()))
            };
            let rows: Checked<Vec<TimedRow>> = groups.iter_mut().map(start).collect();
            let mut rows = rows.map_err(unreadable)?;
            for call in &aggregate.aggregates {
                let mut slots =
                    Slots::new(call, &steps.outputs[steps.input(index, 0)], rows.len())?;
                for (slot, body) in (0..).zip(groups.values_mut()) {
                    let load = |mut bytes| slots.state.load(slot, &mut bytes);
                    stored::string(body).and_then(load).map_err(unreadable)?;
                }
                let emits: Vec<_> =
                    (0..rows.len() as u32).map(|slot| Action::Emit { slot }).collect();
                let values = Rows::pack([&slots.apply(&emits)?], rows.len());
                rows.iter_mut().zip(values.iter()).for_each(|((_, row), it)| row.extend(it));
            }
            Ok((aggregate.group.clone(), rows))
        }
        _ => Err(format!("step {} does not hold all of its rows", step.name)),
    }
}

/// An accumulator that is given no rows.
struct Slots {
    state: Box<dyn Accumulator>,
    count: usize,
    no_args: Vec<ArrayRef>,
}

impl Slots {
    fn new(call: &AggregateCall, input: &Output, count: usize) -> Result<Self, String> {
        let types = call.args.iter().map(|arg| arg.sql_type(&input.columns));
        let no_args = types.map(|ty| Ok(null_column(&ty?, 0))).collect::<Result<_, String>>()?;
        let state = accumulator(call, &input.columns, input.shape == Shape::Changes)?;
        let mut slots = Self { state, count, no_args };
        slots.apply(&[])?;
        Ok(slots)
    }

    fn apply(&mut self, actions: &[Action]) -> Result<ArrayRef, String> {
        self.state.apply(self.count, actions, &self.no_args, None, &[])
    }
}

/// Picks the columns of a new row from an old one.
struct Columns {
    /// Those of the old row.
    types: Vec<DataType>,
    parts: Vec<Option<usize>>,
}

impl Columns {
    fn of(&self, mut row: &[u8]) -> Checked<Vec<u8>> {
        const NULL: &[u8] = &[0];
        let values = self.types.iter().map(|ty| stored::value(ty, &mut row));
        let values = values.collect::<Checked<Vec<_>>>()?;
        Ok(self.parts.iter().flat_map(|part| part.map_or(NULL, |at| values[at])).copied().collect())
    }
}

fn copy_numbers(count: usize, bytes: &mut &[u8], out: &mut Vec<u8>) -> Checked<()> {
    (0..count).try_for_each(|_| stored::int(bytes).map(|number| write_int(number, out)))
}

/// The byte strings in `bytes`. The caller stops at the first error.
fn strings(mut bytes: &[u8]) -> impl Iterator<Item = Checked<&[u8]>> {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| stored::string(&mut bytes)))
}
