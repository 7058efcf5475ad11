//! The bounded queue between a SELECT and its client.
//!
//! It holds batches, which taps share without copying. A row becomes values only when it is read.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use millrace_columns::{Batch, Flags, Value};
use millrace_plans::SqlType;

use super::registry::Registration;
use super::{Error, ErrorKind, QueryType};
use crate::signal::lock;
use crate::watch::{QueueEvent, Watch};

/// The results of a SELECT or a PRINT. Dropping this frees the query.
pub struct Rows {
    header: Header,
    queue: Arc<Queue>,
    /// The batch that is being read, and its next row.
    current: (Batch, usize),
    pub(super) registration: Option<Registration>,
}

/// What is known of a result before its rows.
#[derive(Clone, Debug)]
pub struct Header {
    /// The id that [`super::Engine::close_query`] takes.
    pub query_id: String,
    /// How the query is run.
    pub query_type: QueryType,
    /// The columns that were selected.
    pub columns: Vec<ResultColumn>,
    /// Names the time that a table pull query reads at, if the request's properties ask for it.
    pub consistency_token: Option<String>,
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResultColumn {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: SqlType,
    /// It is a key column or a window bound.
    pub is_key: bool,
}

/// One row of a result.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// One for each of [`Header::columns`].
    pub values: Vec<Value>,
    /// The row is a table's deletion, so only its key columns have values.
    pub tombstone: bool,
}

/// What a client finds when it asks for a row.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// The next row.
    Row(Row),
    /// There is none yet. The callback of [`Rows::on_ready`] will say when to ask again.
    Pending,
    /// There will be no more.
    End(End),
}

/// Why a result has no more rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// A pull query has given them all.
    Completed,
    /// LIMIT was reached.
    LimitReached,
    /// The query was closed, or the engine was.
    Closed,
    /// The query failed, or the client was too slow.
    Failed(Error),
}

impl Rows {
    pub(super) fn new(header: Header, queue: Arc<Queue>) -> Self {
        Self { header, queue, current: (Batch::default(), 0), registration: None }
    }

    /// The query's id and columns.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Has `callback` called when there is news after a [`Next::Pending`]. It must not block.
    pub fn on_ready(&self, callback: impl Fn() + Send + Sync + 'static) {
        lock(&self.queue.state).on_ready = Some(Arc::new(callback));
    }

    /// The next row, without waiting.
    pub fn try_next(&mut self) -> Next {
        self.next_within(Duration::ZERO)
    }

    /// The next row, waiting up to `timeout` for it.
    pub fn next_within(&mut self, timeout: Duration) -> Next {
        if self.current.1 == self.current.0.len() {
            match self.queue.pop(timeout) {
                Ok(batch) => self.current = (batch, 0),
                Err(None) => return Next::Pending,
                Err(Some(end)) => {
                    self.registration = None;
                    return Next::End(end);
                }
            }
        }
        let (batch, row) = (&self.current.0, self.current.1);
        let tombstone = batch.flags_at(row).has(Flags::NULL_VALUE);
        let value = |(column, array): (&ResultColumn, _)| match tombstone && !column.is_key {
            true => Value::Null,
            false => Value::at(array, &column.ty, row),
        };
        let arrays = batch.columns.iter().map(|array| &**array);
        let values = self.header.columns.iter().zip(arrays).map(value).collect();
        self.current.1 += 1;
        Next::Row(Row { values, tombstone })
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.queue.end(End::Closed);
    }
}

/// The producer's end of a result.
pub(super) struct Queue {
    /// A null-valued row is a deletion that the client wants. Otherwise it is no row at all.
    keeps_tombstones: bool,
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
    /// Where its events go, and the opid that stands for it there.
    watch: OnceLock<(Arc<Watch>, i32)>,
}

#[derive(Default)]
struct State {
    batches: VecDeque<Batch>,
    rows: usize,
    /// How many more rows LIMIT allows.
    remaining: Option<u64>,
    end: Option<End>,
    on_ready: Option<Arc<dyn Fn() + Send + Sync>>,
    /// The producer's input has grown since it last waited.
    is_poked: bool,
    /// The client found nothing when it last asked.
    is_starved: bool,
}

impl Queue {
    pub(super) fn new(keeps_tombstones: bool, limit: Option<u64>, capacity: usize) -> Arc<Self> {
        let end = (limit == Some(0)).then_some(End::LimitReached);
        let state = Mutex::new(State { remaining: limit, end, ..State::default() });
        Arc::new(Self {
            keeps_tombstones,
            capacity,
            state,
            changed: Condvar::new(),
            watch: OnceLock::new(),
        })
    }

    pub(super) fn report_to(&self, watch: &Arc<Watch>, opid: i32) {
        self.watch.get_or_init(|| (watch.clone(), opid));
    }

    /// The watch wakes queues under its own lock, so this must be called without theirs.
    fn report(&self, kind: QueueEvent, rows: usize) {
        self.watch.get().inspect(|(watch, opid)| watch.queue_event(*opid, kind, rows));
    }

    pub(super) fn waiting_rows(&self) -> usize {
        lock(&self.state).rows
    }

    /// Adds `batch` once there is room. If there is none within `patience`, cuts the client off.
    /// Gives the number of rows that were added.
    pub(super) fn push(&self, batch: Batch, patience: Duration) -> usize {
        self.add(batch, self.capacity, patience)
    }

    /// Adds part of a result that is in memory anyway, so that the bound would save nothing.
    pub(super) fn fill(&self, batch: Batch) {
        self.add(batch, usize::MAX, Duration::ZERO);
    }

    fn add(&self, mut batch: Batch, capacity: usize, patience: Duration) -> usize {
        if let Some(flags) = batch.flags.clone().filter(|_| !self.keeps_tombstones) {
            batch = batch.retain(|row| !Flags(flags[row]).has(Flags::NULL_VALUE));
        }
        if batch.is_empty() {
            return 0;
        }
        let is_full = |state: &mut State| state.end.is_none() && state.rows >= capacity;
        if is_full(&mut lock(&self.state)) {
            self.report(QueueEvent::Refusal, batch.len());
        }
        let mut state = self.wait_while(patience, is_full);
        if state.end.is_some() {
            return 0;
        }
        let mut len = 0;
        if is_full(&mut state) {
            let message =
                format!("the client is too slow: {} rows are waiting for it to read", state.rows);
            state.end = Some(End::Failed(Error::new(ErrorKind::SlowClient, message)));
            (state.batches, state.rows) = (VecDeque::new(), 0);
        } else {
            len = state.remaining.map_or(batch.len(), |most| most.min(batch.len() as u64) as usize);
            state.remaining = state.remaining.map(|remaining| remaining - len as u64);
            state.end = (state.remaining == Some(0)).then_some(End::LimitReached);
            state.rows += len;
            state.batches.push_back(if len < batch.len() { batch.slice(0, len) } else { batch });
        }
        self.announce(state);
        if len > 0 {
            self.report(QueueEvent::Enqueue, len);
        }
        len
    }

    /// Ends the result after the rows that are queued, unless it has ended.
    pub(super) fn end(&self, end: End) {
        let mut state = lock(&self.state);
        if state.end.is_none() {
            state.end = Some(end);
            self.announce(state);
        }
    }

    /// Why no more rows are taken, if none are.
    pub(super) fn ending(&self) -> Option<End> {
        lock(&self.state).end.clone()
    }

    /// Tells a producer in [`Self::wait_for_input`] that there is some.
    pub(super) fn poke(&self) {
        lock(&self.state).is_poked = true;
        self.changed.notify_all();
    }

    /// Waits for [`Self::poke`] or for the end, and gives false if neither came in time.
    pub(super) fn wait_for_input(&self, timeout: Duration) -> bool {
        let mut state = self.wait_while(timeout, |state| !state.is_poked && state.end.is_none());
        std::mem::take(&mut state.is_poked) || state.end.is_some()
    }

    fn pop(&self, timeout: Duration) -> Result<Batch, Option<End>> {
        let mut state = self.wait_while(timeout, |state| state.rows == 0 && state.end.is_none());
        let is_empty = state.batches.is_empty();
        let was_starved = std::mem::replace(&mut state.is_starved, is_empty);
        let Some(batch) = state.batches.pop_front() else {
            let end = state.end.clone();
            drop(state);
            if end.is_none() && !was_starved {
                self.report(QueueEvent::Nothing, 0);
            }
            return Err(end);
        };
        if state.rows >= self.capacity {
            self.changed.notify_all();
        }
        state.rows -= batch.len();
        drop(state);
        self.report(QueueEvent::Dequeue, batch.len());
        Ok(batch)
    }

    fn wait_while(
        &self,
        timeout: Duration,
        condition: impl FnMut(&mut State) -> bool,
    ) -> std::sync::MutexGuard<'_, State> {
        let state = lock(&self.state);
        if timeout.is_zero() {
            return state;
        }
        let waited = self.changed.wait_timeout_while(state, timeout, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn announce(&self, state: std::sync::MutexGuard<'_, State>) {
        let on_ready = state.on_ready.clone();
        drop(state);
        self.changed.notify_all();
        on_ready.inspect(|callback| callback());
    }
}
