//! Draws queries as one graph, in which they meet at the streams and tables that they share.

use super::step::{Description, describe};
use super::{body, name, printable, sink};
use crate::{Op, Query, Step};

/// `queries` in Graphviz's language.
pub fn dot(queries: &[&Query]) -> String {
    let quote = |lines: &[String]| {
        let escape = |line: &String| line.replace('\\', "\\\\").replace('"', "\\\"");
        format!("\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join("\\n"))
    };
    let graph = Graph::of(queries);
    let mut text = "digraph plans {\n  node [shape=box];\n".to_owned();
    for (id, source) in graph.sources.iter().enumerate() {
        let label = quote(&label([name(source)]));
        text += &format!("  source{id} [shape=cylinder, label={label}];\n");
    }
    for (id, cluster) in graph.clusters.iter().enumerate() {
        text += &format!("  subgraph cluster{id} {{\n    label={};\n", quote(&cluster.label));
        for node in &cluster.nodes {
            text += &format!("    {} [label={}];\n", node.id, quote(&node.label));
        }
        text += "  }\n";
    }
    text.extend(graph.edges.iter().map(|(from, to)| format!("  {from} -> {to};\n")));
    text + "}\n"
}

/// `queries` as a Mermaid flowchart, which GitHub draws in a pull request.
pub fn mermaid(queries: &[&Query]) -> String {
    let quote = |lines: &[String]| {
        // Labels are read as HTML and Markdown, and entities are the only way to quote them.
        let entity = |c: char| match c {
            '"' | '#' | '&' | '<' | '>' | '`' | '*' | '\\' => format!("#{};", u32::from(c)),
            _ => c.into(),
        };
        let escape = |line: &String| line.chars().map(entity).collect::<String>();
        format!("\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join("<br>"))
    };
    let graph = Graph::of(queries);
    let mut text = "flowchart TD\n".to_owned();
    for (id, source) in graph.sources.iter().enumerate() {
        text += &format!("  source{id}[({})]\n", quote(&label([name(source)])));
    }
    for (id, cluster) in graph.clusters.iter().enumerate() {
        text += &format!("  subgraph query{id} [{}]\n", quote(&cluster.label));
        for node in &cluster.nodes {
            text += &format!("    {}[{}]\n", node.id, quote(&node.label));
        }
        text += "  end\n";
    }
    text.extend(graph.edges.iter().map(|(from, to)| format!("  {from} --> {to}\n")));
    text
}

/// Nodes have made-up ids, so that the user's names appear only in labels.
#[derive(Default)]
struct Graph<'a> {
    sources: Vec<&'a str>,
    clusters: Vec<Cluster>,
    edges: Vec<(String, String)>,
}

/// The steps of one query.
struct Cluster {
    label: Vec<String>,
    nodes: Vec<Node>,
}

struct Node {
    id: String,
    label: Vec<String>,
}

impl<'a> Graph<'a> {
    fn of(queries: &[&'a Query]) -> Self {
        let mut graph = Self::default();
        queries.iter().for_each(|query| graph.add_query(query));
        graph
    }

    fn add_query(&mut self, query: &'a Query) {
        let bodies = query.steps.iter().filter_map(body).flatten();
        let steps: Vec<&Step> = query.steps.iter().chain(bodies).collect();
        let cluster = self.clusters.len();
        let id = |name: &str| {
            let index = steps.iter().position(|step| step.name == name);
            format!("step{cluster}_{}", index.unwrap_or(steps.len()))
        };
        let mut nodes = Vec::new();
        for step in &steps {
            if let Op::Scan(scan) = &step.op {
                let source = self.source(&scan.source);
                self.edges.push((source, id(&step.name)));
            }
            let fed_back = body(step).and_then(<[Step]>::last).map(|last| &last.name);
            let inputs = step.inputs.iter().chain(fed_back);
            self.edges.extend(inputs.map(|input| (id(input), id(&step.name))));
            let Description { action, notes } = describe(step, &steps);
            let lines = [step.name.clone(), action].into_iter().chain(notes);
            nodes.push(Node { id: id(&step.name), label: label(lines) });
        }
        if let (Some(sink), Some(result)) = (sink(query), query.steps.last()) {
            let sink = self.source(sink);
            self.edges.push((id(&result.name), sink));
        }
        self.clusters.push(Cluster { label: label([query.id.clone()]), nodes });
    }

    fn source(&mut self, name: &'a str) -> String {
        let index = self.sources.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.sources.push(name);
            self.sources.len() - 1
        });
        format!("source{index}")
    }
}

/// Cuts long lines, which would make one box as wide as the page.
fn label(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    const MOST_CHARACTERS: usize = 80;
    let cut = |line: String| match line.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => printable(&line[..end]) + "…",
        None => printable(&line),
    };
    lines.into_iter().map(cut).collect()
}
