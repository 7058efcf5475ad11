//! Push queries. One that a tap cannot serve gets a dataflow of its own, which follows the log at
//! its client's pace.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use millrace_columns::Batch;
use millrace_plans::SourceKind;
use millrace_runtime::{Epoch, Worker, run_workers};

use super::pipeline::Pipeline;
use super::{Client, Selection};
use crate::Emit;
use crate::live::dataflow::{Dataflow, Prepared};
use crate::live::feed;
use crate::live::log::Frame;
use crate::live::remote::{Feed, Span};
use crate::live::shared::Shared;
use crate::live::{End, Error, QueryType, Rows};
use crate::signal::lock;

pub(super) fn start(mut selection: Selection) -> Result<Rows, Error> {
    let Selection { shared, session, .. } = selection;
    let starts_early = |kind: SourceKind| match session.settings().get("auto.offset.reset") {
        Some(reset) if reset.eq_ignore_ascii_case("earliest") => true,
        Some(reset) if reset.eq_ignore_ascii_case("latest") => false,
        _ => kind == SourceKind::Table,
    };
    if let [reading] = &selection.sources[..]
        && let source = &reading.reader.source
        && !starts_early(source.kind)
        && let Some(pipeline) = Pipeline::new(&selection.select.query, source)
        // A tap cannot tell that a table's row has stopped passing, so it must be asked for.
        && (source.kind == SourceKind::Stream
            || !pipeline.has_filter()
            || session.settings().flag("ksql.query.push.v2.enabled") == Some(true))
    {
        if let Some(remote) = &shared.remote {
            remote.skip_to_end(shared, std::slice::from_ref(&source.topic))?;
        }
        let (rows, client) = selection.open(QueryType::ScalablePush, None)?;
        shared.taps.add(selection.sources.remove(0), pipeline, client);
        return Ok(rows);
    }

    let prepared =
        Prepared::new(shared, session, &selection.select.query, &selection.select.result)?;
    let sources = prepared.sources.iter().map(|reading| &reading.reader.source);
    let spans = sources.map(|source| (&*source.topic, Span::following(starts_early(source.kind))));
    let feed = Feed::open(shared, &spans.collect::<Vec<_>>())?;
    let (rows, client) = selection.open(QueryType::TransientPush, None)?;
    client.spawn(shared, move |shared, client| {
        let emit = shared.config.emit;
        Transient::run(&prepared, client, emit, |transient| transient.follow(shared, feed))
    })?;
    Ok(rows)
}

/// A client's dataflow, on one worker of its own.
pub(super) struct Transient<'a> {
    worker: &'a mut Worker,
    dataflow: Dataflow,
    prepared: &'a Prepared,
    client: &'a Client,
    /// The epoch that takes what is sent next.
    epoch: Epoch,
    latest_time: Option<i64>,
}

impl Transient<'_> {
    pub(super) fn run<T: Send>(
        prepared: &Prepared,
        client: &Client,
        emit: Emit,
        drive: impl FnOnce(&mut Transient) -> T + Send,
    ) -> T {
        let drive = Mutex::new(Some(drive));
        let mut results = run_workers(1, |worker| {
            let dataflow = Dataflow::start(worker, prepared, emit, false);
            let (epoch, latest_time) = (Epoch::FIRST, None);
            let mut transient =
                Transient { worker, dataflow, prepared, client, epoch, latest_time };
            lock(&drive).take().map(|drive| drive(&mut transient))
        });
        results.pop().flatten().expect("the one worker has run it")
    }

    fn follow(&mut self, shared: &Shared, mut feed: Feed) -> Result<End, Error> {
        let (client, sources) = (self.client, Vec::from_iter(0..self.prepared.sources.len()));
        let mut last_input = Instant::now();
        while client.queue.ending().is_none() {
            let slice = feed.next(shared.epoch())?;
            let is_idle = slice.iter().all(|frame| frame.len() == 0);
            if is_idle && self.epoch > Epoch::FIRST {
                let timeout = self.prepared.idle_timeout.filter(|_| self.latest_time.is_some());
                let left = timeout.map(|timeout| timeout.saturating_sub(last_input.elapsed()));
                if feed.wait(&client.queue, left.unwrap_or(Duration::MAX)) {
                    continue;
                }
                self.tick(last_input.elapsed());
            }
            self.send_frames(&sources, &slice)?;
            client.send(&self.finish_epoch()?, shared.config.limits.slow_client);
            last_input = Instant::now();
        }
        Ok(End::Closed)
    }

    fn tick(&mut self, idle: Duration) {
        if let (Some(ticks), Some(time)) = (&mut self.dataflow.ticks, &mut self.latest_time) {
            *time = time.saturating_add(idle.as_millis() as i64);
            ticks.tick(self.epoch, 0, *time);
        }
    }

    /// Sends each of `frames` to the source with the same place in `sources`.
    pub(super) fn send_frames(&mut self, sources: &[usize], frames: &[Frame]) -> Result<(), Error> {
        for (&source, frame) in sources.iter().zip(frames).filter(|(_, frame)| frame.len() > 0) {
            let (reading, mut rejections) = (&self.prepared.sources[source], Vec::new());
            let all = (frame, 0..frame.len());
            let rows =
                feed::decode(&reading.reader, &reading.wanted, all, self.epoch, &mut rejections);
            self.client.counters.add(frame.len(), 0, rejections.len());
            if let Some(fatal) = rejections.iter().find(|rejection| rejection.is_fatal) {
                return Err(Error::failed(format!("{}: {}", fatal.cause, fatal.message)));
            }
            self.latest_time = self.latest_time.max(rows.timestamps.iter().max().copied());
            self.dataflow.inputs[source].send(rows);
        }
        Ok(())
    }

    /// Sends rows that are decoded already.
    pub(super) fn send_rows(&mut self, source: usize, mut rows: Batch) {
        self.client.counters.add(rows.len(), 0, 0);
        rows.positions = (0..rows.len()).map(|rank| self.epoch.position(rank)).collect();
        self.dataflow.inputs[source].send(rows);
    }

    /// The results of all that was sent since the last call.
    pub(super) fn finish_epoch(&mut self) -> Result<Batch, Error> {
        self.dataflow.seal(self.epoch);
        while !self.dataflow.has_finished(self.epoch) {
            self.worker.step(None);
        }
        self.epoch = self.epoch.next();
        let gathered = self.dataflow.take();
        self.client.counters.add(0, 0, gathered.rejects.len());
        gathered.failure.map_or(Ok(Batch::concat(gathered.rows)), |cause| Err(Error::failed(cause)))
    }

    /// The results of the end of the input.
    pub(super) fn finish(&mut self) -> Result<Batch, Error> {
        self.dataflow.close();
        self.epoch = Epoch::END;
        self.finish_epoch()
    }
}
