//! Every fuzz target in one binary, so that there is one build. `FUZZ_TARGET` chooses among them.
//!
//! A target may refuse any input. It fails by a panic, a hang or too much memory.
#![no_main]

mod frames;
mod plans;
mod saved;
mod texts;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

/// As much as the command has.
const STACK_BYTES: usize = 256 << 20;

struct Target {
    name: &'static str,
    run: fn(&[u8]),
    /// Inputs to start from, which come from the repository's examples and tests.
    seeds: fn() -> Vec<Vec<u8>>,
}

const TARGETS: [Target; 6] = [
    Target { name: "sql", run: texts::sql, seeds: texts::sql_seeds },
    Target { name: "json", run: millrace_connectors::fuzz_json, seeds: texts::json_seeds },
    Target { name: "plans", run: plans::run, seeds: plans::seeds },
    Target { name: "checkpoint", run: saved::resume, seeds: || saved::RUN.seeds() },
    Target { name: "log", run: saved::reopen, seeds: || saved::LIVE.seeds() },
    Target { name: "frame", run: frames::run, seeds: frames::seeds },
];

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    stacker::grow(STACK_BYTES, || (TARGET.run)(input));
});

/// libFuzzer reads its corpus after this.
fn write_seeds() {
    let Some(corpus) = env::var_os("FUZZ_SEED_INTO") else { return };
    let seeds = stacker::grow(STACK_BYTES, TARGET.seeds);
    assert!(!seeds.is_empty(), "{} has no seeds", TARGET.name);
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed).unwrap();
    }
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The files at any depth in `directory`, in order.
fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = directory.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|it| if it.is_dir() { files_in(&it) } else { vec![it] }).collect()
}

/// The text of each file whose name has this ending, in these folders of the repository.
fn texts_in(folders: &[&str], ending: &str) -> Vec<String> {
    let paths = folders.iter().flat_map(|folder| files_in(&repository(folder)));
    let paths = paths.filter(|path| path.to_string_lossy().ends_with(ending));
    paths.map(|path| fs::read_to_string(path).unwrap()).collect()
}
