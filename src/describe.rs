//! `millrace describe`: the streams and tables that exist after the last statement.

use millrace_connectors::schema_of;
use millrace_plans::explain::{duration, name, printable};
use millrace_plans::{
    Application, ColumnRole, KeyWindow, Query, Source, SourceColumn, SourceKind, WindowKind,
};
use serde_json::{Value, json};

use crate::error::Error;
use crate::load::Sources;
use crate::messages::Messages;

/// List the streams and tables, with their columns, topics and formats
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Arguments {
    /// Print JSON, with the schemas that a registry would hold
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sources: Sources,
}

const EXAMPLE: &str = "Examples:
  millrace describe app.sql
  millrace describe plans --json | jq -r '.sources[].topic'";

pub(crate) fn run(arguments: Arguments, messages: Messages) -> Result<(), Error> {
    let application = arguments.sources.load(messages)?.application;
    let entries = application.sources().map(|source| Entry::of(source, &application));
    crate::print(if arguments.json {
        let sources: Vec<_> = entries.map(|entry| entry.to_json()).collect();
        format!("{:#}\n", json!({"sources": sources}))
    } else {
        entries.map(|entry| entry.to_text()).collect::<Vec<_>>().join("\n")
    })
}

/// A source, and the ids of the queries that touch it.
struct Entry<'a> {
    source: &'a Source,
    writers: Vec<&'a str>,
    readers: Vec<&'a str>,
}

impl<'a> Entry<'a> {
    fn of(source: &'a Source, application: &'a Application) -> Self {
        let ids = |touches: &dyn Fn(&Query) -> bool| {
            let queries = application.queries().filter(|query| touches(query));
            queries.map(|query| query.id.as_str()).collect()
        };
        let writers = ids(&|query| query.sink.as_ref() == Some(&source.name));
        let readers = ids(&|query| query.scans().any(|scan| scan.source == source.name));
        Self { source, writers, readers }
    }

    fn to_json(&self) -> Value {
        let source = self.source;
        let column = |column: &SourceColumn| format!("{}{}", column.column(), role(column, "KEY"));
        json!({
            "name": source.name,
            "type": source.kind,
            "schema": source.columns.iter().map(column).collect::<Vec<_>>().join(", "),
            "topic": source.topic,
            "partitions": source.partitions,
            "replicas": source.replicas,
            "keyFormat": source.key_format.name,
            "valueFormat": source.value_format.name,
            "isSource": source.read_only,
            "window": source.window.map(|window| json!({"type": window.kind, "size": window.size_ms})),
            "timestamp": source.timestamp.as_ref().map(|timestamp| &timestamp.column),
            "keySchema": schema_of(source, true),
            "valueSchema": schema_of(source, false),
            "writtenBy": self.writers,
            "readBy": self.readers,
        })
    }

    fn to_text(&self) -> String {
        let source = self.source;
        let (kind, key) = match source.kind {
            SourceKind::Stream => ("STREAM", "KEY"),
            SourceKind::Table => ("TABLE", "PRIMARY KEY"),
        };
        let read_only = if source.read_only { "SOURCE " } else { "" };
        let names = source.columns.iter().map(|column| name(&column.name));
        let width = names.map(|name| name.chars().count()).max().unwrap_or(0);
        let columns = source.columns.iter().map(|column| {
            let name = name(&column.name);
            let padding = " ".repeat(width - name.chars().count());
            format!("  {name}{padding}  {}{}", column.ty, role(column, key))
        });
        let facts = self.facts().map(|fact| format!("  -- {fact}"));
        let title = format!("{read_only}{kind} {}", name(&source.name));
        [title]
            .into_iter()
            .chain(facts)
            .chain(columns)
            .map(|line| printable(&line) + "\n")
            .collect()
    }

    fn facts(&self) -> impl Iterator<Item = String> {
        let Source { topic, partitions, key_format, value_format, .. } = self.source;
        let partitions =
            partitions.map(|count| format!(", partitions {count}")).unwrap_or_default();
        let (key, value) = (key_format.name.as_str(), value_format.name.as_str());
        let queries = |verb: &str, ids: &[&str]| {
            (!ids.is_empty()).then(|| format!("{verb} by {}", ids.join(", ")))
        };
        let timestamp = self.source.timestamp.as_ref();
        let facts = [
            Some(format!("topic {topic}{partitions}, {key} keys, {value} values")),
            self.source.window.map(window),
            timestamp.map(|timestamp| format!("event time from {}", name(&timestamp.column))),
            queries("written", &self.writers),
            queries("read", &self.readers),
        ];
        facts.into_iter().flatten()
    }
}

/// What follows a column's type in a CREATE statement.
fn role(column: &SourceColumn, key: &str) -> String {
    match &column.role {
        ColumnRole::Value => String::new(),
        ColumnRole::Key | ColumnRole::RowId => format!(" {key}"),
        ColumnRole::Headers => " HEADERS".to_owned(),
        ColumnRole::Header(header) => format!(" HEADER('{}')", header.replace('\'', "''")),
    }
}

fn window(window: KeyWindow) -> String {
    let kind = match window.kind {
        WindowKind::Tumbling => "tumbling",
        WindowKind::Hopping => "hopping",
        WindowKind::Session => "session",
    };
    let size = window.size_ms.map(|size| format!(" of {}", duration(size))).unwrap_or_default();
    format!("keys carry {kind} windows{size}")
}
