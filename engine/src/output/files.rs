//! A directory with one file of plain rows for each sink.

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use millrace_columns::Batch;
use millrace_connectors::{EncodedRows, FileFormat, RowWriter};
use millrace_runtime::Emit;

use super::file::{OutputFile, failure};
use super::{Encoder, Outputs};
use crate::{Job, RunError};

/// Leaves room for a number and an extension within the 255 bytes that file systems allow.
const MAX_STEM_BYTES: usize = 200;

impl Outputs<'_> {
    /// Writes the [`sink_files`], and creates `directory` for them. Bare SELECTs get no destination.
    pub fn files(
        job: &Job,
        directory: &Path,
        format: FileFormat,
        emit: Emit,
    ) -> Result<Self, RunError> {
        fs::create_dir_all(directory).map_err(failure(directory))?;
        Ok(Self::files_in(job, directory, format, emit))
    }

    /// Like [`Self::files`], but it touches nothing before a run starts to write.
    pub fn files_in(job: &Job, directory: &Path, format: FileFormat, emit: Emit) -> Self {
        let mut outputs = Self::default();
        for (sink, path) in sink_files(job, directory, format) {
            let writer = RowWriter::new(&job.sinks[sink].source, format, emit != Emit::Final);
            // A directory may be moved between runs, so a file is known by its name alone.
            let id = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let file = OutputFile::new(id, path, writer.header(), format != FileFormat::JsonLines);
            outputs.add(file, [(sink, Arc::new(writer) as _)]);
        }
        outputs
    }
}

impl Encoder for RowWriter {
    fn encode(&self, rows: &Batch, _: &mut Vec<(usize, String)>) -> EncodedRows {
        RowWriter::encode(self, rows)
    }
}

/// The file in `directory` for each of [`Job::sinks`], by its index, but for bare SELECTs.
pub fn sink_files(job: &Job, directory: &Path, format: FileFormat) -> Vec<(usize, PathBuf)> {
    let sinks = job.sinks.iter().enumerate().filter(|(_, sink)| sink.selected.is_none());
    let mut names: Vec<_> = sinks.map(|(index, sink)| (&sink.source.name, index)).collect();
    // Which of two clashing names gets the plain file must not depend on how queries are ordered.
    names.sort();
    let mut taken = HashSet::new();
    let file = |(name, index): (&String, usize)| {
        let stem = unique_stem(name, &mut taken);
        (index, directory.join(format!("{stem}.{}", format.extension())))
    };
    names.into_iter().map(file).collect()
}

/// `name` in lower case, with `%XX` for what could mean something to a file system, and with `~2`,
/// `~3` and so on if that is taken.
fn unique_stem(name: &str, taken: &mut HashSet<String>) -> String {
    let mut stem = String::new();
    for character in name.to_lowercase().chars() {
        let is_inner_dot = character == '.' && !stem.is_empty();
        if stem.len() >= MAX_STEM_BYTES {
            break;
        } else if character.is_alphanumeric() || "_-".contains(character) || is_inner_dot {
            stem.push(character);
        } else {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                write!(stem, "%{byte:02X}").expect("a string takes any text");
            }
        }
    }
    let (mut unique, mut number) = (stem.clone(), 1);
    while unique.is_empty() || !taken.insert(unique.clone()) {
        number += 1;
        unique = format!("{stem}~{number}");
    }
    unique
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gets_a_file_of_its_own_in_the_directory() {
        let long = "x".repeat(300);
        let mut taken = HashSet::new();
        let names =
            ["ORDERS", "orders", "orders~2", "../up", "a b\\c", "Größe.v2", "", &long, &long];
        let stems = names.map(|name| unique_stem(name, &mut taken));
        let expected =
            ["orders", "orders~2", "orders%7E2", "%2E.%2Fup", "a%20b%5Cc", "größe.v2", "~2"];
        assert_eq!(stems[..7], expected);
        assert_eq!(stems[7..], [long[..200].to_owned(), format!("{}~2", &long[..200])]);
    }
}
