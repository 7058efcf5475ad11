//! Plain files: JSON and CSV whose rows hold key and value columns alike.
//!
//! Reading has a sequential half and a parallel one. A [`FileReader`] cuts an [`Input`] into
//! chunks of whole records, looking at as few bytes as it can, and any thread may then decode a
//! [`Chunk`] with the file's [`RowDecoder`].

mod chunk;
mod csv;
mod framing;
mod infer;
mod input;
mod position;
mod reader;
mod rows;
mod utf16;
mod writer;

use std::path::Path;

pub use self::chunk::Chunk;
pub use self::infer::{Inferred, InferredColumn, infer_from_sample};
pub use self::input::Input;
pub use self::position::FilePosition;
pub use self::reader::FileReader;
pub use self::rows::RowDecoder;
pub use self::writer::{EncodedRows, FileFormat, RowWriter};

/// The field that marks a row as a deletion.
const DELETED: &str = "_deleted";

const JSON_EXTENSIONS: [&str; 3] = ["jsonl", "ndjson", "json"];
const CSV_EXTENSIONS: [&str; 2] = ["csv", "tsv"];

/// A file that cannot be read any further. A bad record is not one of these.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {name}: {cause}")]
pub struct FileError {
    name: String,
    cause: String,
}

impl FileError {
    fn new(name: &str, cause: impl ToString) -> Self {
        Self { name: name.to_owned(), cause: cause.to_string() }
    }
}

/// `orders` for `orders.jsonl` or `orders.csv.gz`, and `None` for a name that is not a data file's.
pub fn data_file_stem(path: &Path) -> Option<String> {
    let (stem, extension) = split_name(path.file_name()?.to_str()?)?;
    let is_data = JSON_EXTENSIONS.iter().chain(&CSV_EXTENSIONS).any(|known| *known == extension);
    is_data.then(|| stem.to_owned())
}

/// The stem, and the extension in lower case. A last `.gz` is neither.
fn split_name(name: &str) -> Option<(&str, String)> {
    let (stem, extension) = match name.rsplit_once('.')? {
        (rest, last) if last.eq_ignore_ascii_case("gz") => rest.rsplit_once('.')?,
        parts => parts,
    };
    Some((stem, extension.to_ascii_lowercase()))
}

#[cfg(test)]
mod tests;
