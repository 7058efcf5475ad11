//! Plans to timely and differential dataflows.
