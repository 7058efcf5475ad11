//! The parts of URLs, and the escapes of HTML forms.

use std::borrow::Cow;

use super::bytes::{UPPER_HEX, write_hex};
use crate::declare::*;
use crate::java::uri::{Uri, unescape};

/// A part with its escapes undone, or NULL if the URL lacks it.
type Part<'a> = Result<Option<Cow<'a, str>>, String>;

scalar_functions! {
    /// The scheme of a URL, or NULL if it has none.
    #[example("URL_EXTRACT_PROTOCOL('https://example.com/')" => "'https'")]
    fn url_extract_protocol(url: &str) -> Result<Option<&str>, String> { Ok(Uri::parse(url)?.scheme) }

    /// The host of a URL, or NULL if it has none.
    #[example("URL_EXTRACT_HOST('https://ann@example.com:8443/')" => "'example.com'")]
    #[example("URL_EXTRACT_HOST('example.com/shop')" => "NULL")]
    fn url_extract_host(url: &str) -> Result<Option<&str>, String> { Ok(Uri::parse(url)?.host) }

    /// The port of a URL, or NULL if it names none.
    #[example("URL_EXTRACT_PORT('https://example.com:8443/')" => "8443")]
    fn url_extract_port(url: &str) -> Result<Option<i32>, String> { Ok(Uri::parse(url)?.port) }

    /// The path of a URL, unescaped. It may be empty.
    #[example("URL_EXTRACT_PATH('https://example.com/old%20mill?q=1')" => "'/old mill'")]
    fn url_extract_path(url: &str) -> Part<'_> { Uri::parse(url)?.path.map(unescape).transpose() }

    /// What follows the `?` of a URL, unescaped, or NULL if it has none.
    #[example("URL_EXTRACT_QUERY('https://example.com/?q=oak&page=2#top')" => "'q=oak&page=2'")]
    fn url_extract_query(url: &str) -> Part<'_> { Uri::parse(url)?.query.map(unescape).transpose() }

    /// What follows the `#` of a URL, unescaped, or NULL if it has none.
    #[example("URL_EXTRACT_FRAGMENT('https://example.com/#top')" => "'top'")]
    fn url_extract_fragment(url: &str) -> Part<'_> { Uri::parse(url)?.fragment.map(unescape).transpose() }

    /// The value of the first query parameter called `name`, or NULL if it has none. As in ksqlDB,
    /// the query is unescaped before it is cut up.
    #[example("URL_EXTRACT_PARAMETER('https://example.com/?q=red%20oak&page=2', 'q')" => "'red oak'")]
    fn url_extract_parameter(url: &str, name: &str) -> Result<Option<String>, String> {
        let query = unescape(Uri::parse(url)?.query.unwrap_or_default())?;
        let mut parameters = query.split('&').map(|parameter| parameter.splitn(2, '='));
        let value = parameters.find_map(|mut parts| (parts.next()? == name).then(|| parts.next()));
        Ok(value.flatten().map(String::from))
    }

    /// Escapes a text for a query parameter, as HTML forms do.
    #[example("URL_ENCODE_PARAM('fish & chips')" => "'fish+%26+chips'")]
    fn url_encode_param<'a>(text: &str, out: &'a mut String) -> &'a str {
        for byte in text.bytes() {
            if byte.is_ascii_alphanumeric() || b".-*_".contains(&byte) {
                out.push(byte.into());
            } else if byte == b' ' {
                out.push('+');
            } else {
                out.push('%');
                write_hex(&[byte], UPPER_HEX, out);
            }
        }
        out.as_str()
    }

    /// The inverse of `URL_ENCODE_PARAM`.
    #[example("URL_DECODE_PARAM('caf%C3%A9+au+lait')" => "'café au lait'")]
    fn url_decode_param(text: &str) -> Result<String, String> {
        unescape(&text.replace('+', " ")).map(Cow::into_owned)
    }
}
