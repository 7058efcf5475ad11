//! Where steps keep rows between epochs, and the form in which they save them.

mod arrangement;
mod keyed;
mod log;
mod saver;
mod segment;
mod timers;

pub(crate) use arrangement::{
    ALL_TIMES, Arrangement, ArrangementWriter, Found, Holds, Snapshot, saved_update,
};
pub(crate) use keyed::{Key, KeyIds, Keyed};
pub use log::{Extent, SavedState};
pub(crate) use log::{Record, Records, StateLog};
pub(crate) use saver::Saver;
pub(crate) use timers::{Timer, Timers};
