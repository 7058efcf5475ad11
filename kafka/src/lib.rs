//! Clients of Kafka and of a Schema Registry. They know records and schemas, and nothing of plans.
//!
//! [`Settings`] say where the services are. A [`Cluster`] lists and creates topics, and opens a
//! [`Reader`], a [`Writer`] or a [`Group`]. A [`Registry`] keeps schemas.
//!
//! Every call blocks, and all of them meet an outage in one way: they try again for as long as
//! their [`Patience`] lasts.

mod batch;
mod client;
mod cluster;
mod error;
mod group;
mod offsets;
mod patience;
mod reader;
mod registry;
mod settings;
#[cfg(test)]
mod tests;
mod tuning;
mod wire;
mod writer;

pub use cluster::{Cleanup, Cluster, NewTopic};
pub use error::KafkaError;
pub use group::{Commit, Group};
pub use offsets::{Offsets, Partition};
pub use patience::Patience;
pub use reader::{Block, Merged, ReadOptions, Reader};
pub use registry::{ReadOnlyRegistry, Registry};
pub use settings::Settings;
pub use writer::{Appender, Guarantee, Writer, append_frame};

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
