//! Reads and rewrites the records that steps save. Their layouts are part of the checkpoint format.
//!
//! No key changes, and each record is rewritten on its own. So the pieces of a full checkpoint and
//! of the changes after it can be taken one by one, and still replace one another as they did.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use millrace_columns::packed::{Rows, read_bytes, read_int, skip, write_bytes, write_int};
use millrace_columns::{arrow_type, null_column};
use millrace_functions::aggregate::{Accumulator, Action, accumulator};
use millrace_plans::upgrade::{Carry, Upgrade};
use millrace_plans::{AggregateCall, Op, Output, Shape, Ties};

use super::Steps;
use super::table::TimedRow;
use crate::state::{Record, StateLog};
use crate::{Extent, SavedState};

/// Appends the new body of a keyed record, given the old one, which is not empty.
pub(super) type Rewrite = Box<dyn Fn(&[u8], &mut Vec<u8>)>;

/// A group starts with its window's bounds, its timestamp and its number of rows.
const GROUP_NUMBERS: usize = 4;
/// An arrangement's update starts with its timestamp, its expiry and its number of copies.
const UPDATE_NUMBERS: usize = 3;

/// `piece` as the state of the step called `step`.
pub(super) fn carry(piece: &SavedState, step: &str, rewrite: Option<&Rewrite>) -> Vec<SavedState> {
    let Some(rewrite) = rewrite else {
        return vec![SavedState { step: step.to_owned(), ..piece.clone() }];
    };
    let mut log = StateLog::new(Extent::All);
    for record in piece.share(0, 1) {
        match record {
            Record::Shared(body) => log.shared(|out| out.extend_from_slice(body)),
            Record::Keyed { key, body: [] } => log.keyed(key, |_| {}),
            Record::Keyed { key, body } => log.keyed(key, |out| rewrite(body, out)),
        }
    }
    log.finish(&piece.query, step, 0).collect()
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
                    copy_numbers(numbers, &mut body, out);
                    let held = Vec::from_iter((0..count).filter_map(|_| read_bytes(&mut body)));
                    for (part, empty) in parts.iter().zip(&empty) {
                        write_bytes(part.map_or(empty, |at| held[at]), out);
                    }
                }
            })
        }
        Op::Upsert(_) | Op::Arrange(_) => {
            let columns = columns(0, parts(has));
            Box::new(move |mut body, out| {
                copy_numbers(UPDATE_NUMBERS, &mut body, out);
                out.extend(columns.of(body));
            })
        }
        // The side, of which the right is the first, a timestamp, and the unmatched rows.
        Op::WindowJoin(_) => {
            let sides = [1, 0].map(|side| columns(side, parts(new.input(has, side))));
            Box::new(move |mut body, out| {
                let side = &sides[read_int(&mut &*body).unwrap_or(0) as usize];
                copy_numbers(2, &mut body, out);
                strings(body).for_each(|row| write_bytes(&side.of(row), out));
            })
        }
        // An expiry, and the entries in order: each a sort key, a row and the key's length.
        Op::TopN(top) => {
            let (columns, rows_break_ties) = (columns(0, parts(has)), top.ties == Ties::Row);
            Box::new(move |mut body, out| {
                copy_numbers(1, &mut body, out);
                let entry = |entry: &[u8]| {
                    let (both, len) = entry.split_last_chunk().expect("an entry ends in a length");
                    let (sort_key, row) = both.split_at(u32::from_le_bytes(*len) as usize);
                    [sort_key, &columns.of(row), len].concat()
                };
                let mut entries: Vec<_> = strings(body).map(entry).collect();
                if rows_break_ties {
                    entries.sort();
                }
                entries.iter().for_each(|entry| write_bytes(entry, out));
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
    let pieces = state.iter().filter(|piece| piece.step == step.name);
    let records = pieces.flat_map(|piece| piece.share(0, 1)).filter_map(|record| match record {
        Record::Keyed { key, body } => Some((key, body)),
        Record::Shared(_) => None,
    });
    match &step.op {
        Op::Upsert(upsert) => {
            let mut rows = BTreeMap::<&[u8], (i64, i64)>::new();
            for (_, mut row) in records {
                let [timestamp, _, diff] = numbers::<UPDATE_NUMBERS>(&mut row);
                let held = rows.entry(row).or_default();
                *held = (timestamp, held.1 + diff);
            }
            let present = rows.into_iter().filter(|(_, (_, copies))| *copies > 0);
            Ok((upsert.key.clone(), present.map(|(row, (time, _))| (time, row.to_vec())).collect()))
        }
        Op::Aggregate(aggregate) => {
            let mut groups = BTreeMap::new();
            groups.extend(records);
            groups.retain(|_, body| !body.is_empty());
            let start = |(key, body): (&&[u8], &mut &[u8])| {
                let [_, _, timestamp, _] = numbers::<GROUP_NUMBERS>(body);
                (timestamp, key.to_vec())
            };
            let mut rows: Vec<TimedRow> = groups.iter_mut().map(start).collect();
            for call in &aggregate.aggregates {
                let mut slots =
                    Slots::new(call, &steps.outputs[steps.input(index, 0)], rows.len())?;
                for (slot, body) in (0..).zip(groups.values_mut()) {
                    slots.state.load(slot, &mut read_bytes(body).unwrap_or_default());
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
    fn of(&self, mut row: &[u8]) -> Vec<u8> {
        const NULL: &[u8] = &[0];
        let next_value = |ty| {
            let rest = row;
            skip(ty, &mut row);
            &rest[..rest.len() - row.len()]
        };
        let values: Vec<&[u8]> = self.types.iter().map(next_value).collect();
        self.parts.iter().flat_map(|part| part.map_or(NULL, |at| values[at])).copied().collect()
    }
}

fn numbers<const N: usize>(bytes: &mut &[u8]) -> [i64; N] {
    [(); N].map(|()| read_int(bytes).unwrap_or(0))
}

fn copy_numbers(count: usize, bytes: &mut &[u8], out: &mut Vec<u8>) {
    (0..count).for_each(|_| write_int(read_int(bytes).unwrap_or(0), out));
}

fn strings(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| read_bytes(&mut bytes)).flatten())
}
