//! Works out the columns of a file that nothing declares.
//!
//! The file goes through the same reader as in a run, and each value is judged by the rules that
//! will decode it. So the columns that come out read every record that went in.

mod header;
mod numbers;
mod objects;
mod values;

use millrace_plans::{Column, SqlType};

use self::objects::Fields;
use self::values::Seen;
use super::csv::Header;
use super::reader::LAYOUT_BYTES;
use super::{FileError, FileReader, Input};
use crate::scalar::utf8;

/// More columns and fields than this are no use to anybody, and a type may not have many more.
const MAX_PARTS: usize = 10_000;

/// What a sample shows.
#[derive(Debug, Default)]
pub struct Inferred {
    /// In the order in which they first appear. Names keep the case that they have in the file.
    pub columns: Vec<InferredColumn>,
    /// The number of records that were read, good and bad.
    pub records: u64,
    /// The number that no declaration could read.
    pub bad_records: u64,
    /// The line of the first of those, and its cause.
    pub first_bad: Option<(u64, String)>,
    /// What else the user should know.
    pub warnings: Vec<String>,
}

/// A column, and the reasons for those of its types that may be a surprise.
#[derive(Debug)]
pub struct InferredColumn {
    /// Its name and type.
    pub column: Column,
    /// Sentences without a line break.
    pub notes: Vec<String>,
}

/// Infers columns from the first `most` records of `input`.
pub fn infer_from_sample(input: Input, most: u64) -> Result<Inferred, FileError> {
    let name = input.name.clone();
    let (reader, header) = FileReader::open(input, header::search)?;
    let mut inferred = Inferred::default();
    inferred.columns = match header {
        Some(header) => inferred.read_csv(reader, header, most)?,
        None => inferred.read_json(reader, most)?,
    };
    let parts: usize = inferred.columns.iter().map(|found| parts(&found.column.ty)).sum();
    let cause = match &inferred.first_bad {
        Some((line, cause)) if inferred.bad_records == inferred.records => {
            format!("no record can be read; on line {line}, {cause}")
        }
        _ if inferred.columns.is_empty() => "it has no record with a field".to_owned(),
        _ if parts > MAX_PARTS => format!("it has more than {MAX_PARTS} different fields"),
        _ => return Ok(inferred),
    };
    Err(FileError::new(&name, cause))
}

impl Inferred {
    fn read_json(
        &mut self,
        mut reader: FileReader,
        most: u64,
    ) -> Result<Vec<InferredColumn>, FileError> {
        let mut fields = Fields::default();
        while self.records < most
            && let Some(chunk) = reader.next_chunk()?
        {
            for row in (0..chunk.record_count()).take((most - self.records) as usize) {
                let line = chunk.line(row);
                self.count(line, text(chunk.raw(row)).and_then(|it| fields.see_record(it, line)));
            }
        }
        Ok(fields.into_columns())
    }

    fn read_csv(
        &mut self,
        mut reader: FileReader,
        mut header: Header,
        most: u64,
    ) -> Result<Vec<InferredColumn>, FileError> {
        let names = header::column_names(header.names());
        self.warnings = header::warnings(header.names(), &names);
        let mut seen: Vec<Seen> = names.iter().map(|_| Seen::default()).collect();
        // A run learns the file's conventions from these rows.
        let (mut head, mut head_is_all) = (Vec::new(), true);
        while self.records < most
            && let Some(chunk) = reader.next_chunk()?
        {
            let room = (LAYOUT_BYTES as u64).saturating_sub(chunk.byte_range().start) as usize;
            head.extend_from_slice(&chunk.bytes[..chunk.bytes.len().min(room)]);
            head_is_all &= chunk.bytes.len() < room;
            let mut fields = Vec::new();
            for row in (0..chunk.record_count()).take((most - self.records) as usize) {
                let line = chunk.line(row);
                let split = text(chunk.raw(row)).and_then(|it| header.split(it, &mut fields));
                if split.is_ok() {
                    seen.iter_mut()
                        .zip(&fields)
                        .for_each(|(seen, it)| seen.see_cell(&it.text, line));
                }
                self.count(line, split);
            }
        }
        let named = names.into_iter().zip(seen).filter_map(|(name, seen)| Some((name?, seen)));
        let named: Vec<_> = named.collect();
        let decide = |(name, seen): &(String, Seen), spelling| seen.column(name, spelling);
        let mut columns: Vec<_> = named.iter().map(|it| decide(it, None)).collect();
        // Conventions are learnt from the typed columns alone. One that does not fit them is text,
        // and then has no say.
        loop {
            let declared: Vec<_> = columns.iter().map(|found| found.column.clone()).collect();
            header = header.learning(&head, head_is_all, &declared);
            let spelling = header.spelling();
            let typed = named.iter().zip(&mut columns);
            typed
                .filter(|(_, found)| found.column.ty != SqlType::String)
                .for_each(|(seen, found)| *found = decide(seen, Some(spelling)));
            let is_text = |column: &Column| column.ty == SqlType::String;
            if declared.iter().zip(&columns).all(|(old, new)| is_text(old) == is_text(&new.column))
            {
                return Ok(columns);
            }
        }
    }

    fn count(&mut self, line: u64, outcome: Result<(), String>) {
        self.records += 1;
        if let Err(cause) = outcome {
            self.bad_records += 1;
            self.first_bad.get_or_insert((line, cause));
        }
    }
}

fn text(record: &[u8]) -> Result<&str, String> {
    utf8(record).map_err(|cause| format!("{cause}; save the file as UTF-8"))
}

fn parts(ty: &SqlType) -> usize {
    1 + match ty {
        SqlType::Array(inner) | SqlType::Map(_, inner) => parts(inner),
        SqlType::Struct(fields) => fields.iter().map(|field| parts(&field.ty)).sum(),
        _ => 0,
    }
}
