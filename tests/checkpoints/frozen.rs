//! `frozen-v1/` is what `kill -9` left of a run, half way through its input, in the first version
//! of the checkpoint format. Every later version must go on from it, so it is never recorded again:
//! a new format gets a directory of its own.

use std::fs;

use super::assert_same_output;
use crate::harness::{Sandbox, repository};

pub(super) const RUN_FROZEN: &str =
    "run plans --input in --emit every-change --data-dir data --output out";

pub(super) fn thawed() -> Sandbox {
    let sandbox = Sandbox::new();
    for directory in ["plans", "in", "out", "data/checkpoints"] {
        let frozen = repository("tests/checkpoints/frozen-v1").join(directory);
        for entry in fs::read_dir(frozen).unwrap().map(Result::unwrap) {
            let name = format!("{directory}/{}", entry.file_name().display());
            sandbox.write(&name, fs::read(entry.path()).unwrap());
        }
    }
    sandbox
}

#[test]
fn the_frozen_directory_resumes_on_any_number_of_workers() {
    for workers in [1, 3] {
        let sandbox = thawed();
        let outcome = sandbox.run(&format!("{RUN_FROZEN} --workers {workers}"));
        assert!(outcome.stderr.contains("resuming from checkpoint"), "{outcome:?}");
        outcome.success();
        sandbox.run("run plans --input in --emit every-change --output expected").success();
        assert_same_output(&sandbox, "out", "expected");
    }
}
