//! Runs plans by wiring connectors to the runtime.
