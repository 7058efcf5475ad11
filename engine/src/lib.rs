//! Runs plans by wiring connectors to the runtime.

mod sql_file;
mod topics;

pub use sql_file::read_sql_file;
pub use topics::FileEnvironment;
