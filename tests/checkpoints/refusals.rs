//! When going on would be wrong, a run says why and changes nothing.

use std::fs;

use super::frozen::{RUN_FROZEN, thawed};
use super::{COUNTS, RUN_COUNTS, checkpoints, counted, hits, written};
use crate::harness::Sandbox;

#[track_caller]
fn assert_refused(sandbox: &Sandbox, command: &str, parts: &[&str]) {
    let before = (sandbox.files("out"), checkpoints(sandbox));
    let message = sandbox.run(command).failure(1);
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    assert_eq!((sandbox.files("out"), checkpoints(sandbox)), before);
}

#[test]
fn damage_of_each_kind_is_named() {
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [(Damage, &str); 6] = [
        (|bytes| Some(bytes[..bytes.len() / 2].to_vec()), "it ends at byte"),
        (|_| Some(Vec::new()), "it ends at byte 0"),
        (|bytes| Some(vec![0; bytes.len()]), "does not start as a checkpoint"),
        (|bytes| Some([&bytes[..bytes.len() - 8], &[0; 8]].concat()), "fails its checksum"),
        (|bytes| Some([&bytes[..], b"more"].concat()), "bytes after its end"),
        (|_| None, "the file is missing"),
    ];
    let sandbox = thawed();
    // The full checkpoint, and a delta that others build on.
    for path in &checkpoints(&sandbox)[..2] {
        let (sound, name) = (fs::read(path).unwrap(), path.file_name().unwrap().to_str().unwrap());
        for (damage, cause) in damages {
            match damage(sound.clone()) {
                Some(bytes) => fs::write(path, bytes).unwrap(),
                None => fs::remove_file(path).unwrap(),
            }
            assert_refused(&sandbox, RUN_FROZEN, &[name, "is damaged", cause]);
        }
        fs::write(path, sound).unwrap();
    }
}

#[test]
fn a_change_that_loses_state_needs_consent() {
    let sandbox = counted("ab");
    let command = format!("{RUN_COUNTS} --message-format json");
    for (old, new, flag) in
        [("COUNT(*)", "SUM(at)", "--rebuild CTAS_COUNTS"), ("counts", "sums", "--allow-breaking")]
    {
        sandbox.write("app.sql", COUNTS.replace(old, new));
        assert_refused(&sandbox, &command, &["query CTAS_COUNTS", flag]);
    }
    sandbox.write("app.sql", COUNTS);
    assert_refused(&sandbox, &command.replace("every-change", "final"), &["without --emit final"]);
}

#[test]
fn an_input_that_shrank_or_changed_is_refused() {
    let sandbox = counted("ab");
    for pages in ["a", "ac", "bab", ""] {
        sandbox.write("hits.jsonl", hits(pages));
        assert_refused(&sandbox, RUN_COUNTS, &["hits.jsonl: it has shrunk or changed"]);
    }
    let piped = RUN_COUNTS.replace("hits.jsonl", "-");
    assert_refused(&sandbox, &piped, &["cannot go on from it in standard input"]);
}

#[test]
fn an_output_that_shrank_or_changed_is_refused() {
    let sandbox = counted("ab");
    let sound = sandbox.read("out/counts.jsonl");
    sandbox.write("hits.jsonl", hits("aba"));
    for text in [&sound[..5], &sound.replace('a', "c"), ""] {
        sandbox.write("out/counts.jsonl", text);
        assert_refused(&sandbox, RUN_COUNTS, &["counts.jsonl: it is not the file"]);
    }
    fs::remove_file(sandbox.path("out/counts.jsonl")).unwrap();
    sandbox.run(&format!("{RUN_COUNTS} --guarantee at-least-once")).success();
    assert_eq!(written(&sandbox, "counts"), "a2");
}

#[test]
fn no_input_can_follow_final_results() {
    let sandbox = Sandbox::new();
    let command = RUN_COUNTS.replace("every-change", "final");
    sandbox.write("app.sql", COUNTS);
    sandbox.write("hits.jsonl", hits("aba"));
    sandbox.run(&command).success();
    sandbox.write("hits.jsonl", hits("abab"));
    assert_refused(&sandbox, &command, &["hits.jsonl has new records", "wrote final results"]);
    sandbox.write("app.sql", COUNTS.replace("COUNT(*)", "COUNT(*) + 1"));
    assert_refused(&sandbox, &command, &["upgrading a run that writes final results"]);
}
