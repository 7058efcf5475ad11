//! The merge against a model that takes one record at a time.

use millrace_columns::Batch;
use millrace_runtime::Epoch;

use super::{Merger, origin_of};
use crate::collector::FINISHED;
use crate::input::{Bookmark, DecodedChunk, Feed, NextChunk, Precedence, RawChunk};
use crate::rejects::Location;
use crate::signal::Signal;

/// Records that are nothing but their times, from the line after `lines_before`.
struct Times {
    times: Vec<i64>,
    lines_before: usize,
}

impl RawChunk for Times {
    fn decode(&self) -> DecodedChunk {
        let batches = vec![(0, Batch::new(Vec::new(), self.times.clone()))];
        DecodedChunk { len: self.times.len(), batches, rejections: Vec::new() }
    }

    fn location<'a>(&'a self, input: &'a str, record: usize) -> Location<'a> {
        Location::Line { input, line: (self.lines_before + record + 1) as u64 }
    }

    fn bytes(&self, _: usize) -> &[u8] {
        &[]
    }

    fn bookmark(&self, _: usize) -> Bookmark {
        Bookmark::default()
    }
}

type File = (Precedence, Vec<Vec<i64>>);

fn feed((precedence, chunks): &File) -> Feed {
    let (mut chunks, mut lines) = (chunks.clone().into_iter(), 0);
    Feed::new(String::new(), vec![0], *precedence, move || -> NextChunk {
        let Some(times) = chunks.next() else { return Ok(None) };
        lines += times.len();
        Ok(Some(Box::new(Times { lines_before: lines - times.len(), times })))
    })
}

/// Each record's file, line and time, in merged order.
fn model(files: &[File]) -> Vec<(usize, u64, i64)> {
    let mut records = Vec::new();
    for (file, (precedence, chunks)) in files.iter().enumerate() {
        let mut latest = i64::MIN;
        for (line, &time) in (1..).zip(chunks.iter().flatten()) {
            if *precedence != Precedence::Inserted {
                latest = latest.max(time);
            }
            records.push((latest, *precedence, file, line, time));
        }
    }
    records.sort();
    records.into_iter().map(|(_, _, file, line, time)| (file, line, time)).collect()
}

/// Each record's position, with its file, line and time. The workers take turns at random.
fn merged(files: &[File], workers: usize, batch_size: usize) -> Vec<(u64, (usize, u64, i64))> {
    let feeds: Vec<Feed> = files.iter().map(feed).collect();
    let signal = Signal::new(workers);
    let merger = Merger::new(&feeds, &signal, workers, batch_size);
    let mut frontiers = vec![Epoch::START; workers];
    let (mut random, mut records) = (fastrand::Rng::with_seed(workers as u64), Vec::new());
    while frontiers.iter().any(|&frontier| frontier != FINISHED) {
        let worker = random.usize(..workers);
        if random.bool() {
            merger.decode_next(worker);
            continue;
        }
        let turn = merger.turn(worker);
        for cut in &turn.cuts {
            assert!(cut.epoch >= frontiers[worker]);
            assert!(cut.record_counts().map(|(_, count)| count).sum::<usize>() <= batch_size);
            cut.deliver(worker, &mut Vec::new(), |feed, _, rows| {
                for (&position, &time) in rows.positions.iter().zip(&rows.timestamps) {
                    let origin = origin_of(&turn.cuts, position).unwrap();
                    assert_eq!(origin.feed, feed);
                    let (_, line) = origin.location("").input_and_line();
                    records.push((position, (feed, line, time)));
                }
            });
        }
        frontiers[worker] = turn.frontier.unwrap_or(FINISHED);
        merger.retire(*frontiers.iter().min().unwrap());
    }
    records.sort();
    records
}

#[test]
fn positions_follow_running_maxima_whoever_decodes() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut file = |precedence| {
            let mut clock = 0;
            let chunk = |length: u64| {
                let time = |_| {
                    clock += random.i64(0..3) * random.i64(0..2);
                    clock + random.i64(0..4)
                };
                (0..(seed * 7 + length) % 23).map(time).collect()
            };
            (precedence, (0..seed % 6).map(chunk).collect())
        };
        let kinds =
            [Precedence::Stream, Precedence::Inserted, Precedence::Table, Precedence::Stream];
        let files: Vec<File> = kinds[..=seed as usize % 4].iter().map(|&kind| file(kind)).collect();
        for batch_size in [1, 7, 1000] {
            let alone = merged(&files, 1, batch_size);
            let order: Vec<_> = alone.iter().map(|&(_, record)| record).collect();
            assert_eq!(order, model(&files), "seed {seed}");
            assert_eq!(merged(&files, 3, batch_size), alone, "seed {seed}");
        }
    }
}

#[test]
fn reading_stops_while_no_epoch_is_written() {
    let feeds = [feed(&(Precedence::Stream, vec![vec![0; 10]; 1000]))];
    let signal = Signal::new(1);
    let merger = Merger::new(&feeds, &signal, 1, 10);
    let mut chunks = 0;
    while merger.decode_next(0) {
        merger.turn(0);
        chunks += 1;
    }
    assert!(chunks < 10, "{chunks} chunks are in memory");
}
