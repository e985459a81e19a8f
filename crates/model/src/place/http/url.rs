//! A URL that keeps its secrets out of messages.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::diagnostic::Fault;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// Of the web. Displays without its password and its query, which can hold secrets.
#[derive(Clone)]
pub(crate) struct Url(url::Url);

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self, Fault> {
        Self::of_web(url::Url::parse(text))
    }

    /// Where a redirect to `target` leads.
    pub(super) fn follow(&self, target: &str) -> Result<Self, Fault> {
        Self::of_web(self.0.join(target))
    }

    fn of_web(parsed: Result<url::Url, url::ParseError>) -> Result<Self, Fault> {
        match parsed {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err(Fault::invalid(
                "this is no valid URL; write it as https://HOST/PATH",
            )),
        }
    }

    pub(super) fn same_origin(&self, other: &Self) -> bool {
        self.0.origin() == other.0.origin()
    }

    /// The URL of the encoded `path` within this one.
    pub(crate) fn below(&self, path: &str) -> Self {
        self.with_path(self.0.path().trim_end_matches('/'), path)
    }

    pub(crate) fn path_below(&self, base: &Self) -> Option<&str> {
        let folder = base.0.path().trim_end_matches('/');
        let path = self.0.path().strip_prefix(folder)?;
        path.strip_prefix('/').filter(|_| self.same_origin(base))
    }

    /// The path, if the URL is on one of `hosts` at the usual port.
    pub(crate) fn path_on(&self, hosts: &[&str]) -> Option<&str> {
        let is_there = hosts.contains(&self.host()) && self.0.port().is_none();
        self.0.path().strip_prefix('/').filter(|_| is_there)
    }

    pub(super) fn sibling(&self, name: &str) -> Self {
        let (folder, _) = self.0.path().rsplit_once('/').unwrap_or_default();
        self.with_path(folder, &encode_path(name))
    }

    /// The query stays, since it may be what grants access to the folder.
    fn with_path(&self, folder: &str, rest: &str) -> Self {
        let mut url = self.0.clone();
        url.set_path(&format!("{folder}/{rest}"));
        Self(url)
    }

    /// All of it, for a request and never for a message.
    pub(super) fn with_secrets(&self) -> &str {
        self.0.as_str()
    }

    /// The header for its user and password, which `ureq` would send still encoded.
    pub(super) fn authorization(&self) -> Option<String> {
        let login = format!("{}:{}", self.0.username(), self.0.password().unwrap_or(""));
        let bytes: Vec<_> = percent_decode_str(&login).collect();
        (login != ":").then(|| format!("Basic {}", BASE64_STANDARD.encode(bytes)))
    }

    pub(super) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub(super) fn scheme(&self) -> &str {
        self.0.scheme()
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.0.origin().ascii_serialization();
        write!(formatter, "{origin}{}", decode(self.0.path()))
    }
}

pub(crate) fn encode_path(path: &str) -> String {
    Vec::from_iter(path.split('/').map(encode_part)).join("/")
}

pub(crate) fn encode_part(part: &str) -> String {
    utf8_percent_encode(part, RESERVED).to_string()
}

pub(crate) fn decode(text: &str) -> String {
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
    fn a_password_is_sent_as_it_was_meant_and_never_shown() {
        let expected = format!("Basic {}", BASE64_STANDARD.encode("me:a=b;c"));
        for login in ["me:a=b;c", "me:a%3Db%3Bc"] {
            let file = url(&format!("https://{login}@hub.example:81/a b?key=1#part"));
            assert_eq!(file.authorization().as_ref(), Some(&expected));
            assert_eq!(file.to_string(), "https://hub.example:81/a b");
            let elsewhere = file.follow("//cdn.example/c").unwrap();
            assert_eq!(elsewhere.authorization(), None);
        }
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
