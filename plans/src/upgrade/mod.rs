//! What it takes to go from one version of a query, or of an application, to another.
//!
//! This is a function of the plans alone. `millrace diff` prints it, and the engines obey it, so a
//! review sees what a deployment will do.

mod application;
mod contents;
mod durations;
mod layout;
mod lineage;
mod schema;
mod statement;
mod steps;

pub use application::{Comparison, Consent, QueryChange, QueryDiff};
pub use schema::SchemaDiff;
use serde::{Deserialize, Serialize};
pub use statement::Edit;

use self::lineage::inputs_of;
use crate::{Op, Query, Source, SourceKind, StepError};

/// A query with all that its state depends on. Checkpoints store this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// The query.
    pub query: Query,
    /// The streams and tables that it reads, and then its sink.
    pub sources: Vec<Source>,
}

impl Version {
    /// `query`, with those of its sources that `find` knows.
    pub fn new<'a>(query: &Query, find: impl Fn(&str) -> Option<&'a Source>) -> Self {
        let names = read_by(query).into_iter().chain(query.sink.clone());
        Self { query: query.clone(), sources: names.filter_map(|it| find(&it)).cloned().collect() }
    }

    /// The stream or table called `name`, if the query uses it.
    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| source.name == name)
    }

    /// What the query writes.
    pub fn sink(&self) -> Option<&Source> {
        self.source(self.query.sink.as_ref()?)
    }
}

/// What becomes of state, from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It is used as it is.
    #[default]
    Kept,
    /// It is rewritten from what the query holds, and no input is read again.
    Migrated,
    /// It is lost, and must be computed from the query's input again.
    Rebuilt,
}

impl Verdict {
    /// Its name in reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Migrated => "migrated",
            Self::Rebuilt => "rebuilt",
        }
    }
}

/// How a query goes on from the state of its earlier version.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Upgrade {
    /// The worst that becomes of any of its state.
    pub verdict: Verdict,
    /// What holds for the query as a whole.
    pub reasons: Vec<String>,
    /// Each piece of state, old or new.
    pub state: Vec<StateVerdict>,
    /// The streams and tables that must be read again from their start.
    pub rereads: Vec<String>,
    /// Where each new step gets its state, unless the query is rebuilt.
    #[serde(skip)]
    pub steps: Vec<Carry>,
    /// The sink is a table, and is to be given the rows that recomputed state changes.
    #[serde(skip)]
    pub corrects: bool,
}

/// What becomes of the state of one step.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StateVerdict {
    /// The step's name.
    pub step: String,
    /// The state, in words.
    pub holds: String,
    /// What becomes of it.
    pub verdict: Verdict,
    /// Why, and what that means for results.
    pub reasons: Vec<String>,
}

/// Where a new step gets its state.
#[derive(Clone, Debug, PartialEq)]
pub enum Carry {
    /// It has none, or starts empty.
    Nothing,
    /// From an old step.
    From {
        /// The old step's place in its query.
        step: usize,
        /// For each accumulator or column that the new step holds, the place of the old one.
        parts: Vec<Option<usize>>,
    },
    /// From the rows that earlier steps hold: see [`derivation`].
    Recomputed,
}

impl Upgrade {
    /// Compares two versions of a query. It fails only if the steps of one do not fit together.
    pub fn new(old: &Version, new: &Version) -> Result<Self, StepError> {
        steps::compare(old, new)
    }

    /// Why the query must be rebuilt, as part of a sentence.
    pub fn obstacle(&self) -> Option<String> {
        let of_step = |state: &StateVerdict| {
            Some(format!("for step [{}], {}", state.step, state.reasons.first()?))
        };
        let why = self.reasons.first().cloned().or_else(|| self.state.iter().find_map(of_step));
        why.filter(|_| self.verdict == Verdict::Rebuilt)
    }

    /// A query is rebuilt whole, since its steps must all have seen the same input.
    fn rebuild(&mut self, new: &Version, why: Option<String>) {
        for state in self.state.iter_mut().filter(|state| state.verdict != Verdict::Rebuilt) {
            (state.verdict, state.reasons) = (Verdict::Rebuilt, Vec::new());
        }
        (self.verdict, self.reasons) = (Verdict::Rebuilt, Vec::from_iter(why));
        (self.rereads, self.steps, self.corrects) = (read_by(&new.query), Vec::new(), false);
    }
}

/// How the present rows of the steps at `targets` follow from rows that `query` holds, if they do.
///
/// Gives the places of the holders, which are among the steps whose state `is_at_hand`, and of the
/// steps from there to the targets.
pub fn derivation(
    query: &Query,
    targets: &[usize],
    is_at_hand: &dyn Fn(usize) -> bool,
) -> Option<(Vec<usize>, Vec<usize>)> {
    let (mut holders, mut between) = (Vec::new(), Vec::new());
    let mut needed = targets.to_vec();
    for (index, step) in query.steps.iter().enumerate().rev() {
        // What depends on time has forgotten rows, or would forget others the second time.
        let (holds_all_rows, is_timeless) = match &step.op {
            _ if !needed.contains(&index) => continue,
            Op::Upsert(_) => (true, false),
            Op::Aggregate(aggregate) => (aggregate.window.is_none(), aggregate.window.is_none()),
            Op::Arrange(arrange) => (false, arrange.expiry.is_none()),
            Op::TopN(top) => (false, top.expiry.is_none()),
            Op::Scan(_) | Op::Values(_) | Op::Expire(_) | Op::DropLate { .. } => (false, false),
            _ => (false, true),
        };
        if holds_all_rows && is_at_hand(index) {
            holders.insert(0, index);
        } else if is_timeless {
            between.insert(0, index);
            needed.extend(inputs_of(&query.steps, step));
        } else {
            return None;
        }
    }
    Some((holders, between))
}

/// True if both are tables, and a record of `new` can replace or delete one of `old`.
pub fn has_same_keys(old: &Source, new: &Source) -> bool {
    let key = |sink: &Source| {
        let columns = sink.record_columns();
        let types = Vec::from_iter(sink.key_indexes().iter().map(|&at| columns[at].ty.clone()));
        (sink.kind, sink.topic.clone(), sink.key_format.name, types)
    };
    new.kind == SourceKind::Table && key(old) == key(new)
}

/// The names of the sources that `query` reads, in order.
fn read_by(query: &Query) -> Vec<String> {
    let names: std::collections::BTreeSet<_> = query.scans().map(|scan| &scan.source).collect();
    names.into_iter().cloned().collect()
}
