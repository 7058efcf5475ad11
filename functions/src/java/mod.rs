//! The parts of Java's library whose behaviour shows through in ksqlDB's SQL.

pub(crate) mod regex;
pub(crate) mod time;
pub(crate) mod uri;
pub(crate) mod utf16;
