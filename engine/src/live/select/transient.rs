//! The dataflow of a SELECT, which its own thread drives an epoch at a time.

use std::sync::Mutex;
use std::time::Duration;

use millrace_columns::Batch;
use millrace_runtime::{Epoch, Worker, run_workers};

use super::Client;
use crate::Emit;
use crate::live::dataflow::{Dataflow, Prepared};
use crate::live::log::Frame;
use crate::live::remote::Feed;
use crate::live::shared::Shared;
use crate::live::watching::index_of;
use crate::live::{Error, feed};
use crate::signal::lock;
use crate::watch::{Probe, QueueEvent, Row, batches};

/// A client's dataflow, on one worker of its own.
pub(super) struct Transient<'a> {
    worker: &'a mut Worker,
    /// `None` for a query that the dynamic catalog leaves out.
    probe: Option<Probe>,
    dataflow: Dataflow,
    pub prepared: &'a Prepared,
    pub client: &'a Client,
    /// The epoch that takes what is sent next.
    pub epoch: Epoch,
    pub latest_time: Option<i64>,
}

impl Transient<'_> {
    pub(super) fn run<T: Send>(
        shared: &Shared,
        prepared: &Prepared,
        client: &Client,
        emit: Emit,
        drive: impl FnOnce(&mut Transient) -> T + Send,
    ) -> T {
        let drive = Mutex::new(Some(drive));
        let mut results = run_workers(1, |worker| {
            let (watch, queue) = (&shared.registry.watch, client.queue.clone());
            let site = watch.has(&client.id).then(|| watch.site(Some(&client.id)));
            let probe = site.map(|site| site.probe(worker, move || queue.poke()));
            let dataflow = Dataflow::start(worker, prepared, emit, false);
            let (epoch, latest_time) = (Epoch::FIRST, None);
            let mut transient =
                Transient { worker, probe, dataflow, prepared, client, epoch, latest_time };
            lock(&drive).take().map(|drive| drive(&mut transient))
        });
        results.pop().flatten().expect("the one worker has run it")
    }

    pub(super) fn tick(&mut self, idle: Duration) {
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

    /// Sends rows of the dynamic catalog.
    pub(super) fn send_observed(&mut self, rows: &[Row]) {
        self.client.counters.add(rows.len(), 0, 0);
        self.latest_time = self.latest_time.max(rows.iter().map(|row| row.time).max());
        for (tcq, batch) in batches(rows, self.epoch.position(0)) {
            self.dataflow.inputs[index_of(&self.prepared.sources, tcq)].send(batch);
        }
    }

    /// The next records of `feed`, which reads the sources with these indexes.
    pub(super) fn read(
        &self,
        feed: &mut Feed,
        sources: &[usize],
        last: u64,
    ) -> Result<Vec<Frame>, Error> {
        let slice = feed.next(last)?;
        let topics =
            sources.iter().map(|&at| self.prepared.sources[at].reader.source.topic.clone());
        self.client.counters.set_places(topics.zip(feed.places()).collect());
        Ok(slice)
    }

    /// Gives the watch what it is waiting for.
    pub(super) fn report(&self) {
        self.probe.iter().for_each(|probe| probe.report(self.worker));
    }

    /// Notes that the sources had no records.
    pub(super) fn found_nothing(&self) {
        self.probe.iter().for_each(|probe| probe.at_scans(QueueEvent::Nothing));
    }

    /// The results of all that was sent since the last call.
    pub(super) fn finish_epoch(&mut self) -> Result<Batch, Error> {
        self.probe.iter().for_each(Probe::begin);
        self.dataflow.seal(self.epoch);
        while !self.dataflow.has_finished(self.epoch) {
            self.worker.step(None);
        }
        self.report();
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
