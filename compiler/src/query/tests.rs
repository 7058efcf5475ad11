//! Plans of whole queries.
