//! The present rows of a table, in order of key, for pull queries.
//!
//! A view is built from the table's topic by the first pull query that needs it, so a table that
//! nobody pulls costs nothing, and its values are those of the topic's format. Whoever finds it
//! stale brings it up to date.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::DataType;
use millrace_columns::packed::{Packer, read_int, unpack, write_int};
use millrace_columns::sortable::{Direction, SortKeys};
use millrace_columns::{Batch, Flags, arrow_type};
use millrace_compiler::Session;
use millrace_plans::{Column, Op, Query, Source};
use millrace_runtime::Epoch;

use super::ranges::KeyRange;
use crate::live::Error;
use crate::live::feed::{self, SLICE_RECORDS};
use crate::live::log::{Frame, Topic};
use crate::live::remote::{Feed, Span};
use crate::live::shared::Shared;
use crate::signal::lock;
use crate::source::ReadSource;

/// The views, by the name of their table.
#[derive(Default)]
pub(in crate::live) struct Views(Mutex<HashMap<String, Arc<View>>>);

impl Views {
    pub(super) fn get(
        &self,
        shared: &Shared,
        session: &Session,
        reader: &Arc<ReadSource>,
    ) -> Result<Arc<View>, Error> {
        let view = self.find_or_add(shared, session, reader)?;
        if view.lacks_history.load(Ordering::SeqCst) {
            view.load_history(shared).inspect_err(|_| view.pin(u64::MAX))?;
        }
        Ok(view)
    }

    /// The first place in `topic` that a view has yet to read.
    pub(in crate::live) fn needed(&self, topic: &str) -> u64 {
        let views = lock(&self.0);
        let on_topic = views.values().filter(|view| view.reader.source.topic == topic);
        on_topic.map(|view| view.needed.load(Ordering::SeqCst)).min().unwrap_or(u64::MAX)
    }

    fn find_or_add(
        &self,
        shared: &Shared,
        session: &Session,
        reader: &Arc<ReadSource>,
    ) -> Result<Arc<View>, Error> {
        let (source, mut views) = (&reader.source, lock(&self.0));
        let topic = shared.log.topic(&source.topic)?;
        let fits =
            |view: &&Arc<View>| view.reader.source == *source && Arc::ptr_eq(&view.topic, &topic);
        if let Some(view) = views.get(&source.name).filter(fits) {
            return Ok(view.clone());
        }
        let columns = source.read_columns();
        let writer = session.queries().find(|query| query.sink.as_ref() == Some(&source.name));
        let view = Arc::new(View {
            types: columns.iter().map(|column| arrow_type(&column.ty)).collect(),
            columns,
            reader: reader.clone(),
            topic,
            window_retention: source.window.and(writer).and_then(window_retention),
            // A query writes a NULL key only where it is a key like any other.
            rejects_null_keys: writer.is_none()
                && !session.catalog().has_inferred_key(&source.name),
            lacks_history: shared.mirrors.has(&source.topic).into(),
            needed: u64::MAX.into(),
            contents: RwLock::default(),
        });
        views.insert(source.name.clone(), view.clone());
        Ok(view)
    }

    pub(in crate::live) fn retain(&self, exists: impl Fn(&Source) -> bool) {
        lock(&self.0).retain(|_, view| exists(&view.reader.source));
    }

    pub(in crate::live) fn refresh(&self, shared: &Shared) {
        let views: Vec<_> = lock(&self.0).values().cloned().collect();
        for view in views.iter().filter(|view| !view.lacks_history.load(Ordering::SeqCst)) {
            // A view that is in use is fresh, and an error will meet the next query.
            if let Ok(mut contents) = view.contents.try_write() {
                drop(view.advance(&mut contents, shared.epoch()));
            }
        }
    }
}

fn window_retention(writer: &Query) -> Option<i64> {
    writer.steps.iter().find_map(|step| match &step.op {
        Op::Aggregate(aggregate) => aggregate.window?.retention_ms,
        _ => None,
    })
}

pub(super) struct View {
    reader: Arc<ReadSource>,
    topic: Arc<Topic>,
    /// The table's read columns.
    columns: Vec<Column>,
    types: Vec<DataType>,
    window_retention: Option<i64>,
    rejects_null_keys: bool,
    /// Its topic is a mirror, and what Kafka had before is not loaded yet.
    lacks_history: AtomicBool,
    /// [`Contents::place`], for those who cannot wait for the lock.
    needed: AtomicU64,
    contents: RwLock<Contents>,
}

#[derive(Default)]
struct Contents {
    /// By sortable key: the timestamp, the time at which the row expires, and the packed row.
    rows: BTreeMap<Box<[u8]>, Box<[u8]>>,
    /// The epoch that the rows are as of, and the place of the first frame after it.
    epoch: u64,
    place: u64,
    /// The greatest timestamp so far.
    stream_time: i64,
    /// The number of rows when expired ones were last removed.
    swept: usize,
}

impl View {
    /// Gives `take` the rows in `ranges` until it gives false. They are as of the epoch that this
    /// gives, which is no earlier than any that was acknowledged.
    pub(super) fn read(
        &self,
        shared: &Shared,
        ranges: &[KeyRange],
        take: &mut dyn FnMut(Batch) -> bool,
    ) -> Result<u64, Error> {
        let (epoch, end) = (shared.epoch(), self.topic.segments.range().end);
        let mut contents = self.contents.read().unwrap_or_else(PoisonError::into_inner);
        if contents.epoch < epoch && contents.place < end {
            drop(contents);
            let mut stale = self.write();
            self.advance(&mut stale, epoch)?;
            contents = RwLockWriteGuard::downgrade(stale);
        }
        self.scan(&contents, ranges, take);
        Ok(epoch.max(contents.epoch))
    }

    /// Copies of the rows of `views`, which are in order of name, all as of one epoch.
    pub(super) fn snapshot(
        shared: &Shared,
        views: &[Arc<Self>],
    ) -> Result<(u64, Vec<Vec<Batch>>), Error> {
        let locked: Vec<_> = views.iter().map(|view| view.write()).collect();
        let (epoch, mut tables) = (shared.epoch(), Vec::new());
        for (view, mut contents) in views.iter().zip(locked) {
            view.advance(&mut contents, epoch)?;
            let mut batches = Vec::new();
            view.scan(&RwLockWriteGuard::downgrade(contents), &[KeyRange::all()], &mut |rows| {
                batches.push(rows);
                true
            });
            tables.push(batches);
        }
        Ok((epoch, tables))
    }

    /// True if a read would find the view free, and nothing to add to it.
    pub(super) fn is_current(&self) -> bool {
        let end = self.topic.segments.range().end;
        self.contents.try_read().is_ok_and(|contents| contents.place >= end)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Contents> {
        self.contents.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn scan(&self, contents: &Contents, ranges: &[KeyRange], take: &mut dyn FnMut(Batch) -> bool) {
        let found = ranges.iter().flat_map(|range| range.of(&contents.rows));
        let mut live = found.filter_map(|row| live_row(row, contents.stream_time));
        loop {
            let (timestamps, rows): (Vec<_>, Vec<_>) = live.by_ref().take(SLICE_RECORDS).unzip();
            if rows.is_empty() || !take(Batch::new(unpack(&self.types, rows), timestamps)) {
                break;
            }
        }
    }

    fn advance(&self, contents: &mut Contents, epoch: u64) -> Result<(), Error> {
        let mut cursor = [self.topic.cursor(contents.place.max(self.topic.segments.range().start))];
        while let [frame] = &feed::read_slice(&mut cursor, epoch, SLICE_RECORDS)?[..]
            && frame.len() > 0
        {
            self.apply(contents, frame);
            contents.place = cursor[0].place();
            self.pin(contents.place);
        }
        contents.epoch = contents.epoch.max(epoch);
        Ok(())
    }

    /// Reads from Kafka up to where the mirror ends, which is followed from there.
    fn load_history(&self, shared: &Shared) -> Result<(), Error> {
        let mut contents = self.write();
        if !self.lacks_history.load(Ordering::SeqCst) {
            return Ok(());
        }
        self.pin(0);
        let (offsets, place) = self.topic.end();
        self.pin(place);
        *contents = Contents { place, ..Contents::default() };
        let mut history = Feed::open(shared, &[(&self.reader.source.topic, Span::Until(offsets))])?;
        while let Some(frame) = history.next(0)?.pop().filter(|frame| frame.len() > 0) {
            self.apply(&mut contents, &frame);
        }
        self.lacks_history.store(false, Ordering::SeqCst);
        Ok(())
    }

    fn pin(&self, place: u64) {
        self.needed.store(place, Ordering::SeqCst);
    }

    fn apply(&self, contents: &mut Contents, frame: &Frame) {
        let (wanted, all) = (vec![true; self.columns.len()], (frame, 0..frame.len()));
        let batch = &feed::decode(&self.reader, &wanted, all, Epoch::FIRST, &mut Vec::new());
        let source = &self.reader.source;
        let key_column =
            |index: usize| (&batch.columns[index], &self.columns[index].ty, Direction::default());
        let keys = SortKeys::new(source.key_indexes().into_iter().map(key_column));
        let (packer, mut key, mut packed) = (Packer::new(&batch.columns), Vec::new(), Vec::new());
        for row in 0..batch.len() {
            let (flags, timestamp) = (batch.flags_at(row), batch.timestamps[row]);
            contents.stream_time = contents.stream_time.max(timestamp);
            key.clear();
            keys.write(row, &mut key);
            if flags.has(Flags::NULL_VALUE) {
                contents.rows.remove(&key[..]);
                continue;
            }
            packed.clear();
            write_int(timestamp, &mut packed);
            write_int(self.expiry(batch, row).unwrap_or(i64::MAX), &mut packed);
            packer.write(row, &mut packed);
            match contents.rows.get_mut(&key[..]) {
                _ if flags.has(Flags::NULL_KEY) && self.rejects_null_keys => {}
                Some(old) => *old = packed[..].into(),
                None => _ = contents.rows.insert(key[..].into(), packed[..].into()),
            }
        }
        let Contents { rows, swept, stream_time, .. } = contents;
        if source.ttl_ms.or(self.window_retention).is_some() && rows.len() > 2 * *swept {
            rows.retain(|_, row| live_row(row, *stream_time).is_some());
            *swept = rows.len();
        }
    }

    fn expiry(&self, batch: &Batch, row: usize) -> Option<i64> {
        let source = &self.reader.source;
        let by_window = self.window_retention.map(|retention| {
            let starts = batch.columns[source.columns.len()].as_primitive::<Int64Type>();
            starts.value(row).saturating_add(retention)
        });
        let by_age = source.ttl_ms.map(|ttl| batch.timestamps[row].saturating_add(ttl));
        by_window.into_iter().chain(by_age).min()
    }
}

/// The timestamp and the values of a stored row, unless it has expired.
fn live_row(mut row: &[u8], stream_time: i64) -> Option<(i64, &[u8])> {
    let (timestamp, expiry) = (read_int(&mut row)?, read_int(&mut row)?);
    (expiry > stream_time || expiry == i64::MAX).then_some((timestamp, row))
}
