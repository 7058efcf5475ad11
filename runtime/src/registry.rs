//! The live queries of one worker: for each query id, its dataflow and the shared nodes it uses.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_plans::StepError;
use timely::worker::Worker;

use crate::dataflow::Reporter;
use crate::input::{Feed, Feeds};
use crate::ledger::Ledger;
use crate::render::{Ends, Tap, render_query};
use crate::sharing::{Applicant, Nodes, Product, Role};
use crate::state::Saver;
use crate::{Epoch, Extent, Lineage, Program, SavedState, SharedStep, Wiring};

#[derive(Default)]
pub(crate) struct Registry {
    queries: BTreeMap<String, Handle>,
    nodes: Nodes,
    pub ledger: Ledger,
}

struct Handle {
    program: Arc<Program>,
    lineage: Lineage,
    reporter: Reporter,
    /// The node of each stage of its front.
    nodes: Vec<u32>,
    /// A query that its grouped filter runs has none.
    dataflow: Option<usize>,
    /// Where its dataflow reads a stage.
    taps: Vec<(usize, Tap)>,
    /// The operators that are its alone.
    opids: Vec<u32>,
    /// Their state, by the name under which it is saved.
    state: BTreeMap<String, Saver>,
}

impl Registry {
    pub(crate) fn start(
        &mut self,
        worker: &mut Worker,
        feeds: &mut Feeds,
        program: Arc<Program>,
        lineage: Lineage,
        wiring: Wiring,
    ) -> Result<(), StepError> {
        let id = program.query.id.clone();
        self.stop(worker, &id);
        let Wiring { emit, end_closes_windows, resumed, output, readers, monitor } = wiring;
        let (reporter, ticks) = (Reporter::new(monitor), feeds.take_ticks(&id));
        let ends = Ends { emit, end_closes_windows, resumed, ticks, output, readers };
        let sources: BTreeMap<_, _> =
            program.query.scans().map(|scan| (&*scan.source, feeds.get(&scan.source))).collect();
        let feed = |source: &str| sources[source].clone();
        let applicant =
            Applicant { program: &program, lineage: &lineage, reporter: &reporter, feed: &feed };
        let nodes = self.nodes.join((worker, &mut self.ledger), &applicant, &[])?;
        let front: Vec<_> = nodes.iter().map(|&node| (node, self.nodes.product(node))).collect();
        let own = render_query((worker, &mut self.ledger), &applicant, &front, ends)?;
        let state = own.operators.into_iter().map(|(name, state)| (name, Saver::new(state)));
        let (dataflow, taps, opids, state) = (own.dataflow, own.taps, own.opids, state.collect());
        let handle = Handle { program, lineage, reporter, nodes, dataflow, taps, opids, state };
        self.ledger.update(&id, &BTreeSet::new(), &handle.all_opids(&self.nodes));
        self.queries.insert(id, handle);
        Ok(())
    }

    pub(crate) fn stop(&mut self, worker: &mut Worker, id: &str) {
        let Some(handle) = self.queries.remove(id) else { return };
        self.ledger.update(id, &handle.all_opids(&self.nodes), &BTreeSet::new());
        handle.dataflow.into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
        for (stage, &node) in handle.nodes.iter().enumerate().rev() {
            self.nodes.leave(worker, node, &(id.to_owned(), stage));
        }
    }

    /// Has a query read the feeds that `feed` gives from now on.
    pub(crate) fn reconnect(&mut self, worker: &mut Worker, id: &str, feed: &dyn Fn(&str) -> Feed) {
        let Self { queries, nodes, ledger } = self;
        let Some(handle) = queries.get_mut(id) else { return };
        let opids_before = handle.all_opids(nodes);
        let joined = nodes.join((worker, ledger), &handle.applicant(feed), &handle.nodes);
        let before = std::mem::replace(&mut handle.nodes, joined.expect("it was built before"));
        for (stage, tap) in &handle.taps {
            tap.move_to(nodes.product(handle.nodes[*stage]));
        }
        let moves = before.into_iter().zip(handle.nodes.iter().copied()).enumerate();
        let moves: Vec<_> = moves.filter(|(_, (old, new))| old != new).collect();
        for &(stage, (old, _)) in moves.iter().rev() {
            nodes.leave(worker, old, &(id.to_owned(), stage));
        }
        let opids = handle.all_opids(nodes);
        moves.iter().for_each(|&(_, (old, new))| ledger.redirect(&opids, old, new));
        ledger.update(id, &opids_before, &opids);
    }

    /// True if, on the feeds that `feed` gives, a query would find all it needs of `source`'s past.
    pub(crate) fn can_import(&self, id: &str, source: &str, feed: &dyn Fn(&str) -> Feed) -> bool {
        let Some(handle) = self.queries.get(id) else { return false };
        let Program { query, front, .. } = &*handle.program;
        let mut found = self.nodes.find_all(&handle.applicant(feed)).into_iter().enumerate();
        handle.program.only_looks_up(source)
            && found.all(|(stage, node)| {
                node.is_some() || front.source_of(&query.steps, stage) != source
            })
    }

    pub(crate) fn pace(&self, id: &str, frontier: Epoch) {
        let taps = self.queries.get(id).into_iter().flat_map(|handle| &handle.taps);
        taps.for_each(|(_, tap)| tap.subscription.pace(frontier));
    }

    pub(crate) fn shared_steps(&self, id: &str) -> Vec<SharedStep> {
        let Some(Handle { program, nodes, .. }) = self.queries.get(id) else { return Vec::new() };
        let shared = program.front.stages.iter().zip(nodes).map(|(stage, &opid)| SharedStep {
            step: program.query.steps[stage.step].name.clone(),
            opid,
            what: match &stage.role {
                Role::Source => "the decoding".to_owned(),
                Role::Arrangement(_) => "the arrangement".to_owned(),
                Role::Filter(guard) => format!("a grouped filter on {}", guard.subject),
            },
        });
        shared.collect()
    }

    pub(crate) fn save(&mut self, extent: Extent, only: Option<&str>) -> Vec<SavedState> {
        let mut saved = self.nodes.save(extent, only);
        let is_asked_for = |id: &str| only.is_none_or(|only| only == id);
        for (id, handle) in self.queries.iter_mut().filter(|(id, _)| is_asked_for(id)) {
            for (step, saver) in &mut handle.state {
                saved.extend(saver.save(extent, &[(id, step)]));
            }
        }
        match only {
            Some(_) => saved.into_iter().flat_map(SavedState::for_each_holder).collect(),
            None => saved,
        }
    }

    pub(crate) fn restore(
        &mut self,
        saved: &SavedState,
        worker: usize,
        peers: usize,
    ) -> Result<bool, String> {
        let mut is_known = false;
        for (id, step) in saved.holders() {
            let Some(Handle { program, nodes, state, .. }) = self.queries.get(id) else { continue };
            let is_it = |stage: &usize| {
                matches!(self.nodes.product(nodes[*stage]), Product::Arrangement { .. })
                    && program.query.steps[program.front.stages[*stage].step].name == step
            };
            let stage = (0..nodes.len()).find(is_it);
            let shared =
                stage.and_then(|at| self.nodes.founded_by(nodes[at], &(id.to_owned(), at)));
            if let Some(saver) = shared.or(state.get(step)) {
                saver.load(saved, worker, peers)?;
            }
            is_known |= stage.is_some() || state.contains_key(step);
        }
        Ok(is_known)
    }
}

impl Handle {
    fn applicant<'a>(&'a self, feed: &'a dyn Fn(&str) -> Feed) -> Applicant<'a> {
        Applicant { program: &self.program, lineage: &self.lineage, reporter: &self.reporter, feed }
    }

    fn all_opids(&self, nodes: &Nodes) -> BTreeSet<u32> {
        self.nodes.iter().flat_map(|&node| nodes.opids(node)).chain(&self.opids).copied().collect()
    }
}
