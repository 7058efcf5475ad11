//! DISTINCT: a plain set for counting a stream's values, and a wrapper for every other case.

use std::borrow::Borrow;
use std::hash::BuildHasher;
use std::mem;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use arrow_select::concat::concat;
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use millrace_columns::arrow_type;
use millrace_columns::packed::{Rows, unpack, write_bytes, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_plans::SqlType;

use super::fold::{Fold, grow, save_all};
use super::keys::{Keys, Strings, Words};
use super::map_order::with_sorted_maps;
use super::packed_values::{SmallBytes, load_values};
use super::{Accumulator, Action, Built, Request, sum};

pub(super) fn count_distinct(request: &Request) -> Built {
    let hasher = RandomState::default();
    match request.types {
        [ty] if !request.retractions => match Words::of(ty) {
            Some(keys) => CountDistinct { keys, hasher }.build(request),
            None => CountDistinct { keys: Strings(ty.clone()), hasher }.build(request),
        },
        [] => Err("COUNT(DISTINCT) needs a value to count".into()),
        types => Ok(each_once(sum::count(request)?, types)),
    }
}

struct CountDistinct<K> {
    keys: K,
    hasher: RandomState,
}

impl<K: Keys> CountDistinct<K> {
    #[inline]
    fn insert(&self, set: &mut HashTable<K::Owned>, key: &K::Key) {
        let hash = self.hasher.hash_one(key);
        if set.find(hash, |held| held.borrow() == key).is_none() {
            set.insert_unique(hash, K::own(key), |held| {
                self.hasher.hash_one::<&K::Key>(held.borrow())
            });
        }
    }
}

impl<K: Keys> Fold for CountDistinct<K> {
    type State = HashTable<K::Owned>;
    type Input<'a> = K::Column;
    type Output = Vec<i64>;

    fn input(&self, args: &[ArrayRef], _: &[u64]) -> K::Column {
        self.keys.read(&args[0])
    }

    #[inline]
    fn add(&self, set: &mut Self::State, column: &K::Column, row: usize) {
        self.insert(set, K::get(column, row));
    }

    fn remove(&self, _: &mut Self::State, _: &K::Column, _: usize) {
        unreachable!("a row was removed from COUNT DISTINCT of a stream");
    }

    fn merge(&self, into: &mut Self::State, mut from: Self::State) {
        if from.len() > into.len() {
            mem::swap(into, &mut from);
        }
        from.iter().for_each(|key| self.insert(into, key.borrow()));
    }

    #[inline]
    fn emit(&self, set: &Self::State, _: i64, output: &mut Vec<i64>) {
        output.push(set.len() as i64);
    }

    fn finish(&self, output: Vec<i64>) -> Result<ArrayRef, String> {
        sum::bigints(output)
    }

    fn save(&self, set: &Self::State, out: &mut Vec<u8>) {
        let mut keys: Vec<&K::Key> = set.iter().map(Borrow::borrow).collect();
        keys.sort_unstable();
        save_all(keys, out, K::save);
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<Self::State> {
        let mut set = HashTable::new();
        for _ in 0..stored::int(bytes)? {
            self.insert(&mut set, self.keys.load(bytes)?.borrow());
        }
        Ok(set)
    }
}

/// Lets `inner` see the first copy of each row of arguments come, and the last copy go.
pub(super) fn each_once(inner: Box<dyn Accumulator>, types: &[SqlType]) -> Box<dyn Accumulator> {
    let layouts = types.iter().map(arrow_type).collect();
    Box::new(EachOnce { inner, types: types.to_vec(), layouts, groups: Vec::new() })
}

struct EachOnce {
    inner: Box<dyn Accumulator>,
    types: Vec<SqlType>,
    layouts: Vec<DataType>,
    groups: Vec<Seen>,
}

type Seen = HashMap<SmallBytes, Copies>;

#[derive(Clone, Copy)]
struct Copies {
    count: i64,
    first_position: u64,
}

/// The rows of a group in their order of arrival, which a hash table forgets.
fn by_arrival(seen: &Seen) -> Vec<(&SmallBytes, &Copies)> {
    let mut rows: Vec<_> = seen.iter().collect();
    rows.sort_unstable_by_key(|&(row, copies)| (copies.first_position, row));
    rows
}

/// Adds copies of `row`, and tells whether they are its first.
fn add_copies(seen: &mut Seen, row: &[u8], copies: Copies) -> bool {
    match seen.get_mut(row) {
        Some(held) => {
            held.count += copies.count;
            false
        }
        None => seen.insert(SmallBytes::from_slice(row), copies).is_none(),
    }
}

/// Removes a copy of `row`, and tells whether it was the last.
fn remove_copy(seen: &mut Seen, row: &[u8]) -> bool {
    match seen.get_mut(row) {
        Some(Copies { count: count @ 2.., .. }) => {
            *count -= 1;
            false
        }
        _ => seen.remove(row).is_some(),
    }
}

impl Accumulator for EachOnce {
    fn apply(
        &mut self,
        slots: usize,
        actions: &[Action],
        args: &[ArrayRef],
        filter: Option<&BooleanBuffer>,
        positions: &[u64],
    ) -> Result<ArrayRef, String> {
        grow(&mut self.groups, slots);
        let sorted = args.iter().zip(&self.types).map(|(arg, ty)| with_sorted_maps(arg, ty));
        let rows = Rows::pack(&sorted.collect::<Vec<_>>(), args.first().map_or(0, |arg| arg.len()));
        let counts = |row: u32| filter.is_none_or(|filter| filter.value(row as usize));
        let mut positions = positions.to_vec();
        positions.resize(rows.len(), 0);
        // Two states cannot be merged, for they may share values. Instead, the values that are
        // new to `into` become extra rows behind the batch, and are added.
        let mut moved = Rows::default();
        let mut passed = Vec::with_capacity(actions.len());
        for &action in actions {
            let passes = match action {
                Action::Add { slot, row } => {
                    let copy = Copies { count: 1, first_position: positions[row as usize] };
                    let seen = &mut self.groups[slot as usize];
                    counts(row) && add_copies(seen, rows.get(row as usize), copy)
                }
                Action::Remove { slot, row } => {
                    let seen = &mut self.groups[slot as usize];
                    counts(row) && remove_copy(seen, rows.get(row as usize))
                }
                Action::Emit { .. } => true,
                Action::Clear { slot } => {
                    self.groups[slot as usize] = Seen::default();
                    true
                }
                Action::Merge { into, from } => {
                    passed.push(Action::Clear { slot: from });
                    for (row, copies) in by_arrival(&mem::take(&mut self.groups[from as usize])) {
                        if add_copies(&mut self.groups[into as usize], row, *copies) {
                            passed.push(Action::Add { slot: into, row: positions.len() as u32 });
                            positions.push(copies.first_position);
                            moved.push(row);
                        }
                    }
                    false
                }
            };
            if passes {
                passed.push(action);
            }
        }
        if moved.is_empty() {
            return self.inner.apply(slots, &passed, args, None, &positions);
        }
        let extended = (args.iter().zip(unpack(&self.layouts, moved.iter())))
            .map(|(arg, moved)| concat(&[arg, &moved]).map_err(|error| error.to_string()))
            .collect::<Result<Vec<_>, _>>()?;
        self.inner.apply(slots, &passed, &extended, None, &positions)
    }

    fn save(&self, slot: u32, out: &mut Vec<u8>) {
        let rows = self.groups.get(slot as usize).map(by_arrival).unwrap_or_default();
        save_all(rows, out, |(row, copies), out| {
            write_bytes(row, out);
            write_int(copies.count, out);
            write_int(copies.first_position as i64, out);
        });
        self.inner.save(slot, out);
    }

    fn load(&mut self, slot: u32, bytes: &mut &[u8]) -> Checked<()> {
        grow(&mut self.groups, slot as usize + 1);
        self.groups[slot as usize] = stored::list(bytes, |bytes| {
            let (row, count) = (load_values(&self.layouts, bytes)?, stored::count(bytes)?);
            Ok((row, Copies { count, first_position: stored::int(bytes)? as u64 }))
        })?;
        self.inner.load(slot, bytes)
    }
}
