//! The little that is needed of URLs. The `url` crate would double the build for its Unicode tables.

use std::fmt;

use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode,
};
use ureq::http::Uri;

use crate::diagnostic::Fault;
use crate::source::invalid;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
const RESERVED_BUT_SLASH: &AsciiSet = &RESERVED.remove(b'/');
/// What people paste, and a request cannot carry.
const FORBIDDEN: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Displays without its password and its query, which can hold secrets.
#[derive(Clone)]
pub(in crate::source) struct Url {
    pub(super) secure: bool,
    /// With its `@`, or empty.
    user: String,
    host: String,
    /// `None` for the scheme's own.
    port: Option<u16>,
    path: String,
    /// With its `?`, or empty.
    query: String,
}

impl Url {
    pub(in crate::source) fn parse(text: &str) -> Result<Self, Fault> {
        let parse = || {
            let uri: Uri = utf8_percent_encode(text.trim(), FORBIDDEN)
                .to_string()
                .parse()
                .ok()?;
            let secure = match &*uri.scheme_str()?.to_ascii_lowercase() {
                "https" => true,
                "http" => false,
                _ => return None,
            };
            let (authority, host) = (
                uri.authority()?.as_str(),
                uri.host().filter(|host| !host.is_empty())?,
            );
            let (user, address) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
            let port = match address.strip_prefix(host)?.strip_prefix(':') {
                Some(digits) => Some(digits.parse().ok()?),
                None => None,
            };
            Some(Self {
                secure,
                user: user.to_owned(),
                host: host.to_ascii_lowercase(),
                port: port.filter(|&port| port != if secure { 443 } else { 80 }),
                path: uri.path().to_owned(),
                query: uri
                    .query()
                    .map(|query| format!("?{query}"))
                    .unwrap_or_default(),
            })
        };
        parse().ok_or_else(|| invalid("this is no valid URL; write it as https://HOST/PATH"))
    }

    pub(super) fn same_origin(&self, other: &Self) -> bool {
        (self.secure, &self.host, self.port) == (other.secure, &other.host, other.port)
    }

    /// The URL of the encoded `path` within this one.
    pub(in crate::source) fn below(&self, path: &str) -> Self {
        let path = format!("{}/{path}", self.path.trim_end_matches('/'));
        Self {
            path,
            ..self.clone()
        }
    }

    pub(in crate::source) fn path_below(&self, base: &Self) -> Option<&str> {
        let path = self.path.strip_prefix(base.path.trim_end_matches('/'))?;
        path.strip_prefix('/').filter(|_| self.same_origin(base))
    }

    /// The query stays, since it may be what grants access to the folder.
    pub(super) fn sibling(&self, name: &str) -> Self {
        let path = format!("{}/{}", self.folder(), encode_path(name));
        Self {
            path,
            ..self.clone()
        }
    }

    /// Where a redirect to `target` leads.
    pub(super) fn follow(&self, target: &str) -> Result<Self, Fault> {
        let root = self.root(&self.user);
        let has_scheme = target
            .split(['/', '?'])
            .next()
            .is_some_and(|start| start.contains(':'));
        Self::parse(&match target.as_bytes() {
            _ if has_scheme => target.to_owned(),
            [b'/', b'/', ..] => format!("{}:{target}", self.scheme()),
            [b'/', ..] => format!("{root}{target}"),
            [b'?', ..] => format!("{root}{}{target}", self.path),
            _ => format!("{root}{}/{target}", self.folder()),
        })
    }

    /// All of it, for a request and never for a message.
    pub(super) fn with_secrets(&self) -> String {
        format!("{}{}{}", self.root(&self.user), self.path, self.query)
    }

    pub(super) fn host(&self) -> &str {
        &self.host
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.secure { "https" } else { "http" }
    }

    fn root(&self, user: &str) -> String {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{user}{}{port}", self.scheme(), self.host)
    }

    fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.root(""), decode(&self.path))
    }
}

pub(in crate::source) fn encode_path(path: &str) -> String {
    utf8_percent_encode(path, RESERVED_BUT_SLASH).to_string()
}

pub(in crate::source) fn encode_part(part: &str) -> String {
    utf8_percent_encode(part, RESERVED).to_string()
}

pub(in crate::source) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        Url::parse(text).unwrap()
    }

    #[test]
    fn an_origin_is_the_scheme_the_host_and_the_port() {
        let hub = url("https://hub.example/a");
        assert!(hub.same_origin(&url("HTTPS://me@Hub.Example:443/b")));
        for other in [
            "http://hub.example/",
            "https://hub.example:444/",
            "https://hub.example.other.example/",
            "https://hub.example@other.example/",
        ] {
            assert!(!hub.same_origin(&url(other)), "{other}");
        }
        assert!(Url::parse("https://hub.example:99999/").is_err());
    }

    #[test]
    fn redirects_may_be_relative() {
        let start = url("https://hub.example/a/b?old");
        for (target, whole) in [
            ("c?x=http://y", "https://hub.example/a/c?x=http://y"),
            ("/c", "https://hub.example/c"),
            ("?new", "https://hub.example/a/b?new"),
            ("//cdn.example/c", "https://cdn.example/c"),
            ("http://cdn.example:81/c d", "http://cdn.example:81/c%20d"),
        ] {
            assert_eq!(start.follow(target).unwrap().with_secrets(), whole);
        }
        assert!(start.follow("file:///c").is_err());
    }
}
