//! The shared nodes of one worker, as trees with a source at each root.

use std::collections::BTreeMap;

use millrace_plans::StepError;
use timely::worker::Worker;

use super::node::{Key, Node, User};
use super::{Lineage, Product, Role, UserId};
use crate::dataflow::Reporter;
use crate::input::Feed;
use crate::ledger::Ledger;
use crate::state::Saver;
use crate::{Extent, Program, SavedState};

#[derive(Default)]
pub(crate) struct Nodes {
    nodes: BTreeMap<u32, Node>,
    /// The nodes under each parent.
    children: BTreeMap<Option<u32>, Vec<u32>>,
}

/// A query that asks for nodes.
pub(crate) struct Applicant<'a> {
    pub program: &'a Program,
    pub lineage: &'a Lineage,
    pub reporter: &'a Reporter,
    /// The feed of each source that it scans.
    pub feed: &'a dyn Fn(&str) -> Feed,
}

impl Applicant<'_> {
    pub(crate) fn user(&self, stage: usize) -> UserId {
        (self.program.query.id.clone(), stage)
    }

    fn key(&self, stage: usize) -> Key {
        let (steps, front) = (&self.program.query.steps, &self.program.front);
        match &front.stages[stage].role {
            Role::Source => Key::Source((self.feed)(front.source_of(steps, stage))),
            Role::Arrangement(chain) => Key::Arrangement {
                ops: chain.iter().map(|&step| steps[step].op.clone()).collect(),
                lineage: self.lineage.of(&steps[front.stages[stage].step].name),
            },
            Role::Filter(guard) => Key::Filter(guard.subject.clone()),
        }
    }

    fn as_user(&self, stage: usize) -> User {
        let name = |&step: &usize| self.program.query.steps[step].name.clone();
        let steps = match &self.program.front.stages[stage].role {
            Role::Arrangement(chain) => chain.iter().map(name).collect(),
            Role::Source | Role::Filter(_) => Vec::new(),
        };
        User { steps, reporter: self.reporter.clone() }
    }
}

impl Nodes {
    pub(crate) fn product(&self, node: u32) -> &Product {
        &self.nodes[&node].product
    }

    pub(crate) fn opids(&self, node: u32) -> &[u32] {
        &self.nodes[&node].opids
    }

    /// The node that each stage of the applicant would find running.
    pub(crate) fn find_all(&self, applicant: &Applicant) -> Vec<Option<u32>> {
        let mut found: Vec<Option<u32>> = Vec::new();
        for (index, stage) in applicant.program.front.stages.iter().enumerate() {
            found.push(match stage.parent.map(|parent| found[parent]) {
                Some(None) => None,
                parent => self.find(parent.flatten(), &applicant.key(index)),
            });
        }
        found
    }

    fn find(&self, parent: Option<u32>, key: &Key) -> Option<u32> {
        self.children.get(&parent)?.iter().copied().find(|node| self.nodes[node].key == *key)
    }

    /// Gives each stage of the applicant a node. `before` are those that it has on other feeds.
    ///
    /// It joins a node that is running. Failing that, it takes along one that it has to itself, or
    /// else gets a new one, with the rows of the old.
    pub(crate) fn join(
        &mut self,
        (worker, ledger): (&mut Worker, &mut Ledger),
        applicant: &Applicant,
        before: &[u32],
    ) -> Result<Vec<u32>, StepError> {
        let mut joined: Vec<u32> = Vec::new();
        for (index, stage) in applicant.program.front.stages.iter().enumerate() {
            let (parent, key) = (stage.parent.map(|parent| joined[parent]), applicant.key(index));
            let (user, old) = (applicant.user(index), before.get(index).copied());
            let is_own =
                |old: &u32| self.nodes[old].users.0.borrow().keys().all(|id| id.0 == user.0);
            let id = if let Some(running) = self.find(parent, &key) {
                running
            } else if let Some(own) = old.filter(is_own) {
                let mut node = self.take(own);
                if let Key::Source(feed) = &key {
                    node.product.feed().set_meter(None);
                    node.product = Product::Source(feed.clone());
                }
                self.put(Node { parent, key, ..node })
            } else {
                let seed = old.and_then(|old| match self.product(old) {
                    Product::Arrangement { export, .. } => Some(export.holds.everything()),
                    Product::Source(_) | Product::Filter(_) => None,
                });
                let parent = parent.map(|parent| (parent, self.product(parent)));
                let node = Node::build((worker, ledger), (applicant, index), key, parent, seed)?;
                self.put(node)
            };
            let node = &self.nodes[&id];
            match node.intake.as_ref().zip(parent) {
                Some(((_, intake), parent)) => intake.move_to(self.product(parent).feed()),
                None => node.product.feed().set_meter(Some(ledger.meter(id))),
            }
            if let Some(old) = old.filter(|&old| old != id)
                && let (Product::Filter(from), Product::Filter(to)) =
                    (self.product(old), &node.product)
            {
                let member = from.borrow_mut().remove(&user);
                to.borrow_mut().add(member.expect("a grouped filter's user is a member"));
            }
            node.users.0.borrow_mut().insert(user, applicant.as_user(index));
            joined.push(id);
        }
        Ok(joined)
    }

    /// Takes `user` off `node`, which goes if it was the last.
    pub(crate) fn leave(&mut self, worker: &mut Worker, id: u32, user: &UserId) {
        let node = self.nodes.get_mut(&id).expect("a node outlives its users");
        node.users.0.borrow_mut().remove(user);
        match &mut node.product {
            Product::Source(_) => {}
            Product::Arrangement { founder, .. } => _ = founder.take_if(|founder| founder == user),
            Product::Filter(grouped) => _ = grouped.borrow_mut().remove(user),
        }
        if node.users.0.borrow().is_empty() {
            let node = self.take(id);
            match node.intake {
                Some((dataflow, _)) => worker.drop_dataflow(dataflow),
                None => node.product.feed().set_meter(None),
            }
        }
    }

    fn put(&mut self, node: Node) -> u32 {
        let id = *node.opids.last().expect("a node has an operator");
        self.children.entry(node.parent).or_default().push(id);
        self.nodes.insert(id, node);
        id
    }

    fn take(&mut self, id: u32) -> Node {
        let node = self.nodes.remove(&id).expect("the node is there");
        let siblings = self.children.entry(node.parent).or_default();
        siblings.retain(|&sibling| sibling != id);
        if siblings.is_empty() {
            self.children.remove(&node.parent);
        }
        node
    }

    /// Saves each arrangement once, under the state ids of all its users, or of `only` that query.
    pub(crate) fn save(&mut self, extent: Extent, only: Option<&str>) -> Vec<SavedState> {
        let mut saved = Vec::new();
        for Node { users, product, .. } in self.nodes.values_mut() {
            let Product::Arrangement { saver, .. } = product else { continue };
            let users = users.0.borrow();
            let ids = users.iter().filter(|((query, _), _)| only.is_none_or(|only| only == query));
            let ids = ids.filter_map(|((query, _), user)| Some((&**query, &**user.steps.last()?)));
            let ids: Vec<_> = ids.collect();
            if !ids.is_empty() {
                saved.extend(saver.save(extent, &ids));
            }
        }
        saved
    }

    /// The arrangement that is to load what `user` has saved, if any is.
    pub(crate) fn founded_by(&self, node: u32, user: &UserId) -> Option<&Saver> {
        match self.product(node) {
            Product::Arrangement { saver, founder, .. } if founder.as_ref() == Some(user) => {
                Some(saver)
            }
            _ => None,
        }
    }
}
