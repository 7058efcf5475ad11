//! Streaming SQL inside your own program.
//!
//! Compile an [`Application`], give its [`Run`] a reader for each source, and take the [`Event`]s.
//! Rows go in as JSON or CSV and come out as JSON, just as with `millrace run`.
//!
//! This is all of millrace's Rust interface. The `millrace-*` crates are its parts, and may change
//! in any release. `examples/embed.rs` is a whole program.

mod embedding;

pub use embedding::{Application, Error, Event, Events, Run};
