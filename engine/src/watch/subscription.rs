//! One reader's share of the dynamic catalog.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use millrace_columns::Value;
use millrace_plans::{SourceKind, Tcq};

use super::events::{Event, Happening};
use super::tables::Shown;
use super::{Report, Row, State, Wake, Watch, now};
use crate::signal::lock;

/// A reader takes events no more often than this, so that it gets them in batches.
const GATHER: Duration = Duration::from_millis(100);
/// The time between refreshes of the tables.
const REFRESH: Duration = Duration::from_secs(1);
/// The most events that wait for one reader.
const CAPACITY: usize = 1 << 20;

/// What a reader of the streams gets of the time before it started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// An `E` for each live query and operator, dated now so that any window can hold it.
    Live,
    /// The events that are kept, after the `E` of whatever is live and older.
    History,
}

pub(super) struct Inbox {
    reads: Vec<Tcq>,
    reads_tables: bool,
    is_paused: bool,
    events: Vec<Event>,
    /// A query or an operator has come or gone since the last take.
    has_changes: bool,
    dropped: usize,
    wake: Wake,
}

/// Keeps an inbox until it is dropped.
pub(crate) struct Subscription {
    watch: Arc<Watch>,
    handle: u64,
    shown: Shown,
    offset: i64,
    next_take: Instant,
    next_refresh: Instant,
    /// The workers have been asked for the figures of the next refresh.
    has_asked: bool,
}

impl Watch {
    /// Starts to gather rows of `reads`. `wake` is called when [`Subscription::due_in`] may have
    /// fallen, and must not block.
    pub(crate) fn subscribe(
        self: &Arc<Self>,
        reads: Vec<Tcq>,
        start: Start,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Subscription {
        let state = &mut *lock(&self.state);
        let handle = state.new_handle();
        let inbox = Inbox {
            events: reads.iter().flat_map(|&stream| state.past(stream, start)).collect(),
            reads_tables: reads.iter().any(|tcq| tcq.source().kind == SourceKind::Table),
            reads,
            is_paused: false,
            has_changes: true,
            dropped: 0,
            wake: Box::new(wake),
        };
        state.inboxes.insert(handle, inbox);
        self.listen(state);
        let (watch, shown, now) = (self.clone(), Shown::default(), Instant::now());
        let (next_take, next_refresh) = (now, now);
        Subscription { watch, handle, shown, offset: 0, next_take, next_refresh, has_asked: false }
    }

    /// What `source` holds for a query that ends.
    pub(crate) fn rows(&self, source: Tcq, reports: &[Report]) -> Vec<Row> {
        let mut state = lock(&self.state);
        let (mut rows, _) = Shown::default().refresh(&state, &[source], reports);
        rows.extend(state.past(source, Start::History).iter().map(|event| event.row(state.base)));
        rows.iter_mut().zip(0..).for_each(|(row, offset)| row.offset = offset);
        rows
    }

    fn listen(&self, state: &State) {
        let hears = |inbox: &Inbox| !inbox.is_paused && inbox.reads.contains(&Tcq::Queues);
        self.hears_queues.store(state.inboxes.values().any(hears), Ordering::SeqCst);
    }
}

impl State {
    fn past(&mut self, stream: Tcq, start: Start) -> Vec<Event> {
        let time = self.stamp(now());
        let mut live: Vec<Event> = match stream {
            Tcq::Queries => self.queries.values().map(|query| query.entry.clone()).collect(),
            Tcq::Operators => self.operators.values().filter_map(|it| it.entry.clone()).collect(),
            Tcq::Queues | Tcq::QueryState | Tcq::OperatorState => return Vec::new(),
        };
        live.sort_by_key(Event::number);
        if start == Start::History {
            let mut kept = self.history.iter().filter(|event| event.stream() == stream).peekable();
            let first = kept.peek().map(|event| event.number());
            live.retain(|event| first.is_none_or(|first| event.number() < first));
            live.extend(kept.cloned());
            return live;
        }
        for event in &mut live {
            event.time = time;
            if let Happening::Operator { numqrs, operator, .. } = &mut event.what {
                *numqrs = self.operators[&operator.opid].readers.len();
            }
        }
        live
    }
}

impl Inbox {
    pub(super) fn offer(&mut self, event: &Event) {
        let (stream, was_empty) = (event.stream(), self.is_empty());
        self.has_changes |= self.reads_tables && stream != Tcq::Queues;
        if !self.reads.contains(&stream) || (self.is_paused && stream == Tcq::Queues) {
        } else if self.events.len() < CAPACITY {
            self.events.push(event.clone());
        } else {
            self.dropped += 1;
        }
        if was_empty && !self.is_empty() {
            (self.wake)();
        }
    }

    fn is_empty(&self) -> bool {
        self.events.is_empty() && !self.has_changes
    }
}

impl Subscription {
    /// How long it is until [`Self::take_if_due`] has work, unless more happens first.
    pub(crate) fn due_in(&self) -> Duration {
        let state = lock(&self.watch.state);
        let inbox = &state.inboxes[&self.handle];
        let take = (!inbox.is_empty()).then_some(self.next_take);
        let due = take.into_iter().chain(inbox.reads_tables.then_some(self.next_refresh)).min();
        due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()))
    }

    /// Like [`Self::take`], but it asks the workers for their figures a little before each refresh.
    pub(crate) fn take_if_due(&mut self, reports: &dyn Fn() -> Vec<Report>) -> Vec<Row> {
        if !self.due_in().is_zero() {
            return Vec::new();
        }
        let (now, mut refreshes) = (Instant::now(), false);
        if self.reads_tables() && self.next_refresh <= now {
            refreshes = self.has_asked;
            self.has_asked = !refreshes;
            self.next_refresh = now + if refreshes { REFRESH - GATHER } else { GATHER };
            if !refreshes {
                self.watch.ask();
            }
        }
        self.next_take = now + GATHER;
        self.take(refreshes, reports)
    }

    /// The events so far, and what has changed in the tables if it `refreshes` them or their keys
    /// have changed. A table has an operator's row from before its events until after them.
    pub(crate) fn take(&mut self, refreshes: bool, reports: &dyn Fn() -> Vec<Report>) -> Vec<Row> {
        let (events, has_changes, reads, base) = self.with_inbox(|inbox, base| {
            let has_changes = std::mem::take(&mut inbox.has_changes);
            (std::mem::take(&mut inbox.events), has_changes, inbox.reads.clone(), base)
        });
        let (mut rows, mut deletions) = Default::default();
        if (refreshes || has_changes) && self.reads_tables() {
            let reports = reports();
            (rows, deletions) = self.shown.refresh(&lock(&self.watch.state), &reads, &reports);
        }
        let mut rows: Vec<Row> = rows;
        rows.extend(events.iter().map(|event| event.row(base)));
        rows.append(&mut deletions);
        rows.iter_mut().zip(self.offset..).for_each(|(row, offset)| row.offset = offset);
        self.offset += rows.len() as i64;
        rows
    }

    /// The number of events since the last call that found no room.
    pub(crate) fn take_dropped(&self) -> usize {
        self.with_inbox(|inbox, _| std::mem::take(&mut inbox.dropped))
    }

    /// While the reader is paused, no queue event is made for it.
    pub(crate) fn set_paused(&self, is_paused: bool) {
        if self.with_inbox(|it, _| std::mem::replace(&mut it.is_paused, is_paused)) != is_paused {
            self.watch.listen(&lock(&self.watch.state));
        }
    }

    /// Says that the reader has a row of `table` from before a restart.
    pub(crate) fn has_row(&mut self, table: Tcq, key: Value) {
        self.shown.assume(table, key);
    }

    pub(crate) fn has_given_rows(&self) -> bool {
        self.offset > 0
    }

    pub(crate) fn reads_tables(&self) -> bool {
        self.with_inbox(|inbox, _| inbox.reads_tables)
    }

    fn with_inbox<T>(&self, work: impl FnOnce(&mut Inbox, i32) -> T) -> T {
        let State { inboxes, base, .. } = &mut *lock(&self.watch.state);
        work(inboxes.get_mut(&self.handle).expect("a subscription has an inbox"), *base)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut state = lock(&self.watch.state);
        let inbox = state.inboxes.remove(&self.handle);
        self.watch.listen(&state);
        drop((state, inbox));
    }
}
