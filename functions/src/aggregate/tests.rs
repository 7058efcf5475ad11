//! Checks the accumulators.
