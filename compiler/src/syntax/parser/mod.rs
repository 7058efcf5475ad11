//! A recursive-descent parser that never backtracks, so that each error says what was expected at
//! the very token that is wrong.
//!
//! It reserves no word that ksqlDB leaves free. Where such a word starts a clause, the token after
//! it decides.

mod command;
mod expr;
mod literal;
mod query;
mod statement;
mod types;

use super::ast::{Duration, Name, Span, Statement, Text};
use super::tokens::{MAX_STATEMENT_BYTES, StatementText, Token, TokenKind, tokenize};
use super::variables::Variables;
use crate::Diagnostic;

/// The greatest height of a syntax tree, which lets every later pass recurse.
const MAX_HEIGHT: usize = 400;

const RESERVED: [&str; 39] = [
    "AND", "AS", "BETWEEN", "BY", "CASE", "CAST", "CREATE", "DISTINCT", "DROP", "ELSE", "END",
    "EXISTS", "FALSE", "FROM", "FULL", "GROUP", "HAVING", "IN", "INNER", "INSERT", "IS", "JOIN",
    "LEFT", "LIKE", "LIMIT", "NOT", "NULL", "ON", "OR", "OUTER", "RIGHT", "SELECT", "THEN", "TRUE",
    "WHEN", "WHERE", "WINDOW", "WITH", "WITHIN",
];

type Parsed<T> = Result<T, Diagnostic>;

/// Parses one statement, and adds any warnings to `warnings`.
pub(crate) fn parse(
    text: &StatementText,
    variables: &Variables,
    warnings: &mut Vec<Diagnostic>,
) -> Parsed<Statement> {
    let mut parser = Parser::new(variables.substitute(&text.tokens, warnings)?, text.end);
    let statement = parser.statement()?;
    if parser.peek().kind != TokenKind::End {
        return Err(parser.leftover());
    }
    Ok(statement)
}

/// Reads a length of time, such as `30 SECONDS`, from a property's value.
pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    let mut parser = Parser::new(tokenize(0, text), Span::default());
    parser.duration().ok().filter(|_| parser.peek().kind == TokenKind::End)
}

/// Reads an expression that was printed.
pub(crate) fn parse_expr(text: &str) -> Option<super::ast::Expr> {
    let mut parser = Parser::new(tokenize(0, text), Span::default());
    parser.expr().ok().filter(|_| parser.peek().kind == TokenKind::End)
}

/// Reads a column's name from a property's value.
pub(crate) fn parse_name(text: &str) -> Option<String> {
    let mut parser = Parser::new(tokenize(0, text), Span::default());
    let name = parser.any_name("a name").ok()?;
    (parser.peek().kind == TokenKind::End).then_some(name.text)
}

pub(super) fn is_reserved(word: &str) -> bool {
    RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(word))
}

/// What can be told of a statement even if it does not parse.
impl StatementText {
    /// The name that a CREATE or an ALTER is about.
    pub(crate) fn subject(&self, variables: &Variables) -> Option<String> {
        let mut parser = self.lenient_parser(self.span(), variables);
        parser.eat_any(&[("CREATE OR REPLACE", ()), ("CREATE", ()), ("ALTER", ())])?;
        parser.eat("SOURCE");
        parser.advance();
        parser.eat("IF NOT EXISTS");
        parser.any_name("a name").ok().map(|name| name.text)
    }

    /// The names and keywords inside `span`.
    pub(crate) fn names_within(&self, span: Span, variables: &Variables) -> Vec<String> {
        let (mut parser, mut names) = (self.lenient_parser(span, variables), Vec::new());
        while parser.peek().kind != TokenKind::End {
            match parser.any_name("a name") {
                Ok(name) => names.push(name.text),
                Err(_) => drop(parser.advance()),
            }
        }
        names
    }

    /// Reads the tokens inside `span`, less those with a bad variable.
    fn lenient_parser(&self, span: Span, variables: &Variables) -> Parser {
        let substitute = |token| variables.substitute(std::slice::from_ref(token), &mut Vec::new());
        let inside = self.tokens.iter().filter(|token| span.to(token.span) == span);
        let mut bytes = 0;
        let tokens = inside.flat_map(substitute).flatten().take_while(|token: &Token| {
            bytes += token.text.len();
            bytes <= MAX_STATEMENT_BYTES
        });
        Parser::new(tokens.collect(), self.end)
    }
}

struct Parser {
    /// The last is always [`TokenKind::End`].
    tokens: Vec<Token>,
    position: usize,
    /// The calls of [`Self::nested`] under way.
    depth: usize,
    /// The height of the tallest tree that the innermost of those calls has built.
    height: usize,
}

impl Parser {
    fn new(mut tokens: Vec<Token>, end: Span) -> Self {
        tokens.push(Token { kind: TokenKind::End, text: String::new(), span: end });
        Self { tokens, position: 0, depth: 0, height: 0 }
    }

    fn peek(&self) -> &Token {
        self.peek_at(0)
    }

    fn peek_at(&self, ahead: usize) -> &Token {
        &self.tokens[(self.position + ahead).min(self.tokens.len() - 1)]
    }

    fn advance(&mut self) -> Token {
        let token = self.peek().clone();
        self.position = (self.position + 1).min(self.tokens.len() - 1);
        token
    }

    /// The span from `start` to the last token that was taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.position.saturating_sub(1)].span)
    }

    /// True if the next tokens are the keywords and symbols of `phrase`, which spaces separate.
    fn at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, word)| self.peek_at(ahead).is(word))
    }

    fn at_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.at(phrase))
    }

    fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            self.position += phrase.split(' ').count();
        }
        found
    }

    /// Takes the first of the phrases that comes next, and gives its meaning.
    fn eat_any<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(phrase, _)| self.eat(phrase)).map(|(_, meaning)| *meaning)
    }

    fn expect(&mut self, phrase: &str) -> Parsed<()> {
        for word in phrase.split(' ') {
            if !self.eat(word) {
                return Err(self.expected_one_of(&[word]));
            }
        }
        Ok(())
    }

    fn expect_any<T: Copy>(&mut self, choices: &[(&str, T)]) -> Parsed<T> {
        let phrases: Vec<_> = choices.iter().map(|(phrase, _)| *phrase).collect();
        self.eat_any(choices).ok_or_else(|| self.expected_one_of(&phrases))
    }

    /// Parses `item` if `phrase` comes first.
    fn after<T>(
        &mut self,
        phrase: &str,
        item: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.eat(phrase).then(|| item(self)).transpose()
    }

    /// One or more items between commas.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// One or more items between commas, and then `close`.
    fn list_until<T>(
        &mut self,
        close: &str,
        item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let items = self.list(item)?;
        if self.eat(close) { Ok(items) } else { Err(self.expected_one_of(&[",", close])) }
    }

    /// Like [`Self::list_until`], but there may be no items.
    fn optional_list_until<T>(
        &mut self,
        close: &str,
        item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        if self.eat(close) { Ok(Vec::new()) } else { self.list_until(close, item) }
    }

    fn in_parentheses<T>(&mut self, item: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.expect("(")?;
        let item = item(self)?;
        self.expect(")")?;
        Ok(item)
    }

    /// Every rule that can contain itself goes through here.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= MAX_HEIGHT {
            return Err(self.too_deep());
        }
        let siblings = std::mem::take(&mut self.height);
        self.depth += 1;
        let node = rule(self)?;
        self.depth -= 1;
        self.grow()?;
        self.height = self.height.max(siblings);
        Ok(node)
    }

    /// Counts a level of a tree that a loop builds, such as that of `a + b + c`.
    fn grow(&mut self) -> Parsed<()> {
        self.height += 1;
        if self.height > MAX_HEIGHT { Err(self.too_deep()) } else { Ok(()) }
    }

    fn too_deep(&self) -> Diagnostic {
        let message = format!("the statement nests more than {MAX_HEIGHT} levels deep here");
        Diagnostic::error("too-complex", self.peek().span, message)
            .with_help("each operator in a chain is a level, except for AND and OR")
    }

    fn is_name_at(&self, ahead: usize) -> bool {
        let token = self.peek_at(ahead);
        match token.kind {
            TokenKind::Word => !is_reserved(&token.text),
            kind => kind == TokenKind::QuotedName,
        }
    }

    /// `what` describes the name, for the error if there is none.
    fn name(&mut self, what: &str) -> Parsed<Name> {
        if self.peek().kind == TokenKind::Word && !self.is_name_at(0) {
            let word = self.peek().text.to_uppercase();
            let help = format!("{word} is a reserved word: as a name, write it in backquotes");
            return Err(self.expected(what).with_help(help));
        }
        self.any_name(what)
    }

    /// A name in a place where a reserved word could mean nothing else.
    fn any_name(&mut self, what: &str) -> Parsed<Name> {
        let Token { kind, text, span } = self.peek();
        let text = match kind {
            TokenKind::Word => text.to_uppercase(),
            TokenKind::QuotedName if text.is_empty() => {
                return Err(Diagnostic::error("syntax", *span, "a name cannot be empty"));
            }
            TokenKind::QuotedName => text.clone(),
            _ => return Err(self.expected(what)),
        };
        Ok(Name { text, span: self.advance().span })
    }

    fn column_names(&mut self) -> Parsed<Vec<Name>> {
        let names = |parser: &mut Self| parser.list_until(")", |p| p.name("a column name"));
        Ok(self.after("(", names)?.unwrap_or_default())
    }

    fn expected_one_of(&self, phrases: &[&str]) -> Diagnostic {
        let is_word = |phrase: &str| phrase.starts_with(char::is_alphabetic);
        let mut shown: Vec<_> = (phrases.iter())
            .map(|&phrase| if is_word(phrase) { phrase.to_owned() } else { format!("`{phrase}`") })
            .collect();
        let last = shown.pop().unwrap_or_default();
        let what = if shown.is_empty() { last } else { format!("{} or {last}", shown.join(", ")) };
        self.suggest_keyword(self.expected(&what), phrases)
    }

    fn suggest_keyword(&self, error: Diagnostic, phrases: &[&str]) -> Diagnostic {
        let word = self.peek().text.to_uppercase();
        if self.peek().kind != TokenKind::Word {
            return error;
        }
        let keywords = phrases.iter().filter_map(|phrase| phrase.split(' ').next());
        error.with_suggestion(&word, keywords.filter(|keyword| *keyword != word))
    }

    fn expected(&self, what: &str) -> Diagnostic {
        let Token { kind, text, span } = self.peek();
        let found = match kind {
            TokenKind::Invalid => return Diagnostic::error("syntax", *span, text),
            TokenKind::TooLong => {
                let limit = MAX_STATEMENT_BYTES >> 20;
                let message = format!("this statement is longer than the limit of {limit} MiB");
                return Diagnostic::error("too-complex", *span, message)
                    .with_help("is a `;` or a closing quote missing?");
            }
            TokenKind::End => "the end of the statement".to_owned(),
            TokenKind::String => "a string".to_owned(),
            _ => format!("`{}`", text.chars().take(60).collect::<String>()),
        };
        let error = Diagnostic::error("syntax", *span, format!("expected {what}, found {found}"));
        match (kind, text.as_str()) {
            (TokenKind::Symbol, "‘" | "’") => {
                error.with_help("this is a curly quote: a string takes straight ones, as in 'text'")
            }
            (TokenKind::Symbol, "“" | "”") => error.with_help(
                "this is a curly quote: write 'text' for a string, or `name` for a name",
            ),
            (TokenKind::Symbol, "–" | "—" | "−") => {
                error.with_help("this is a typographic dash: write `-`, or `--` for a comment")
            }
            (TokenKind::Symbol, "==") => error.with_help("equality is a single `=`"),
            (TokenKind::Symbol, "::") => error.with_help("write CAST(value AS type)"),
            (TokenKind::Symbol, ".") => error.with_help("a struct's field is read with `->`"),
            (TokenKind::Symbol, "#" | "//") => error.with_help("a comment starts with `--`"),
            _ => error,
        }
    }

    /// The error for tokens that follow a whole statement.
    fn leftover(&self) -> Diagnostic {
        let error = self.expected("the end of the statement");
        if self.at_any(&statement::FIRST_WORDS) && !self.at("WITH") {
            return error.with_help("is a `;` missing before this?");
        }
        if self.at_any(&query::CLAUSES) {
            return error
                .with_help(format!("clauses go in this order: {}", query::CLAUSES.join(", ")));
        }
        self.suggest_keyword(error, &query::CLAUSES)
    }

    fn text(&mut self, what: &str) -> Parsed<Text> {
        if self.peek().kind != TokenKind::String {
            return Err(self.expected(&format!("{what} in single quotes")));
        }
        let Token { text, span, .. } = self.advance();
        Ok(Text { text, span })
    }
}
