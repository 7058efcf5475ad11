//! One shared node: a source's feed, an arrangement or a grouped filter.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use millrace_columns::Batch;
use millrace_functions::Evaluator;
use millrace_plans::{Expr, Op, StepError};
use timely::worker::Worker;

use super::grouped::Grouped;
use super::{Applicant, Role};
use crate::dataflow::{Inlet, Reporter, Route, Schedule, in_order};
use crate::input::{Feed, Subscription};
use crate::ledger::{Ledger, OperatorEntry};
use crate::program::scannable_columns;
use crate::render::{Builder, Export};
use crate::state::{Saver, Snapshot};
use crate::{Monitor, Reject};

/// A query's id, and one of the stages of its front.
pub(crate) type UserId = (String, usize);

pub(super) struct Node {
    pub parent: Option<u32>,
    pub key: Key,
    /// Its operators in the ledger. The last one's number is also the node's.
    pub opids: Vec<u32>,
    pub users: Users,
    /// Its dataflow, and how that reads the parent. A source has neither.
    pub intake: Option<(usize, Subscription)>,
    pub product: Product,
}

/// What two stages with one parent must have in common to be one node.
#[derive(PartialEq)]
pub(super) enum Key {
    Source(Feed),
    Arrangement { ops: Vec<Op>, lineage: u64 },
    Filter(Expr),
}

/// What a node offers its users and children.
pub(crate) enum Product {
    Source(Feed),
    Arrangement {
        export: Export,
        saver: Saver,
        /// The user whose saved state it takes. That of the others would be the same again.
        founder: Option<UserId>,
    },
    Filter(Rc<RefCell<Grouped>>),
}

#[derive(Clone, Default)]
pub(super) struct Users(pub Rc<RefCell<BTreeMap<UserId, User>>>);

pub(super) struct User {
    /// Its names for the steps that the node runs.
    pub steps: Vec<String>,
    pub reporter: Reporter,
}

impl Product {
    pub(crate) fn feed(&self) -> &Feed {
        match self {
            Self::Source(feed) | Self::Arrangement { export: Export { feed, .. }, .. } => feed,
            Self::Filter(_) => unreachable!("a grouped filter has members, and no feed"),
        }
    }
}

impl Node {
    /// Builds the node for `stage`. An arrangement starts with the rows of `seed`.
    pub(super) fn build(
        (worker, ledger): (&mut Worker, &mut Ledger),
        (applicant, stage): (&Applicant, usize),
        key: Key,
        parent: Option<(u32, &Product)>,
        seed: Option<Snapshot>,
    ) -> Result<Self, StepError> {
        let program = applicant.program;
        let (steps, front) = (&program.query.steps, &program.front);
        let (step, role) = (front.stages[stage].step, &front.stages[stage].role);
        let users = Users::default();
        let Some((input, above)) = parent else {
            let Key::Source(feed) = &key else { unreachable!("only a source has no parent") };
            let opids = vec![ledger.add(OperatorEntry::of_step(&steps[step], steps))];
            let product = Product::Source(feed.clone());
            return Ok(Self { parent: None, key, opids, users, intake: None, product });
        };
        let dataflow = worker.next_dataflow_index();
        let built = worker.dataflow_named("shared", |scope| match role {
            Role::Arrangement(chain) => {
                let names = chain.iter().map(|&step| steps[step].name.clone()).collect();
                let reporter = Reporter::new(Box::new(Fanout { names, users: users.clone() }));
                let mut builder = Builder::new(scope, program, ledger, reporter);
                builder.seed = seed;
                let above_step = front.ancestry(stage).nth(1).expect("it has a parent").step;
                let tap = builder.import(above_step, input, above)?;
                for &link in chain.iter().filter(|&&link| link != above_step) {
                    builder.step(link, None)?;
                }
                let export = builder.export(step);
                let (_, operator) = builder.operators.pop().expect("an arrangement has state");
                let founder = Some(applicant.user(stage));
                let product = Product::Arrangement { export, saver: Saver::new(operator), founder };
                Ok((builder.opids, tap.subscription, product))
            }
            Role::Filter(guard) => {
                let above_step = front.ancestry(stage).nth(1).expect("it has a parent").step;
                let (columns, is_source) = match &steps[above_step].op {
                    Op::Scan(scan) => (scannable_columns(program.source(&scan.source)), true),
                    _ => (program.outputs[above_step].columns.clone(), false),
                };
                let subject = Evaluator::new(&guard.subject, &columns);
                let subject = subject.map_err(|message| steps[step].error(message))?;
                let (batches, subscription) = above.feed().subscribe(scope, "import");
                let first_id = scope.worker().peek_identifier();
                let opid = ledger.next_opid();
                let grouped =
                    Rc::new(RefCell::new(Grouped::new(subject, is_source, ledger.meter(opid))));
                let inlets = vec![Inlet { batches, route: Route::Stay, empty: Batch::default() }];
                let reporter =
                    Reporter::new(Box::new(Fanout { names: Vec::new(), users: users.clone() }));
                let name = "grouped filter".to_owned();
                in_order(scope, name, inlets, Schedule::default(), grouped.clone(), reporter);
                ledger.add(OperatorEntry {
                    inputs: vec![input],
                    timely_ids: first_id..scope.worker().peek_identifier(),
                    ..OperatorEntry::new('G', format!("grouped filter on {}", guard.subject))
                });
                Ok((vec![opid], subscription, Product::Filter(grouped)))
            }
            Role::Source => unreachable!("a source has no parent"),
        });
        let (opids, subscription, product) = built?;
        let intake = Some((dataflow, subscription));
        Ok(Self { parent: Some(input), key, opids, users, intake, product })
    }
}

/// Tells each user of a node what it would have heard from steps of its own.
struct Fanout {
    /// The names under which the node's steps report.
    names: Vec<String>,
    users: Users,
}

impl Monitor for Fanout {
    fn rejected(&mut self, rejects: Vec<Reject>) {
        for User { steps, reporter } in self.users.0.borrow().values() {
            let rename = |reject: &Reject| {
                let step = self.names.iter().position(|name| *name == reject.step);
                let step = steps[step.expect("only the node's steps report")].clone();
                Reject { step, ..reject.clone() }
            };
            reporter.pass_on(rejects.iter().map(rename).collect());
        }
    }

    fn failed(&mut self, message: String) {
        self.users.0.borrow().values().for_each(|user| user.reporter.fail(message.clone()));
    }
}
