//! How the threads of a run wake one another, and how any of them stops them all.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;

use millrace_runtime::{Extent, SavedState};

use crate::RunError;

/// Locks `mutex` even after a panic: the run is stopping then, and one report is enough.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Signal {
    /// The number of the first worker.
    first: usize,
    wakers: Vec<OnceLock<Thread>>,
    supervisor: OnceLock<Thread>,
    pub(crate) saves: Saves,
    is_stopped: AtomicBool,
    error: Mutex<Option<RunError>>,
}

impl Signal {
    pub(crate) fn new(workers: usize) -> Self {
        Self::for_workers(0..workers)
    }

    /// For a process that has only some of the workers.
    pub(crate) fn for_workers(workers: Range<usize>) -> Self {
        let (first, wakers) = (workers.start, workers.clone().map(|_| OnceLock::new()).collect());
        let saves = Saves { first, requests: workers.map(|_| Mutex::new(Save::None)).collect() };
        Self {
            first,
            wakers,
            supervisor: OnceLock::new(),
            saves,
            is_stopped: AtomicBool::new(false),
            error: Mutex::new(None),
        }
    }

    /// A worker calls this before it first looks for work, so it misses no change.
    pub(crate) fn register(&self, worker: usize, waker: Thread) {
        self.wakers[worker - self.first].get_or_init(|| waker);
        std::sync::atomic::fence(Ordering::SeqCst);
    }

    pub(crate) fn wake(&self, worker: usize) {
        std::sync::atomic::fence(Ordering::SeqCst);
        self.wakers[worker - self.first].get().inspect(|thread| thread.unpark());
    }

    pub(crate) fn wake_all(&self) {
        std::sync::atomic::fence(Ordering::SeqCst);
        self.wakers.iter().filter_map(OnceLock::get).for_each(Thread::unpark);
    }

    pub(crate) fn register_supervisor(&self) {
        self.supervisor.get_or_init(std::thread::current);
        std::sync::atomic::fence(Ordering::SeqCst);
    }

    pub(crate) fn wake_supervisor(&self) {
        std::sync::atomic::fence(Ordering::SeqCst);
        self.supervisor.get().inspect(|thread| thread.unpark());
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        self.wake_supervisor();
        self.wake_all();
    }

    /// Stops the run with `error`, unless an earlier one has.
    pub(crate) fn fail(&self, error: RunError) {
        lock(&self.error).get_or_insert(error);
        self.stop();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }

    pub(crate) fn has_failed(&self) -> bool {
        lock(&self.error).is_some()
    }

    pub(crate) fn take_error(&self) -> Option<RunError> {
        lock(&self.error).take()
    }

    /// A guard that keeps the other threads from waiting for ever on one that panics.
    pub(crate) fn stop_on_panic(&self) -> impl Drop {
        struct Guard<'a>(&'a Signal);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    self.0.fail(RunError::Panic);
                }
            }
        }
        Guard(self)
    }
}

/// The supervisor's requests that the workers save their state, and their answers.
pub(crate) struct Saves {
    first: usize,
    /// One for each worker.
    requests: Vec<Mutex<Save>>,
}

enum Save {
    None,
    Requested(Extent),
    Done(Vec<SavedState>),
}

impl Saves {
    pub(crate) fn request(&self, extent: Extent) {
        self.requests.iter().for_each(|request| *lock(request) = Save::Requested(extent));
    }

    /// Calls `save` if `worker` is asked to, and tells whether it was.
    pub(crate) fn answer(
        &self,
        worker: usize,
        save: impl FnOnce(Extent) -> Vec<SavedState>,
    ) -> bool {
        let request = &self.requests[worker - self.first];
        let Save::Requested(extent) = *lock(request) else { return false };
        let saved = save(extent);
        *lock(request) = Save::Done(saved);
        true
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.requests.iter().all(|request| matches!(*lock(request), Save::Done(_)))
    }

    pub(crate) fn take(&self) -> Vec<SavedState> {
        let take = |request| match std::mem::replace(&mut *lock(request), Save::None) {
            Save::Done(saved) => saved,
            Save::None | Save::Requested(_) => Vec::new(),
        };
        self.requests.iter().flat_map(take).collect()
    }
}
