//! What all steps share: moving batches between workers, and taking them in the input's order.

mod effects;
mod exchange;
mod operator;
mod parcel;
mod reporter;
mod stream_time;

pub(crate) use effects::{Effects, prefix_paths};
pub(crate) use exchange::{Route, owner};
pub(crate) use operator::{Inlet, Operator, Schedule, in_order, map};
pub(crate) use parcel::{Batches, Parcel};
pub use parcel::{from_frame, to_frame};
pub(crate) use reporter::Reporter;
pub(crate) use stream_time::{StreamTime, Timeline, clock};
