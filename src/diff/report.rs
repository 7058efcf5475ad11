//! A comparison as text, Markdown or JSON. The first two lay out the same sections.

use millrace_plans::explain::{name, printable};
use millrace_plans::upgrade::{Comparison, Edit, QueryChange, QueryDiff, SchemaDiff, Upgrade};
use serde::Serialize;

use super::rows::{Listed, RowDiff};

/// What is said of one query, schema or set of rows.
struct Section {
    title: String,
    /// Lines that start with `-` or `+`.
    lines: Vec<String>,
    /// Each with the points below it.
    points: Vec<(String, Vec<String>)>,
}

pub(super) fn text(comparison: &Comparison, rows: Option<&[RowDiff]>) -> String {
    let mut lines = Vec::new();
    for section in sections(comparison, rows) {
        lines.push(section.title);
        lines.extend(section.lines.iter().map(|line| format!("  {line}")));
        for (point, below) in section.points {
            lines.push(format!("  {point}"));
            lines.extend(below.iter().map(|point| format!("    {point}")));
        }
        lines.push(String::new());
    }
    lines.extend(conclusion(comparison));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

pub(super) fn markdown(comparison: &Comparison, rows: Option<&[RowDiff]>) -> String {
    let mut blocks: Vec<_> = conclusion(comparison).iter().map(|line| escape(line)).collect();
    for Section { title, lines, points } in sections(comparison, rows) {
        blocks.push(format!("### {}", escape(&title)));
        // No line can close the fence, since each starts with its sign and has no line break.
        let lines: String = lines.iter().map(|line| printable(line) + "\n").collect();
        blocks.extend((!lines.is_empty()).then(|| format!("```diff\n{lines}```")));
        let items = points.iter().flat_map(|(point, below)| {
            let below = below.iter().map(|point| format!("  - {}", escape(point)));
            std::iter::once(format!("- {}", escape(point))).chain(below)
        });
        blocks.extend(Some(Vec::from_iter(items).join("\n")).filter(|list| !list.is_empty()));
    }
    blocks.join("\n\n") + "\n"
}

pub(super) fn json(comparison: &Comparison, rows: Option<&[RowDiff]>) -> String {
    #[derive(Serialize)]
    struct Report<'a> {
        allow_breaking: bool,
        rebuild: Vec<String>,
        #[serde(flatten)]
        comparison: &'a Comparison,
        #[serde(skip_serializing_if = "Option::is_none")]
        rows: Option<&'a [RowDiff]>,
    }
    let needs = comparison.needs();
    let report =
        Report { allow_breaking: needs.allow_breaking, rebuild: needs.rebuild, comparison, rows };
    serde_json::to_string_pretty(&report).expect("a report is JSON") + "\n"
}

fn sections(comparison: &Comparison, rows: Option<&[RowDiff]>) -> Vec<Section> {
    let (queries, schemas) = (comparison.queries.iter(), comparison.schemas.iter());
    let rows = rows.into_iter().flatten().map(of_rows);
    queries.map(of_query).chain(schemas.map(of_schema)).chain(rows).collect()
}

fn of_query(query: &QueryDiff) -> Section {
    let edit = |edit: &Edit| match edit {
        Edit::Removed(text) => format!("- {text}"),
        Edit::Added(text) => format!("+ {text}"),
    };
    let (outcome, points) = match &query.change {
        QueryChange::Added => ("added".to_owned(), plain(["it starts with no state".to_owned()])),
        QueryChange::Removed => {
            let point = format!("its state is lost, and it no longer writes {}", name(&query.sink));
            ("removed".to_owned(), plain([point]))
        }
        QueryChange::Changed(upgrade) => (upgrade.verdict.as_str().to_owned(), of_upgrade(upgrade)),
    };
    let title = format!("query {}: {outcome}", query.id);
    Section { title, lines: query.edits.iter().map(edit).collect(), points }
}

fn of_upgrade(upgrade: &Upgrade) -> Vec<(String, Vec<String>)> {
    let states = upgrade.state.iter().map(|state| {
        let point = format!("{}: [{}] {}", state.verdict.as_str(), state.step, state.holds);
        (point, state.reasons.clone())
    });
    let mut points: Vec<_> = states.collect();
    points.extend(plain(points.is_empty().then(|| "it holds no state".to_owned())));
    points.extend(plain(upgrade.reasons.clone()));
    let sources = Vec::from_iter(upgrade.rereads.iter().map(|source| name(source))).join(", ");
    points
        .extend(plain((!sources.is_empty()).then(|| format!("rereads {sources} from the start"))));
    points
}

fn of_schema(schema: &SchemaDiff) -> Section {
    let noun = if schema.is_sink { "sink" } else { "source" };
    let outcome = if schema.breaks.is_empty() { "compatible" } else { "breaks its readers" };
    let breaks = schema.breaks.iter().map(|change| format!("breaking: {change}"));
    let outside = schema.is_sink.then(|| "any consumer of its topic".to_owned());
    let readers = Vec::from_iter(schema.readers.iter().cloned().chain(outside)).join(", ");
    let readers = (!readers.is_empty()).then(|| format!("read by {readers}"));
    let points = plain(breaks.chain(schema.changes.clone()).chain(readers));
    Section {
        title: format!("{noun} {}: {outcome}", name(&schema.name)),
        lines: Vec::new(),
        points,
    }
}

fn of_rows(diff: &RowDiff) -> Section {
    let RowDiff { sink, same, only_old, only_new, columns_not_compared } = diff;
    let list = |sign: char, Listed { count, rows }: &Listed| {
        let more = (*count > rows.len()).then(|| format!("{sign} and {} more", count - rows.len()));
        Vec::from_iter(rows.iter().map(|row| format!("{sign} {row}")).chain(more))
    };
    let outcome = match (only_old.count, only_new.count) {
        (0, 0) => format!("{same} the same, and no others"),
        (old, new) => format!("{same} the same, {old} only in the old, {new} only in the new"),
    };
    let apart = Vec::from_iter(columns_not_compared.iter().map(|column| name(column))).join(", ");
    Section {
        title: format!("rows of {}: {outcome}", name(sink)),
        lines: [list('-', only_old), list('+', only_new)].concat(),
        points: plain((!apart.is_empty()).then(|| format!("compared without {apart}"))),
    }
}

fn conclusion(comparison: &Comparison) -> Vec<String> {
    let needs = comparison.needs();
    let rebuilds = needs.rebuild.iter().map(|id| format!("--rebuild {}", shell_word(id)));
    let breaking = needs.allow_breaking.then(|| "--allow-breaking".to_owned());
    let flags = Vec::from_iter(breaking.into_iter().chain(rebuilds)).join(" ");
    let (changed, unchanged) = (comparison.queries.len(), comparison.unchanged.len());
    let verdict = match flags.as_str() {
        "" if changed + comparison.schemas.len() == 0 => "No query or schema changes.".to_owned(),
        "" => "No state is lost, and no sink breaks.".to_owned(),
        flags => format!("Deploying this needs {flags}"),
    };
    let counts = format!("Queries: {changed} changed, {unchanged} unchanged.");
    let notes = comparison.notes.iter().map(|note| format!("Note: {note}."));
    notes.chain([format!("{counts} {verdict}")]).collect()
}

fn plain(points: impl IntoIterator<Item = String>) -> Vec<(String, Vec<String>)> {
    points.into_iter().map(|point| (point, Vec::new())).collect()
}

/// The flags are there to be pasted into a shell.
fn shell_word(text: &str) -> String {
    match text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// `text` as Markdown that shows just that text, links nowhere and mentions nobody.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    let text = printable(text);
    for (at, character) in text.char_indices() {
        let goes_on = text[at + character.len_utf8()..].starts_with(|next| next != ' ');
        match character {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '$' | '!' => {
                escaped.extend(['\\', character]);
            }
            // Hosts find mentions, issues, addresses and emoji in the text after its escapes.
            '@' | '#' | ':' | '.' if goes_on => escaped.extend([&character.to_string(), "&#8203;"]),
            _ => escaped.push(character),
        }
    }
    escaped
}
