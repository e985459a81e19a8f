//! The flags that a llama.cpp program's `--help` lists.

use std::collections::BTreeMap;

/// Every spelling of each flag, dashes included, with its environment variable.
pub type Flags = BTreeMap<String, Option<String>>;

/// A description that runs over several lines is indented further than this.
const MAX_INDENT: usize = 8;

pub fn parse(help: &str) -> Flags {
    let mut flags = Flags::new();
    let mut spellings = Vec::new();
    for line in help.trim_start_matches('\u{feff}').lines() {
        let text = line.trim_start();
        if line.len() - text.len() <= MAX_INDENT && text.starts_with('-') {
            spellings.clear();
            for word in text
                .split_whitespace()
                .take_while(|word| is_flag(word.trim_end_matches(',')))
            {
                spellings.push(word.trim_end_matches(','));
                flags.insert(word.trim_end_matches(',').to_owned(), None);
                if !word.ends_with(',') {
                    break;
                }
            }
        }
        let variable = text
            .strip_prefix("(env: ")
            .and_then(|rest| rest.split_once(')'));
        if let Some((variable, _)) = variable {
            flags.extend(
                spellings
                    .iter()
                    .map(|&flag| (flag.to_owned(), Some(variable.to_owned()))),
            );
        }
    }
    flags
}

fn is_flag(word: &str) -> bool {
    let name = word.strip_prefix("--").or(word.strip_prefix('-'));
    name.is_some_and(|name| name.starts_with(|first: char| first.is_ascii_alphabetic()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_listed_with_its_variable() {
        let help = "----- common params -----\r\n\r\n\
            -t,    --threads N      the threads, unless\r\n                  --other is given\r\n\
            \x20                 (env: THREADS)\r\n\
            --mmap, --no-mmap       --not-a-flag\r\n  -pg <pp,tg>     (default: )\r\n";
        let threads = Some("THREADS".to_owned());
        let expected = [
            ("-t", threads.clone()),
            ("--threads", threads),
            ("--mmap", None),
            ("--no-mmap", None),
            ("-pg", None),
        ];
        assert_eq!(
            parse(help),
            expected
                .map(|(flag, variable)| (flag.to_owned(), variable))
                .into()
        );
    }
}
