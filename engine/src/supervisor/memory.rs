//! Stops a run that outgrows its memory, with a message, before the system kills it without one.

use super::POLL;
use crate::RunError;
use crate::signal::Signal;

/// Watches until the run stops. It takes no last checkpoint, which would need yet more memory.
pub(crate) fn watch_memory(limit: u64, signal: &Signal) {
    while !signal.is_stopped() {
        match memory_stats::memory_stats().map(|memory| memory.physical_mem as u64) {
            Some(resident) if resident > limit => signal.fail(RunError::Memory { resident, limit }),
            Some(_) => std::thread::sleep(POLL),
            None => signal.fail(RunError::Unsupported(
                "a memory limit is not supported on this system".to_owned(),
            )),
        }
    }
}
