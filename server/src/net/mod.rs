//! Everything between a socket and a route: who may connect, and for how long.

mod connections;
mod guard;
mod http2;
mod impatient;
mod tls;
mod users;

pub(crate) use connections::accept;
pub(crate) use guard::Guard;
pub use tls::Identity;
pub(crate) use tls::connector;
pub use users::Users;

/// A WebSocket's SQL is in its URL, so this leaves room for a long query.
const MAX_HEADER_BYTES: u32 = 256 << 10;
