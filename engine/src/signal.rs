//! How the threads of a run wake one another, and how any of them stops them all.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;

use crate::RunError;

/// Locks `mutex` even after a panic: the run is stopping then, and one report is enough.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Signal {
    wakers: Vec<OnceLock<Thread>>,
    is_stopped: AtomicBool,
    error: Mutex<Option<RunError>>,
}

impl Signal {
    pub(crate) fn new(workers: usize) -> Self {
        let wakers = (0..workers).map(|_| OnceLock::new()).collect();
        Self { wakers, is_stopped: AtomicBool::new(false), error: Mutex::new(None) }
    }

    /// A worker calls this before it first looks for work, so it misses no change.
    pub(crate) fn register(&self, worker: usize, waker: Thread) {
        self.wakers[worker].get_or_init(|| waker);
        std::sync::atomic::fence(Ordering::SeqCst);
    }

    pub(crate) fn wake_all(&self) {
        std::sync::atomic::fence(Ordering::SeqCst);
        self.wakers.iter().filter_map(OnceLock::get).for_each(Thread::unpark);
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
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
