//! The bytes of ksqlDB's protocol: request bodies, the framings of a result, and values as JSON.

mod body;
mod framing;
mod new_rows;
mod values;

pub(crate) use body::{Lines, SqlRequest, json_response, read_body, read_json};
pub(crate) use framing::{Framer, Framing, Items, Route};
pub(crate) use new_rows::{fold_name, read_row};
pub(crate) use values::write_row;
