//! Plan files, from their text to dataflows.
//!
//! An input is a directory: for each file a zero byte, its name, a line break and its contents.

use std::fs;

use millrace_connectors::Topics;
use millrace_engine::Job;
use millrace_plans::{directory, explain};

use crate::{files_in, texts};

pub(crate) fn run(input: &[u8]) {
    let scratch = tempfile::tempdir().unwrap();
    for file in input.split(|&byte| byte == 0) {
        let (name, contents) = file.split_at(file.iter().position(|&it| it == b'\n').unwrap_or(0));
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
        if name.len() < 100 && name.ends_with(b".json") && name.iter().all(is_plain) {
            fs::write(scratch.path().join(str::from_utf8(name).unwrap()), contents).unwrap();
        }
    }
    let Ok(application) = directory::read(scratch.path()) else { return };
    application.queries().for_each(|query| drop(explain::tree(query)));
    // This checks each query as a `Program`, which builds its dataflow once.
    drop(Job::new(&application, &[], &Topics::default()));
}

/// The plans of every script that compiles, without their indentation.
pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let compiled = texts::scripts().into_iter().filter_map(|script| texts::compiled(&script));
    let seed = |compilation: millrace_compiler::Compilation| {
        let (scratch, mut seed) = (tempfile::tempdir().unwrap(), String::new());
        directory::write(scratch.path(), &compilation.application).unwrap();
        for path in files_in(scratch.path()) {
            seed += &format!("\0{}\n", path.file_name().unwrap().display());
            seed.extend(fs::read_to_string(path).unwrap().lines().map(str::trim));
        }
        seed.into_bytes()
    };
    compiled.map(seed).collect()
}
