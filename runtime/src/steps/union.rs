//! Emits the rows of several inputs. At one position, earlier inputs come first.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use millrace_columns::Batch;
use timely::dataflow::operators::Concatenate;

use super::check_results;
use crate::Epoch;
use crate::dataflow::prefix_paths;
use crate::render::{Edge, Rendered, Site};

/// A batch counts as at least this many rows, since it takes memory of its own.
const LEAST_ROWS: usize = 4_096;

/// More than are ever in flight together.
const EPOCHS_COUNTED: usize = 1_024;

pub(crate) fn render<'s>(site: &Site<'s, '_>, inputs: &[&Edge<'s>]) -> Rendered<'s> {
    let emitted = Rc::new(RefCell::new(Emitted::default()));
    let part = |(number, input): (usize, &&Edge<'s>)| {
        let (emitted, reporter) = (emitted.clone(), site.reporter.clone());
        site.map(&input.batches, move |batch| match emitted.borrow_mut().add(&batch) {
            Ok(()) => prefix_paths(batch, number),
            Err(message) => {
                reporter.fail(message);
                Batch::default()
            }
        })
    };
    Ok(site.edge(site.scope.concatenate(Vec::from_iter(inputs.iter().enumerate().map(part)))))
}

/// The rows of each recent epoch. Unions that each read the one before twice double them.
#[derive(Default)]
struct Emitted(BTreeMap<Epoch, usize>);

impl Emitted {
    fn add(&mut self, batch: &Batch) -> Result<(), String> {
        let Some(&position) = batch.positions.first() else { return Ok(()) };
        if self.0.len() > EPOCHS_COUNTED {
            self.0.pop_first();
        }
        let rows = self.0.entry(Epoch::of(position)).or_default();
        *rows += batch.len().max(LEAST_ROWS);
        check_results(*rows)
    }
}
