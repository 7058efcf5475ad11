//! Finds a CSV header with no names to go by, and makes column names of it.

use std::cmp::Reverse;

use foldhash::HashMap;
use millrace_plans::{Column, SqlType};

use super::values::is_value;
use crate::file::csv::{DELIMITERS, Header, MAX_TITLE_LINES, Search};
use crate::file::framing::{Framing, starts_json};
use crate::file::reader::LAYOUT_BYTES;
use crate::json::loose;
use crate::scalar::excerpt;
use crate::separated::{self, Syntax};

/// The lines that are compared: those that may be titles, and as many rows again.
const LINES: usize = 2 * MAX_TITLE_LINES;

/// Takes for the header the line with which most of the later ones agree. `None` asks for more.
pub(super) fn search(head: &[u8], ended: bool) -> Option<Search> {
    let lines = Framing::Lines.frames(head, ended).take(LINES).map(|frame| &head[frame.record]);
    let lines: Vec<_> = lines.collect();
    if lines.first().map_or(ended, |first| starts_json(first)) {
        return Some(Search::Json);
    }
    if !ended && lines.len() < LINES && (head.len() < LAYOUT_BYTES || lines.len() < 2) {
        return None;
    }
    let tables = DELIMITERS.map(|delimiter| table(head, ended, delimiter));
    let best = tables.iter().flat_map(|table| candidates(table)).max_by_key(|(score, _)| *score);
    // If no delimiter divides the lines, there is one column.
    let only = || tables[0].iter().flatten().find(|fields| width(fields) == 1);
    let Some(fields) = best.map(|(_, fields)| fields).or_else(only) else {
        return Some(Search::Failed("it is neither JSON nor CSV with a header".to_owned()));
    };
    let fields = &fields[..width(fields)];
    if fields.iter().all(|field| field.is_empty() || is_value(field)) {
        let cause = "it has no header: add a first line that names the columns";
        return Some(Search::Failed(cause.to_owned()));
    }
    // A run will look for these names, and must find the same line.
    let names = column_names(fields).into_iter().flatten();
    let columns: Vec<_> = names.map(|name| Column::new(name, SqlType::String)).collect();
    Header::search(head, ended, &columns)
}

/// The fields of each of the first records, unless it cannot be split.
fn table(head: &[u8], ended: bool, delimiter: u8) -> Vec<Option<Vec<String>>> {
    let records = Framing::Csv { delimiter }.frames(head, ended).take(LINES);
    let split = |record: &[u8]| {
        let (text, mut fields) = (String::from_utf8_lossy(record), Vec::new());
        separated::split(&text, Syntax { delimiter: delimiter.into(), spaced: true }, &mut fields)
            .ok()?;
        Some(fields.iter().map(|field| field.text.trim().to_owned()).collect())
    };
    records.map(|frame| split(&head[frame.record])).collect()
}

/// The lines that could be the header, each with a score.
fn candidates(
    table: &[Option<Vec<String>>],
) -> impl Iterator<Item = (impl Ord + Copy, &Vec<String>)> {
    table.iter().enumerate().take(MAX_TITLE_LINES + 1).filter_map(|(index, fields)| {
        let (fields, rows) = (fields.as_ref()?, &table[index + 1..]);
        let (columns, names) = (width(fields), fields.iter().filter(|it| !it.is_empty()).count());
        let fits = |row: &&Vec<String>| (width(row)..=row.len()).contains(&columns);
        let fitting = rows.iter().flatten().filter(fits).count();
        let is_credible = columns > 1
            && 2 * names >= columns
            && (2 * fitting >= rows.len().max(1) || (index == 0 && rows.len() <= 1));
        is_credible.then_some(((fitting, Reverse(rows.len() - fitting), columns), fields))
    })
}

/// The number of fields up to the last that is not empty.
fn width(fields: &[String]) -> usize {
    fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
}

/// The column for each field, unless no name can tell it from the others. `Order ID` is `Order_ID`.
pub(super) fn column_names(fields: &[String]) -> Vec<Option<String>> {
    let mut alike = HashMap::<String, Vec<&String>>::default();
    fields.iter().for_each(|field| alike.entry(loose(field)).or_default().push(field));
    let name = |field: &String| {
        let words = field.split(|c: char| c.is_whitespace() || c == '-');
        let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
        let is_plain = joined.starts_with(|c: char| c.is_ascii_alphabetic())
            && joined.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match &alike[&loose(field)][..] {
            _ if field.is_empty() => None,
            [_] => Some(if is_plain { joined } else { field.clone() }),
            all => {
                (all.iter().filter(|other| **other == field).count() == 1).then(|| field.clone())
            }
        }
    };
    fields.iter().map(name).collect()
}

/// What is amiss with a header whose fields have these column names.
pub(super) fn warnings(fields: &[String], names: &[Option<String>]) -> Vec<String> {
    let left_out = (1..).zip(fields).zip(names).filter(|(_, name)| name.is_none());
    let left_out = left_out.map(|((number, field), _)| match field.as_str() {
        "" => format!("field {number} has no name, so it is left out"),
        _ => format!(
            "field {number} shares the name {} with another, so it is left out",
            excerpt(field)
        ),
    });
    let value = fields.iter().find(|field| is_value(field)).map(|field| {
        format!(
            "the header has {}, which looks like a value; is the real header missing?",
            excerpt(field)
        )
    });
    left_out.chain(value).collect()
}
