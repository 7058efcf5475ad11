//! End-to-end tests, as one binary so that the engine is linked once.
//!
//! Many compare with recorded text. `RECORD=1 cargo test` records it again; read the diff before
//! you commit it.

#[cfg(unix)]
mod bench;
mod checkpoints;
mod cluster;
mod command_line;
mod damaged_plans;
mod embedding;
mod examples;
mod functions;
mod harness;
mod infer;
mod init;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
mod model;
mod oracle;
mod plan_directories;
mod plan_history;
mod plan_schema;
mod run;
mod saved_files;
mod scripts;
#[cfg(all(feature = "server", unix))]
mod server;
mod test_command;
mod upgrades;
