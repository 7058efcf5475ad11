//! Replaces `${name}` with what DEFINE gave it.
//!
//! This works on tokens: editing the text instead would move every later span away from what the
//! user typed, and would let a value smuggle in a clause of its own.

use std::collections::BTreeMap;

use super::tokens::{MAX_STATEMENT_BYTES, Token, TokenKind, tokenize};
use crate::Diagnostic;

/// A DEFINE may repeat an earlier value, so without a limit a short script could fill the memory.
const MAX_SUBSTITUTED_BYTES: usize = 1 << 20;

/// The most undefined variables that one statement is told of.
const MAX_WARNINGS: usize = 20;

/// The defined variables. Their names ignore case.
#[derive(Clone, Debug, Default)]
pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    pub(crate) fn define(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_uppercase(), value.to_owned());
    }

    /// False if there was no such variable.
    pub(crate) fn undefine(&mut self, name: &str) -> bool {
        self.0.remove(&name.to_uppercase()).is_some()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The tokens with their variables replaced. One that is undefined inside quotes is left as it
    /// is, as in ksqlDB, and adds a warning.
    pub(super) fn substitute(
        &self,
        tokens: &[Token],
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Token>, Diagnostic> {
        let (mut result, mut bytes) = (Vec::with_capacity(tokens.len()), 0);
        for token in tokens {
            match token.kind {
                TokenKind::Variable => result.extend(self.expand(token)?),
                TokenKind::String | TokenKind::QuotedName => {
                    result.push(Token { text: self.interpolate(token, warnings)?, ..*token });
                }
                _ => result.push(token.clone()),
            }
            bytes += result.last().map_or(0, |last: &Token| last.text.len());
            if bytes > MAX_STATEMENT_BYTES {
                return Ok(vec![Token { kind: TokenKind::TooLong, text: String::new(), ..*token }]);
            }
        }
        Ok(result)
    }

    fn value(&self, name: &str, token: &Token) -> Result<&str, Diagnostic> {
        self.0.get(&name.to_uppercase()).map(String::as_str).ok_or_else(|| {
            let message = format!("variable `{name}` is not defined");
            Diagnostic::error("unknown-variable", token.span, message)
                .with_help(format!("write `DEFINE {name} = '...';` or pass `--define {name}=...`"))
                .with_suggestion(&name.to_uppercase(), self.0.keys().map(String::as_str))
        })
    }

    fn expand(&self, variable: &Token) -> Result<Vec<Token>, Diagnostic> {
        use TokenKind::*;
        let value = self.value(&variable.text, variable)?;
        let tokens = tokenize(variable.span.file, value);
        let is_one_thing = match tokens.as_slice() {
            [only] => matches!(only.kind, Word | QuotedName | String | Number),
            [sign, number] => sign.is("-") && number.kind == Number,
            _ => false,
        };
        if !is_one_thing {
            let name = &variable.text;
            let message = format!("variable `{name}` is '{value}', not one name or one literal");
            return Err(Diagnostic::error("invalid-variable", variable.span, message)
                .with_help(format!("to use it as a string, write '${{{name}}}'")));
        }
        Ok(tokens.into_iter().map(|token| Token { span: variable.span, ..token }).collect())
    }

    fn interpolate(
        &self,
        token: &Token,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<String, Diagnostic> {
        let (mut result, mut rest) = (String::new(), token.text.as_str());
        while let Some((before, after)) = rest.split_once("${") {
            let length = after.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(0);
            let (name, after_name) = after.split_at(length);
            let escaped = before.strip_suffix('$');
            result.push_str(escaped.unwrap_or(before));
            let is_reference = escaped.is_none() && length > 0 && after_name.starts_with('}');
            match is_reference.then(|| self.value(name, token)) {
                Some(Ok(value)) => {
                    result.push_str(value);
                    rest = &after_name[1..];
                }
                undefined => {
                    if let Some(Err(error)) = undefined
                        && warnings.len() < MAX_WARNINGS
                    {
                        let message = format!("{}, so `${{{name}}}` stays as it is", error.message);
                        let warning = Diagnostic::warning(error.code, token.span, message);
                        warnings.push(Diagnostic { help: error.help, ..warning });
                    }
                    result.push_str("${");
                    rest = after;
                }
            }
            if result.len() > token.text.len() + MAX_SUBSTITUTED_BYTES {
                let message = "the variables in this text come to more than a megabyte";
                return Err(Diagnostic::error("invalid-variable", token.span, message));
            }
        }
        Ok(result + rest)
    }
}
