//! Takes one epoch's records through every query that they reach.
//!
//! Topics are written in order of level, each once, with what all its writers produced. Only then
//! is the epoch published, so a reader never sees a record without its consequences.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use millrace_connectors::Record;
use millrace_runtime::Epoch;

use super::{Machine, Persistent, RuntimeId, processing_log};
use crate::live::common::add_wanted;
use crate::live::feed::read_slice;
use crate::live::log::Frame;
use crate::live::runtime::{Produced, Round, RoundInput, Task};
use crate::live::{Error, QueryState};

/// A query's work in one epoch.
struct Assignment {
    query: String,
    /// The frames that it reads, each with its index among the query's sources.
    frames: Vec<(usize, Arc<Frame>)>,
    tick: Option<i64>,
}

/// What is due at one level.
#[derive(Default)]
struct Level {
    queries: BTreeSet<String>,
    frames: BTreeMap<String, Vec<Frame>>,
}

impl Machine {
    /// Writes `frames` to their topics, as a new epoch.
    pub(super) fn append(&mut self, frames: Vec<(String, Frame)>) -> Result<(), Error> {
        self.epoch += 1;
        self.complete(frames, Vec::new())
    }

    /// Gives a query that is behind its next slice of the log, and notes if that was the last.
    pub(super) fn catch_up(&mut self, id: &str, records: usize) -> Result<(), Error> {
        self.import(id);
        if !self.behind.contains(id) {
            return Ok(());
        }
        if self.has_backlog(id) {
            self.join_heads(id);
            return Ok(());
        }
        match self.next_slice(id, records) {
            Ok(frames) => {
                let frames = frames.into_iter().map(Arc::new).enumerate().collect();
                self.run_alone(id, frames, None)?;
                if self.behind.contains(id) && self.is_at_end(id)? {
                    self.set_state(id, QueryState::Running);
                }
            }
            Err(error) => self.fail(id, error.message),
        }
        Ok(())
    }

    fn next_slice(&mut self, id: &str, records: usize) -> Result<Vec<Frame>, Error> {
        let Persistent { prepared, standing, .. } = self.queries.get_mut(id).expect("it is behind");
        let sources = prepared.iter().flat_map(|prepared| &prepared.sources);
        let sources: Vec<_> = sources.map(|reading| &reading.reader.source).collect();
        let mut cursors = Vec::new();
        for source in &sources {
            let unknown = || Error::failed(format!("its place in `{}` is unknown", source.name));
            let place = *standing.places.get(&source.name).ok_or_else(unknown)?;
            cursors.push(self.shared.log.topic(&source.topic)?.cursor(place));
        }
        let frames = read_slice(&mut cursors, self.epoch, records)?;
        for (source, cursor) in sources.iter().zip(&cursors) {
            standing.places.insert(source.name.clone(), cursor.place());
        }
        Ok(frames)
    }

    fn is_at_end(&self, id: &str) -> Result<bool, Error> {
        let query = &self.queries[id];
        let mut is_at_end = true;
        for reading in query.prepared.iter().flat_map(|prepared| &prepared.sources) {
            let source = &reading.reader.source;
            let end = self.shared.log.topic(&source.topic)?.segments.range().end;
            is_at_end &= query.standing.places.get(&source.name) == Some(&end);
        }
        Ok(is_at_end)
    }

    pub(super) fn tick(&mut self, id: &str, time: i64) -> Result<(), Error> {
        let is_running = |query: &Persistent| query.standing.state == QueryState::Running;
        match self.queries.get(id).is_some_and(is_running) {
            true => self.run_alone(id, Vec::new(), Some(time)),
            false => Ok(()),
        }
    }

    /// Runs one query in a new epoch, and passes on what it writes.
    pub(super) fn run_alone(
        &mut self,
        id: &str,
        frames: Vec<(usize, Arc<Frame>)>,
        tick: Option<i64>,
    ) -> Result<(), Error> {
        self.epoch += 1;
        let mut rejected = Vec::new();
        let written =
            self.run(vec![Assignment { query: id.to_owned(), frames, tick }], &mut rejected);
        self.complete(written, rejected)
    }

    /// Runs one query in a new epoch, and gives what it would write. Its rejections are dropped.
    pub(super) fn run_unwritten(&mut self, id: &str, frames: Vec<Frame>) -> Vec<Frame> {
        self.epoch += 1;
        let frames = frames.into_iter().map(Arc::new).enumerate().collect();
        let assignment = Assignment { query: id.to_owned(), frames, tick: None };
        self.run(vec![assignment], &mut Vec::new()).into_iter().map(|(_, frame)| frame).collect()
    }

    fn complete(
        &mut self,
        frames: Vec<(String, Frame)>,
        mut rejected: Vec<Record>,
    ) -> Result<(), Error> {
        self.propagate(frames, &mut rejected)?;
        for records in rejected.chunks(millrace_runtime::MAX_EPOCH_RECORDS) {
            self.epoch += 1;
            let frame = (processing_log::topic(), Frame::ranked(0, records.to_vec()));
            // Feeding back the rejections of the log's own readers might never end.
            self.propagate(vec![frame], &mut Vec::new())?;
        }
        Ok(())
    }

    fn propagate(
        &mut self,
        frames: Vec<(String, Frame)>,
        rejected: &mut Vec<Record>,
    ) -> Result<(), Error> {
        let mut due = BTreeMap::<usize, Level>::new();
        for (topic, frame) in frames {
            let level = due.entry(self.routes.level(&topic)).or_default();
            level.frames.entry(topic).or_default().push(frame);
        }
        let mut written = HashMap::<String, Arc<Frame>>::new();
        while let Some((_, Level { queries, mut frames })) = due.pop_first() {
            let assign = |query: String| {
                let topics = self.queries[&query].topics().enumerate();
                let frames =
                    topics.filter_map(|(at, topic)| Some((at, written.get(topic)?.clone())));
                Assignment { frames: frames.collect(), query, tick: None }
            };
            let assignments = queries.into_iter().map(assign).collect();
            for (topic, frame) in self.run(assignments, rejected) {
                frames.entry(topic).or_default().push(frame);
            }
            for (name, frames) in frames {
                let mut frame = Frame::merge(frames);
                // An append that lost a race with DELETE TOPIC counts as having come before it.
                let Some(topic) = self.shared.log.topic(&name).ok().filter(|_| frame.len() > 0)
                else {
                    continue;
                };
                match self.shared.mirrors.has(&name) {
                    true => topic.copy(self.epoch, &frame)?,
                    false => topic.append(
                        self.epoch,
                        &mut frame,
                        self.shared.catalog().window_bytes(&name),
                    )?,
                }
                for id in self.routes.readers.get(&name).into_iter().flatten() {
                    let Persistent { sink, standing, .. } = &self.queries[id];
                    if let (Some(sink), QueryState::Running) = (sink, &standing.state) {
                        let level = due.entry(self.routes.level(&sink.topic)).or_default();
                        level.queries.insert(id.clone());
                    }
                }
                written.insert(name, Arc::new(frame));
            }
        }
        self.shared.advance(|progress| progress.epoch = self.epoch);
        if !written.is_empty() {
            self.shared.taps.deliver(&self.shared, &written);
            self.shared.registry.poke(|topic| written.contains_key(topic));
        }
        Ok(())
    }

    /// Runs queries that do not read one another, all runtimes at once. Gives what they write.
    fn run(
        &mut self,
        assignments: Vec<Assignment>,
        rejected: &mut Vec<Record>,
    ) -> Vec<(String, Frame)> {
        let epoch = Epoch(self.epoch);
        let start = |(runtime, round): (RuntimeId, Round)| {
            let round = Arc::new(round);
            let theirs = round.clone();
            let reply = self.runtimes[&runtime].call(move |share| share.run(&theirs, epoch));
            (runtime, round, reply)
        };
        let started: Vec<_> = self.rounds(assignments).into_iter().map(start).collect();
        let mut written = Vec::new();
        for (runtime, round, reply) in started {
            let Some(workers) = reply() else {
                self.abandon(&runtime);
                continue;
            };
            let mut workers = workers.into_iter();
            let mut results = workers.next().unwrap_or_default();
            for others in workers {
                results.iter_mut().zip(others).for_each(|(all, other)| all.absorb(other));
            }
            for (task, produced) in round.tasks.iter().zip(results) {
                written.extend(self.account(task, &round, produced, rejected));
            }
        }
        written
    }

    fn rounds(&self, assignments: Vec<Assignment>) -> BTreeMap<RuntimeId, Round> {
        let mut rounds = BTreeMap::<RuntimeId, Round>::new();
        for Assignment { query, frames, tick } in assignments {
            let persistent = &self.queries[&query];
            let Some(prepared) = &persistent.prepared else { continue };
            let Round { inputs, tasks } = rounds.entry(persistent.runtime_id()).or_default();
            let add_input = |(source, frame): (usize, Arc<Frame>)| {
                let reading = &prepared.sources[source];
                let known = inputs.iter().position(|at| Arc::ptr_eq(&at.reader, &reading.reader));
                let index = known.unwrap_or_else(|| {
                    let (reader, wanted) = (reading.reader.clone(), reading.wanted.clone());
                    inputs.push(RoundInput { reader, wanted, frame });
                    inputs.len() - 1
                });
                add_wanted(&mut inputs[index].wanted, &reading.wanted);
                (source, index)
            };
            tasks.push(Task { inputs: frames.into_iter().map(add_input).collect(), query, tick });
        }
        rounds
    }

    /// Notes what a query did, and gives its sink's topic and what goes there.
    fn account(
        &mut self,
        task: &Task,
        round: &Round,
        mut produced: Produced,
        rejected: &mut Vec<Record>,
    ) -> Option<(String, Frame)> {
        let frame = produced.take_frame();
        let query = self.persistent(&task.query);
        let topic = query.sink.as_ref()?.topic.clone();
        let read = task.inputs.iter().map(|&(_, input)| round.inputs[input].frame.len()).sum();
        query.counters.add(read, frame.len(), produced.rejections.len());
        let latest_time = &mut query.standing.latest_time;
        *latest_time = produced.latest_time.max(task.tick).max(*latest_time);
        query.last_input = Instant::now();
        let log = |rejection| processing_log::record(rejection, task, round, &topic);
        rejected.extend(produced.rejections.iter().map(log));
        if let Some(cause) = produced.failure {
            self.fail(&task.query, cause);
        }
        self.post(Some(&task.query), (topic, frame))
    }
}
