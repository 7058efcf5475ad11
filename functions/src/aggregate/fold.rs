//! The one loop that runs actions, compiled once for each [`Fold`].
//!
//! FILTER, NULL arguments and `null_if_empty` are handled here, so that no function repeats them.

use std::mem;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_select::nullif::nullif;
use millrace_columns::packed::write_int;
use millrace_columns::stored::{self, Checked};

use super::{Accumulator, Action, Built, Request};

/// How one aggregate function treats one group.
pub(super) trait Fold: Sized + 'static {
    /// What is held for a group.
    type State: Default;
    /// A batch's arguments, with their types found out once.
    type Input<'a>;
    /// A batch's results so far.
    type Output: Default;

    /// A row in which one of this many leading arguments is NULL has no value.
    const VALUE_ARGS: usize = 1;

    /// True if rows without a value are added all the same.
    fn takes_nulls(&self) -> bool {
        false
    }

    fn input<'a>(&'a self, args: &'a [ArrayRef], positions: &'a [u64]) -> Self::Input<'a>;
    fn add(&self, state: &mut Self::State, input: &Self::Input<'_>, row: usize);
    fn remove(&self, state: &mut Self::State, input: &Self::Input<'_>, row: usize);
    fn merge(&self, into: &mut Self::State, from: Self::State);
    /// `values` is the number of the group's rows that have a value.
    fn emit(&self, state: &Self::State, values: i64, output: &mut Self::Output);
    fn finish(&self, output: Self::Output) -> Result<ArrayRef, String>;
    fn save(&self, state: &Self::State, out: &mut Vec<u8>);
    fn load(&self, bytes: &mut &[u8]) -> Checked<Self::State>;

    /// The accumulator that runs this fold for `request`.
    fn build(self, request: &Request) -> Built {
        let null_if_empty = request.call.null_if_empty;
        Ok(Box::new(Slots { fold: self, groups: Vec::new(), null_if_empty }))
    }
}

struct Slots<F: Fold> {
    fold: F,
    groups: Vec<Group<F::State>>,
    null_if_empty: bool,
}

#[derive(Default)]
struct Group<State> {
    values: i64,
    state: State,
}

impl<F: Fold> Accumulator for Slots<F> {
    fn apply(
        &mut self,
        slots: usize,
        actions: &[Action],
        args: &[ArrayRef],
        filter: Option<&BooleanBuffer>,
        positions: &[u64],
    ) -> Result<ArrayRef, String> {
        grow(&mut self.groups, slots);
        let (fold, groups) = (&self.fold, &mut self.groups[..]);
        let nulls = (args.iter().take(F::VALUE_ARGS))
            .fold(None, |nulls, arg| NullBuffer::union(nulls.as_ref(), arg.nulls()));
        let has_value = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let counts = |row| {
            filter.is_none_or(|filter| filter.value(row)) && (has_value(row) || fold.takes_nulls())
        };
        let input = fold.input(args, positions);
        let mut output = F::Output::default();
        let mut empty = BooleanBufferBuilder::new(0);
        for &action in actions {
            match action {
                Action::Add { slot, row } if counts(row as usize) => {
                    let group = &mut groups[slot as usize];
                    group.values += i64::from(has_value(row as usize));
                    fold.add(&mut group.state, &input, row as usize);
                }
                Action::Remove { slot, row } if counts(row as usize) => {
                    let group = &mut groups[slot as usize];
                    group.values -= i64::from(has_value(row as usize));
                    fold.remove(&mut group.state, &input, row as usize);
                    if self.null_if_empty && group.values == 0 && !fold.takes_nulls() {
                        // Forgets the rounding errors and infinities of the rows that have left.
                        group.state = F::State::default();
                    }
                }
                Action::Add { .. } | Action::Remove { .. } => {}
                Action::Emit { slot } => {
                    let group = &groups[slot as usize];
                    fold.emit(&group.state, group.values, &mut output);
                    if self.null_if_empty {
                        empty.append(group.values == 0);
                    }
                }
                Action::Clear { slot } => groups[slot as usize] = Group::default(),
                Action::Merge { into, from } => {
                    let from = mem::take(&mut groups[from as usize]);
                    let into = &mut groups[into as usize];
                    into.values += from.values;
                    fold.merge(&mut into.state, from.state);
                }
            }
        }
        let (results, empty) = (fold.finish(output)?, empty.finish());
        if empty.count_set_bits() == 0 {
            return Ok(results);
        }
        nullif(&results, &BooleanArray::new(empty, None)).map_err(|error| error.to_string())
    }

    fn save(&self, slot: u32, out: &mut Vec<u8>) {
        let unused = Group::default();
        let group = self.groups.get(slot as usize).unwrap_or(&unused);
        write_int(group.values, out);
        self.fold.save(&group.state, out);
    }

    fn load(&mut self, slot: u32, bytes: &mut &[u8]) -> Checked<()> {
        grow(&mut self.groups, slot as usize + 1);
        self.groups[slot as usize] =
            Group { values: stored::count(bytes)?, state: self.fold.load(bytes)? };
        Ok(())
    }
}

/// Adds empty slots until there are `slots`.
pub(super) fn grow<T: Default>(groups: &mut Vec<T>, slots: usize) {
    if groups.len() < slots {
        groups.resize_with(slots, T::default);
    }
}

/// Appends the number of `items`, and then each of them, for [`stored::list`] to read.
pub(super) fn save_all<T>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    out: &mut Vec<u8>,
    mut save: impl FnMut(T, &mut Vec<u8>),
) {
    let items = items.into_iter();
    write_int(items.len() as i64, out);
    items.for_each(|item| save(item, out));
}
