//! Takes folders, hosts and addresses out of names and messages.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};

use super::BLANK;

/// Below it, a number after a colon is rather a device's or a line's.
const LEAST_PORT: u16 = 1024;

/// Without its folder, host or query.
pub fn file_name(location: &str) -> &str {
    let path = match location.split_once('?') {
        Some((url, _)) if url.contains("://") => url,
        _ => location,
    };
    let mut parts = path.rsplit(['/', '\\']);
    parts.find(|part| !part.is_empty()).unwrap_or(path)
}

/// `text` with each of `locations`, and any other absolute path, cut down to its file's name.
pub fn without_folders<'a>(text: &str, locations: impl Iterator<Item = &'a str>) -> String {
    let text = locations.fold(text.to_owned(), |text, location| {
        text.replace(location, file_name(location))
    });
    let shorten = |word: &str| {
        let (before, path) = word.split_at(word.find('/').unwrap_or(0));
        let is_path = matches!(
            before.chars().last(),
            None | Some('=' | '\'' | '"' | '`' | '(')
        );
        match is_path && path.starts_with('/') {
            true => format!("{before}{}", file_name(path)),
            false => word.to_owned(),
        }
    };
    text.split(' ').map(shorten).collect::<Vec<_>>().join(" ")
}

/// `text` without the server and the query of any URL, and without the server in the name of a
/// remote back end such as `RPC0[host:50052]`. JSON stays valid.
pub fn addresses(text: &str) -> Cow<'_, str> {
    if !text.contains("://") && !text.contains("RPC") {
        return text.into();
    }
    let ends_word = |sign: char| sign.is_whitespace() || "\"'`\\".contains(sign);
    let mut kept = String::new();
    for piece in text.split_inclusive(ends_word) {
        let (word, end) = piece.split_at(piece.find(ends_word).unwrap_or(piece.len()));
        if let Some((scheme, rest)) = word.split_once("://") {
            let address = rest.split(['?', '#']).next().unwrap_or_default();
            let path = address.find('/').map_or("", |at| &address[at..]);
            kept.extend([scheme, "://", BLANK, path]);
        } else {
            for (index, after) in word.split("RPC").enumerate() {
                let rest = after.trim_start_matches(|sign: char| sign.is_ascii_digit());
                let inside =
                    (rest.strip_prefix('[')).filter(|it| index > 0 && !it.starts_with(BLANK));
                kept.push_str(if index > 0 { "RPC" } else { "" });
                let Some(inside) = inside else {
                    kept.push_str(after);
                    continue;
                };
                // ggml may have cut a long name before the bracket closes.
                let (server, beyond) = inside.rsplit_once(']').unwrap_or((inside, ""));
                let device = &after[..after.len() - rest.len()];
                kept += &format!("{device}[{BLANK}{}]{beyond}", server_number(server));
            }
        }
        kept.push_str(end);
    }
    kept.into()
}

/// Each server counts its devices from 0, so they must stay apart, and alike wherever they occur.
fn server_number(address: &str) -> usize {
    static SERVERS: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());
    let mut servers = SERVERS.lock().unwrap_or_else(PoisonError::into_inner);
    let next = servers.len() + 1;
    *servers.entry(address.to_owned()).or_insert(next)
}

/// Numbers a job's hosts, which still shows the ranks that share one.
#[derive(Default)]
pub struct Hosts(HashMap<String, usize>);

impl<'a> FromIterator<&'a str> for Hosts {
    fn from_iter<T: IntoIterator<Item = &'a str>>(names: T) -> Self {
        let mut numbers = HashMap::new();
        for name in names.into_iter().filter(|name| !name.is_empty()) {
            let next = numbers.len() + 1;
            numbers.entry(name.to_lowercase()).or_insert(next);
        }
        Self(numbers)
    }
}

impl Hosts {
    /// For a name that is known, also with a domain after it or without its own.
    pub fn alias(&self, name: &str) -> Option<String> {
        let name = name.to_lowercase();
        let is_within = |long: &str, short: &str| {
            long.strip_prefix(short)
                .is_some_and(|rest| rest.starts_with('.'))
        };
        let is_alike = |known: &str| is_within(known, &name) || is_within(&name, known);
        let alike = self.0.iter().filter(|(known, _)| is_alike(known));
        let first_alike = alike.map(|(_, number)| number).min();
        let number = self.0.get(&name).or(first_alike)?;
        Some(format!("host {number}"))
    }

    /// Another program's words, without these hosts, any other address, and folders.
    pub fn message(&self, text: &str) -> String {
        let text = without_folders(&addresses(text), std::iter::empty());
        let ends_word = |sign: char| !sign.is_alphanumeric() && !".-_:".contains(sign);
        let shown = text.split_inclusive(ends_word).map(|piece| {
            let word = piece
                .trim_end_matches(ends_word)
                .trim_end_matches(['.', ':']);
            let (name, after) = word.split_once(':').unwrap_or((word, ""));
            let has_port =
                !name.is_empty() && after.parse().is_ok_and(|port: u16| port >= LEAST_PORT);
            let is_address = has_port || [word, name].iter().any(|it| it.parse::<IpAddr>().is_ok());
            match self.alias(name) {
                Some(alias) => alias + &piece[name.len()..],
                None if is_address => BLANK.to_owned() + &piece[word.len()..],
                None => piece.to_owned(),
            }
        });
        shown.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locations_lose_all_but_their_names() {
        let url = "https://host/a/m.gguf?key=a/b";
        let text = format!("{url}: my runs/a.trace at 3 GB/s, with --lora=/home/me/l.gguf");
        assert_eq!(
            without_folders(&text, [url, "my runs/a.trace"].into_iter()),
            "m.gguf: a.trace at 3 GB/s, with --lora=l.gguf"
        );
    }

    #[test]
    fn names_and_json_lose_their_servers() {
        let json = r#"["RPC0[gpu7:50052]#norm#0","RPC[gpu7:5","gRPC x","see http://me:key@gpu7:80/a?k=1\n"]"#;
        let expected =
            r#"["RPC0[<omitted>]#norm#0","RPC[<omitted>]","gRPC x","see http://<omitted>/a\n"]"#;
        assert_eq!(
            addresses(json).replace(|sign| ('1'..='9').contains(&sign), ""),
            expected
        );
        let [one, again, other] = ["RPC0[a:1]", "RPC0[a:1]", "RPC0[b:1]"].map(addresses);
        assert!(one == again && one != other && addresses(&one) == one);
    }

    #[test]
    fn a_message_loses_its_hosts_and_keeps_its_meaning() {
        let hosts = Hosts::from_iter(["gpu7.lab.test", "GPU8", "gpu8"]);
        let message = "cuda:1 of gpu7: gpu8.lab.test:99 at [10.0.0.8]:80, fe80::1 or login:29500. See /home/me/a.py";
        let expected =
            "cuda:1 of host 1: host 2:99 at [<omitted>]:80, <omitted> or <omitted>. See a.py";
        assert_eq!(hosts.message(message), expected);
    }
}
