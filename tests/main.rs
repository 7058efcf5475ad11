//! End-to-end tests of the `millrace` command.
