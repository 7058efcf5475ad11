//! SQL types and named columns. Plans spell a type as SQL, which is what a reviewer expects.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How deeply arrays, maps and structs may nest in one type.
pub const MAX_TYPE_DEPTH: usize = 64;

/// The most digits that a DECIMAL may declare.
pub const MAX_DECIMAL_PRECISION: u32 = 10_000;

/// The type of a column or expression, such as `MAP<STRING, DECIMAL(9, 2)>`. Each admits NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(into = "String", try_from = "String")]
pub enum SqlType {
    /// True or false.
    Boolean,
    /// A 32-bit integer.
    Integer,
    /// A 64-bit integer.
    Bigint,
    /// A 64-bit float.
    Double,
    /// An exact number.
    Decimal {
        /// Digits in all.
        precision: u32,
        /// Digits after the point.
        scale: u32,
    },
    /// UTF-8 text.
    String,
    /// Any bytes.
    Bytes,
    /// Days since 1970.
    Date,
    /// Milliseconds since midnight.
    Time,
    /// Milliseconds since 1970, UTC.
    Timestamp,
    /// A list of one element type.
    Array(Box<SqlType>),
    /// Keys of the first type with values of the second.
    Map(Box<SqlType>, Box<SqlType>),
    /// Named fields.
    Struct(Vec<Column>),
}

/// A name with a type: a column of a step, a field of a struct or a lambda's parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// Exact: case folding is over by the time a name is in a plan.
    pub name: String,
    /// The type of its values.
    #[serde(rename = "type")]
    pub ty: SqlType,
}

impl Column {
    /// A column called `name`.
    pub fn new(name: impl Into<String>, ty: SqlType) -> Self {
        Self { name: name.into(), ty }
    }
}

/// Finds the column called `name`, and its index.
pub fn find_column<'a>(columns: &'a [Column], name: &str) -> Result<(usize, &'a Column), String> {
    let found = columns.iter().enumerate().find(|(_, column)| column.name == name);
    found.ok_or_else(|| format!("there is no column {}", quote_name(name)))
}

/// `name` between backquotes, as SQL reads it back.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

impl SqlType {
    /// `ARRAY<element>`.
    pub fn array(element: SqlType) -> Self {
        Self::Array(Box::new(element))
    }

    /// `MAP<key, value>`.
    pub fn map(key: SqlType, value: SqlType) -> Self {
        Self::Map(Box::new(key), Box::new(value))
    }

    /// The type of a record's headers.
    pub fn headers() -> Self {
        let fields = vec![Column::new("KEY", Self::String), Column::new("VALUE", Self::Bytes)];
        Self::array(Self::Struct(fields))
    }

    /// True for INTEGER, BIGINT, DECIMAL and DOUBLE.
    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Integer | Self::Bigint | Self::Decimal { .. } | Self::Double)
    }

    /// True for ARRAY, MAP and STRUCT.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }
}

const SIMPLE_TYPES: [SqlType; 9] = {
    use SqlType::*;
    [Boolean, Integer, Bigint, Double, String, Bytes, Date, Timestamp, Time]
};

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Integer => f.write_str("INTEGER"),
            Self::Bigint => f.write_str("BIGINT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::String => f.write_str("STRING"),
            Self::Bytes => f.write_str("BYTES"),
            Self::Date => f.write_str("DATE"),
            Self::Time => f.write_str("TIME"),
            Self::Timestamp => f.write_str("TIMESTAMP"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(Column::to_string).collect();
                write!(f, "STRUCT<{}>", fields.join(", "))
            }
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", quote_name(&self.name), self.ty)
    }
}

impl From<SqlType> for String {
    fn from(ty: SqlType) -> Self {
        ty.to_string()
    }
}

impl TryFrom<String> for SqlType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Reads what [`fmt::Display`] writes. The spellings that users may type are the compiler's job.
impl FromStr for SqlType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut rest = TypeText(text);
        let ty = rest.sql_type(0).filter(|_| rest.0.trim().is_empty());
        ty.ok_or_else(|| format!("`{text}` is not a SQL type"))
    }
}

/// The unread part of a type's spelling.
struct TypeText<'a>(&'a str);

impl TypeText<'_> {
    fn sql_type(&mut self, depth: usize) -> Option<SqlType> {
        if depth > MAX_TYPE_DEPTH {
            return None;
        }
        if self.eat("DECIMAL(").is_some() {
            let (precision, _) = (self.number()?, self.eat(",")?);
            let (scale, _) = (self.number()?, self.eat(")")?);
            let valid = (1..=MAX_DECIMAL_PRECISION).contains(&precision) && scale <= precision;
            return valid.then_some(SqlType::Decimal { precision, scale });
        }
        let nested = if self.eat("ARRAY<").is_some() {
            SqlType::array(self.sql_type(depth + 1)?)
        } else if self.eat("MAP<").is_some() {
            let (key, _) = (self.sql_type(depth + 1)?, self.eat(",")?);
            SqlType::map(key, self.sql_type(depth + 1)?)
        } else if self.eat("STRUCT<").is_some() {
            let mut fields = Vec::new();
            while !self.0.trim_start().starts_with('>') {
                if !fields.is_empty() {
                    self.eat(",")?;
                }
                fields.push(Column::new(self.name()?, self.sql_type(depth + 1)?));
            }
            SqlType::Struct(fields)
        } else {
            return SIMPLE_TYPES.into_iter().find(|ty| self.eat(&ty.to_string()).is_some());
        };
        self.eat(">").map(|()| nested)
    }

    fn eat(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn number(&mut self) -> Option<u32> {
        let text = self.0.trim_start();
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        self.0 = rest;
        digits.parse().ok()
    }

    fn name(&mut self) -> Option<String> {
        self.eat("`")?;
        let mut name = String::new();
        loop {
            let (part, rest) = self.0.split_once('`')?;
            name.push_str(part);
            self.0 = rest.strip_prefix('`').unwrap_or(rest);
            if !rest.starts_with('`') {
                return Some(name);
            }
            name.push('`');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_reads_back_from_its_spelling() {
        for text in [
            "TIME",
            "TIMESTAMP",
            "STRUCT<>",
            "MAP<STRING, ARRAY<DECIMAL(50, 2)>>",
            "STRUCT<`a``b, >` INTEGER, `C` STRUCT<`D` BYTES>>",
        ] {
            assert_eq!(text.parse::<SqlType>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn malformed_types_are_refused() {
        let deep = "ARRAY<".repeat(100_000);
        for text in ["", "INT", "DECIMAL(2, 3)", "ARRAY<DATE", "DATE DATE", "STRUCT<", &deep] {
            assert!(text.parse::<SqlType>().is_err());
        }
    }
}
