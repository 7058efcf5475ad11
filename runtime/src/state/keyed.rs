//! Hash state: a value for each packed key, and a note of which keys changed since the last save.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use millrace_columns::packed::{Rows, same};
use smallvec::SmallVec;

use super::{Extent, StateLog};

/// A packed key. Most are short enough to need no allocation.
pub(crate) type Key = SmallVec<[u8; 16]>;

/// An estimate of size looks at no more than this.
const SAMPLE_ENTRIES: usize = 32;
const SAMPLE_BYTES: usize = 64 << 10;

#[inline]
fn hash(state: &RandomState, key: &[u8]) -> u64 {
    let mut hasher = state.build_hasher();
    hasher.write(key);
    hasher.finish()
}

/// The order of its entries is random, and must not reach a result.
pub(crate) struct Keyed<V> {
    entries: HashTable<Entry<V>>,
    state: RandomState,
    /// The keys that changed or left. `None` until the first save, when all are new.
    changed: Option<Vec<Key>>,
}

struct Entry<V> {
    key: Key,
    value: V,
    changed: bool,
}

impl<V> Default for Keyed<V> {
    fn default() -> Self {
        Self { entries: HashTable::new(), state: RandomState::default(), changed: None }
    }
}

impl<V> Keyed<V> {
    /// The value of `key`, to change; `create` makes one if there is none.
    #[inline]
    pub(crate) fn update(&mut self, key: &[u8], create: impl FnOnce() -> V) -> &mut V {
        let state = &self.state;
        let entry = self
            .entries
            .entry(hash(state, key), |entry| same(&entry.key, key), |entry| hash(state, &entry.key))
            .or_insert_with(|| Entry { key: Key::from_slice(key), value: create(), changed: false })
            .into_mut();
        if let Some(changed) = &mut self.changed
            && !std::mem::replace(&mut entry.changed, true)
        {
            changed.push(entry.key.clone());
        }
        &mut entry.value
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<&V> {
        let entry = self.entries.find(hash(&self.state, key), |entry| same(&entry.key, key))?;
        Some(&entry.value)
    }

    /// The value of `key`, for a change that need not be saved.
    pub(crate) fn get_mut(&mut self, key: &[u8]) -> Option<&mut V> {
        let entry = self.entries.find_mut(hash(&self.state, key), |entry| same(&entry.key, key))?;
        Some(&mut entry.value)
    }

    pub(crate) fn remove(&mut self, key: &[u8]) -> Option<V> {
        let found = self.entries.find_entry(hash(&self.state, key), |entry| same(&entry.key, key));
        let (entry, _) = found.ok()?.remove();
        if let Some(changed) = self.changed.as_mut().filter(|_| !entry.changed) {
            changed.push(entry.key);
        }
        Some(entry.value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], &V)> {
        self.entries.iter().map(|entry| (&*entry.key, &entry.value))
    }

    /// Calls `write` for each key within the log's extent, with `None` for one that was removed.
    pub(crate) fn save(
        &mut self,
        log: &mut StateLog,
        mut write: impl FnMut(&mut StateLog, &[u8], Option<&V>),
    ) {
        log.live += self.entries.len();
        if let Some(others) = log.measured {
            log.measured = Some(others + self.estimate_bytes(log, write));
            return;
        }
        match (self.changed.replace(Vec::new()), log.extent) {
            (Some(changed), Extent::Changes) => {
                for key in changed {
                    match self.entries.find_mut(hash(&self.state, &key), |entry| entry.key == key) {
                        None => write(log, &key, None),
                        Some(entry) if entry.changed => {
                            entry.changed = false;
                            write(log, &key, Some(&entry.value));
                        }
                        // It left and came back, so it is listed twice.
                        Some(_) => {}
                    }
                }
            }
            _ => self.entries.iter_mut().for_each(|entry| {
                entry.changed = false;
                write(log, &entry.key, Some(&entry.value));
            }),
        }
    }

    /// The size of the table itself, and of what its entries hold, to judge by saving a few.
    fn estimate_bytes(
        &self,
        log: &mut StateLog,
        mut write: impl FnMut(&mut StateLog, &[u8], Option<&V>),
    ) -> usize {
        let (before, mut sampled) = (log.bytes(), 0);
        for (key, value) in self.iter().take(SAMPLE_ENTRIES) {
            write(log, key, Some(value));
            sampled += 1;
            if log.bytes() - before > SAMPLE_BYTES {
                break;
            }
        }
        self.entries.allocation_size()
            + (log.bytes() - before) * self.entries.len() / sampled.max(1)
    }
}

/// Numbers the distinct keys of one epoch from 0, in order of first appearance.
#[derive(Default)]
pub(crate) struct KeyIds<'a> {
    ids: HashTable<u32>,
    state: RandomState,
    /// The key of each id.
    pub keys: Vec<&'a [u8]>,
}

impl<'a> KeyIds<'a> {
    /// The id of each of `keys`.
    pub(crate) fn number(&mut self, keys: &'a Rows) -> Vec<u32> {
        self.ids.reserve(keys.len(), |&id| hash(&self.state, self.keys[id as usize]));
        keys.iter().map(|key| self.id(key)).collect()
    }

    #[inline]
    pub(crate) fn id(&mut self, key: &'a [u8]) -> u32 {
        let (state, keys) = (&self.state, &self.keys);
        let known = |&id: &u32| same(keys[id as usize], key);
        let entry = self.ids.entry(hash(state, key), known, |&id| hash(state, keys[id as usize]));
        let id = *entry.or_insert(keys.len() as u32).get();
        if id as usize == self.keys.len() {
            self.keys.push(key);
        }
        id
    }
}
