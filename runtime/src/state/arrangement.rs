//! Arrangements: rows indexed by key in a differential trace, written by one step and read by any.
//!
//! The trace gets one segment for each epoch. A reader looks rows up as of the start of an epoch,
//! and replays that epoch's changes itself, so a row needs no time of its own.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use arrow_schema::DataType;
use differential_dataflow::operators::arrange::{TraceAgent, TraceWriter};
use differential_dataflow::trace::implementations::spine_fueled::{Spine, SpineBatch};
use differential_dataflow::trace::{Description, Span, Trace, TraceReader};
use millrace_columns::packed::write_int;
use millrace_columns::stored::{self, Checked};
use timely::dataflow::Scope;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::frontier::AntichainRef;
use timely::progress::{Antichain, Stamp};

use super::segment::{Prefix, Rules, Segment, SegmentBuilder, Update};
use super::{Extent, Record, Records, StateLog};
use crate::Epoch;

type Segments = Spine<Rc<Segment>>;

/// The most copies of a row that one saved record stands for. A lookup lists each copy, so without a
/// bound a few bytes of a file could ask for any amount of memory.
const MAX_SAVED_COPIES: i32 = 1 << 10;

/// A reader's handle. Until it [advances](Self::advance), it keeps later epochs apart.
pub(crate) struct Arrangement {
    hold: Rc<RefCell<TraceAgent<Segments>>>,
    family: Holds,
}

/// The handles of one dataflow on one arrangement. This list itself holds nothing back.
#[derive(Clone)]
pub(crate) struct Holds {
    members: Rc<RefCell<Vec<WeakHold>>>,
    rules: Rc<Rules>,
}

type WeakHold = Weak<RefCell<TraceAgent<Segments>>>;

impl Holds {
    fn new(rules: &Rc<Rules>) -> Self {
        Self { members: Rc::default(), rules: rules.clone() }
    }

    fn add(&self, trace: TraceAgent<Segments>) -> Arrangement {
        let hold = Rc::new(RefCell::new(trace));
        self.members.borrow_mut().push(Rc::downgrade(&hold));
        Arrangement { hold, family: self.clone() }
    }

    /// A new hold where the writer's is, if these are the holds of the dataflow that writes.
    fn trace(&self) -> TraceAgent<Segments> {
        let writer = self.members.borrow()[0].upgrade().expect("the arrangement is running");
        writer.borrow().clone()
    }

    /// A handle for another dataflow, which may ask about the epochs that are not complete yet.
    pub(crate) fn import(&self) -> Arrangement {
        Self::new(&self.rules).add(self.trace())
    }

    /// Has each of these handles read `other`, which holds the same rows and forgets none.
    pub(crate) fn move_to(&self, other: &Self) {
        for hold in self.members.borrow().iter().filter_map(Weak::upgrade) {
            hold.replace(other.trace());
        }
    }

    /// The rows that are there now.
    pub(crate) fn everything(&self) -> Snapshot {
        self.import().before(Epoch::END.next())
    }
}

impl Clone for Arrangement {
    fn clone(&self) -> Self {
        self.family.add(self.hold.borrow().clone())
    }
}

/// The range of timestamps that leaves no row out.
pub(crate) const ALL_TIMES: [i64; 2] = [i64::MIN, i64::MAX];

/// A row that an arrangement holds.
#[derive(Clone, Copy)]
pub(crate) struct Found<'a> {
    pub row: &'a [u8],
    pub timestamp: i64,
}

impl Arrangement {
    /// This handle and its clones.
    pub(crate) fn holds(&self) -> Holds {
        self.family.clone()
    }

    /// The rows that were there when `epoch` began.
    pub(crate) fn before(&mut self, epoch: Epoch) -> Snapshot {
        let segments = self.hold.borrow_mut().batches_through(AntichainRef::new(&[epoch.time()]));
        let segments = segments.expect("the trace is cut at every epoch");
        Snapshot { segments, append_only: self.family.rules.append_only }
    }

    /// Promises not to ask about epochs before `frontier`.
    pub(crate) fn advance(&mut self, frontier: Option<Epoch>) {
        // At the end of the input there is nothing to gain from merging.
        if let Some(epoch) = frontier {
            self.hold.borrow_mut().set_logical_compaction(AntichainRef::new(&[epoch.time()]));
            self.hold.borrow_mut().set_physical_compaction(AntichainRef::new(&[epoch.time()]));
        }
    }

    /// Lets the rows that expire before `horizon` go.
    pub(crate) fn expire(&self, horizon: i64) {
        self.family.rules.horizon.set(horizon);
    }
}

/// An arrangement as of one time.
pub(crate) struct Snapshot {
    /// Oldest first.
    segments: Vec<Rc<Segment>>,
    append_only: bool,
}

impl Snapshot {
    pub(crate) fn is_append_only(&self) -> bool {
        self.append_only
    }

    /// Calls `visit` with the id and the rows of each of `keys` that has any.
    ///
    /// A key comes with its id and the range of timestamps that matter; only an append-only
    /// arrangement may be given less than all. Its rows come in order of timestamp and arrival if
    /// it is append-only, and of their bytes if not.
    pub(crate) fn find<'a, 'k>(
        &'a self,
        keys: impl Iterator<Item = (usize, &'k [u8], [i64; 2])>,
        mut visit: impl FnMut(usize, &mut dyn Iterator<Item = Found<'a>>),
    ) {
        if self.segments.is_empty() {
            return;
        }
        let mut keys: Vec<_> =
            keys.map(|(id, key, times)| ((Prefix::of(key), key), id, times)).collect();
        keys.sort_unstable_by_key(|(key, ..)| *key);
        let mut cursors = vec![0; self.segments.len()];
        let mut updates: Vec<Update> = Vec::new();
        let found = |update: &Update<'a>| Found { row: update.row, timestamp: update.timestamp };
        for (key, id, times) in keys {
            updates.clear();
            for (segment, cursor) in self.segments.iter().zip(&mut cursors) {
                updates.extend(segment.seek(cursor, key, times));
            }
            if updates.is_empty() {
                continue;
            }
            if self.append_only {
                updates.sort_by_key(|update| update.timestamp);
                visit(id, &mut updates.iter().map(found));
            } else {
                updates.sort_by_key(|update| update.row);
                let mut rows = updates.chunk_by(|a, b| a.row == b.row).flat_map(|equal| {
                    let copies: i64 = equal.iter().map(|update| i64::from(update.diff)).sum();
                    std::iter::repeat_n(found(&equal[equal.len() - 1]), copies.max(0) as usize)
                });
                visit(id, &mut rows);
            }
        }
    }
}

/// The one way to change an arrangement.
pub(crate) struct ArrangementWriter {
    pub reader: Arrangement,
    writer: TraceWriter<Segments>,
    /// The trace is complete up to this time.
    upper: u64,
    /// The segments since the last save. `None` until the first, when all are new.
    unsaved: Option<VecDeque<Rc<Segment>>>,
}

impl ArrangementWriter {
    pub(crate) fn new(scope: Scope<'_, u64>, append_only: bool) -> Self {
        let info = OperatorInfo::new(0, scope.worker().new_identifier(), scope.addr());
        let (trace, writer) = TraceAgent::new(Segments::new(info.clone(), None, None), info, None);
        let rules = Rc::new(Rules { append_only, horizon: Cell::new(i64::MIN) });
        Self { reader: Holds::new(&rules).add(trace), writer, upper: 0, unsaved: None }
    }

    /// Starts with `rows`, whose memory it shares with the arrangement that they come from.
    pub(crate) fn adopt(&mut self, rows: &Snapshot) {
        for segment in &rows.segments {
            self.append(self.upper, self.upper + 1, segment.clone());
        }
    }

    /// A builder for one epoch's updates, with room for `updates` of `bytes` in all.
    pub(crate) fn builder(&self, updates: usize, bytes: usize) -> SegmentBuilder {
        SegmentBuilder::new(&self.reader.family.rules, updates, bytes)
    }

    pub(crate) fn insert(&mut self, epoch: Epoch, updates: SegmentBuilder) {
        let segment = Rc::new(updates.finish());
        if let Some(unsaved) = &mut self.unsaved {
            let horizon = self.reader.family.rules.horizon.get();
            while unsaved.pop_front_if(|oldest| oldest.last_expiry() < horizon).is_some() {}
            unsaved.push_back(Rc::clone(&segment));
        }
        self.append(epoch.time().max(self.upper), epoch.next().time(), segment);
    }

    fn append(&mut self, lower: u64, upper: u64, segment: Rc<Segment>) {
        self.writer.seal(Antichain::from_elem(lower));
        let [lower, bound, since] = [lower, upper, 0].map(Antichain::from_elem);
        let updates = (segment.len() > 0).then_some(segment);
        self.writer.insert(Span::new(Description::new(lower, bound, since), updates), Stamp::new());
        self.upper = upper;
    }

    pub(crate) fn save(&mut self, log: &mut StateLog) {
        let all = self.reader.before(Epoch::END.next()).segments;
        log.live += all.iter().map(|segment| segment.len()).sum::<usize>();
        if let Some(bytes) = &mut log.measured {
            return *bytes += all.iter().map(|segment| segment.bytes()).sum::<usize>();
        }
        let segments = match (self.unsaved.replace(VecDeque::new()), log.extent) {
            (Some(unsaved), Extent::Changes) => unsaved.into(),
            _ => all,
        };
        let horizon = self.reader.family.rules.horizon.get();
        let updates = segments.iter().flat_map(|segment| segment.updates());
        for update in updates.filter(|update| update.expires >= horizon) {
            let mut unsaved = Some(update.diff);
            while let Some(rest) = unsaved {
                let diff = rest.clamp(-MAX_SAVED_COPIES, MAX_SAVED_COPIES);
                unsaved = (diff != rest).then_some(rest - diff);
                log.keyed(update.key, |out| {
                    for number in [update.timestamp, update.expires, diff.into()] {
                        write_int(number, out);
                    }
                    out.extend_from_slice(update.row);
                });
            }
        }
    }

    pub(crate) fn load(&mut self, types: &[DataType], records: &mut Records) -> Checked<()> {
        let mut updates = self.builder(0, 0);
        for record in records {
            let Record::Keyed { key, body } = record else { continue };
            let Update { row, timestamp, expires, diff, .. } = saved_update(types, key, body)?;
            updates.push(key, timestamp, expires, diff, |out| out.extend_from_slice(row));
        }
        // Each piece takes one of the positions before the first epoch.
        self.append(self.upper, self.upper + 1, Rc::new(updates.finish()));
        Ok(())
    }
}

/// The update in a saved record, whose row has these types.
pub(crate) fn saved_update<'a>(
    types: &[DataType],
    key: &'a [u8],
    mut body: &'a [u8],
) -> Checked<Update<'a>> {
    let [timestamp, expires, diff] = stored::ints(&mut body)?;
    stored::require(diff.unsigned_abs() <= MAX_SAVED_COPIES as u64, "a count is out of range")?;
    Ok(Update { key, row: stored::row(types, body)?, timestamp, expires, diff: diff as i32 })
}
