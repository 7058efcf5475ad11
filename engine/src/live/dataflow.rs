//! One query on one worker. It starts with inputs of its own, so that it can be behind the others.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use millrace_columns::Batch;
use millrace_compiler::Session;
use millrace_plans::{Op, Query, Source, Tcq};
use millrace_runtime::{
    Epoch, Input, Lineage, Monitor, Outlet, Program, Reject, Ticks, Wiring, Worker,
};

use super::common::{Common, Commons};
use super::shared::Shared;
use super::{Error, feed};
use crate::Emit;
use crate::source::ReadSource;

/// A query that is known to run.
pub(super) struct Prepared {
    pub program: Arc<Program>,
    pub sink: Source,
    /// Each source that it reads, once.
    pub sources: Vec<Reading>,
    /// How long it may go without a record before its stream time moves by the clock.
    pub idle_timeout: Option<Duration>,
    pub lineage: Lineage,
}

pub(super) struct Reading {
    pub reader: Arc<ReadSource>,
    /// For each of the source's read columns, whether the query needs it.
    pub wanted: Vec<bool>,
}

impl Reading {
    pub(super) fn new(reader: Arc<ReadSource>, query: &Query) -> Self {
        let mut wanted = reader.wanted.clone();
        feed::add_wanted(&reader, query, &mut wanted);
        Self { reader, wanted }
    }
}

impl Prepared {
    pub(super) fn new(
        shared: &Shared,
        session: &Session,
        query: &Query,
        sink: &Source,
    ) -> Result<Self, Error> {
        let sources = readings(shared, session, query);
        let is_partial = |reading: &&Reading| {
            matches!(reading.reader.tcq(), Some(Tcq::Queues | Tcq::OperatorState))
        };
        let partial = sources.iter().flatten().find(is_partial);
        if let Some(Reading { reader, .. }) = partial.filter(|_| shared.config.crew.is_some()) {
            let name = &reader.source.name;
            return Err(Error::unsupported(format!(
                "reading {name} is not supported in a cluster"
            )));
        }
        Self::with(query, sink, &|name| session.catalog().source(name), sources)
    }

    /// Like [`Self::new`], where there is no catalog but `find`. A plan's own error comes first.
    pub(super) fn with<'a>(
        query: &Query,
        sink: &'a Source,
        find: &dyn Fn(&str) -> Option<&'a Source>,
        sources: Result<Vec<Reading>, Error>,
    ) -> Result<Self, Error> {
        let program = Program::new(query, Some(sink), find)
            .map_err(|error| Error::bad_statement(format!("query {}: {error}", query.id)))?;
        let waits_for_time = query.steps.iter().any(|step| match &step.op {
            Op::Aggregate(aggregate) => aggregate.window.is_some(),
            op => matches!(op, Op::WindowJoin(_) | Op::Expire(_)),
        });
        let idle = query.settings.get("sql.idle.timeout.ms").filter(|_| waits_for_time);
        Ok(Self {
            program: Arc::new(program),
            sink: sink.clone(),
            sources: sources?,
            lineage: Lineage::default(),
            idle_timeout: idle.and_then(|idle| idle.parse().ok()).map(Duration::from_millis),
        })
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|reading| reading.reader.source.name.as_str())
    }

    /// The common input of each source, and what `then` makes of them by name.
    pub(super) fn with_common_inputs<T>(
        &self,
        commons: &mut Commons,
        then: impl FnOnce(&[(&str, &Input)]) -> T,
    ) -> (Vec<Rc<RefCell<Common>>>, T) {
        let all: Vec<_> = self.sources.iter().map(|reading| commons.get(&reading.reader)).collect();
        let held: Vec<_> = all.iter().map(|common| common.borrow()).collect();
        let result = then(&Vec::from_iter(self.names().zip(held.iter().map(|it| &it.input))));
        drop(held);
        (all, result)
    }
}

/// The sources of `query`, by name.
pub(super) fn readings(
    shared: &Shared,
    session: &Session,
    query: &Query,
) -> Result<Vec<Reading>, Error> {
    let reading = |name: String| {
        let missing = || Error::bad_statement(format!("there is no source `{name}`"));
        Ok(Reading::new(
            shared.reader(session.catalog().source(&name).ok_or_else(missing)?)?,
            query,
        ))
    };
    source_names(query).into_iter().map(reading).collect()
}

pub(super) fn source_names(query: &Query) -> Vec<String> {
    let mut names: Vec<_> = query.scans().map(|scan| scan.source.clone()).collect();
    names.sort();
    names.dedup();
    names
}

pub(super) struct Dataflow {
    /// One for each of [`Prepared::sources`], unless it is folded in.
    pub inputs: Vec<Input>,
    /// Likewise, if it is.
    common: Vec<Rc<RefCell<Common>>>,
    pub ticks: Option<Ticks>,
    ends: Ends,
}

/// What a dataflow has produced.
#[derive(Default)]
pub(super) struct Gathered {
    pub rows: Vec<Batch>,
    pub rejects: Vec<Reject>,
    pub failure: Option<String>,
}

/// What is gathered, and the first epoch that is not complete.
#[derive(Clone)]
struct Ends(Rc<RefCell<(Gathered, Option<Epoch>)>>);

impl Dataflow {
    pub(super) fn start(
        worker: &mut Worker,
        prepared: &Prepared,
        emit: Emit,
        resumed: bool,
    ) -> Self {
        let inputs = prepared.names().map(|name| worker.input(name)).collect();
        let ticks = prepared.idle_timeout.map(|_| worker.ticks(&prepared.program.query().id));
        let ends = Ends(Rc::new(RefCell::new((Gathered::default(), Some(Epoch::START)))));
        let wiring = Wiring {
            emit,
            // Only the input of a pull query ends, and it asks for the final rows.
            end_closes_windows: emit == Emit::Final,
            resumed,
            output: Some(Box::new(ends.clone())),
            readers: None,
            monitor: Box::new(ends.clone()),
        };
        worker.start_with(prepared.program.clone(), prepared.lineage.clone(), wiring);
        worker.forget_inputs();
        Self { inputs, common: Vec::new(), ticks, ends }
    }

    /// Reads the common inputs from now on.
    pub(super) fn fold(&mut self, worker: &mut Worker, prepared: &Prepared, commons: &mut Commons) {
        self.common = prepared
            .with_common_inputs(commons, |inputs| {
                worker.reconnect(&prepared.program.query().id, inputs);
            })
            .0;
        for (common, reading) in self.common.iter().zip(&prepared.sources) {
            common.borrow_mut().want(&reading.wanted);
        }
        self.inputs.clear();
    }

    /// Reads inputs of its own from now on.
    pub(super) fn unfold(&mut self, worker: &mut Worker, prepared: &Prepared) {
        let inputs: Vec<_> = prepared.sources.iter().map(|_| Input::unconnected()).collect();
        worker.reconnect(
            &prepared.program.query().id,
            &Vec::from_iter(prepared.names().zip(&inputs)),
        );
        (self.inputs, self.common) = (inputs, Vec::new());
    }

    pub(super) fn is_folded(&self) -> bool {
        !self.common.is_empty()
    }

    /// Sends all of this worker's rows of one of [`Prepared::sources`] in `epoch`.
    pub(super) fn send(&mut self, source: usize, epoch: Epoch, rows: &Batch) {
        match self.common.get(source) {
            Some(common) => common.borrow_mut().send(epoch, rows),
            None => self.inputs[source].send(rows.clone()),
        }
    }

    /// Promises to send nothing more in `epoch`.
    pub(super) fn seal(&mut self, epoch: Epoch) {
        self.inputs.iter_mut().for_each(|input| input.advance(epoch.next()));
        self.common.iter().for_each(|common| common.borrow_mut().input.advance(epoch.next()));
        self.ticks.iter_mut().for_each(|ticks| ticks.advance(epoch.next()));
    }

    /// Ends the input.
    pub(super) fn close(&mut self) {
        (self.inputs, self.ticks) = (Vec::new(), None);
    }

    pub(super) fn has_finished(&self, epoch: Epoch) -> bool {
        self.ends.0.borrow().1.is_none_or(|frontier| frontier > epoch)
    }

    pub(super) fn take(&self) -> Gathered {
        std::mem::take(&mut self.ends.0.borrow_mut().0)
    }
}

impl Outlet for Ends {
    fn rows(&mut self, batch: Batch) {
        self.0.borrow_mut().0.rows.push(batch);
    }

    fn progress(&mut self, frontier: Option<Epoch>) {
        self.0.borrow_mut().1 = frontier;
    }
}

impl Monitor for Ends {
    fn rejected(&mut self, rejects: Vec<Reject>) {
        self.0.borrow_mut().0.rejects.extend(rejects);
    }

    fn failed(&mut self, message: String) {
        self.0.borrow_mut().0.failure.get_or_insert(message);
    }
}
