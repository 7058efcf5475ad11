//! Emits the rows of several inputs. At one position, earlier inputs come first.

use timely::dataflow::operators::Concatenate;

use crate::dataflow::prefix_paths;
use crate::render::{Edge, Rendered, Site};

pub(crate) fn render<'s>(site: &Site<'s, '_>, inputs: &[&Edge<'s>]) -> Rendered<'s> {
    let numbered = inputs.iter().enumerate();
    let parts = numbered.map(|(n, input)| site.map(&input.batches, move |b| prefix_paths(b, n)));
    Ok(site.edge(site.scope.concatenate(parts.collect::<Vec<_>>())))
}
