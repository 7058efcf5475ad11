//! Pull queries: they read tables as of one epoch and streams up to it, and then end.
//!
//! A filter and projection of one table is answered at once from its view. Anything else runs the
//! plan's own dataflow over copies of the tables' rows.

use std::sync::Arc;

use millrace_columns::Batch;
use millrace_plans::SourceKind;

use super::lookup::Lookup;
use super::pipeline::Pipeline;
use super::ranges::key_ranges;
use super::transient::Transient;
use super::view::View;
use super::{Client, Selection};
use crate::Emit;
use crate::live::dataflow::Prepared;
use crate::live::remote::{Feed, Span};
use crate::live::shared::{Catalog, Shared};
use crate::live::watching::present_rows;
use crate::live::{End, Error, QueryType, Request, Rows};

const TOKEN_PREFIX: &str = "epoch-";

pub(super) fn start(selection: Selection, catalog: &Catalog) -> Result<Rows, Error> {
    let Selection { shared, request, session, select, sources } = &selection;
    let topics = sources.iter().map(|reading| reading.reader.source.topic.as_str());
    wait_until_current(shared, request, &topics.collect::<Vec<_>>())?;
    let wants_token =
        session.settings().flag("ksql.query.pull.consistency.token.enabled") == Some(true);
    let (mut tables, mut views, mut streams) = (Vec::new(), Vec::new(), Vec::new());
    let mut built_in = Vec::new();
    for (index, reading) in sources.iter().enumerate() {
        let source = &reading.reader.source;
        if let Some(tcq) = reading.reader.tcq() {
            built_in.push((index, present_rows(shared, tcq)));
        } else if source.kind == SourceKind::Table {
            tables.push(index);
            views.push(shared.views.get(shared, session, &reading.reader)?);
        } else {
            streams.push((index, (&*source.topic, Span::UntilNow)));
        }
    }

    if let ([reading], [(_, batches)], []) = (&sources[..], &built_in[..], &select.order[..])
        && let Some(pipeline) = Pipeline::new(&select.query, &reading.reader.source)
    {
        let (rows, client) =
            selection.open(QueryType::TablePull, token(wants_token, shared.epoch()))?;
        let results = batches.iter().map(|batch| pipeline.run(batch.clone()).0);
        results.for_each(|result| client.queue.fill(result.select(&client.shown)));
        client.queue.end(End::Completed);
        return Ok(rows);
    }
    if let ([view], [_], []) = (&views[..], &sources[..], &select.order[..])
        && let source = &sources[0].reader.source
        && let Some(pipeline) = Pipeline::new(&select.query, source)
    {
        let mut results = Vec::new();
        let mut left = select.limit.unwrap_or(u64::MAX);
        let epoch = view.read(shared, &key_ranges(&select.query, source), &mut |rows| {
            let (result, _) = pipeline.run(rows);
            left = left.saturating_sub(result.len() as u64);
            results.push(result);
            left > 0
        })?;
        let (rows, client) = selection.open(QueryType::TablePull, token(wants_token, epoch))?;
        results.iter().for_each(|result| client.queue.fill(result.select(&client.shown)));
        client.queue.end(End::Completed);
        Lookup::remember(catalog, &selection, view, pipeline, wants_token);
        return Ok(rows);
    }

    let mut prepared = Prepared::new(shared, session, &select.query, &select.result)?;
    if !select.order.is_empty() {
        let program = Arc::into_inner(prepared.program).expect("it was just made");
        prepared.program = Arc::new(program.ordered_by(&select.order).map_err(Error::failed)?);
    }
    let (epoch, snapshots) = View::snapshot(shared, &views)?;
    let query_type = if streams.is_empty() { QueryType::TablePull } else { QueryType::StreamPull };
    let (streams, spans): (Vec<_>, Vec<_>) = streams.into_iter().unzip();
    let streams = (streams, Feed::open(shared, &spans)?);
    let (rows, client) = selection.open(query_type, token(wants_token, epoch))?;
    let mut tables: Vec<_> = tables.into_iter().zip(snapshots).chain(built_in).collect();
    tables.sort_by_key(|(at, _)| sources[*at].reader.source.kind == SourceKind::Stream);
    client.spawn(shared, move |shared, client| {
        let pull = Pull { shared, client };
        Transient::run(shared, &prepared, client, Emit::Final, |dataflow| {
            pull.run(dataflow, tables, streams, epoch)
        })
    })?;
    Ok(rows)
}

/// Waits until `topics` reflect every acknowledged write, and the time that the request names.
pub(super) fn wait_until_current(
    shared: &Shared,
    request: &Request,
    topics: &[&str],
) -> Result<(), Error> {
    let parse = |token: &String| {
        let epoch = token.strip_prefix(TOKEN_PREFIX).and_then(|epoch| epoch.parse::<u64>().ok());
        epoch.ok_or_else(|| Error::bad_request(format!("'{token}' is not a consistency token")))
    };
    let wanted = request.consistency_token.as_ref().map(parse).transpose()?;
    let what = || match wanted {
        Some(_) => "the time of the consistency token".to_owned(),
        None => "a query that writes what this one reads to catch up".to_owned(),
    };
    shared.wait(shared.config.limits.pull_wait, what, |progress| {
        Some(progress.epoch) >= wanted && !topics.iter().any(|&at| progress.lagging.contains(at))
    })?;
    shared.wait_until_settled(topics)
}

pub(super) fn token(is_wanted: bool, epoch: u64) -> Option<String> {
    is_wanted.then(|| format!("{TOKEN_PREFIX}{epoch}"))
}

struct Pull<'a> {
    shared: &'a Shared,
    client: &'a Client,
}

impl Pull<'_> {
    /// Tables come first, so that a stream's rows are joined to all of them.
    fn run(
        self,
        dataflow: &mut Transient,
        tables: Vec<(usize, Vec<Batch>)>,
        (sources, mut feed): (Vec<usize>, Feed),
        epoch: u64,
    ) -> Result<End, Error> {
        let queue = &self.client.queue;
        for (source, batches) in tables {
            for rows in batches.into_iter().take_while(|_| queue.ending().is_none()) {
                dataflow.send_rows(source, rows);
                self.take(dataflow.finish_epoch()?);
            }
        }
        while queue.ending().is_none() {
            let slice = dataflow.read(&mut feed, &sources, epoch)?;
            if slice.iter().all(|frame| frame.len() == 0) {
                self.take(dataflow.finish()?);
                break;
            }
            dataflow.send_frames(&sources, &slice)?;
            self.take(dataflow.finish_epoch()?);
        }
        Ok(End::Completed)
    }

    fn take(&self, rows: Batch) {
        self.client.send(&rows, self.shared.config.limits.slow_client);
    }
}
