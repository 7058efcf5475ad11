//! Queries.

use super::{Parsed, Parser};
use crate::Diagnostic;
use crate::syntax::ast::*;
use crate::syntax::tokens::TokenKind;

/// The clauses of a SELECT, in their order.
pub(super) const CLAUSES: [&str; 11] = [
    "FROM",
    "JOIN",
    "WINDOW",
    "WHERE",
    "GROUP BY",
    "PARTITION BY",
    "HAVING",
    "QUALIFY",
    "ORDER BY",
    "EMIT",
    "LIMIT",
];

/// What starts with a free word and yet is no alias.
const NOT_ALIASES: [&str; 11] = [
    "EMIT CHANGES",
    "EMIT FINAL",
    "PARTITION BY",
    "ORDER BY",
    "CROSS JOIN",
    "NATURAL JOIN",
    "USING (",
    "GRACE PERIOD",
    "FOR SYSTEM_TIME",
    "FETCH FIRST",
    "QUALIFY",
];

const SET_OPERATORS: [&str; 3] = ["UNION", "INTERSECT", "EXCEPT"];

impl Parser {
    pub(super) fn query(&mut self) -> Parsed<Box<Query>> {
        self.nested(|parser| {
            let span = parser.peek().span;
            let with = parser.at("WITH").then(|| parser.with()).transpose()?;
            let body = parser.union()?;
            let order_by = parser.order_by()?;
            let emit = parser.emit()?;
            let limit = parser.row_count("LIMIT")?;
            let offset = parser.row_count("OFFSET")?;
            let emit = if emit.is_some() { emit } else { parser.emit()? };
            let query =
                Query { with, body, order_by, emit, limit, offset, span: parser.since(span) };
            let adds_nothing = !query.has_own_clauses();
            Ok(match query.body {
                QueryBody::Nested(inner) if adds_nothing => {
                    Box::new(Query { emit: emit.or(inner.emit), ..*inner })
                }
                _ => Box::new(query),
            })
        })
    }

    pub(super) fn subquery(&mut self) -> Parsed<Box<Query>> {
        self.in_parentheses(Self::query)
    }

    /// True at a `(` that opens a query, and not an expression or a join that starts with one.
    pub(super) fn at_subquery(&self) -> bool {
        if !self.at("( (") {
            return self.at_any(&["( SELECT", "( WITH"]);
        }
        let mut open = 0;
        for (index, token) in self.tokens.iter().enumerate().skip(self.position + 1) {
            open += i64::from(token.is("(")) - i64::from(token.is(")"));
            if open == 0 {
                let next = &self.tokens[index + 1];
                return SET_OPERATORS.iter().chain(&["ORDER", "LIMIT"]).any(|word| next.is(word));
            }
        }
        false
    }

    fn with(&mut self) -> Parsed<With> {
        let start = self.advance().span;
        let recursive = self.is_name_at(1) && self.eat("RECURSIVE");
        let queries = self.list(|parser| {
            let (name, columns) = (parser.name("a name for a query")?, parser.column_names()?);
            parser.expect("AS")?;
            Ok(NamedQuery { name, columns, query: *parser.subquery()? })
        })?;
        Ok(With { recursive, queries, span: self.since(start) })
    }

    fn union(&mut self) -> Parsed<QueryBody> {
        let operators = [("UNION", SetOperator::Union), ("EXCEPT", SetOperator::Except)];
        self.set_operations(&operators, |parser| {
            parser.set_operations(&[("INTERSECT", SetOperator::Intersect)], Self::query_operand)
        })
    }

    fn set_operations(
        &mut self,
        operators: &[(&str, SetOperator)],
        operand: fn(&mut Self) -> Parsed<QueryBody>,
    ) -> Parsed<QueryBody> {
        let start = self.peek().span;
        let mut left = self.nested(operand)?;
        while let Some(op) = self.eat_any(operators) {
            let all = self.eat_any(&[("ALL", true), ("DISTINCT", false)]).unwrap_or(false);
            let right = self.nested(operand)?;
            self.grow()?;
            let span = self.since(start);
            left = QueryBody::SetOperation(Box::new(SetOperation { op, all, left, right, span }));
        }
        Ok(left)
    }

    fn query_operand(&mut self) -> Parsed<QueryBody> {
        if !self.at("(") {
            return Ok(QueryBody::Select(Box::new(self.select()?)));
        }
        let query = self.subquery()?;
        let is_plain = !query.has_own_clauses() && query.emit.is_none();
        Ok(if is_plain { query.body } else { QueryBody::Nested(query) })
    }

    fn select(&mut self) -> Parsed<Select> {
        let start = self.peek().span;
        self.expect("SELECT")?;
        Ok(Select {
            distinct: self.eat("DISTINCT"),
            items: self.list(Self::select_item)?,
            from: self.after("FROM", Self::comma_joins)?,
            window: self.at("WINDOW").then(|| self.window()).transpose()?,
            filter: self.after("WHERE", Self::expr)?,
            group_by: self.keys("GROUP BY")?,
            partition_by: self.keys("PARTITION BY")?,
            having: self.after("HAVING", Self::expr)?,
            qualify: self.after("QUALIFY", Self::expr)?,
            span: self.since(start),
        })
    }

    fn select_item(&mut self) -> Parsed<SelectItem> {
        let start = self.peek().span;
        if self.eat("*") {
            return Ok(SelectItem::AllColumns { qualifier: None, span: start });
        }
        if self.peek_at(1).is(".") && self.peek_at(2).is("*") {
            let qualifier = Some(self.name("a stream or table name")?);
            self.expect(". *")?;
            return Ok(SelectItem::AllColumns { qualifier, span: self.since(start) });
        }
        let expr = self.expr()?;
        if self.eat("-> *") {
            return Ok(SelectItem::AllFields { value: expr, span: self.since(start) });
        }
        Ok(SelectItem::Expr { expr, alias: self.alias()? })
    }

    fn alias(&mut self) -> Parsed<Option<Name>> {
        let next = self.peek_at(1);
        let starts_clause = self.at_any(&NOT_ALIASES)
            || self.at("EMIT") && self.is_name_at(1)
            || self.at("OFFSET") && next.kind == TokenKind::Number
            || self.at_any(&SET_OPERATORS)
                && ["ALL", "DISTINCT", "SELECT", "("].iter().any(|word| next.is(word));
        if self.eat("AS") {
            return self.name("an alias").map(Some);
        }
        if !self.is_name_at(0) || starts_clause {
            return Ok(None);
        }
        // A word in front of a second name is no alias but, most often, a misspelt keyword.
        let error = self.suggest_keyword(self.expected("the next clause"), &CLAUSES);
        let alias = self.name("an alias")?;
        let is_stranded = self.is_name_at(0)
            && !self.at_any(&NOT_ALIASES)
            && !self.at_any(&SET_OPERATORS)
            && !self.at("OFFSET");
        if error.help.is_some() && (is_stranded || self.at("BY")) {
            Err(error)
        } else {
            Ok(Some(alias))
        }
    }

    fn keys(&mut self, clause: &str) -> Parsed<Vec<Expr>> {
        let keys = self.after(clause, |parser| parser.list(Self::key_expr))?.unwrap_or_default();
        let unwrap = |key: Expr| match key.kind {
            ExprKind::Tuple(keys) => keys,
            _ => vec![key],
        };
        Ok(keys.into_iter().flat_map(unwrap).collect())
    }

    fn comma_joins(&mut self) -> Parsed<Relation> {
        let mut left = self.nested(Self::joins)?;
        while self.at(",") {
            let start = self.advance().span;
            let right = self.nested(Self::joins)?;
            self.grow()?;
            let (kind, condition, span) = (JoinKind::Inner, JoinCondition::None, self.since(start));
            let join = Join { kind, left, right, within: None, grace: None, condition, span };
            left = Relation::Join(Box::new(join));
        }
        Ok(left)
    }

    fn joins(&mut self) -> Parsed<Relation> {
        let mut left = self.relation()?;
        loop {
            let start = self.peek().span;
            let is_cross = self.at("CROSS JOIN") && self.eat("CROSS");
            let Some(kind) = self.join_kind()? else { return Ok(left) };
            let right = self.relation()?;
            let within = self.at("WITHIN").then(|| self.within()).transpose()?;
            let grace = self.after("GRACE PERIOD", Self::duration)?;
            let condition = if is_cross { JoinCondition::None } else { self.join_condition()? };
            self.grow()?;
            let span = self.since(start);
            left = Relation::Join(Box::new(Join {
                kind,
                left,
                right,
                within,
                grace,
                condition,
                span,
            }));
        }
    }

    fn join_kind(&mut self) -> Parsed<Option<JoinKind>> {
        if self.at("NATURAL JOIN") {
            return Err(Diagnostic::unsupported(self.peek().span, "NATURAL JOIN")
                .with_help("name the columns with JOIN ... USING (...)"));
        }
        let outer =
            [("LEFT", JoinKind::Left), ("RIGHT", JoinKind::Right), ("FULL", JoinKind::Full)];
        let kind = if let Some(kind) = self.eat_any(&outer) {
            self.eat("OUTER");
            kind
        } else if self.eat("INNER") || self.at("JOIN") {
            JoinKind::Inner
        } else {
            return Ok(None);
        };
        self.expect("JOIN")?;
        Ok(Some(kind))
    }

    fn join_condition(&mut self) -> Parsed<JoinCondition> {
        if self.at("USING (") && self.eat("USING") {
            return self.column_names().map(JoinCondition::Using);
        }
        let condition = self.after("ON", Self::expr)?;
        condition.map(JoinCondition::On).ok_or_else(|| self.expected_one_of(&["ON", "USING"]))
    }

    fn within(&mut self) -> Parsed<Within> {
        let start = self.advance().span;
        let is_pair = self.eat("(");
        let before = self.duration()?;
        let mut after = before;
        if is_pair {
            self.expect(",")?;
            after = self.duration()?;
            self.expect(")")?;
        }
        Ok(Within { before, after, span: self.since(start) })
    }

    fn relation(&mut self) -> Parsed<Relation> {
        let start = self.peek().span;
        if self.at_subquery() {
            let (query, alias) = (self.subquery()?, self.alias()?);
            let columns = if alias.is_some() { self.column_names()? } else { Vec::new() };
            return Ok(Relation::Subquery { query, alias, columns, span: self.since(start) });
        }
        if self.at("(") {
            return self.in_parentheses(Self::comma_joins);
        }
        let missing = [
            ("TABLE (", "group with WINDOW TUMBLING, HOPPING or SESSION"),
            ("UNNEST (", "call EXPLODE in the SELECT list"),
            ("LATERAL (", "use a correlated subquery in the SELECT list or in WHERE"),
            ("VALUES (", "write SELECT ... UNION ALL SELECT ..."),
        ];
        if let Some((phrase, help)) = missing.into_iter().find(|(phrase, _)| self.at(phrase)) {
            let feature = format!("{}...) in FROM", phrase.replace(' ', ""));
            return Err(Diagnostic::unsupported(start, feature).with_help(help));
        }
        let name = self.name("a stream or table name")?;
        if self.at("FOR SYSTEM_TIME") {
            return Err(Diagnostic::unsupported(self.peek().span, "FOR SYSTEM_TIME").with_help(
                "a stream that joins a table sees it as it stands when each row arrives",
            ));
        }
        Ok(Relation::Named { name, alias: self.alias()? })
    }

    fn window(&mut self) -> Parsed<Window> {
        let start = self.advance().span;
        if self.is_name_at(0) && self.is_name_at(1) {
            self.advance();
        }
        let timed =
            |parser: &mut Self, phrase| parser.expect(phrase).and_then(|()| parser.duration());
        let shape = if self.eat("TUMBLING") {
            WindowShape::Tumbling { size: timed(self, "( SIZE")? }
        } else if self.eat("HOPPING") {
            WindowShape::Hopping {
                size: timed(self, "( SIZE")?,
                advance: timed(self, ", ADVANCE BY")?,
            }
        } else if self.eat("SESSION") {
            WindowShape::Session { gap: timed(self, "(")? }
        } else {
            return Err(self.expected_one_of(&["TUMBLING", "HOPPING", "SESSION"]));
        };
        let retention = self.after(", RETENTION", Self::duration)?;
        let grace = self.after(", GRACE PERIOD", Self::duration)?;
        let retention = match retention {
            None => self.after(", RETENTION", Self::duration)?,
            given => given,
        };
        if grace.is_none() && self.eat(",") {
            return Err(self.expected_one_of(&["RETENTION", "GRACE PERIOD"]));
        }
        self.expect(")")?;
        Ok(Window { shape, retention, grace, span: self.since(start) })
    }

    pub(super) fn order_by(&mut self) -> Parsed<Vec<SortItem>> {
        let item = |parser: &mut Self| {
            Ok(SortItem {
                expr: parser.expr()?,
                descending: parser.eat_any(&[("ASC", false), ("DESC", true)]).unwrap_or(false),
                nulls_first: parser.eat_any(&[("NULLS FIRST", true), ("NULLS LAST", false)]),
            })
        };
        Ok(self.after("ORDER BY", |parser| parser.list(item))?.unwrap_or_default())
    }

    fn emit(&mut self) -> Parsed<Option<Emit>> {
        let start = self.peek().span;
        self.after("EMIT", |parser| {
            let kind =
                parser.expect_any(&[("CHANGES", EmitKind::Changes), ("FINAL", EmitKind::Final)])?;
            Ok(Emit { kind, span: parser.since(start) })
        })
    }

    fn row_count(&mut self, clause: &str) -> Parsed<Option<RowCount>> {
        let start = self.peek().span;
        self.after(clause, |parser| {
            Ok(RowCount { count: parser.count("a number of rows")?, span: parser.since(start) })
        })
    }
}

impl Query {
    /// True if it has a clause around its body that changes which rows there are.
    fn has_own_clauses(&self) -> bool {
        let is_cut = self.limit.is_some() || self.offset.is_some();
        self.with.is_some() || !self.order_by.is_empty() || is_cut
    }
}
