//! The statements that a script may hold.

use millrace_plans::{ColumnRole, SourceKind};

use super::{Parsed, Parser};
use crate::Diagnostic;
use crate::syntax::ast::*;
use crate::syntax::tokens::TokenKind;

/// The words that a statement can start with.
pub(super) const FIRST_WORDS: [&str; 20] = [
    "CREATE",
    "INSERT",
    "SELECT",
    "WITH",
    "DROP",
    "ALTER",
    "SET",
    "UNSET",
    "DEFINE",
    "UNDEFINE",
    "RUN",
    "SHOW",
    "LIST",
    "DESCRIBE",
    "EXPLAIN",
    "PRINT",
    "TERMINATE",
    "PAUSE",
    "RESUME",
    "ASSERT",
];

pub(super) const KINDS: [(&str, SourceKind); 2] =
    [("STREAM", SourceKind::Stream), ("TABLE", SourceKind::Table)];

impl Parser {
    pub(super) fn statement(&mut self) -> Parsed<Statement> {
        let start = self.peek().span;
        let kind = if let Some(command) = self.command()? {
            StatementKind::Command(command)
        } else if self.at_any(&["SELECT", "WITH", "("]) {
            StatementKind::Query(self.query()?)
        } else if self.eat("CREATE") {
            self.create()?
        } else if self.eat("INSERT") {
            self.insert()?
        } else if self.eat("DROP") {
            self.drop()?
        } else if self.eat("ALTER") {
            self.alter()?
        } else if self.eat("SET") {
            StatementKind::Set { property: self.text("a property")?, value: self.setting()? }
        } else if self.eat("UNSET") {
            StatementKind::Unset { property: self.text("a property")? }
        } else if self.eat("DEFINE") {
            StatementKind::Define {
                name: self.any_name("a variable name")?,
                value: self.setting()?,
            }
        } else if self.eat("UNDEFINE") {
            StatementKind::Undefine { name: self.any_name("a variable name")? }
        } else if self.eat("RUN") {
            self.expect("SCRIPT")?;
            StatementKind::RunScript { path: self.text("a path")? }
        } else if self.eat("ASSERT") {
            StatementKind::Assert(self.assertion()?)
        } else if self.at_any(&["UPDATE", "DELETE"]) {
            return Err(Diagnostic::unsupported(start, self.peek().text.to_uppercase())
                .with_help("INSERT ... VALUES replaces the table row that has the same key"));
        } else {
            return Err(self.suggest_keyword(self.expected("a statement"), &FIRST_WORDS));
        };
        Ok(Statement { kind, span: self.since(start) })
    }

    /// `= 'value'`.
    pub(super) fn setting(&mut self) -> Parsed<Text> {
        self.expect("=")?;
        self.text("a value")
    }

    fn create(&mut self) -> Parsed<StatementKind> {
        let or_replace = self.eat("OR REPLACE");
        if self.eat("FUNCTION") {
            return self.create_function(or_replace).map(StatementKind::CreateFunction);
        }
        if !or_replace && self.eat("TYPE") {
            let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.name("a type name")?);
            self.expect("AS")?;
            return Ok(StatementKind::CreateType { name, ty: self.sql_type()?, if_not_exists });
        }
        if self.at_any(&["VIEW", "MATERIALIZED VIEW"]) {
            return Err(Diagnostic::unsupported(self.peek().span, "CREATE VIEW")
                .with_help("use CREATE TABLE ... AS, CREATE STREAM ... AS, or WITH in a query"));
        }
        let read_only = self.eat("SOURCE");
        let Some(kind) = self.eat_any(&KINDS) else {
            return Err(self.expected_one_of(&["STREAM", "TABLE", "TYPE", "FUNCTION"]));
        };
        let if_not_exists = self.eat("IF NOT EXISTS");
        let head = CreateHead { kind, name: self.source_name()?, or_replace, if_not_exists };
        let create = self.source_definition(head, read_only)?;
        if !self.at("AS") {
            return Ok(StatementKind::CreateSource(create));
        }
        if read_only || !create.columns.is_empty() {
            let help = "CREATE ... AS SELECT takes neither SOURCE nor a list of columns";
            return Err(self.expected("the end of the statement").with_help(help));
        }
        self.advance();
        let CreateSource { head, properties, .. } = create;
        Ok(StatementKind::CreateAs(CreateAs { head, properties, query: self.query()? }))
    }

    pub(super) fn source_name(&mut self) -> Parsed<Name> {
        self.name("a stream or table name")
    }

    pub(super) fn source_definition(
        &mut self,
        head: CreateHead,
        read_only: bool,
    ) -> Parsed<CreateSource> {
        let columns = self.after("(", |parser| parser.list_until(")", Self::column_definition))?;
        let columns = columns.unwrap_or_default();
        Ok(CreateSource { head, read_only, columns, properties: self.properties()? })
    }

    fn column_definition(&mut self) -> Parsed<ColumnDefinition> {
        if self.at("PRIMARY KEY (") {
            let help = "write PRIMARY KEY after the type of each key column";
            return Err(self.expected("a column name").with_help(help));
        }
        let TypedName { name, ty } = self.typed_name("a column name")?;
        let primary = self.eat("PRIMARY");
        let role = if primary || self.at("KEY") {
            self.expect("KEY")?;
            ColumnRole::Key
        } else if self.eat("HEADERS") {
            ColumnRole::Headers
        } else if self.eat("HEADER") {
            ColumnRole::Header(self.in_parentheses(|parser| parser.text("a header's key"))?.text)
        } else {
            ColumnRole::Value
        };
        if self.at("NOT NULL") {
            return Err(Diagnostic::unsupported(self.peek().span, "NOT NULL")
                .with_help("every column admits NULL"));
        }
        Ok(ColumnDefinition { span: self.since(name.span), name, ty, role, primary })
    }

    /// `WITH (name = value, ...)`, if it comes next.
    pub(super) fn properties(&mut self) -> Parsed<Vec<Property>> {
        let list = |parser: &mut Self| {
            parser.expect("(")?;
            parser.list_until(")", Self::property)
        };
        Ok(self.after("WITH", list)?.unwrap_or_default())
    }

    fn property(&mut self) -> Parsed<Property> {
        let name = match self.peek().kind {
            TokenKind::String => self.text("a name").map(|Text { text, span }| Name { text, span }),
            _ => self.any_name("a property name"),
        }?;
        self.expect("=")?;
        let start = self.peek().span;
        let Some(value) = self.literal()? else {
            return Err(self.expected("a value in single quotes, a number, TRUE or FALSE"));
        };
        Ok(Property { name, value, value_span: self.since(start) })
    }

    fn create_function(&mut self, or_replace: bool) -> Parsed<CreateFunction> {
        let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.function_name()?);
        self.expect("(")?;
        let params =
            self.optional_list_until(")", |parser| parser.typed_name("a parameter name"))?;
        self.expect("RETURNS")?;
        let returns = self.sql_type()?;
        self.expect("AS")?;
        Ok(CreateFunction { name, or_replace, if_not_exists, params, returns, body: self.expr()? })
    }

    fn insert(&mut self) -> Parsed<StatementKind> {
        self.expect("INTO")?;
        let sink = self.source_name()?;
        if self.at("VALUES") || self.at("(") && self.is_name_at(1) {
            return self.values(sink).map(StatementKind::InsertValues);
        }
        let properties = if self.at("WITH (") { self.properties()? } else { Vec::new() };
        if !self.at_any(&["SELECT", "WITH", "("]) {
            return Err(self.expected_one_of(&["SELECT", "VALUES"]));
        }
        Ok(StatementKind::InsertInto(InsertInto { sink, properties, query: self.query()? }))
    }

    /// `(columns) VALUES (row), ...`, where the columns are optional.
    fn values(&mut self, target: Name) -> Parsed<InsertValues> {
        let columns = self.column_names()?;
        self.expect("VALUES")?;
        Ok(InsertValues { target, columns, rows: self.list(Self::row)? })
    }

    pub(super) fn row(&mut self) -> Parsed<Row> {
        let start = self.peek().span;
        self.expect("(")?;
        Ok(Row { values: self.optional_list_until(")", Self::expr)?, span: self.since(start) })
    }

    fn drop(&mut self) -> Parsed<StatementKind> {
        if self.eat("TYPE") {
            let if_exists = self.eat("IF EXISTS");
            return Ok(StatementKind::DropType { name: self.name("a type name")?, if_exists });
        }
        if self.eat("FUNCTION") {
            let if_exists = self.eat("IF EXISTS");
            return Ok(StatementKind::DropFunction { name: self.function_name()?, if_exists });
        }
        let Some(kind) = self.eat_any(&KINDS) else {
            return Err(self.expected_one_of(&["STREAM", "TABLE", "TYPE", "FUNCTION"]));
        };
        let (if_exists, name) = (self.eat("IF EXISTS"), self.source_name()?);
        let delete_topic = self.after("DELETE", |parser| parser.expect("TOPIC"))?.is_some();
        Ok(StatementKind::DropSource { kind, name, if_exists, delete_topic })
    }

    fn alter(&mut self) -> Parsed<StatementKind> {
        let (kind, name) = (self.expect_any(&KINDS)?, self.source_name()?);
        let added = self.list(|parser| {
            parser.expect("ADD")?;
            parser.eat("COLUMN");
            parser.typed_name("a column name")
        })?;
        Ok(StatementKind::AlterSource { kind, name, added })
    }
}
