//! Who may join, and what happens when somebody else comes or nobody does.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use super::{hosts, led, listener, run_on, seats, together};
use crate::harness::{Outcome, Sandbox};

const RUN: &str = "run app.sql --input hits=hits.jsonl --output out";

fn counts(filter: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let sql = format!(
        "CREATE STREAM hits (page STRING);
         CREATE TABLE counts AS SELECT page, COUNT(*) AS n FROM hits {filter} GROUP BY page;"
    );
    sandbox.write("app.sql", sql);
    sandbox.write("hits.jsonl", "{\"page\":\"a\"}\n".repeat(3));
    sandbox
}

/// The errors of two processes, of which the second runs `arguments` in `other`.
fn refusals(other: &Sandbox, arguments: &str) -> [String; 2] {
    let (ours, seats) = (counts(""), seats(2));
    let outcomes = together([
        ours.command(&format!("{RUN} --workers 1 {}", seats[0])),
        other.command(&format!("{arguments} {}", seats[1])),
    ]);
    assert!(!ours.path("out").exists() && !other.path("out").exists());
    <[Outcome; 2]>::try_from(outcomes).unwrap().map(|outcome| outcome.failure(1))
}

#[test]
fn other_options_are_named_by_both_sides() {
    let [first, second] = refusals(&counts(""), &format!("{RUN} --workers 2 --emit final"));
    assert_eq!(
        first,
        "error: process 1 does not run the same: --emit is batched here and final there; \
         --workers is 1 here and 2 there\n"
    );
    assert!(second.contains("process 0 does not run the same: --emit is final here"), "{second}");
}

#[test]
fn another_plan_or_input_is_named() {
    let other = counts("WHERE page <> 'b'");
    other.write("hits.jsonl", "{\"page\":\"b\"}\n".repeat(3));
    for error in refusals(&other, &format!("{RUN} --workers 1")) {
        assert!(error.contains("input 1 is hits.jsonl (39 bytes, #"), "{error}");
        assert!(error.contains("; the plan of query CTAS_COUNTS is #"), "{error}");
    }
}

#[test]
fn a_peer_that_never_comes_or_never_answers_is_named() {
    let (sandbox, silent) = (counts(""), listener());
    let (free, taken) = (hosts(1).remove(0), silent.local_addr().unwrap());
    for (hosts, process) in [(format!("{free},{taken}"), 0), (format!("{taken},{free}"), 1)] {
        let seat = format!("--cluster {hosts} --process {process} --cluster-timeout 1s");
        let error = sandbox.run(&format!("{RUN} {seat}")).failure(1);
        let absent = 1 - process;
        assert_eq!(error, format!("error: process {absent} ({taken}) did not join within 1s\n"));
    }
    let error = sandbox.run(&format!("{RUN} --cluster {taken},{free} --process 0")).failure(1);
    assert!(error.contains(&format!("process 0 cannot listen at {taken}")), "{error}");
}

#[test]
fn stray_connections_are_dropped() {
    let (sandbox, hosts) = (counts(""), hosts(2));
    let run = |process| {
        let seat =
            format!("--cluster {} --process {process} --cluster-timeout 3m", hosts.join(","));
        sandbox.run(&format!("{RUN} {seat}"))
    };
    let connect = || loop {
        match TcpStream::connect(&hosts[0]) {
            Ok(stream) => break stream,
            Err(_) => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    std::thread::scope(|scope| {
        let first = scope.spawn(|| run(0));
        let huge = [&b"millrace cluster"[..], &[0; 16], &[0xff; 24]].concat();
        let strays =
            [&b""[..], b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", b"millrace clu", &huge];
        let _open = strays.map(|bytes| {
            let mut stream = connect();
            stream.write_all(bytes).unwrap();
            stream
        });
        drop(connect());
        let second = run(1);
        led(vec![first.join().unwrap(), second]);
    });
    assert_eq!(sandbox.read("out/counts.jsonl"), "{\"PAGE\":\"a\",\"N\":3}\n");
}

#[test]
fn a_checkpoint_that_process_0_refuses_stops_the_others() {
    let sandbox = counts("");
    sandbox.run(&format!("{RUN} --data-dir data")).success();
    for outcome in run_on(2, &sandbox, &format!("{RUN} --data-dir data --emit final")) {
        assert!(outcome.failure(1).contains("the checkpoint was taken without --emit final"));
    }
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_waited_for() {
    let (sandbox, hosts) = (counts(""), hosts(2));
    let (first, both) = (&hosts[0], hosts.join(","));
    for (options, status, message) in [
        (format!("--cluster {both}"), 2, "--process"),
        (format!("--cluster {both} --process 2"), 2, "has only 0 to 1"),
        (format!("--cluster {first},{first} --process 0"), 2, "twice"),
        ("--cluster 127.0.0.1 --process 0".to_owned(), 2, "expected HOST:PORT"),
        (format!("--cluster {both} --process 0 --input hits=-"), 1, "not supported on a pipe"),
    ] {
        let error = sandbox.run(&format!("run app.sql {options}")).failure(status);
        assert!(error.contains(message), "{error}");
    }
}
