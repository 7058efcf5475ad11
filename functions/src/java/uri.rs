//! Takes a URI apart as `java.net.URI` does.
//!
//! The `url` crate follows the browsers' standard, which repairs and normalises. ksqlDB's functions
//! follow RFC 2396, which takes relative references and gives each part as it was written.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

/// The parts of a URI, still escaped.
#[derive(Default)]
pub(crate) struct Uri<'a> {
    pub scheme: Option<&'a str>,
    pub host: Option<&'a str>,
    pub port: Option<i32>,
    pub path: Option<&'a str>,
    pub query: Option<&'a str>,
    pub fragment: Option<&'a str>,
}

impl<'a> Uri<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, String> {
        Self::split(text).ok_or_else(|| format!("`{text}` is not a valid URL"))
    }

    fn split(text: &'a str) -> Option<Self> {
        let (mut rest, fragment) = split_off(text, '#');
        let mut uri = Self { fragment, ..Self::default() };
        require(is_escaped(rest) && fragment.is_none_or(is_escaped))?;
        if let Some((scheme, after)) = rest.split_once(':')
            && !scheme.contains(['/', '?'])
        {
            require(is_scheme(scheme) && !after.is_empty())?;
            (uri.scheme, rest) = (Some(scheme), after);
            if !rest.starts_with('/') {
                // Such as `mailto:ann@example.com`, which has no further parts.
                return Some(uri);
            }
        }
        (rest, uri.query) = split_off(rest, '?');
        if let Some(after) = rest.strip_prefix("//") {
            require(!after.is_empty() || uri.query.is_some() || fragment.is_some())?;
            let authority;
            (authority, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
            match server(authority) {
                Some((host, port)) => (uri.host, uri.port) = (Some(host), port),
                None => require(!authority.contains(['[', ']']))?,
            }
        }
        require(!rest.contains(['[', ']']))?;
        Some(Self { path: Some(rest), ..uri })
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// True if every character that needs an escape has one.
fn is_escaped(text: &str) -> bool {
    text.char_indices().all(|(index, c)| match c {
        '%' => escaped_byte(&text.as_bytes()[index..]).is_some(),
        '"' | '#' | '<' | '>' | '\\' | '^' | '`' | '{' | '|' | '}' => false,
        _ => !c.is_control() && !c.is_whitespace(),
    })
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

/// The host and port of an authority, if it has that form.
fn server(authority: &str) -> Option<(&str, Option<i32>)> {
    let (user, address) = authority.split_once('@').unwrap_or(("", authority));
    require(!user.contains(['[', ']']))?;
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port),
        _ => (address, ""),
    };
    require(is_host(host) && port.bytes().all(|byte| byte.is_ascii_digit()))?;
    Some((host, if port.is_empty() { None } else { Some(port.parse().ok()?) }))
}

fn is_host(host: &str) -> bool {
    if let Some(address) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        return address.parse::<Ipv6Addr>().is_ok();
    }
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let ends_in_number = name
        .rsplit_once('.')
        .is_some_and(|(_, last)| last.starts_with(|c: char| c.is_ascii_digit()));
    if ends_in_number { host.parse::<Ipv4Addr>().is_ok() } else { name.split('.').all(is_label) }
}

/// The byte that the `%XX` at the start of `text` stands for.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let digit = |index| char::from(*text.get(index)?).to_digit(16);
    Some((digit(1)? * 16 + digit(2)?) as u8)
}

/// Replaces each `%XX`, and fails if one is malformed. Bytes that are not UTF-8 become U+FFFD.
pub(crate) fn unescape(text: &str) -> Result<Cow<'_, str>, String> {
    if !text.contains('%') {
        return Ok(text.into());
    }
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    while let [first, ..] = *rest {
        let (byte, len) = if first == b'%' { (escaped_byte(rest), 3) } else { (Some(first), 1) };
        bytes.push(byte.ok_or_else(|| format!("a `%` in `{text}` lacks its two hex digits"))?);
        rest = &rest[len..];
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_authority_that_is_no_server_has_no_host() {
        let server = |text| Uri::parse(text).map(|uri| (uri.host, uri.port)).unwrap();
        assert_eq!(server("ftp://[::1]:21/"), (Some("[::1]"), Some(21)));
        assert_eq!(server("//192.0.2.7:"), (Some("192.0.2.7"), None));
        assert_eq!(server("http://under_score.example:80/"), (None, None));
        assert_eq!(server("mailto:ann@example.com"), (None, None));
    }

    #[test]
    fn what_java_refuses_is_refused() {
        for text in ["http://example.com/a b", "http://", ":a", "1a:b", "/%é", "/[x]", "#a#b"] {
            assert!(Uri::parse(text).is_err(), "{text}");
        }
    }
}
