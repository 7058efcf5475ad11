//! Finds the steps of a query that other queries could use too.

use millrace_functions::is_deterministic;
use millrace_plans::{Op, Output, ROWOFFSET, Shape, Step};

use super::guard::Guard;

/// The steps of a query that run in shared nodes.
#[derive(Clone, Debug)]
pub(crate) struct Front {
    /// Each comes after its parent.
    pub stages: Vec<Stage>,
}

/// What a query needs of one node.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    /// The stage that it reads. A source has none.
    pub parent: Option<usize>,
    /// The scan, the arrangement or the filter that it is there for.
    pub step: usize,
    pub role: Role,
}

#[derive(Clone, Debug)]
pub(crate) enum Role {
    Source,
    /// Runs these steps, one after another. The first is a scan if the parent is a source.
    Arrangement(Vec<usize>),
    /// Picks the rows that the filter step is worth running on.
    Filter(Guard),
}

impl Front {
    /// `outputs` are those of `steps`.
    pub(crate) fn new(steps: &[Step], outputs: &[Output]) -> Self {
        let mut front = Self::without_filters(steps);
        for (index, step) in steps.iter().enumerate() {
            let Op::Filter(predicate) = &step.op else { continue };
            let input = input_of(steps, index);
            let is_open = match &steps[input].op {
                Op::Scan(scan) => !scan.reject_null_keys && is_link(steps, input),
                _ => true,
            };
            if let Some(parent) = front.stage_of(input).filter(|_| is_open && !front.runs(index))
                && !matches!(front.stages[parent].role, Role::Filter(_))
                && let Some(guard) = Guard::new(predicate, &outputs[input].columns)
            {
                let role = Role::Filter(guard);
                front.stages.push(Stage { parent: Some(parent), step: index, role });
            }
        }
        front
    }

    /// The sources and the arrangements.
    pub(super) fn without_filters(steps: &[Step]) -> Self {
        let mut front = Self { stages: Vec::new() };
        for (index, step) in steps.iter().enumerate() {
            if matches!(step.op, Op::Scan(_)) {
                front.stages.push(Stage { parent: None, step: index, role: Role::Source });
            } else if keeps_every_row(steps, index)
                && let Some((parent, chain)) = front.chain_to(steps, index)
            {
                let role = Role::Arrangement(chain);
                front.stages.push(Stage { parent: Some(parent), step: index, role });
            }
        }
        front
    }

    /// The stage above the arrangement `last`, and the steps from there, if all can be shared.
    fn chain_to(&self, steps: &[Step], last: usize) -> Option<(usize, Vec<usize>)> {
        let mut chain = vec![last];
        loop {
            let input = input_of(steps, chain[0]);
            let stage = self.stage_of(input);
            if let Some(stage) = stage.filter(|&stage| self.stages[stage].parent.is_some()) {
                return Some((stage, chain));
            }
            chain.insert(0, Some(input).filter(|&input| is_link(steps, input))?);
            if let Some(source) = stage {
                return Some((source, chain));
            }
        }
    }

    pub(crate) fn stage_of(&self, step: usize) -> Option<usize> {
        self.stages.iter().position(|stage| stage.step == step)
    }

    /// True if `step` runs in an arrangement's node, and so not in the query's own dataflow.
    pub(crate) fn runs(&self, step: usize) -> bool {
        let has_it =
            |role: &Role| matches!(role, Role::Arrangement(chain) if chain.contains(&step));
        self.stages.iter().any(|stage| has_it(&stage.role))
    }

    /// True if the query's own steps or its sink read all the rows of `step`.
    pub(crate) fn is_tapped(&self, steps: &[Step], step: usize) -> bool {
        let is_own = |(reader, _)| !self.runs(reader) && self.stage_of(reader).is_none();
        step + 1 == steps.len() || readers(steps, step).any(is_own)
    }

    /// True if the query is a grouped filter on a stream, and then only filters and projections.
    pub(crate) fn is_all_but_stateless(&self, steps: &[Step], outputs: &[Output]) -> bool {
        let follows = |pair: &[Step]| {
            matches!(pair[1].op, Op::Filter(_) | Op::Project(_))
                && pair[1].inputs[0] == pair[0].name
        };
        matches!(self.stages[..], [_, Stage { role: Role::Filter(_), step: 1, .. }])
            && outputs[0].shape == Shape::Stream
            && steps.windows(2).all(follows)
    }

    /// True if the past rows of `source` leave no trace but in the arrangements of this front.
    pub(crate) fn only_looks_up(&self, steps: &[Step], source: &str) -> bool {
        let is_looked_up = |stage: &Stage| {
            let name = &steps[stage.step].name;
            let looks_up = |(index, reader): (usize, &Step)| {
                self.runs(index)
                    || matches!(reader.op, Op::LookupJoin(_) if reader.inputs[0] != *name)
            };
            self.runs(stage.step)
                && stage.step + 1 < steps.len()
                && readers(steps, stage.step).all(looks_up)
        };
        (0..self.stages.len())
            .filter(|&stage| self.source_of(steps, stage) == source)
            .all(|stage| is_looked_up(&self.stages[stage]))
    }

    /// The name of the source that `stage` comes from.
    pub(crate) fn source_of<'a>(&self, steps: &'a [Step], stage: usize) -> &'a str {
        let root = self.ancestry(stage).last().expect("it begins with the stage");
        match &steps[root.step].op {
            Op::Scan(scan) => &scan.source,
            _ => unreachable!("a stage without a parent is a scan"),
        }
    }

    /// `stage`, its parent, and so on.
    pub(super) fn ancestry(&self, stage: usize) -> impl Iterator<Item = &Stage> {
        std::iter::successors(Some(&self.stages[stage]), |stage| Some(&self.stages[stage.parent?]))
    }
}

/// True for an arrangement that forgets no row. What the others hold depends on their join.
fn keeps_every_row(steps: &[Step], index: usize) -> bool {
    let has_no_expiry = match &steps[index].op {
        Op::Upsert(_) => true,
        Op::Arrange(arrange) => arrange.expiry.is_none(),
        _ => false,
    };
    has_no_expiry && !readers(steps, index).any(|(_, step)| matches!(step.op, Op::WindowJoin(_)))
}

/// True for a step that has one reader and no state, and gives the same rows for every query.
fn is_link(steps: &[Step], index: usize) -> bool {
    let is_pure = match &steps[index].op {
        // Where queries write the source, each reader counts the offsets for itself.
        Op::Scan(scan) => scan.columns.iter().all(|column| column.name != ROWOFFSET),
        Op::Filter(predicate) => is_deterministic(predicate),
        Op::Project(project) => project.columns.iter().all(|column| is_deterministic(&column.expr)),
        _ => false,
    };
    is_pure && readers(steps, index).count() == 1
}

fn readers(steps: &[Step], index: usize) -> impl Iterator<Item = (usize, &Step)> {
    steps.iter().enumerate().filter(move |(_, step)| step.inputs.contains(&steps[index].name))
}

fn input_of(steps: &[Step], index: usize) -> usize {
    let input = steps.iter().position(|step| step.name == steps[index].inputs[0]);
    input.expect("the steps were checked")
}
