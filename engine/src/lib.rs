//! Runs plans by wiring connectors to the runtime.
//!
//! A [`Job`] is an application made ready. [`run`] takes it from [`Inputs`] to [`Outputs`]:
//!
//! ```text
//! input ──chunks──▶ merge ──epochs──▶ dataflows ──outlets──▶ collector ──▶ writer ──▶ output
//!                                      ▲   │ relay                │
//!                                      └───┴────── rejects ◀──────┘ the processing log
//! ```
//!
//! The workers do all of it in turns (`worker`), and what is written depends only on the job, the
//! inputs and the options. Beside them, the `supervisor` takes checkpoints.

mod checkpoint;
pub mod cluster;
mod collector;
mod error;
mod hub;
mod input;
mod job;
#[cfg(feature = "kafka")]
mod kafka;
pub mod live;
mod merge;
mod outlets;
mod output;
mod plan_files;
mod rejects;
mod relay;
mod run;
mod signal;
mod source;
mod sql_file;
mod supervisor;
mod topics;
mod watch;
mod worker;
mod writer;

pub use checkpoint::{Checkpoint, Store, StoreError};
pub use error::RunError;
pub use input::{Binding, Bookmark, InputPath, Inputs};
pub use job::{Job, Sink};
#[cfg(feature = "kafka")]
pub use kafka::{Deployment, KafkaOptions};
pub use millrace_runtime::{Emit, MAX_EPOCH_RECORDS};
pub use output::{Commit, Destination, Encoder, Guarantee, Outputs, Prepared, sink_files};
pub use plan_files::read_plans;
pub use rejects::{Cause, Rejected};
pub use run::{
    InputSummary, Observer, OnError, RunOptions, SinkSummary, Summary, run, run_on_envelopes,
    run_supervised,
};
pub use sql_file::read_sql_file;
pub use supervisor::{Checkpointing, Supervision};
pub use topics::FileEnvironment;
pub use watch::StepSummary;
