//! Literals and lengths of time. Numbers are checked here, so later passes can trust them.

use millrace_plans::MAX_DECIMAL_PRECISION;

use super::{Parsed, Parser};
use crate::Diagnostic;
use crate::syntax::ast::{Duration, Literal, Span, TimeUnit};
use crate::syntax::tokens::TokenKind;

impl Parser {
    /// Takes a literal, if one comes next.
    pub(super) fn literal(&mut self) -> Parsed<Option<Literal>> {
        let start = self.peek().span;
        let negative = self.at("-") && self.peek_at(1).kind == TokenKind::Number && self.eat("-");
        let kind = self.peek().kind;
        Ok(Some(match kind {
            TokenKind::String => Literal::String(self.advance().text),
            TokenKind::Number => {
                let digits = self.advance().text;
                number(negative, &digits, self.since(start))?
            }
            _ if self.eat("NULL") => Literal::Null,
            _ if self.eat("TRUE") => Literal::Boolean(true),
            _ if self.eat("FALSE") => Literal::Boolean(false),
            _ => return Ok(None),
        }))
    }

    /// The string of `DECIMAL '1.5'`.
    pub(super) fn decimal_in_quotes(&mut self) -> Parsed<Literal> {
        let text = self.text("a number")?;
        let digits = text.text.strip_prefix('-').unwrap_or(&text.text);
        if digits.parse::<f64>().is_err() || digits.contains(|c| !matches!(c, '0'..='9' | '.')) {
            let message = format!("'{}' is not a decimal number", text.text);
            return Err(Diagnostic::error("syntax", text.span, message));
        }
        decimal(text.text.starts_with('-'), digits, text.span)
    }

    /// A whole number that is not negative.
    pub(super) fn count<T: std::str::FromStr>(&mut self, what: &str) -> Parsed<T> {
        let token = self.peek();
        if token.kind != TokenKind::Number || token.text.contains(|c: char| !c.is_ascii_digit()) {
            return Err(self.expected(what));
        }
        let token = self.advance();
        token.text.parse().map_err(|_| out_of_range(token.span, &token.text, what))
    }

    pub(super) fn duration(&mut self) -> Parsed<Duration> {
        let start = self.peek().span;
        let amount = self.count("a length of time, such as 5 MINUTES")?;
        self.with_unit(amount, start)
    }

    /// What follows INTERVAL.
    pub(super) fn interval(&mut self) -> Parsed<Duration> {
        if self.peek().kind != TokenKind::String {
            return self.duration();
        }
        let amount = self.peek().text.trim().parse();
        let amount = amount.map_err(|_| self.expected("a whole number, as in '10' SECOND"))?;
        let start = self.advance().span;
        self.with_unit(amount, start)
    }

    fn with_unit(&mut self, amount: i64, start: Span) -> Parsed<Duration> {
        let word = (self.peek().kind == TokenKind::Word).then(|| self.peek().text.to_uppercase());
        let Some(unit) = word.as_deref().and_then(TimeUnit::from_word) else {
            let units = ["MILLISECONDS", "SECONDS", "MINUTES", "HOURS", "DAYS"];
            return Err(self.expected_one_of(&units));
        };
        let span = start.to(self.advance().span);
        match amount.checked_mul(unit.millis()) {
            Some(_) => Ok(Duration { amount, unit, span }),
            None => Err(out_of_range(span, &format!("{amount} {}", unit.as_str()), "a duration")),
        }
    }
}

fn number(negative: bool, digits: &str, span: Span) -> Parsed<Literal> {
    let text = format!("{}{digits}", if negative { "-" } else { "" });
    if digits.contains(['e', 'E']) {
        let value = text.parse().ok().filter(|value: &f64| value.is_finite());
        value.map(Literal::Double).ok_or_else(|| out_of_range(span, &text, "a DOUBLE"))
    } else if digits.contains('.') {
        decimal(negative, digits, span)
    } else {
        text.parse().map(Literal::Integer).map_err(|_| {
            out_of_range(span, &text, "a BIGINT").with_help("a decimal point makes it a DECIMAL")
        })
    }
}

fn decimal(negative: bool, digits: &str, span: Span) -> Parsed<Literal> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let whole = whole.trim_start_matches('0');
    if whole.len().max(1) + fraction.len() > MAX_DECIMAL_PRECISION as usize {
        return Err(out_of_range(span, "this number", "a DECIMAL"));
    }
    Ok(Literal::Decimal(format!("{}{whole:0>1}.{fraction}", if negative { "-" } else { "" })))
}

fn out_of_range(span: Span, number: &str, what: &str) -> Diagnostic {
    Diagnostic::error("literal-out-of-range", span, format!("{number} is out of range for {what}"))
}
