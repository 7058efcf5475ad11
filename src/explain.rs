//! `millrace explain`: the steps of each query, and the state that they hold.

use millrace_engine::Job;
use millrace_plans::{Query, explain};

use crate::error::Error;
use crate::load::Sources;
use crate::messages::Messages;

/// Show the steps of each query, and the state that they hold
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Arguments {
    /// Show only the query with this id, or those that write this stream or table
    #[arg(long, value_name = "NAME")]
    query: Option<String>,
    /// How to draw the steps
    #[arg(long, default_value = "tree")]
    format: Format,
    #[command(flatten)]
    sources: Sources,
}

const EXAMPLE: &str = "Examples:
  millrace explain app.sql
  millrace explain plans --query revenue
  millrace explain plans --format dot | dot -Tsvg > plans.svg";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Text, a tree for each query
    Tree,
    /// One graph, for Graphviz
    Dot,
    /// One graph, for Markdown
    Mermaid,
}

pub(crate) fn run(arguments: Arguments, messages: Messages) -> Result<(), Error> {
    let loaded = arguments.sources.load(messages)?;
    let selects = loaded.selects.iter().map(|select| &select.query);
    let mut queries: Vec<_> = loaded.application.queries().chain(selects).collect();
    if queries.is_empty() {
        messages.note("no-queries", "there is no query to explain");
        return Ok(());
    }
    if let Some(name) = &arguments.query {
        queries = named(&queries, name)?;
    }
    crate::print(match arguments.format {
        Format::Tree => {
            // Plans that cannot run here share nothing, and are still worth showing.
            let job = Job::new(&loaded.application, &loaded.selects, &loaded.topics);
            let overview = job.map(|job| job.overview()).unwrap_or_default();
            queries.into_iter().map(|query| overview.explain(query)).collect::<Vec<_>>().join("\n")
        }
        Format::Dot => explain::dot(&queries),
        Format::Mermaid => explain::mermaid(&queries),
    })
}

fn named<'a>(queries: &[&'a Query], name: &str) -> Result<Vec<&'a Query>, Error> {
    let matches = |known: &String| known.eq_ignore_ascii_case(name);
    let is_named = |query: &&Query| matches(&query.id) || query.sink.iter().any(matches);
    let found: Vec<_> = queries.iter().copied().filter(is_named).collect();
    if found.is_empty() {
        let ids: Vec<_> = queries.iter().map(|query| query.id.as_str()).collect();
        return Err(Error::Failed(format!(
            "no query is called {name}; there are {}",
            ids.join(", ")
        )));
    }
    Ok(found)
}
