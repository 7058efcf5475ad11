//! The batch type of our arrangements: a sorted index over immutable blocks of packed rows.
//!
//! Differential's spine merges each row about log n times. Its stock batches copy the rows each
//! time; a segment merges only its fixed-size entries, and shares the blocks. It rewrites them once
//! half their bytes are dead. A merge also drops expired rows, so expiry needs no retractions.

use std::cell::Cell;
use std::cmp::Ordering;
use std::rc::Rc;

use differential_dataflow::trace::implementations::spine_fueled::{Merger, SpineBatch};
use millrace_columns::packed::{read_bytes, read_int, write_bytes, write_int};
use timely::progress::frontier::AntichainRef;

/// A block is closed at this size, which keeps offsets within 32 bits.
const MAX_BLOCK_BYTES: usize = 1 << 30;

/// Blocks that average less than this cost more to list than to rewrite.
const MIN_MEAN_BLOCK_BYTES: usize = 4096;

/// One update to an arrangement.
#[derive(Clone, Copy)]
pub(crate) struct Update<'a> {
    pub key: &'a [u8],
    pub row: &'a [u8],
    pub timestamp: i64,
    /// The stream time after which the row may be forgotten.
    pub expires: i64,
    pub diff: i32,
}

/// What all segments of one arrangement have in common.
pub(crate) struct Rules {
    /// Rows are only added, so equal ones stay apart, in order of timestamp and then arrival.
    /// Otherwise a key's rows are in order of their bytes, and equal ones are added up.
    pub append_only: bool,
    /// Rows that expire before this are no longer needed.
    pub horizon: Cell<i64>,
}

/// Updates sorted by key.
pub(crate) struct Segment {
    rules: Rc<Rules>,
    entries: Vec<Entry>,
    blocks: Vec<Rc<Vec<u8>>>,
    /// No row expires before the first, or after the last.
    first_expiry: i64,
    last_expiry: i64,
}

/// An update. Its key, expiry and row are a record in a block.
#[derive(Clone, Copy)]
struct Entry {
    prefix: Prefix,
    timestamp: i64,
    block: u32,
    start: u32,
    len: u32,
    /// 0 for a row that left and came back, which still brings a new timestamp.
    diff: i32,
}

/// A key's first seven bytes and its length, up to 8. Most comparisons need no more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Prefix(u64);

impl Prefix {
    #[inline]
    pub(crate) fn of(key: &[u8]) -> Self {
        let head = key.iter().take(7).zip((1..8).rev());
        let head = head.fold(0, |bits, (&byte, place)| bits | (u64::from(byte) << (8 * place)));
        Self(head | key.len().min(8) as u64)
    }

    /// Compares two keys, and looks at them only if their prefixes cannot tell.
    #[inline]
    fn compare<'a>(self, other: Self, keys: impl FnOnce() -> [&'a [u8]; 2]) -> Ordering {
        self.cmp(&other).then_with(|| {
            if self.0 as u8 <= 7 {
                return Ordering::Equal;
            }
            let [own, other] = keys();
            own.cmp(other)
        })
    }
}

impl Segment {
    /// The memory that it takes.
    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&self.entries[..]) + self.blocks.iter().map(|block| block.len()).sum::<usize>()
    }

    pub(crate) fn last_expiry(&self) -> i64 {
        self.last_expiry
    }

    pub(crate) fn updates(&self) -> impl Iterator<Item = Update<'_>> {
        self.entries.iter().map(|entry| self.update(entry))
    }

    /// The updates of `key` with a timestamp in `times`, which only an append-only arrangement may
    /// narrow. The search starts at `cursor` and moves it on, so keys must be sought in order.
    pub(crate) fn seek(
        &self,
        cursor: &mut usize,
        (prefix, key): (Prefix, &[u8]),
        times: [i64; 2],
    ) -> impl Iterator<Item = Update<'_>> {
        let compare = |entry: &Entry| entry.prefix.compare(prefix, || [self.key(entry), key]);
        let up_to = |time: i64, equal: bool| {
            move |entry: &Entry| match compare(entry) {
                Ordering::Equal => entry.timestamp < time || (equal && entry.timestamp == time),
                other => other.is_lt(),
            }
        };
        let start = *cursor + gallop(&self.entries[*cursor..], up_to(times[0], false));
        *cursor = start + gallop(&self.entries[start..], up_to(times[1], true));
        self.entries[start..*cursor].iter().map(|entry| self.update(entry))
    }

    #[inline]
    fn record(&self, entry: &Entry) -> &[u8] {
        &self.blocks[entry.block as usize][entry.start as usize..][..entry.len as usize]
    }

    #[inline]
    fn key(&self, entry: &Entry) -> &[u8] {
        read_bytes(&mut self.record(entry)).unwrap_or_default()
    }

    #[inline]
    fn update(&self, entry: &Entry) -> Update<'_> {
        let mut row = self.record(entry);
        let key = read_bytes(&mut row).unwrap_or_default();
        let expires = read_int(&mut row).unwrap_or(0).wrapping_add(entry.timestamp);
        Update { key, row, timestamp: entry.timestamp, expires, diff: entry.diff }
    }

    #[inline]
    fn compare(&self, a: &Entry, b: &Entry) -> Ordering {
        let by_key = a.prefix.compare(b.prefix, || [self.key(a), self.key(b)]);
        by_key.then_with(|| match self.rules.append_only {
            true => a.timestamp.cmp(&b.timestamp),
            false => self.update(a).row.cmp(self.update(b).row),
        })
    }

    /// Drops expired rows, and rewrites the blocks if they are mostly dead or too small.
    fn tidy(&mut self) {
        let horizon = self.rules.horizon.get();
        if self.last_expiry < horizon {
            self.entries.clear();
        } else if self.first_expiry < horizon {
            let mut entries = std::mem::take(&mut self.entries);
            let mut first_expiry = i64::MAX;
            entries.retain(|entry| {
                let expires = self.update(entry).expires;
                first_expiry =
                    if expires < horizon { first_expiry } else { first_expiry.min(expires) };
                expires >= horizon
            });
            (self.entries, self.first_expiry) = (entries, first_expiry);
        }
        let live: usize = self.entries.iter().map(|entry| entry.len as usize).sum();
        let held: usize = self.blocks.iter().map(|block| block.len()).sum();
        if live < held / 2 || held < (self.blocks.len() - 1) * MIN_MEAN_BLOCK_BYTES {
            let mut blocks = Blocks::with_capacity(live);
            for index in 0..self.entries.len() {
                let record = self.record(&self.entries[index]);
                let (block, start, _) = blocks.append(|out| out.extend_from_slice(record));
                self.entries[index] = Entry { block, start, ..self.entries[index] };
            }
            self.blocks = blocks.finish();
        }
        self.entries.shrink_to_fit();
    }
}

/// The number of leading `items` that are `before`, found in time that grows with that number.
#[inline]
fn gallop<T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    if items.last().is_none_or(&before) {
        return items.len();
    }
    let (mut passed, mut step) = (0, 1);
    while passed + step <= items.len() && before(&items[passed + step - 1]) {
        passed += step;
        step *= 2;
    }
    passed + items[passed..items.len().min(passed + step - 1)].partition_point(before)
}

/// The sum of two updates of one row, unless nothing is left of them.
fn add_up(earlier: Entry, later: Entry) -> Option<Entry> {
    let diff = earlier.diff.saturating_add(later.diff);
    (diff != 0 || later.diff >= 0).then_some(Entry { diff, ..later })
}

struct Blocks {
    closed: Vec<Rc<Vec<u8>>>,
    open: Vec<u8>,
}

impl Blocks {
    fn with_capacity(bytes: usize) -> Self {
        Self { closed: Vec::new(), open: Vec::with_capacity(bytes.min(MAX_BLOCK_BYTES)) }
    }

    /// Adds a record, and gives its block, start and length.
    #[inline]
    fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> (u32, u32, u32) {
        if self.open.len() >= MAX_BLOCK_BYTES {
            self.closed.push(Rc::new(std::mem::take(&mut self.open)));
        }
        let start = self.open.len();
        write(&mut self.open);
        (self.closed.len() as u32, start as u32, (self.open.len() - start) as u32)
    }

    fn finish(mut self) -> Vec<Rc<Vec<u8>>> {
        self.open.shrink_to_fit();
        self.closed.push(Rc::new(self.open));
        self.closed
    }
}

/// Takes updates in order of arrival.
pub(crate) struct SegmentBuilder {
    segment: Segment,
    blocks: Blocks,
}

impl SegmentBuilder {
    pub(crate) fn new(rules: &Rc<Rules>, updates: usize, bytes: usize) -> Self {
        let (rules, entries) = (Rc::clone(rules), Vec::with_capacity(updates));
        let segment = Segment {
            rules,
            entries,
            blocks: Vec::new(),
            first_expiry: i64::MAX,
            last_expiry: i64::MIN,
        };
        Self { segment, blocks: Blocks::with_capacity(bytes) }
    }

    #[inline]
    pub(crate) fn push(
        &mut self,
        key: &[u8],
        timestamp: i64,
        expires: i64,
        diff: i32,
        row: impl FnOnce(&mut Vec<u8>),
    ) {
        let (block, start, len) = self.blocks.append(|out| {
            write_bytes(key, out);
            write_int(expires.wrapping_sub(timestamp), out);
            row(out);
        });
        self.segment.first_expiry = self.segment.first_expiry.min(expires);
        self.segment.last_expiry = self.segment.last_expiry.max(expires);
        self.segment.entries.push(Entry {
            prefix: Prefix::of(key),
            timestamp,
            block,
            start,
            len,
            diff,
        });
    }

    /// The size of the records so far.
    pub(crate) fn bytes(&self) -> usize {
        self.blocks.open.len()
    }

    pub(crate) fn finish(self) -> Segment {
        let mut segment = Segment { blocks: self.blocks.finish(), ..self.segment };
        let mut entries = std::mem::take(&mut segment.entries);
        // Prefixes settle most of the order without a look at the blocks, and rows of one key
        // mostly arrive in order.
        entries.sort_by_key(|entry| entry.prefix);
        for alike in entries.chunk_by_mut(|a, b| a.prefix == b.prefix) {
            alike.sort_by(|a, b| segment.compare(a, b));
        }
        if !segment.rules.append_only {
            let equal_rows = entries.chunk_by(|a, b| segment.compare(a, b).is_eq());
            let sums = equal_rows.filter_map(|updates| {
                let (&last, earlier) = updates.split_last()?;
                let diff = earlier.iter().map(|entry| entry.diff).sum();
                add_up(Entry { diff, ..last }, last)
            });
            entries = sums.collect();
        }
        segment.entries = entries;
        segment.tidy();
        segment
    }
}

impl SpineBatch for Segment {
    type Time = u64;
    type Merger = SegmentMerger;

    fn len(&self) -> usize {
        self.entries.len()
    }
}

/// Merges an older and a newer segment, a little at a time. Updates carry no logical time: a
/// reader holds back physical compaction, and so sees the segments up to the epoch that it needs.
pub(crate) struct SegmentMerger {
    merged: Segment,
    older: usize,
    newer: usize,
}

impl Merger<Segment> for SegmentMerger {
    fn new(older: &Segment, newer: &Segment, _: AntichainRef<u64>) -> Self {
        let merged = Segment {
            rules: Rc::clone(&older.rules),
            entries: Vec::with_capacity(older.len() + newer.len()),
            blocks: [&older.blocks[..], &newer.blocks[..]].concat(),
            first_expiry: older.first_expiry.min(newer.first_expiry),
            last_expiry: older.last_expiry.max(newer.last_expiry),
        };
        Self { merged, older: 0, newer: 0 }
    }

    fn work(&mut self, older: &Segment, newer: &Segment, fuel: &mut isize) {
        let moved =
            |entry: &Entry| Entry { block: entry.block + older.blocks.len() as u32, ..*entry };
        let adds_up = !self.merged.rules.append_only;
        while *fuel > 0 {
            let (old, new) = (&older.entries[self.older..], &newer.entries[self.newer..]);
            let merged = &self.merged;
            // Keys often rise with time, so whole runs can be copied after few comparisons.
            let (from_old, from_new) = match (old.first(), new.first().map(moved)) {
                (Some(first_old), Some(first_new)) => match merged.compare(first_old, &first_new) {
                    Ordering::Equal if adds_up => {
                        self.merged.entries.extend(add_up(*first_old, first_new));
                        (self.older, self.newer) = (self.older + 1, self.newer + 1);
                        *fuel -= 2;
                        continue;
                    }
                    Ordering::Greater => {
                        (0, 1 + gallop(&new[1..], |e| merged.compare(&moved(e), first_old).is_lt()))
                    }
                    _ => (1 + gallop(&old[1..], |e| merged.compare(e, &first_new).is_lt()), 0),
                },
                (None, None) => return,
                _ => (old.len(), new.len()),
            };
            self.merged.entries.extend_from_slice(&old[..from_old]);
            self.merged.entries.extend(new[..from_new].iter().map(moved));
            (self.older, self.newer) = (self.older + from_old, self.newer + from_new);
            *fuel -= (from_old + from_new) as isize;
        }
    }

    fn done(mut self) -> Option<Segment> {
        self.merged.tidy();
        (!self.merged.entries.is_empty()).then_some(self.merged)
    }
}
