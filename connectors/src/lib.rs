//! Bytes to batches and back: formats and files.
