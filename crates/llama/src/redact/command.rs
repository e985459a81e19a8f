//! Keeps of a command line only what is known to hold no prompt and no key.

use std::path::Path;

use super::{BLANK, addresses};
use crate::flags::ValueKind;
use crate::program;

fn is_numbers(value: &str) -> bool {
    let signs = |sign: char| sign.is_ascii_digit() || ",.-+/*".contains(sign);
    value.chars().all(signs)
}

fn is_flag(word: &str, is_llama: bool) -> bool {
    let (name, longest) = match word.strip_prefix("--") {
        Some(name) => (name, 40),
        // A longer word may be a short flag with its value attached, which llama.cpp does not take.
        None => (
            word.strip_prefix('-').unwrap_or("?"),
            if is_llama { 7 } else { 1 },
        ),
    };
    let signs = |sign: char| sign.is_ascii_lowercase() || "-_".contains(sign);
    (name.len() <= longest && name.chars().all(signs)) || ValueKind::of(word).is_some()
}

fn is_plain(path: &str) -> bool {
    !path.contains(char::is_whitespace) && !path.contains(['=', '?', '@', ':'])
}

/// One of llama.cpp's programs behind a wrapper, or a model's file.
fn is_known_path(word: &str) -> bool {
    (program::is_llama(word) || word.ends_with(".gguf"))
        && (is_plain(word) || Path::new(word).is_file())
}

pub fn command(words: &[impl AsRef<str>], keeps_prompts: bool) -> Vec<String> {
    let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
    let owned = Vec::from_iter(words.iter().map(|&word| word.to_owned()));
    let runs_llama = |word: &&str| program::is_llama(word) && is_known_path(word);
    // `llama serve` is two words.
    let is_command = |at: usize| at > 0 && program::start(&owned[at - 1..]).len() > 1;
    let is_llama = words.iter().any(runs_llama) || (0..words.len()).any(is_command);
    let is_flag = |word| is_flag(word, is_llama);
    // Its -p and -r are counts.
    let is_bench = words.iter().any(|word| program::is_bench(word));
    let keeps = |flag: &str, value: &str| match ValueKind::of(flag) {
        Some(ValueKind::Secret) => false,
        _ if is_bench && matches!(flag, "-p" | "-r") && is_numbers(value) => true,
        Some(ValueKind::Prompt) => keeps_prompts,
        Some(ValueKind::Word) => !value.contains(char::is_whitespace),
        Some(ValueKind::Numbers) if is_numbers(value) => true,
        Some(ValueKind::ModelFile) if is_llama && !value.contains("://") => true,
        Some(ValueKind::ModelFile) if Path::new(value).is_file() => true,
        _ => is_known_path(value),
    };
    let shown =
        |flag, value| addresses(if keeps(flag, value) { value } else { BLANK }).into_owned();

    // A first word may set a variable, or be a title that the process gave itself.
    let is_program = |word: &&str| is_plain(word) || Path::new(word).is_file();
    let program = |word: &&str| if is_program(word) { word } else { BLANK }.to_owned();
    let mut kept = Vec::from_iter(words.first().map(program));
    let mut last_flag = "";
    for (at, &word) in words.iter().enumerate().skip(1) {
        let flag = std::mem::take(&mut last_flag);
        let must_be_a_value = ValueKind::of(flag).is_some_and(ValueKind::is_free_text);
        kept.push(match word.split_once('=') {
            _ if must_be_a_value => shown(flag, word),
            _ if flag.is_empty() && (is_command(at) || word == "llama" && is_command(at + 1)) => {
                word.to_owned()
            }
            Some((flag, value)) if is_flag(flag) => format!("{flag}={}", shown(flag, value)),
            _ if is_flag(word) => {
                last_flag = word;
                word.to_owned()
            }
            _ => shown(flag, word),
        });
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn redacted(line: &str, keeps_prompts: bool) -> String {
        let words: Vec<_> = line.split('|').collect();
        command(&words, keeps_prompts).join("|").replace(BLANK, "_")
    }

    #[test]
    fn settings_stay() {
        for line in [
            "llama-cli|-m|models/a.gguf|-n|-1|--temp|0.7|-ngl|all|-fa|--no-mmap|-ot|exps=CPU|--ctx-size=512",
            "nice|llama|serve|-np|2|--spec-type|ngram-map-k4v|--spec-ngram-map-k4v-size-m|8",
            "nice|bin/llama-bench|-p|128,512|-r|3|-hf|owner/name:Q4_K_M",
        ] {
            assert_eq!(redacted(line, false), line);
        }
    }

    #[test]
    fn text_and_keys_go() {
        for (line, expected) in [
            (
                "llama-cli|-p|42|-sys|--brief|--api-key=7|-hft|a.gguf",
                "llama-cli|-p|_|-sys|_|--api-key=_|-hft|_",
            ),
            (
                "llama-cli|--new-flag|12|-pMy secret|-fa|two words",
                "llama-cli|--new-flag|_|_|-fa|_",
            ),
            (
                "python|app.py|-psecret|--system_prompt|--be-brief",
                "python|_|_|--system_prompt|_",
            ),
            (
                "KEY=7|ssh|llama-box|llama-cli|--host|llama-cli",
                "_|_|_|llama-cli|--host|_",
            ),
            ("sh|-c|llama-cli -p secret -m a.gguf", "sh|-c|_"),
            (
                "env|HF_TOKEN=a/llama-cli|bin/llama-run|a.gguf|hello",
                "env|_|bin/llama-run|a.gguf|_",
            ),
            ("llama-cli|-m|scheme://user:key/a.gguf", "llama-cli|-m|_"),
        ] {
            assert_eq!(redacted(line, false), expected);
        }
    }

    #[test]
    fn prompts_stay_on_request_but_keys_never() {
        assert_eq!(
            redacted("llama-cli|-p|Dear Ann|--api-key|7", true),
            "llama-cli|-p|Dear Ann|--api-key|_"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_prompt_survives(prompt in "(-{0,2}[a-z]{1,6}|[0-9]+|.*)(\\.gguf)?") {
            prop_assert_eq!(command(&["llama-cli", "-p", &prompt], false), ["llama-cli", "-p", BLANK]);
        }
    }
}
