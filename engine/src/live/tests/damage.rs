//! A torn last write is repaired. Any other damage is named, and never skipped.

use std::fs;

use super::*;

/// Three acknowledged clicks, the journal's file, and its size before the last of them.
fn crashed() -> (Fixture, PathBuf, usize) {
    let fixture = Fixture::new(&[CLICKS, TOTALS]);
    let journal = fixture.files("journal").remove(0);
    (1..=2).for_each(|n| fixture.click([("a", n)]));
    let before_last = fs::read(&journal).unwrap().len();
    fixture.click([("a", 4)]);
    fixture.crash();
    (fixture, journal, before_last)
}

#[test]
fn a_last_write_that_is_torn_anywhere_is_cut_off() {
    let (mut fixture, journal, before_last) = crashed();
    let whole = fs::read(&journal).unwrap();
    for length in (before_last..whole.len()).step_by(7) {
        for filler in [0, 100] {
            fs::write(&journal, [&whole[..length], &vec![0xAA; filler]].concat()).unwrap();
            fixture.engine = fixture.open().unwrap();
            fixture.click([("a", 10)]);
            fixture.crash_and_restart();
            assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 13"]);
            assert_eq!(fixture.topic("TOTALS").len(), 3);
            fixture.crash();
        }
    }
}

#[test]
fn a_file_that_was_only_just_created_is_removed() {
    let (mut fixture, journal, _) = crashed();
    let end = fs::read(&journal).unwrap().len() - 8;
    fs::write(journal.with_file_name(format!("{end:020}.log")), "MILL").unwrap();
    fixture.restart();
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 7"]);
    assert_eq!(fixture.files("journal"), [journal]);
}

#[test]
fn damage_before_the_last_write_is_named_and_nothing_is_cut() {
    let (fixture, journal, before_last) = crashed();
    let whole = fs::read(&journal).unwrap();
    for place in [0, 8, 20, 40, before_last - 1] {
        let mut damaged = whole.clone();
        damaged[place] ^= 1;
        fs::write(&journal, &damaged).unwrap();
        let error = fixture.open().err().unwrap().message;
        assert!(error.contains("damaged") && error.contains(journal.to_str().unwrap()), "{error}");
        assert_eq!(fs::read(&journal).unwrap(), damaged);
    }
    fs::write(&journal, [b"MILLLOG\x02", &whole[8..]].concat()).unwrap();
    assert!(fixture.open().err().unwrap().message.contains("needs a later millrace"));
}

#[test]
fn a_missing_file_is_an_error_and_not_an_empty_topic() {
    for folder in ["topics/1", "journal", "checkpoints"] {
        let fixture = Fixture::with(&[CLICKS], |config| config.segment_bytes = 1);
        (1..=2).for_each(|n| fixture.click([("a", n)]));
        fixture.engine.close().unwrap();
        fs::remove_file(&fixture.files(folder)[0]).unwrap();
        let error = fixture.open().err().unwrap().message;
        assert!(error.contains("missing") || error.contains("the log ends"), "{folder}: {error}");
        assert!(!fixture.files("topics/1").is_empty());
    }
}

#[test]
fn damage_in_a_topic_fails_only_those_who_read_it() {
    let mut fixture = Fixture::new(&[CLICKS, TOTALS]);
    fixture.click([("a", 1)]);
    fixture.engine.close().unwrap();
    let file = fixture.files("topics/1").remove(0);
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&file, bytes).unwrap();
    fixture.restart();
    fixture.run(&format!("{EARLIEST} CREATE STREAM copy AS SELECT * FROM clicks;"));
    fixture.assert_failed("CSAS_COPY", "damaged");
    assert!(fixture.engine.read("CLICKS", &mut |_| true).unwrap_err().message.contains("damaged"));
    fixture.click([("a", 2)]);
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 3"]);
}

#[test]
fn a_write_that_fails_stops_intake_and_loses_nothing_that_was_acknowledged() {
    let mut fixture = Fixture::with(&[CLICKS, TOTALS], |config| config.segment_bytes = 1);
    fixture.click([("a", 1)]);
    let [journal, aside] = ["journal", "aside"].map(|name| fixture.config.data_dir.join(name));
    fs::rename(&journal, &aside).unwrap();
    fs::write(&journal, "").unwrap();
    fixture.assert_refused("INSERT INTO clicks VALUES ('a', 2);", "journal");
    assert_eq!(fixture.engine.close().unwrap_err().kind, ErrorKind::Failed);
    fs::remove_file(&journal).unwrap();
    fs::rename(&aside, &journal).unwrap();
    fixture.engine = fixture.open().unwrap();
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 1"]);
}
