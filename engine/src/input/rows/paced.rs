//! Plays files back as live inputs, on a fixed schedule, so that latency can be measured.
//!
//! The schedule follows the order that the merge gives the files' records. It never waits for the
//! run: if the run stalls, the records that fall due meanwhile are late by that much.

use std::io::{self, Cursor, Read};
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use millrace_connectors::{FileReader, Input};
use millrace_runtime::MAX_EPOCH_RECORDS;

use crate::input::{Binding, Feed, InputPath, Inputs, Precedence, binding, rows};
use crate::merge::{Merger, origin_of};
use crate::signal::Signal;
use crate::{Job, RunError};

/// When each record of a paced run is due.
#[derive(Clone, Copy)]
struct Schedule {
    start: Instant,
    per_second: NonZeroU32,
}

impl Schedule {
    /// When the record is due that has `record` others before it in the merged input.
    fn due(self, record: u64) -> Instant {
        self.start + Duration::from_secs_f64(record as f64 / f64::from(self.per_second.get()))
    }
}

impl Inputs {
    /// The first `limit` records of [`Self::rows`], as if they came through pipes at a steady
    /// rate, starting now. The files must not be live. Their end closes nothing.
    ///
    /// The function tells when a record is due, from the number of those before it.
    pub fn paced(
        job: &Job,
        bindings: &[Binding],
        per_second: NonZeroU32,
        limit: u64,
    ) -> Result<(Self, impl Fn(u64) -> Instant + use<>), RunError> {
        let tapes = record(&Self::rows(job, bindings)?.feeds, limit)?;
        let mut inputs = Self::inserted(job, false)?;
        let bound = binding::resolve(job, bindings, &mut inputs.warnings)?;
        let tapes = tapes.into_iter().skip(inputs.feeds.len());
        let mut files = Vec::new();
        for ((path, source), tape) in bound.sources.into_iter().zip(tapes) {
            files.push((path.to_string(), lines_before(&path, tape.first_line)?, tape, source));
        }
        let schedule = Schedule { start: Instant::now(), per_second };
        for (name, header, tape, source) in files {
            // Opening an input waits for its first record, so that one cannot wait for its turn.
            let player = Player { tape, schedule, next_record: 1, next_byte: 0 };
            let input = Input::from_reader(&name, Cursor::new(header).chain(player))?;
            let input = inputs.measure(input);
            inputs.feeds.push(rows::feed(name, input, source)?);
        }
        Ok((inputs, move |record| schedule.due(record)))
    }
}

/// Some records of one feed.
#[derive(Default)]
struct Tape {
    /// Each is followed by a line break.
    text: Vec<u8>,
    /// Each one's place in the merged input, and its end in `text`.
    records: Vec<(u64, usize)>,
    /// The line of the file on which the first starts.
    first_line: u64,
}

/// Merges the first `limit` records of `feeds`, and gives each feed's share.
fn record(feeds: &[Feed], limit: u64) -> Result<Vec<Tape>, RunError> {
    let mut tapes: Vec<Tape> = feeds.iter().map(|_| Tape::default()).collect();
    let signal = Signal::new(1);
    let merger = Merger::new(feeds, &signal, 1, MAX_EPOCH_RECORDS);
    let mut count = 0;
    while count < limit {
        let turn = merger.turn(0);
        for cut in &turn.cuts {
            let len = cut.record_counts().map(|(_, records)| records).sum();
            let origin = |rank| origin_of(std::slice::from_ref(cut), cut.epoch.position(rank));
            for origin in (0..len).filter_map(origin).take((limit - count) as usize) {
                let tape = &mut tapes[origin.feed];
                if feeds[origin.feed].precedence != Precedence::Inserted {
                    if tape.records.is_empty() {
                        tape.first_line = origin.location("").input_and_line().1;
                    }
                    tape.text.extend(origin.bytes());
                    tape.text.push(b'\n');
                    tape.records.push((count, tape.text.len()));
                }
                count += 1;
            }
            merger.retire(cut.epoch.next());
        }
        signal.take_error().map_or(Ok(()), Err)?;
        if turn.frontier.is_none() {
            break;
        }
        merger.decode_next(0);
    }
    Ok(tapes)
}

/// What comes before the first record of a file, which for CSV is its header.
fn lines_before(path: &InputPath, line: u64) -> Result<Vec<u8>, RunError> {
    let mut text = Vec::new();
    if let Some(chunk) = FileReader::envelopes(path.open()?)?.next_chunk()? {
        for row in (0..chunk.record_count()).take_while(|&row| chunk.line(row) < line) {
            text.extend(chunk.raw(row));
            text.push(b'\n');
        }
    }
    Ok(text)
}

/// Reads like a pipe to which each record is written when it is due.
struct Player {
    tape: Tape,
    schedule: Schedule,
    /// The first record that is not known to be due.
    next_record: usize,
    next_byte: usize,
}

impl Read for Player {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Tape { text, records, .. } = &self.tape;
        let Some(&(_, end)) = records.get(self.next_record - 1) else { return Ok(0) };
        let waiting = &records[self.next_record..];
        if let Some(&(next, _)) = waiting.first().filter(|_| self.next_byte == end) {
            std::thread::sleep(self.schedule.due(next).saturating_duration_since(Instant::now()));
            self.next_record += 1;
        }
        let now = Instant::now();
        let waiting = &records[self.next_record..];
        self.next_record += waiting.partition_point(|&(it, _)| self.schedule.due(it) <= now);
        let count = (&text[self.next_byte..records[self.next_record - 1].1]).read(buffer)?;
        self.next_byte += count;
        Ok(count)
    }
}

#[test]
fn a_player_gives_no_record_early_and_all_that_are_overdue_at_once() {
    let player = |schedule| {
        let records = vec![(0, 2), (20, 4), (21, 6)];
        let tape = Tape { text: b"a\nb\nc\n".to_vec(), records, first_line: 1 };
        Player { tape, schedule, next_record: 1, next_byte: 0 }
    };
    let schedule = Schedule { start: Instant::now(), per_second: NonZeroU32::new(1000).unwrap() };
    let (mut on_time, mut byte) = (player(schedule), [0]);
    for (record, expected) in [0, 0, 20, 20, 21, 21].into_iter().zip(b"a\nb\nc\n") {
        on_time.read_exact(&mut byte).unwrap();
        assert!(byte == [*expected] && Instant::now() >= schedule.due(record));
    }
    assert_eq!(on_time.read(&mut byte).unwrap(), 0);
    assert_eq!(player(schedule).read(&mut [0; 9]).unwrap(), 6);
}
