//! `millrace infer`: a CREATE STREAM for a sample of data.

use std::fmt::Write;
use std::num::NonZeroU64;
use std::path::PathBuf;

use indicatif::HumanCount;
use millrace_compiler::ast::{Name, Span};
use millrace_connectors::{Inferred, Input, data_file_stem, infer_from_sample};
use millrace_plans::explain::printable;
use millrace_plans::{
    Column, ROWOFFSET, ROWPARTITION, ROWTIME, SqlType, WINDOWEND, WINDOWSTART, quote_name,
};

use crate::error::Error;
use crate::messages::Messages;

/// A STRUCT that is wider than this gets a line for each field.
const MAX_TYPE_WIDTH: usize = 60;

/// Print a CREATE STREAM for a sample of JSON or CSV
#[derive(clap::Args)]
#[command(after_help = "Examples:
  millrace infer orders.csv > app.sql
  head -1000 clicks.jsonl | millrace infer - --name clicks")]
pub(crate) struct Arguments {
    /// JSON Lines, a JSON array or CSV (it may be gzipped, or `-`)
    file: PathBuf,
    /// The name of the stream [default: that of the file]
    #[arg(long)]
    name: Option<String>,
    /// Read only the first N records [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroU64>,
}

pub(crate) fn run(
    Arguments { file, name, limit }: Arguments,
    messages: Messages,
) -> Result<(), Error> {
    let is_stdin = file.as_os_str() == "-";
    let input = if is_stdin { Input::stdin() } else { Input::open(&file) };
    let most = limit.map_or(u64::MAX, NonZeroU64::get);
    let inferred = input.and_then(|input| infer_from_sample(input, most)).map_err(Error::failed)?;

    let origin = if is_stdin { "standard input".to_owned() } else { file.display().to_string() };
    for warning in &inferred.warnings {
        messages.warning("input", &format!("{origin}: {warning}"));
    }
    if let Some((line, cause)) = &inferred.first_bad {
        let count = records(inferred.bad_records);
        let message = format!("{origin}: {count} cannot be read; on line {line}, {cause}");
        messages.warning("rejected", &message);
    }
    let stem = || Some(file.file_prefix()?.to_string_lossy().into_owned());
    let name = name.or_else(|| data_file_stem(&file)).or_else(stem).unwrap_or_default();
    crate::print(statement(&stream_name(&name), &origin, &inferred))
}

fn statement(name: &str, origin: &str, inferred: &Inferred) -> String {
    let count = records(inferred.records - inferred.bad_records);
    let mut sql =
        format!("-- Inferred from {count} of {}.\nCREATE STREAM {name} (\n", printable(origin));
    let columns: Vec<_> = inferred.columns.iter().map(|found| found.column.clone()).collect();
    for (index, found) in inferred.columns.iter().enumerate() {
        for note in &found.notes {
            _ = writeln!(sql, "  -- {}", printable(note));
        }
        let comma = if index + 1 < columns.len() { "," } else { "" };
        let name = column_name(&found.column.name, &columns);
        _ = writeln!(sql, "  {name} {}{comma}", type_text(&found.column.ty, 2));
    }
    sql + ");\n"
}

fn records(count: u64) -> String {
    format!("{} record{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// The stream's name is also its topic's, which allows few characters.
fn stream_name(wish: &str) -> String {
    let words = wish.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    name.truncate(200);
    match name {
        _ if name.is_empty() => "input".to_owned(),
        _ if is_plain(&name) => name,
        _ => quote_name(&name.to_uppercase()),
    }
}

/// A field may have the name of a column that every stream has, and still match another spelling.
fn column_name(name: &str, columns: &[Column]) -> String {
    let upper = name.to_uppercase();
    if ![ROWTIME, ROWPARTITION, ROWOFFSET, WINDOWSTART, WINDOWEND].contains(&upper.as_str()) {
        return field_name(name, columns);
    }
    if name == upper { format!("{name}_") } else { quote_name(name) }
}

/// Without quotes if it can do without, so that queries need none.
fn field_name(name: &str, fields: &[Column]) -> String {
    let alike = fields.iter().filter(|field| field.name.eq_ignore_ascii_case(name));
    match is_plain(name) && alike.count() == 1 {
        true => name.to_owned(),
        false => quote_name(name).replace("${", "$${"),
    }
}

fn is_plain(name: &str) -> bool {
    let text = name.to_ascii_uppercase();
    Name { text: text.clone(), span: Span::default() }.to_string() == text
}

/// `ty` as SQL, for a line that is indented by `indent`.
fn type_text(ty: &SqlType, indent: usize) -> String {
    match ty {
        SqlType::Array(element) => format!("ARRAY<{}>", type_text(element, indent)),
        SqlType::Map(key, value) => format!("MAP<{key}, {}>", type_text(value, indent)),
        SqlType::Struct(fields) => {
            let declare = |field: &Column| {
                format!("{} {}", field_name(&field.name, fields), type_text(&field.ty, indent + 2))
            };
            let declared: Vec<_> = fields.iter().map(declare).collect();
            let line = declared.join(", ");
            if line.len() <= MAX_TYPE_WIDTH {
                return format!("STRUCT<{line}>");
            }
            let margin = format!("\n{}", " ".repeat(indent));
            format!("STRUCT<{margin}  {}{margin}>", declared.join(&format!(",{margin}  ")))
        }
        _ => ty.to_string(),
    }
}
