//! Each example's committed plans are what its SQL compiles to, and give its expected output.
//! Its own tests pass.

use std::fs;

use crate::harness::{
    Outcome, Sandbox, assert_recorded, files, is_recording, millrace, repository,
};

#[test]
fn shop() {
    check("shop");
}

#[test]
fn clickstream() {
    check("clickstream");
}

#[test]
fn cold_chain() {
    check("cold-chain");
}

#[test]
fn fraud_rings() {
    check("fraud-rings");
}

fn check(name: &str) {
    let example = repository("examples").join(name);
    let check = if is_recording() { "" } else { "--check" };
    let compiled =
        Outcome::of(&mut millrace(&example, &format!("compile app.sql --out plans {check}")));
    assert_eq!(compiled.status, 0, "{}{}", compiled.stdout, compiled.stderr);
    Outcome::of(&mut millrace(&example, "test")).success();

    let [output, parallel] = [1, 3].map(|workers| {
        let sandbox = Sandbox::new();
        let run =
            format!("run plans --input data --emit every-change --workers {workers} --output");
        Outcome::of(millrace(&example, &run).arg(sandbox.path("out"))).success();
        sandbox.files("out")
    });
    assert_eq!(output, parallel, "the output depends on the number of workers");

    let expected = example.join("expected");
    for stale in files(&expected).keys().filter(|file| !output.contains_key(*file)) {
        assert!(is_recording(), "{name} did not write {stale}");
        fs::remove_file(expected.join(stale)).unwrap();
    }
    for (file, text) in &output {
        assert!(!text.is_empty(), "{name} shows nothing in {file}");
        assert_recorded(&expected.join(file), text);
    }
}
