//! Basic authentication against a file of users.
//!
//! Only digests are kept, so no password can reach a log or an answer, and every comparison takes
//! the same time whatever was right about the guess.

use axum::http::HeaderValue;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{Digest, SHA256, digest};
use subtle::{Choice, ConstantTimeEq};

/// The logins that a server accepts.
pub struct Users(Vec<Digest>);

impl Users {
    /// Reads one `name:password` a line, leaving out blank lines and `#` comments. An error never
    /// quotes the text.
    pub fn parse(text: &str) -> Result<Self, String> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        let entries = lines.filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'));
        let login = |(number, line): (usize, &str)| match line.split_once(':') {
            // Nobody can see it there, so the login would fail for no reason that shows.
            _ if line.trim() != line => Err(format!("line {number} starts or ends with a space")),
            Some((name, password)) if !name.is_empty() && !password.is_empty() => {
                Ok(digest(&SHA256, line.as_bytes()))
            }
            _ => Err(format!("line {number} is not a name, then `:`, then a password")),
        };
        let logins = entries.map(login).collect::<Result<Vec<_>, _>>()?;
        if logins.is_empty() { Err("it lists no user".to_owned()) } else { Ok(Self(logins)) }
    }

    /// True if an `Authorization` header holds one of the logins.
    pub(super) fn admit(&self, authorization: Option<&HeaderValue>) -> bool {
        let Some(login) = authorization.and_then(basic_login) else { return false };
        let offered = digest(&SHA256, &login);
        let matches = self.0.iter().map(|known| known.as_ref().ct_eq(offered.as_ref()));
        matches.fold(Choice::from(0), |any, this| any | this).into()
    }
}

fn basic_login(authorization: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, encoded) = authorization.to_str().ok()?.split_once(' ')?;
    BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))
}
