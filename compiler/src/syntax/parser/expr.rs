//! Expressions, by precedence climbing.

use super::{Parsed, Parser};
use crate::Diagnostic;
use crate::syntax::ast::*;
use crate::syntax::tokens::TokenKind;

const OPERATORS: [(&str, BinaryOp); 15] = [
    ("+", BinaryOp::Add),
    ("-", BinaryOp::Subtract),
    ("*", BinaryOp::Multiply),
    ("/", BinaryOp::Divide),
    ("%", BinaryOp::Modulo),
    ("||", BinaryOp::Concat),
    ("=", BinaryOp::Equal),
    ("<>", BinaryOp::NotEqual),
    ("!=", BinaryOp::NotEqual),
    ("<", BinaryOp::Less),
    ("<=", BinaryOp::LessOrEqual),
    (">", BinaryOp::Greater),
    (">=", BinaryOp::GreaterOrEqual),
    ("IS DISTINCT FROM", BinaryOp::IsDistinctFrom),
    ("IS NOT DISTINCT FROM", BinaryOp::IsNotDistinctFrom),
];

const PREDICATES: [&str; 7] = ["IS", "IN", "LIKE", "BETWEEN", "NOT IN", "NOT LIKE", "NOT BETWEEN"];

impl Parser {
    pub(super) fn expr(&mut self) -> Parsed<Expr> {
        self.expr_from(Precedence::Or)
    }

    /// An entry of GROUP BY or PARTITION BY, where ksqlDB takes no bare condition.
    pub(super) fn key_expr(&mut self) -> Parsed<Expr> {
        let expr = self.expr_from(Precedence::Concat)?;
        if self.next_precedence().is_some() {
            let help =
                "separate keys with commas, and put a key that is a condition in parentheses";
            return Err(self.expected("`,` or the next clause").with_help(help));
        }
        Ok(expr)
    }

    /// An expression whose operators all bind at least as tightly as `loosest`.
    fn expr_from(&mut self, loosest: Precedence) -> Parsed<Expr> {
        self.nested(|parser| {
            let start = parser.peek().span;
            let mut expr = parser.operand()?;
            while let Some(precedence) = parser.next_precedence().filter(|next| *next >= loosest) {
                let kind = parser.infix(expr, precedence)?;
                expr = Expr { kind, span: parser.since(start) };
                parser.grow()?;
            }
            Ok(expr)
        })
    }

    /// The precedence of the operator that comes next, if one does.
    fn next_precedence(&self) -> Option<Precedence> {
        Some(match OPERATORS.iter().find(|(phrase, _)| self.at(phrase)) {
            Some((_, op)) => op.precedence(),
            None if self.at("OR") => Precedence::Or,
            None if self.at("AND") => Precedence::And,
            None if self.at_any(&PREDICATES) => Precedence::Comparison,
            None if self.at("AT TIME ZONE") => Precedence::TimeZone,
            // `-> *` belongs to the select item.
            None if self.at_any(&["[", "->"]) && !self.at("-> *") => Precedence::Access,
            None => return None,
        })
    }

    fn infix(&mut self, left: Expr, precedence: Precedence) -> Parsed<ExprKind> {
        let tighter = |parser: &mut Self| parser.expr_from(precedence.tighter()).map(Box::new);
        if let Some(op) = self.eat_any(&OPERATORS) {
            return Ok(ExprKind::Binary { op, left: Box::new(left), right: tighter(self)? });
        }
        if let Some(word) = ["AND", "OR"].into_iter().find(|word| self.at(word)) {
            let mut terms = vec![left];
            while self.eat(word) {
                terms.push(*tighter(self)?);
            }
            return Ok(if word == "AND" { ExprKind::And(terms) } else { ExprKind::Or(terms) });
        }
        let value = Box::new(left);
        if self.eat("->") {
            Ok(ExprKind::Field { value, name: self.any_name("a field name")? })
        } else if self.eat("[") {
            let index = Box::new(self.expr()?);
            self.expect("]")?;
            Ok(ExprKind::Subscript { value, index })
        } else if self.eat("AT TIME ZONE") {
            Ok(ExprKind::AtTimeZone { value, zone: tighter(self)? })
        } else {
            self.predicate(value)
        }
    }

    fn predicate(&mut self, value: Box<Expr>) -> Parsed<ExprKind> {
        let operand = |parser: &mut Self| parser.expr_from(Precedence::Concat).map(Box::new);
        if self.eat("IS") {
            let negated = self.eat("NOT");
            if !self.eat("NULL") {
                return Err(self.expected_one_of(&["NULL", "DISTINCT FROM"]));
            }
            return Ok(ExprKind::IsNull { value, negated });
        }
        let negated = self.eat("NOT");
        if self.eat("BETWEEN") {
            let low = operand(self)?;
            self.expect("AND")?;
            return Ok(ExprKind::Between { value, low, high: operand(self)?, negated });
        }
        if self.eat("LIKE") {
            let pattern = operand(self)?;
            let escape = self.after("ESCAPE", Self::escape_character)?;
            return Ok(ExprKind::Like { value, pattern, escape, negated });
        }
        self.expect("IN")?;
        if self.at_subquery() {
            return Ok(ExprKind::InQuery { value, query: self.subquery()?, negated });
        }
        self.expect("(")?;
        Ok(ExprKind::InList { value, list: self.list_until(")", Self::expr)?, negated })
    }

    fn escape_character(&mut self) -> Parsed<char> {
        let Text { text, span } = self.text("a character")?;
        text.parse().map_err(|_| Diagnostic::error("syntax", span, "ESCAPE takes one character"))
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let start = self.peek().span;
        let prefixes = [("NOT", UnaryOp::Not), ("-", UnaryOp::Minus), ("+", UnaryOp::Plus)];
        let kind = if let Some(literal) = self.literal()? {
            ExprKind::Literal(literal)
        } else if let Some(op) = self.eat_any(&prefixes) {
            ExprKind::Unary { op, operand: Box::new(self.expr_from(op.precedence())?) }
        } else if self.at_subquery() {
            ExprKind::Subquery(self.subquery()?)
        } else if self.eat("(") {
            match <[Expr; 1]>::try_from(self.list_until(")", Self::expr)?) {
                Ok([only]) => return Ok(only),
                Err(several) => ExprKind::Tuple(several),
            }
        } else if let Some(kind) = self.special_form()? {
            kind
        } else if !self.is_name_at(0) {
            return Err(self.expected("an expression"));
        } else if self.peek_at(1).is("(") {
            ExprKind::Call(Box::new(self.call()?))
        } else {
            let first = self.name("a column name")?;
            match self.after(".", |parser| parser.any_name("a column name"))? {
                Some(name) => ExprKind::Column { qualifier: Some(first), name },
                None => ExprKind::Column { qualifier: None, name: first },
            }
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    /// Takes one of the forms that start with a word and are no plain call, if one comes next.
    fn special_form(&mut self) -> Parsed<Option<ExprKind>> {
        let second = self.peek_at(1).kind;
        let before_string = second == TokenKind::String;
        Ok(Some(if self.eat("CASE") {
            self.case()?
        } else if self.eat("CAST") {
            self.in_parentheses(|parser| {
                let value = Box::new(parser.expr()?);
                parser.expect("AS")?;
                Ok(ExprKind::Cast { value, to: parser.sql_type()? })
            })?
        } else if self.eat("EXISTS") {
            ExprKind::Exists(self.subquery()?)
        } else if self.eat("ARRAY [") {
            ExprKind::Array(self.optional_list_until("]", Self::expr)?)
        } else if self.eat("MAP (") {
            ExprKind::Map(self.optional_list_until(")", |p| Ok((p.expr()?, p.assigned()?)))?)
        } else if self.eat("STRUCT (") {
            let field = |parser: &mut Self| Ok((parser.name("a field name")?, parser.assigned()?));
            ExprKind::Struct(self.optional_list_until(")", field)?)
        } else if (before_string || second == TokenKind::Number) && self.eat("INTERVAL") {
            ExprKind::Interval(self.interval()?)
        } else if before_string && self.eat("DECIMAL") {
            ExprKind::Literal(self.decimal_in_quotes()?)
        } else if before_string && self.at_any(&["DATE", "TIME", "TIMESTAMP"]) {
            let to = self.sql_type()?;
            ExprKind::Cast { value: Box::new(self.operand()?), to }
        } else {
            return Ok(None);
        }))
    }

    fn assigned(&mut self) -> Parsed<Expr> {
        self.expect(":=")?;
        self.expr()
    }

    fn case(&mut self) -> Parsed<ExprKind> {
        let operand = if self.at("WHEN") { None } else { Some(Box::new(self.expr()?)) };
        let mut branches = Vec::new();
        while branches.is_empty() || self.at("WHEN") {
            self.expect("WHEN")?;
            let when = self.expr()?;
            self.expect("THEN")?;
            branches.push(When { when, then: self.expr()? });
        }
        let otherwise = self.after("ELSE", Self::expr)?.map(Box::new);
        if otherwise.is_none() && !self.at("END") {
            return Err(self.expected_one_of(&["WHEN", "ELSE", "END"]));
        }
        self.expect("END")?;
        Ok(ExprKind::Case { operand, branches, otherwise })
    }

    pub(super) fn function_name(&mut self) -> Parsed<Name> {
        let name = self.name("a function name")?;
        Ok(Name { text: name.text.to_uppercase(), ..name })
    }

    fn call(&mut self) -> Parsed<Call> {
        let name = self.function_name()?;
        self.expect("(")?;
        let star = self.eat("* )");
        let distinct = !star && self.eat("DISTINCT");
        let args = match (star, distinct) {
            (true, _) => Vec::new(),
            (_, true) => self.list_until(")", Self::expr)?,
            _ => self.optional_list_until(")", Self::argument)?,
        };
        let filter = self.after("FILTER (", |parser| {
            parser.expect("WHERE")?;
            let condition = parser.expr()?;
            parser.expect(")").map(|()| condition)
        })?;
        let over = self.at("OVER (").then(|| self.over()).transpose()?;
        Ok(Call { name, args, star, distinct, filter, over })
    }

    fn argument(&mut self) -> Parsed<Expr> {
        let start = self.peek().span;
        let params = if self.peek_at(1).is("=>") {
            vec![self.name("a parameter name")?]
        } else if self.at_parameter_list() {
            self.column_names()?
        } else {
            return self.expr();
        };
        self.expect("=>")?;
        let body = Box::new(self.expr()?);
        self.grow()?;
        Ok(Expr { kind: ExprKind::Lambda { params, body }, span: self.since(start) })
    }

    /// True at `(a, b) =>`.
    fn at_parameter_list(&self) -> bool {
        let mut ahead = 2;
        while self.peek_at(ahead).is(",") && self.is_name_at(ahead + 1) {
            ahead += 2;
        }
        self.at("(") && self.peek_at(ahead).is(")") && self.peek_at(ahead + 1).is("=>")
    }

    fn over(&mut self) -> Parsed<Over> {
        let start = self.peek().span;
        self.expect("OVER (")?;
        let partition_by = self.after("PARTITION BY", |p| p.list(Self::expr))?.unwrap_or_default();
        let order_by = self.order_by()?;
        let frame_start = self.peek().span;
        let units = self.eat_any(&[("ROWS", FrameUnits::Rows), ("RANGE", FrameUnits::Range)]);
        let frame = units.map(|units| self.frame(units, frame_start)).transpose()?;
        self.expect(")")?;
        Ok(Over { partition_by, order_by, frame, span: self.since(start) })
    }

    fn frame(&mut self, units: FrameUnits, first_word: Span) -> Parsed<Frame> {
        let between = self.eat("BETWEEN");
        let start = self.frame_bound()?;
        let end = if between {
            self.expect("AND")?;
            self.frame_bound()?
        } else {
            FrameBound::CurrentRow
        };
        Ok(Frame { units, start, end, span: self.since(first_word) })
    }

    fn frame_bound(&mut self) -> Parsed<FrameBound> {
        if self.eat("CURRENT ROW") {
            return Ok(FrameBound::CurrentRow);
        }
        let distance = if self.eat("UNBOUNDED") { None } else { Some(self.expr()?) };
        Ok(match (distance, self.expect_any(&[("PRECEDING", true), ("FOLLOWING", false)])?) {
            (None, true) => FrameBound::UnboundedPreceding,
            (None, false) => FrameBound::UnboundedFollowing,
            (Some(distance), true) => FrameBound::Preceding(distance),
            (Some(distance), false) => FrameBound::Following(distance),
        })
    }
}
