//! Turns SQL text into the tokens that the grammar reads, one list for each statement.
//!
//! `sqlparser` does the scanning. We repair its output here, once, so that no rule has to know
//! that `>>` can close two types, or that `0x1F` is a name in this dialect.

use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token as Scanned, Tokenizer};

use crate::Span;

/// The longest statement, with the comments before it. Kafka's default stops ksqlDB's at 1 MB.
pub(super) const MAX_STATEMENT_BYTES: usize = 4 << 20;

/// Splits a file at its semicolons; the last may be missing. `file` goes into every span.
pub fn split(file: usize, text: &str) -> Vec<StatementText> {
    let (mut found, mut start) = (Vec::new(), 0);
    // Scanning no further than a statement may reach bounds what one that is too long can cost.
    loop {
        let end = text.floor_char_boundary(start + MAX_STATEMENT_BYTES);
        let mut tokens = tokenize_from(file, &text[..end], start);
        if end < text.len() {
            if let Some(last) = tokens.iter().rposition(|token| token.is(";")) {
                found.extend(statements(&tokens[..=last]));
                start = tokens[last].span.end;
                continue;
            }
            let span = tokens.first().map_or(Span { file, start, end: start }, |first| first.span);
            tokens = vec![Token { kind: TokenKind::TooLong, text: String::new(), span }];
        }
        found.extend(statements(&tokens));
        return found;
    }
}

fn statements(tokens: &[Token]) -> impl Iterator<Item = StatementText> {
    tokens.split_inclusive(|token| token.is(";")).filter_map(|tokens| {
        let (last, before) = tokens.split_last()?;
        let body = if last.is(";") { before } else { tokens };
        let span = body.first()?.span.to(body.last()?.span);
        let end = if last.is(";") { last.span } else { Span { start: span.end, ..span } };
        Some(StatementText { tokens: body.to_vec(), span, end })
    })
}

/// One statement that is not parsed yet.
#[derive(Clone, Debug)]
pub struct StatementText {
    pub(super) tokens: Vec<Token>,
    span: Span,
    /// The semicolon, or the place where it would be.
    pub(super) end: Span,
}

impl StatementText {
    /// Where it is, without its semicolon.
    pub fn span(&self) -> Span {
        self.span
    }
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub kind: TokenKind,
    /// As written, less any quotes and escapes.
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TokenKind {
    /// A keyword, or a name without quotes.
    Word,
    QuotedName,
    String,
    Number,
    Symbol,
    /// `${text}`.
    Variable,
    /// The rest of the file does not scan, for the reason in the text.
    Invalid,
    /// The statement that starts here is over the limit, and the rest of the file is not scanned.
    TooLong,
    End,
}

impl Token {
    /// True if this is the keyword or symbol `text`.
    pub(super) fn is(&self, text: &str) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Symbol)
            && self.text.eq_ignore_ascii_case(text)
    }
}

#[derive(Debug)]
struct Ksql;

impl Dialect for Ksql {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_' || c == '@'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        self.is_identifier_start(c) || c.is_ascii_digit()
    }

    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`' || c == '"'
    }

    fn supports_numeric_prefix(&self) -> bool {
        true
    }
}

pub(super) fn tokenize(file: usize, text: &str) -> Vec<Token> {
    tokenize_from(file, text, 0)
}

fn tokenize_from(file: usize, text: &str, start: usize) -> Vec<Token> {
    let mut scanned = Vec::new();
    let outcome =
        Tokenizer::new(&Ksql, &text[start..]).tokenize_with_location_into_buf(&mut scanned);
    let mut offsets = Offsets { text, offset: start, location: Location::new(1, 1) };
    let mut tokens: Vec<Token> = Vec::new();
    for token in scanned {
        let span = Span { file, start: offsets.offset, end: offsets.advance_to(token.span.end) };
        push(&mut tokens, token.token, &text[span.start..span.end], span);
    }
    if let Err(error) = outcome {
        let rest = &text[offsets.offset..];
        let (reason, length) = match rest.chars().next() {
            Some('\'') => ("this string has no closing quote".to_owned(), 1),
            Some('`' | '"') => ("this name has no closing quote".to_owned(), 1),
            Some('/') => ("this comment has no closing `*/`".to_owned(), 2),
            first => (error.message.to_lowercase(), first.map_or(0, char::len_utf8)),
        };
        let span = Span { file, start: offsets.offset, end: offsets.offset + length };
        tokens.push(Token { kind: TokenKind::Invalid, text: reason, span });
    }
    tokens
}

fn push(tokens: &mut Vec<Token>, scanned: Scanned, written: &str, span: Span) {
    let is_word = |text: &str| text.chars().all(|c| Ksql.is_identifier_part(c));
    let (kind, text) = match scanned {
        Scanned::Whitespace(_) | Scanned::Char('\u{feff}') => return,
        Scanned::Word(word) if word.quote_style.is_some() => (TokenKind::QuotedName, word.value),
        Scanned::SingleQuotedString(text) => (TokenKind::String, text),
        Scanned::Number(_, false) if written.parse::<f64>().is_ok() => {
            (TokenKind::Number, written.to_owned())
        }
        Scanned::ShiftRight => {
            for start in span.start..span.end {
                push(tokens, Scanned::Gt, ">", Span { start, end: start + 1, ..span });
            }
            return;
        }
        _ if is_word(written) => (TokenKind::Word, written.to_owned()),
        _ => (TokenKind::Symbol, written.to_owned()),
    };
    match tokens.as_mut_slice() {
        // The scanner cuts `1ea` after the digit, where it hoped for an exponent.
        [.., last]
            if kind == TokenKind::Word
                && last.span.end == span.start
                && last.kind == TokenKind::Number
                && is_word(&last.text) =>
        {
            *last = Token { kind, text: last.text.clone() + &text, span: last.span.to(span) };
        }
        [.., dollar, brace, name] if written == "}" && dollar.is("$") && brace.is("{") => {
            let (text, span) = (name.text.clone(), dollar.span.to(span));
            tokens.truncate(tokens.len() - 3);
            tokens.push(Token { kind: TokenKind::Variable, text, span });
        }
        _ => tokens.push(Token { kind, text, span }),
    }
}

/// Converts the scanner's lines and columns to byte offsets, in one pass over the text.
struct Offsets<'a> {
    text: &'a str,
    offset: usize,
    location: Location,
}

impl Offsets<'_> {
    fn advance_to(&mut self, target: Location) -> usize {
        for c in self.text[self.offset..].chars() {
            if self.location >= target {
                break;
            }
            self.offset += c.len_utf8();
            let Location { line, column } = self.location;
            self.location = if c == '\n' {
                Location::new(line + 1, 1)
            } else {
                Location::new(line, column + 1)
            };
        }
        self.offset
    }
}
