//! Prints the entities of `/ksql` for people.

use millrace_plans::explain::{name, printable};
use serde_json::Value as Json;

use super::table::{Heading, Table};
use crate::error::Error;
use crate::messages::Messages;

/// Titles, each with the field that it shows.
type Layout = &'static [(&'static str, &'static str)];

const SOURCES: Layout = &[
    ("Name", "name"),
    ("Topic", "topic"),
    ("Key format", "keyFormat"),
    ("Value format", "valueFormat"),
    ("Windowed", "isWindowed"),
];
const QUERIES: Layout =
    &[("Id", "id"), ("Type", "queryType"), ("State", "state"), ("Sink", "sinks")];
const FUNCTIONS: Layout = &[("Name", "name"), ("Type", "type"), ("Category", "category")];
const SETTINGS: Layout = &[("Name", "name"), ("Value", "value")];
const SOURCE_FACTS: Layout = &[
    ("Topic", "topic"),
    ("Partitions", "partitions"),
    ("Key format", "keyFormat"),
    ("Value format", "valueFormat"),
    ("Window", "windowType"),
    ("Timestamp", "timestamp"),
    ("Holds", "statistics"),
    ("Written by", "writeQueries"),
    ("Read by", "readQueries"),
];
const QUERY_FACTS: Layout = &[
    ("Id", "id"),
    ("State", "state"),
    ("Reason", "reason"),
    ("Error", "queryErrors"),
    ("Sources", "sources"),
    ("Sink", "sinks"),
    ("Read", "recordsRead"),
    ("Written", "recordsWritten"),
    ("Rejected", "recordsRejected"),
];

pub(super) fn print(entity: &Json, messages: Messages) -> Result<(), Error> {
    for warning in items(&entity["warnings"]) {
        messages.warning("server", &text(&warning["message"]));
    }
    let each = |field: &str, describe: fn(&Json) -> String| {
        items(&entity[field]).map(describe).collect::<Vec<_>>().join("\n")
    };
    let printed = match entity["@type"].as_str().unwrap_or_default() {
        "currentStatus" => paragraph(&entity["commandStatus"]["message"]),
        "warning_entity" => paragraph(&entity["message"]),
        "assert_topic" | "assert_schema" => "The assertion holds.\n".to_owned(),
        kind @ ("streams" | "tables") => listing(&entity[kind], SOURCES),
        kind @ ("properties" | "variables") => listing(&entity[kind], SETTINGS),
        "queries" => listing(&entity["queries"], QUERIES),
        "function_names" => listing(&entity["functions"], FUNCTIONS),
        "kafka_topics" => topics(entity, false),
        "kafka_topics_extended" => topics(entity, true),
        "type_list" => {
            let types = entity["types"].as_object().into_iter().flatten();
            table(
                ["Name", "Type"],
                types.map(|(name, schema)| vec![name.clone(), type_name(schema)]),
            )
        }
        "describe_function" => function(entity),
        "sourceDescription" => source(&entity["sourceDescription"]),
        "source_descriptions" => each("sourceDescriptions", source),
        "queryDescription" => query(&entity["queryDescription"]),
        "query_descriptions" => each("queryDescriptions", query),
        _ => paragraph(&format!("{entity:#}").into()),
    };
    let gap = if printed.lines().count() > 1 { "\n" } else { "" };
    crate::print(printed + gap)
}

fn topics(entity: &Json, extended: bool) -> String {
    let titles =
        ["Name", "Partitions", "Records", "Bytes"].into_iter().take(if extended { 4 } else { 2 });
    let row = |topic: &Json| {
        let partitions = items(&topic["replicaInfo"]).count().to_string();
        vec![text(&topic["name"]), partitions, text(&topic["records"]), text(&topic["bytes"])]
    };
    table(titles, items(&entity["topics"]).map(row))
}

fn source(source: &Json) -> String {
    let title = printable(&format!("{} {}", text(&source["type"]), text(&source["name"])));
    if source["extended"] != true {
        return format!("{title}\n{}", columns(source));
    }
    format!(
        "{title}\n{}\n{}\n{}",
        facts(source, SOURCE_FACTS),
        columns(source),
        paragraph(&source["statement"])
    )
}

fn query(query: &Json) -> String {
    let statement = paragraph(&query["statementText"]);
    format!("{}\n{statement}\n{}", facts(query, QUERY_FACTS), paragraph(&query["executionPlan"]))
}

fn function(function: &Json) -> String {
    let argument = |argument: &Json| {
        let more = if argument["isVariadic"] == true { "..." } else { "" };
        format!("{} {}{more}", text(&argument["name"]), text(&argument["type"])).trim().to_owned()
    };
    let signature = |overload: &Json| {
        let arguments = items(&overload["arguments"]).map(argument).collect::<Vec<_>>().join(", ");
        let (name, result) = (text(&function["name"]), text(&overload["returnType"]));
        printable(&format!("{name}({arguments}) -> {result}")) + "\n"
    };
    items(&function["functions"]).map(signature).collect::<String>()
        + &paragraph(&function["description"])
}

fn columns(described: &Json) -> String {
    let row = |field: &Json| {
        vec![
            text(&field["name"]),
            format!("{} {}", type_name(&field["schema"]), text(&field["type"])),
        ]
    };
    table(["Column", "Type"], items(&described["fields"]).map(row))
}

fn type_name(schema: &Json) -> String {
    let (member, parameters) = (|| type_name(&schema["memberSchema"]), &schema["parameters"]);
    match schema["type"].as_str().unwrap_or_default() {
        "ARRAY" => format!("ARRAY<{}>", member()),
        "MAP" => {
            format!("MAP<{}, {}>", parameters["keyType"].as_str().unwrap_or("STRING"), member())
        }
        "DECIMAL" => format!("DECIMAL({}, {})", parameters["precision"], parameters["scale"]),
        "STRUCT" => {
            let field = |field: &Json| {
                format!("{} {}", name(&text(&field["name"])), type_name(&field["schema"]))
            };
            format!(
                "STRUCT<{}>",
                items(&schema["fields"]).map(field).collect::<Vec<_>>().join(", ")
            )
        }
        simple => simple.to_owned(),
    }
}

fn listing(entries: &Json, layout: Layout) -> String {
    let row = |entry: &Json| layout.iter().map(|(_, field)| text(&entry[field])).collect();
    table(layout.iter().map(|(title, _)| *title), items(entries).map(row))
}

fn table<'a>(
    titles: impl IntoIterator<Item = &'a str>,
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let headings =
        titles.into_iter().map(|title| Heading { name: title.to_owned(), is_numeric: false });
    Table::new(headings.collect()).draw(&rows.collect::<Vec<_>>())
}

/// A line for each field that has something to say.
fn facts(subject: &Json, layout: Layout) -> String {
    let facts = layout.iter().map(|(title, field)| (title, text(&subject[field])));
    let line = |(title, fact): (_, String)| format!("{title:<13} {}\n", printable(&fact));
    facts.filter(|(_, fact)| !fact.is_empty()).map(line).collect()
}

fn paragraph(json: &Json) -> String {
    text(json).lines().map(|line| printable(line) + "\n").collect()
}

fn items(array: &Json) -> impl Iterator<Item = &Json> {
    array.as_array().into_iter().flatten()
}

/// A query is shown by its id, and an error by its message.
fn text(json: &Json) -> String {
    match json {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(all) => all.iter().map(text).collect::<Vec<_>>().join(", "),
        Json::Object(fields) => {
            fields.get("id").or(fields.get("errorMessage")).map(text).unwrap_or_default()
        }
        Json::Bool(_) | Json::Number(_) => json.to_string(),
    }
}
