//! Turns plans into timely and differential dataflows, and keeps them by query id.
//!
//! The runtime takes batches through [`Input`]s and gives batches to [`Outlet`]s. It does no I/O
//! and never sees SQL. What it emits is a function of the plan and the order of the input, whatever
//! the number of workers or the size of the epochs.

mod dataflow;
mod demand;
mod epoch;
mod input;
mod ledger;
mod meter;
mod network;
mod program;
mod registry;
mod render;
mod sharing;
mod state;
mod steps;
mod ticks;
mod upgrade;
mod wiring;
mod worker;

pub use dataflow::{from_frame, to_frame};
pub use epoch::{Epoch, MAX_EPOCH_RECORDS};
pub use input::Input;
pub use ledger::{OperatorEntry, OperatorEvent, Passage};
pub use meter::{Meter, Reading, Traffic};
pub use network::{Arrivals, Network};
pub use program::Program;
pub use sharing::{Lineage, Overview, SharedStep};
pub use state::{Extent, SavedState};
pub use ticks::Ticks;
pub use upgrade::{Migrated, Offline, corrections, migrate, run_offline};
pub use wiring::{Emit, Monitor, Outlet, Reject, RejectCause, Wiring};
pub use worker::{Worker, run_workers, run_workers_in};

#[cfg(test)]
mod tests;
