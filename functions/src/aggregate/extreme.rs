//! MIN and MAX.
//!
//! A stream needs only the best value so far. A table needs them all, in order, because taking
//! the best one back promotes the next: that costs O(log n), and never rereads the group.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use millrace_columns::packed::write_int;
use millrace_columns::stored::{self, Checked};

use super::fold::{Fold, save_all};
use super::keys::{Keys, Strings, Words};
use super::{Built, Request};

pub(super) fn extreme<const GREATEST: bool>(request: &Request) -> Built {
    let ty = &request.types[0];
    match (Words::of(ty), request.retractions) {
        (Some(keys), false) => Best::<_, GREATEST>(keys).build(request),
        (None, false) => Best::<_, GREATEST>(Strings(ty.clone())).build(request),
        (Some(keys), true) => Ordered { keys, greatest: GREATEST }.build(request),
        (None, true) => Ordered { keys: Strings(ty.clone()), greatest: GREATEST }.build(request),
    }
}

struct Best<K, const GREATEST: bool>(K);

impl<K: Keys, const GREATEST: bool> Best<K, GREATEST> {
    #[inline]
    fn offer(best: &mut Option<K::Owned>, key: &K::Key) {
        let beats = |best: &K::Key| if GREATEST { key > best } else { key < best };
        if best.as_ref().is_none_or(|best| beats(best.borrow())) {
            *best = Some(K::own(key));
        }
    }
}

impl<K: Keys, const GREATEST: bool> Fold for Best<K, GREATEST> {
    type State = Option<K::Owned>;
    type Input<'a> = K::Column;
    type Output = K::Output;

    fn input(&self, args: &[ArrayRef], _: &[u64]) -> K::Column {
        self.0.read(&args[0])
    }

    #[inline]
    fn add(&self, best: &mut Self::State, column: &K::Column, row: usize) {
        Self::offer(best, K::get(column, row));
    }

    fn remove(&self, _: &mut Self::State, _: &K::Column, _: usize) {
        unreachable!("a row was removed from MIN or MAX of a stream");
    }

    fn merge(&self, into: &mut Self::State, from: Self::State) {
        from.into_iter().for_each(|key| Self::offer(into, key.borrow()));
    }

    #[inline]
    fn emit(&self, best: &Self::State, _: i64, output: &mut K::Output) {
        K::push(best.as_ref().map(Borrow::borrow), output);
    }

    fn finish(&self, output: K::Output) -> Result<ArrayRef, String> {
        self.0.finish(output)
    }

    fn save(&self, best: &Self::State, out: &mut Vec<u8>) {
        save_all(best, out, |key, out| K::save(key.borrow(), out));
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<Self::State> {
        (stored::int(bytes)? > 0).then(|| self.0.load(bytes)).transpose()
    }
}

struct Ordered<K> {
    keys: K,
    greatest: bool,
}

impl<K: Keys> Fold for Ordered<K> {
    /// How often each value occurs.
    type State = BTreeMap<K::Owned, i64>;
    type Input<'a> = K::Column;
    type Output = K::Output;

    fn input(&self, args: &[ArrayRef], _: &[u64]) -> K::Column {
        self.keys.read(&args[0])
    }

    fn add(&self, counts: &mut Self::State, column: &K::Column, row: usize) {
        *counts.entry(K::own(K::get(column, row))).or_default() += 1;
    }

    fn remove(&self, counts: &mut Self::State, column: &K::Column, row: usize) {
        let key = K::get(column, row);
        match counts.get_mut(key) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = counts.remove(key),
        }
    }

    fn merge(&self, into: &mut Self::State, from: Self::State) {
        from.into_iter().for_each(|(key, count)| *into.entry(key).or_default() += count);
    }

    fn emit(&self, counts: &Self::State, _: i64, output: &mut K::Output) {
        let best = if self.greatest { counts.last_key_value() } else { counts.first_key_value() };
        K::push(best.map(|(key, _)| key.borrow()), output);
    }

    fn finish(&self, output: K::Output) -> Result<ArrayRef, String> {
        self.keys.finish(output)
    }

    fn save(&self, counts: &Self::State, out: &mut Vec<u8>) {
        save_all(counts, out, |(key, count), out| {
            K::save(key.borrow(), out);
            write_int(*count, out);
        });
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<Self::State> {
        stored::list(bytes, |bytes| Ok((self.keys.load(bytes)?, stored::count(bytes)?)))
    }
}
