//! Push queries. One that a tap cannot serve gets a dataflow of its own, which follows the log at
//! its client's pace.

use std::time::{Duration, Instant};

use millrace_plans::SourceKind;
use millrace_runtime::Epoch;

use super::Selection;
use super::pipeline::Pipeline;
use super::transient::Transient;
use crate::live::dataflow::Prepared;
use crate::live::remote::{Feed, Span};
use crate::live::shared::Shared;
use crate::live::watching::{reports, watched};
use crate::live::{End, Error, QueryType, Rows};
use crate::watch::{Start, Subscription};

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
        && reading.reader.tcq().is_none()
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
    let reads = watched(&prepared.sources);
    let subscription = (!reads.is_empty()).then(|| {
        let start = if starts_early(SourceKind::Stream) { Start::History } else { Start::Live };
        let (watch, queue) = (&shared.registry.watch, client.queue.clone());
        let subscription = watch.subscribe(reads, start, move || queue.poke());
        if subscription.reads_tables() {
            watch.measure();
        }
        subscription
    });
    client.spawn(shared, move |shared, client| {
        let emit = shared.config.emit;
        Transient::run(shared, &prepared, client, emit, |it| follow(it, shared, feed, subscription))
    })?;
    Ok(rows)
}

fn follow(
    dataflow: &mut Transient,
    shared: &Shared,
    mut feed: Feed,
    mut subscription: Option<Subscription>,
) -> Result<End, Error> {
    let (client, sources) = (dataflow.client, Vec::from_iter(0..dataflow.prepared.sources.len()));
    let (mut last_input, mut has_waited) = (Instant::now(), false);
    while client.queue.ending().is_none() {
        dataflow.report();
        if let Some(subscription) = &mut subscription
            && let rows = subscription.take_if_due(&|| reports(shared))
            && !rows.is_empty()
        {
            dataflow.send_observed(&rows);
            client.counters.add(0, 0, subscription.take_dropped());
            client.send(&dataflow.finish_epoch()?, shared.config.limits.slow_client);
            last_input = Instant::now();
        }
        let slice = dataflow.read(&mut feed, &sources, shared.epoch())?;
        let is_idle = slice.iter().all(|frame| frame.len() == 0);
        if is_idle && dataflow.epoch > Epoch::FIRST {
            if !std::mem::replace(&mut has_waited, true) {
                dataflow.found_nothing();
            }
            let timeout = dataflow.prepared.idle_timeout.filter(|_| dataflow.latest_time.is_some());
            let tick = timeout.map_or(Duration::MAX, |it| it.saturating_sub(last_input.elapsed()));
            let news = subscription.as_ref().map_or(Duration::MAX, Subscription::due_in);
            if feed.wait(&client.queue, tick.min(news)) || news < tick {
                continue;
            }
            dataflow.tick(last_input.elapsed());
        }
        dataflow.send_frames(&sources, &slice)?;
        client.send(&dataflow.finish_epoch()?, shared.config.limits.slow_client);
        (last_input, has_waited) = (Instant::now(), has_waited && is_idle);
    }
    Ok(End::Closed)
}
