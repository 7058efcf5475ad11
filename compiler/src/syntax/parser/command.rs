//! The statements that are addressed to a server or to a test.

use super::statement::KINDS;
use super::{Parsed, Parser};
use crate::syntax::ast::*;
use crate::syntax::tokens::TokenKind;

const LISTINGS: [(&str, Listing); 13] = [
    ("STREAMS", Listing::Streams),
    ("TABLES", Listing::Tables),
    ("TOPICS", Listing::Topics),
    ("ALL TOPICS", Listing::AllTopics),
    ("QUERIES", Listing::Queries),
    ("FUNCTIONS", Listing::Functions),
    ("TYPES", Listing::Types),
    ("VARIABLES", Listing::Variables),
    ("PROPERTIES", Listing::Properties),
    ("CONNECTORS", Listing::Connectors),
    ("SOURCE CONNECTORS", Listing::SourceConnectors),
    ("SINK CONNECTORS", Listing::SinkConnectors),
    ("CONNECTOR PLUGINS", Listing::ConnectorPlugins),
];

const ACTIONS: [(&str, QueryAction); 3] = [
    ("TERMINATE", QueryAction::Terminate),
    ("PAUSE", QueryAction::Pause),
    ("RESUME", QueryAction::Resume),
];

const CONNECTORS: [(&str, bool); 2] =
    [("CREATE SOURCE CONNECTOR", true), ("CREATE SINK CONNECTOR", false)];

impl Parser {
    /// Takes a command, if one comes next.
    pub(super) fn command(&mut self) -> Parsed<Option<Command>> {
        Ok(Some(if self.eat("SHOW") || self.eat("LIST") {
            Command::Show { listing: self.expect_any(&LISTINGS)?, extended: self.eat("EXTENDED") }
        } else if self.eat("DESCRIBE") {
            let leading = self.is_name_at(1) && self.eat("EXTENDED");
            Command::Describe {
                subject: self.described()?,
                extended: leading || self.eat("EXTENDED"),
            }
        } else if self.eat("EXPLAIN") {
            if self.is_name_at(0) && self.peek_at(1).kind == TokenKind::End {
                Command::ExplainQuery { id: self.name("a query id")? }
            } else {
                Command::ExplainStatement(Box::new(self.nested(Self::statement)?))
            }
        } else if self.eat("PRINT") {
            self.print()?
        } else if let Some(action) = self.eat_any(&ACTIONS) {
            let id = if self.eat("ALL") { None } else { Some(self.name("a query id or ALL")?) };
            Command::Control { action, id }
        } else if self.eat("ALTER SYSTEM") {
            Command::AlterSystem { property: self.text("a property")?, value: self.setting()? }
        } else if let Some(is_source) = self.eat_any(&CONNECTORS) {
            let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.name("a connector name")?);
            Command::CreateConnector {
                name,
                is_source,
                if_not_exists,
                properties: self.properties()?,
            }
        } else if self.eat("DROP CONNECTOR") {
            let if_exists = self.eat("IF EXISTS");
            Command::DropConnector { name: self.name("a connector name")?, if_exists }
        } else {
            return Ok(None);
        }))
    }

    fn described(&mut self) -> Parsed<Described> {
        let names_a_kind = self.is_name_at(1);
        Ok(if self.eat("STREAMS") {
            Described::Streams
        } else if self.eat("TABLES") {
            Described::Tables
        } else if names_a_kind && self.eat("FUNCTION") {
            Described::Function(self.function_name()?)
        } else if names_a_kind && self.eat("CONNECTOR") {
            Described::Connector(self.name("a connector name")?)
        } else {
            Described::Source(self.source_name()?)
        })
    }

    fn print(&mut self) -> Parsed<Command> {
        let (topic, from_beginning) = (self.topic_name()?, self.eat("FROM BEGINNING"));
        let is_sampled = self.eat("INTERVAL") || self.eat("SAMPLE");
        let interval = is_sampled.then(|| self.count("a number of records")).transpose()?;
        let limit = self.after("LIMIT", |parser| parser.count("a number of records"))?;
        Ok(Command::Print { topic, from_beginning, interval, limit })
    }

    /// Kafka's names keep their case, quoted or not.
    fn topic_name(&mut self) -> Parsed<Text> {
        if !self.is_name_at(0) {
            return self.text("a name");
        }
        let token = self.advance();
        Ok(Text { text: token.text, span: token.span })
    }

    /// What follows ASSERT.
    pub(super) fn assertion(&mut self) -> Parsed<Assert> {
        if let Some(is_tombstone) = self.eat_any(&[("VALUES", false), ("NULL VALUES", true)]) {
            let (target, columns) = (self.source_name()?, self.column_names()?);
            self.expect(if is_tombstone { "KEY" } else { "VALUES" })?;
            let values = InsertValues { target, columns, rows: vec![self.row()?] };
            return Ok(if is_tombstone {
                Assert::Tombstone(values)
            } else {
                Assert::Values(values)
            });
        }
        if let Some(kind) = self.eat_any(&KINDS) {
            let name = self.source_name()?;
            let head = CreateHead { kind, name, or_replace: false, if_not_exists: false };
            return self.source_definition(head, false).map(Assert::Source);
        }
        let exists = !self.eat("NOT EXISTS");
        if self.eat("TOPIC") {
            let (name, properties) = (self.topic_name()?, self.properties()?);
            let timeout = self.after("TIMEOUT", Self::duration)?;
            return Ok(Assert::Topic { name, exists, properties, timeout });
        }
        if !self.eat("SCHEMA") {
            let choices = ["VALUES", "NULL VALUES", "STREAM", "TABLE", "TOPIC", "SCHEMA"];
            return Err(self.expected_one_of(&choices));
        }
        let subject = self.after("SUBJECT", Self::topic_name)?;
        let id = self.after("ID", |parser| parser.count("a schema id"))?;
        Ok(Assert::Schema { subject, id, exists, timeout: self.after("TIMEOUT", Self::duration)? })
    }
}
