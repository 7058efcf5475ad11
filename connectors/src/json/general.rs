//! Reads any JSON document into columns, with ksqlDB's coercions.
//!
//! Nesting is bounded: a type is at most [`millrace_plans::MAX_TYPE_DEPTH`] deep, and whatever lies
//! below the type goes through `jiter`'s skipping, which stops at 200 levels.

use foldhash::{HashMap, HashMapExt};
use jiter::{Jiter, JiterError, Peek};
use millrace_plans::{Column, SqlType, quote_name};
use smallvec::SmallVec;

use super::names::{Closeness, Names};
use crate::builder::ColumnBuilder;
use crate::codec::Presence;
use crate::scalar::{self, Dialect, excerpt, mismatch};

/// Reads objects into the columns of a record or the fields of a STRUCT.
pub(crate) struct ObjectReader {
    pub columns: Vec<Column>,
    pub(super) names: Names,
    dialect: Dialect,
    /// For each column, the reader of the STRUCT that it is or that its collections hold.
    structs: Vec<Option<ObjectReader>>,
}

/// Why a document was rejected.
enum Fault {
    Syntax(JiterError),
    /// The names of the fields that lead to the value, innermost first, and what is wrong with it.
    Value(Vec<String>, String),
}

impl ObjectReader {
    pub(crate) fn new(columns: &[Column], dialect: Dialect) -> Self {
        fn innermost(ty: &SqlType, dialect: Dialect) -> Option<ObjectReader> {
            match ty {
                SqlType::Array(inner) | SqlType::Map(_, inner) => innermost(inner, dialect),
                SqlType::Struct(fields) => Some(ObjectReader::new(fields, dialect)),
                _ => None,
            }
        }
        Self {
            columns: columns.to_vec(),
            names: Names::new(columns, dialect),
            dialect,
            structs: columns.iter().map(|column| innermost(&column.ty, dialect)).collect(),
        }
    }

    /// Reads `text`, which is one object or `null`, into `row`.
    pub(super) fn read_record(
        &self,
        text: &str,
        row: usize,
        columns: &mut [ColumnBuilder],
    ) -> Result<Presence, String> {
        Document::new(text, self.dialect).whole(|document, peek| match peek {
            Peek::Object => document.object(self, row, columns),
            _ => Err(format!("the record is {}, not an object", document.describe(peek)?).into()),
        })
    }

    /// Reads `text`, a whole document, as the value of the column `index`.
    pub(crate) fn read_bare(
        &self,
        text: &str,
        index: usize,
        column: &mut ColumnBuilder,
    ) -> Result<Presence, String> {
        let structs = self.structs[index].as_ref();
        Document::new(text, self.dialect)
            .whole(|document, peek| document.value(peek, structs, column))
    }

    /// Reads the value at the start of `text` into the column `index`, or skips it if there is no
    /// column. Gives its length, unless it is bad.
    pub(super) fn read_field(
        &self,
        text: &str,
        target: Option<(usize, &mut ColumnBuilder)>,
    ) -> Option<usize> {
        let mut document = Document::new(text, self.dialect);
        let peek = document.parser.peek().ok()?;
        match target {
            Some((index, column)) => {
                document.value(peek, self.structs[index].as_ref(), column).ok()
            }
            None => document.parser.known_skip(peek).ok(),
        }?;
        Some(document.parser.current_index())
    }
}

/// Appends the document `text` without its white space.
pub(super) fn write_compact(text: &str, out: &mut Vec<u8>) -> Result<(), String> {
    let skip = |document: &mut Document, peek| Ok(document.parser.known_skip(peek)?);
    Document::new(text, Dialect::Topic).whole(skip)?;
    out.extend_from_slice(compact(text).as_bytes());
    Ok(())
}

struct Document<'a> {
    text: &'a str,
    parser: Jiter<'a>,
    dialect: Dialect,
}

impl<'a> Document<'a> {
    fn new(text: &'a str, dialect: Dialect) -> Self {
        let parser = Jiter::new(text.as_bytes());
        // Python writes a bare NaN or Infinity into files.
        let parser = if dialect == Dialect::Topic { parser } else { parser.with_allow_inf_nan() };
        Self { text, parser, dialect }
    }

    /// Reads all of the text with `read`, unless it is `null`.
    fn whole(
        mut self,
        read: impl FnOnce(&mut Self, Peek) -> Result<(), Fault>,
    ) -> Result<Presence, String> {
        let result = (|| {
            let peek = self.parser.peek()?;
            match peek {
                Peek::Null => self.parser.known_null()?,
                _ => read(&mut self, peek)?,
            }
            self.parser.finish()?;
            Ok(if peek == Peek::Null { Presence::Null } else { Presence::Present })
        })();
        result.map_err(|fault| match fault {
            Fault::Syntax(error) => {
                format!("invalid JSON at byte {}: {}", error.index + 1, error.error_type)
            }
            Fault::Value(path, cause) if path.is_empty() => cause,
            Fault::Value(path, cause) => {
                let path: Vec<_> = path.iter().rev().map(|name| quote_name(name)).collect();
                format!("column {}: {cause}", path.join("->"))
            }
        })
    }

    fn object(
        &mut self,
        reader: &ObjectReader,
        row: usize,
        columns: &mut [ColumnBuilder],
    ) -> Result<(), Fault> {
        let mut filled_by = SmallVec::<[_; 64]>::from_elem(Closeness::Loose, columns.len());
        let mut field = self.parser.known_object()?.map(|name| reader.names.find(name));
        while let Some(found) = field {
            let peek = self.parser.peek()?;
            match found {
                Some((index, closeness)) if closeness >= filled_by[index] => {
                    filled_by[index] = closeness;
                    self.value(peek, reader.structs[index].as_ref(), columns[index].seek(row))
                        .map_err(|fault| fault.within(&reader.columns[index].name))?;
                }
                _ => self.parser.known_skip(peek)?,
            }
            field = self.parser.next_key()?.map(|name| reader.names.find(name));
        }
        Ok(())
    }

    fn value(
        &mut self,
        peek: Peek,
        structs: Option<&ObjectReader>,
        column: &mut ColumnBuilder,
    ) -> Result<(), Fault> {
        let (ty, dialect, row) = (column.ty(), self.dialect, column.len());
        match (peek, ty, structs) {
            (Peek::Null, ..) => {
                self.parser.known_null()?;
                column.push_null();
            }
            (Peek::True | Peek::False, SqlType::Boolean, _) => {
                column.push_boolean(self.parser.known_bool(peek)?);
            }
            (Peek::String, ..) if *ty != SqlType::Boolean || dialect != Dialect::Topic => {
                scalar::push_text(column, self.parser.known_str()?, dialect)?;
            }
            (Peek::Array | Peek::Object | Peek::True | Peek::False, SqlType::String, _) => {
                // Skipping it first puts a bound on the recursion of `stringify`.
                let mut nested = Self::new(self.skip(peek)?, dialect);
                let mut text = String::new();
                nested.stringify(peek, &mut text)?;
                column.push_string(&text);
            }
            (Peek::Array, SqlType::Array(_), _) => column.push_nested(|elements| {
                let mut element = self.parser.known_array()?;
                while let Some(peek) = element {
                    self.value(peek, structs, &mut elements[0])?;
                    element = self.parser.array_step()?;
                }
                Ok::<_, Fault>(())
            })?,
            (Peek::Object, SqlType::Map(..), _) => column.push_nested(|children| {
                self.entries()?.into_iter().try_for_each(|(key, value)| {
                    scalar::push_text(&mut children[0], &key, dialect)?;
                    let mut value = Self::new(value, dialect);
                    let peek = value.parser.peek()?;
                    value.value(peek, structs, &mut children[1])
                })
            })?,
            (Peek::Object, SqlType::Struct(_), Some(reader)) => {
                column.push_nested(|fields| self.object(reader, row, fields))?;
            }
            _ if peek.is_num() => scalar::push_number(column, self.skip(peek)?, dialect)?,
            _ => return Err(mismatch(&self.describe(peek)?, ty).into()),
        }
        Ok(())
    }

    /// The keys of an object with the text of their values. Of equal keys, the last counts.
    fn entries(&mut self) -> Result<Vec<(String, &'a str)>, Fault> {
        let mut entries = HashMap::new();
        let mut next = self.parser.known_object()?.map(str::to_owned);
        while let Some(key) = next {
            let (peek, place) = (self.parser.peek()?, entries.len());
            entries.entry(key).or_insert((place, "")).1 = self.skip(peek)?;
            next = self.parser.next_key()?.map(str::to_owned);
        }
        let mut ordered = vec![(String::new(), ""); entries.len()];
        entries.into_iter().for_each(|(key, (place, value))| ordered[place] = (key, value));
        Ok(ordered)
    }

    /// Appends a value as a STRING column takes it.
    fn stringify(&mut self, peek: Peek, out: &mut String) -> Result<(), Fault> {
        match peek {
            Peek::String => out.push_str(self.parser.known_str()?),
            Peek::Array => {
                out.push('[');
                let mut element = self.parser.known_array()?;
                while let Some(peek) = element {
                    self.stringify(peek, out)?;
                    element = self.parser.array_step()?;
                    out.push_str(if element.is_some() { ", " } else { "" });
                }
                out.push(']');
            }
            _ => out.push_str(&compact(self.skip(peek)?)),
        }
        Ok(())
    }

    /// Passes over a value and gives its text.
    fn skip(&mut self, peek: Peek) -> Result<&'a str, Fault> {
        let start = self.parser.current_index();
        self.parser.known_skip(peek)?;
        Ok(&self.text[start..self.parser.current_index()])
    }

    /// Names a value that is out of place.
    fn describe(&mut self, peek: Peek) -> Result<String, Fault> {
        let text = self.skip(peek)?;
        Ok(match peek {
            Peek::Array => "an array".to_owned(),
            Peek::Object => "an object".to_owned(),
            Peek::String => format!("the string {}", excerpt(&text[1..text.len() - 1])),
            _ => format!("the value {}", excerpt(text)),
        })
    }
}

/// Valid JSON without the white space between its tokens.
fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let keep = |c: &char| {
        in_string ^= *c == '"' && !escaped;
        escaped = *c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(keep).collect()
}

impl Fault {
    fn within(mut self, field: &str) -> Self {
        if let Self::Value(path, _) = &mut self {
            path.push(field.to_owned());
        }
        self
    }
}

impl From<JiterError> for Fault {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Value(Vec::new(), cause)
    }
}
