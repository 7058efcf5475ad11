//! CSV input: finding the header, with the file's delimiter and conventions, and reading rows.

use millrace_plans::{Column, SqlType, quote_name};

use super::DELETED;
use super::framing::{Framing, starts_json};
use crate::builder::ColumnBuilder;
use crate::json::{Names, ObjectReader};
use crate::scalar::{self, Dialect, excerpt, in_column};
use crate::separated::{self, Field, Syntax};
use crate::spelling::{Spelling, is_null};

pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";
/// The most lines of titles and notes that may come before the header.
pub(super) const MAX_TITLE_LINES: usize = 100;

/// What the top of a CSV file says about its rows.
pub(super) struct Header {
    delimiter: u8,
    /// The fields up to the last that has a name, and the column of each.
    names: Vec<String>,
    columns: Vec<Option<usize>>,
    /// Every name is quoted, so the file's `""` is a NULL and not an empty string.
    quotes_everything: bool,
    /// Every delimiter has a space after it, which is no part of the next field.
    spaced: bool,
    spelling: Spelling,
    /// The header as it is written, if no row is likely to be the same.
    line: Option<String>,
}

/// The outcome of looking for a header.
pub(super) enum Search {
    /// The header, and the number of bytes up to its end.
    Found(Header, usize),
    Json,
    Failed(String),
}

/// A line read with one delimiter, as a possible header.
struct Candidate {
    text: String,
    fields: Vec<(String, bool)>,
    matches: usize,
    delimiter: u8,
    spaced: bool,
    end: usize,
}

impl Header {
    /// Looks in `head` for the line that names the most `columns`. `None` asks for more of the file.
    pub(super) fn search(head: &[u8], ended: bool, columns: &[Column]) -> Option<Search> {
        let names = Names::new(columns, Dialect::File(Spelling::default()));
        let (mut best, mut lines, mut sure) = (None::<Candidate>, 0, false);
        for frame in Framing::Lines.frames(head, ended).take(MAX_TITLE_LINES + 1) {
            if best.is_none() && starts_json(&head[frame.record.clone()]) {
                return Some(Search::Json);
            }
            lines += 1;
            for delimiter in DELIMITERS {
                let most = best.as_ref().map_or(0, |best| best.matches);
                let candidate = Candidate::new(head, frame.record.start, ended, delimiter, &names);
                best = candidate.filter(|candidate| candidate.matches > most).or(best);
            }
            // A title may happen to be one column's name, but hardly two.
            sure = best.as_ref().is_some_and(|best| best.matches >= 2 || columns.len() <= 2);
            if sure {
                break;
            }
        }
        if !sure && !ended && lines <= MAX_TITLE_LINES {
            return None;
        }
        Some(match best {
            Some(best) => match Self::new(&best, &names, columns) {
                Ok(header) => {
                    Search::Found(header.learning(&head[best.end..], ended, columns), best.end)
                }
                Err(cause) => Search::Failed(cause),
            },
            None if lines == 0 => Search::Json,
            None => {
                let declared = columns.iter().filter(|column| column.name != DELETED);
                let names: Vec<_> = declared.map(|column| quote_name(&column.name)).collect();
                let names = names.join(", ");
                Search::Failed(format!(
                    "it is not JSON, and has no CSV header that names any of {names}"
                ))
            }
        })
    }

    fn new(line: &Candidate, names: &Names, columns: &[Column]) -> Result<Self, String> {
        let named =
            line.fields.iter().rposition(|(name, _)| !name.is_empty()).map_or(0, |last| last + 1);
        let found: Vec<_> = line.fields[..named].iter().map(|(name, _)| names.find(name)).collect();
        let mut targets = vec![None; named];
        for (index, column) in columns.iter().enumerate() {
            let closeness = |field: &usize| found[*field].filter(|it| it.0 == index).map(|it| it.1);
            let Some(closest) = (0..named).filter_map(|field| closeness(&field)).max() else {
                continue;
            };
            let fields: Vec<_> =
                (0..named).filter(|field| closeness(field) == Some(closest)).collect();
            if let [first, second, ..] = fields[..] {
                let [first, second] = [first, second].map(|field| excerpt(&line.fields[field].0));
                let column = quote_name(&column.name);
                return Err(format!(
                    "its header names column {column} twice, as {first} and {second}"
                ));
            }
            targets[fields[0]] = Some(index);
        }
        Ok(Self {
            delimiter: line.delimiter,
            names: line.fields[..named].iter().map(|(name, _)| name.clone()).collect(),
            columns: targets,
            quotes_everything: line.fields[..named].iter().all(|(_, quoted)| *quoted),
            spaced: line.spaced,
            spelling: Spelling::default(),
            line: (named > 1).then(|| line.text.clone()),
        })
    }

    /// Learns how the file writes numbers and dates from its first rows.
    pub(super) fn learning(mut self, rows: &[u8], ended: bool, columns: &[Column]) -> Self {
        let (mut samples, mut fields) = (Vec::new(), Vec::new());
        for frame in self.framing().frames(rows, ended) {
            if scalar::utf8(&rows[frame.record])
                .and_then(|text| self.split(text, &mut fields))
                .is_ok()
            {
                let typed = fields.drain(..).zip(&self.columns);
                samples.extend(
                    typed.filter_map(|(field, index)| Some((field.text, &columns[(*index)?].ty))),
                );
            }
        }
        self.spelling = Spelling::learn(samples.iter().map(|(text, ty)| (&**text, *ty)));
        self
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    pub(super) fn spelling(&self) -> Spelling {
        self.spelling
    }

    pub(super) fn framing(&self) -> Framing {
        Framing::Csv { delimiter: self.delimiter }
    }

    /// Reads the record `text` into `row`. A nested column's field is JSON, which `json` reads.
    pub(super) fn read_record<'a>(
        &self,
        text: &'a str,
        fields: &mut Vec<Field<'a>>,
        json: &ObjectReader,
        row: usize,
        builders: &mut [ColumnBuilder],
    ) -> Result<(), String> {
        self.split(text, fields)?;
        for (field, &index) in fields.iter().zip(&self.columns) {
            let Some(index) = index else { continue };
            let builder = builders[index].seek(row);
            let ty = builder.ty();
            let can_be_empty =
                matches!(ty, SqlType::String | SqlType::Bytes) && !self.quotes_everything;
            let read = if field.text.is_empty() && !(field.quoted && can_be_empty) {
                builder.push_null();
                Ok(())
            } else if ty.is_nested() && !is_null(&field.text) {
                json.read_bare(&field.text, index, builder).map(drop)
            } else {
                scalar::push_text(builder, &field.text, Dialect::File(self.spelling))
            };
            read.map_err(|cause| in_column(&json.columns[index].name, &cause))?;
        }
        Ok(())
    }

    /// Replaces `fields` with those of the record `text`.
    pub(super) fn split<'a>(
        &self,
        text: &'a str,
        fields: &mut Vec<Field<'a>>,
    ) -> Result<(), String> {
        if self.line.as_deref() == Some(text) {
            return Err("the header is repeated here".to_owned());
        }
        let syntax = Syntax { delimiter: self.delimiter.into(), spaced: self.spaced };
        if !separated::split(text, syntax, fields)?.is_empty() {
            return Err("there is a line break in a field that is not quoted".to_owned());
        }
        match fields.get(self.columns.len()..) {
            Some(extra) if extra.iter().all(|field| field.text.is_empty()) => Ok(()),
            _ => Err(separated::wrong_count(fields.len(), self.columns.len())),
        }
    }
}

impl Candidate {
    fn new(head: &[u8], at: usize, ended: bool, delimiter: u8, names: &Names) -> Option<Self> {
        let frame = Framing::Csv { delimiter }.next(head, at, ended)?;
        let text = String::from_utf8_lossy(&head[frame.record]);
        let mut fields = Vec::new();
        separated::split(&text, Syntax { delimiter: delimiter.into(), spaced: true }, &mut fields)
            .ok()?;
        let mut rest = text.split(char::from(delimiter)).skip(1);
        Some(Self {
            matches: fields.iter().filter(|field| names.find(field.text.trim()).is_some()).count(),
            spaced: fields.len() > 1 && rest.all(|field| field.starts_with(' ')),
            fields: fields
                .iter()
                .map(|field| (field.text.trim().to_owned(), field.quoted))
                .collect(),
            delimiter,
            end: frame.next,
            text: text.to_string(),
        })
    }
}
