//! Keeps of a command line only what is known to hold no prompt and no key.

use std::path::Path;

use super::{BLANK, addresses};
use crate::flags::PROGRAMS;

/// Flags whose value is kept if it is a number or a list of numbers.
const NUMBERS: &str = "-t --threads -tb --threads-batch -td --threads-draft -tbd \
    --threads-batch-draft --threads-http -c --ctx-size -cd --ctx-size-draft -n --predict \
    --n-predict -b --batch-size -ub --ubatch-size -np --parallel -ns --sequences --keep -ts \
    --tensor-split -mg --main-gpu -ncmoe --n-cpu-moe -ncmoed --n-cpu-moe-draft --moe-cache-mib \
    -fitt --fit-target -fitc --fit-ctx --draft --draft-n --draft-max --draft-min --draft-n-min \
    --draft-p-min --spec-draft-n-max --spec-draft-n-min --spec-draft-p-min -s --seed --temp \
    --temperature --top-k --top-p --min-p --repeat-penalty --poll --poll-batch --prio --prio-batch \
    --cpu-strict -Cr --cpu-range --cache-reuse -cram --cache-ram --chunks --port --repetitions \
    --n-prompt --n-gen -pg -d --n-depth --delay -npp -ntg -npl -mmp --mmap -nkvo --no-kv-offload \
    -nopo --no-op-offload -dio --direct-io -embd --embeddings --no-host --n-ctx --n-batch \
    --n-threads --repack";

/// Flags whose value is kept if it is one word: a setting, a pattern of tensors or a model's name.
const SETTINGS: &str = "-ngl --gpu-layers --n-gpu-layers -ngld --gpu-layers-draft \
    --n-gpu-layers-draft --spec-draft-ngl -ctk --cache-type-k -ctv --cache-type-v -ctkd -ctvd -fa \
    --flash-attn -sm --split-mode -dev --device -devd --device-draft --numa -fit --fit -lm \
    --load-mode -ot --override-tensor -otd --override-tensor-draft --cpu-mask --spec-type \
    -hf -hfr --hf-repo -hff --hf-file -hfd -hfrd --hf-repo-draft --pooling";

/// Flags whose value is the user's text, which is kept only on request.
const PROMPTS: &str = "-p --prompt -sys --system-prompt -r --reverse-prompt --in-prefix \
    --in-suffix -f --file -bf --binary-file -sysf --system-prompt-file";

/// Flags whose value is never kept, even if it looks like a flag.
const SECRETS: &str = "--api-key -hft --hf-token -mu --model-url --grammar -j \
    --json-schema --chat-template --chat-template-kwargs -l --logit-bias --host --rpc";

fn listed(list: &str, flag: &str) -> bool {
    // llama.cpp reads `_` in a long flag as `-`.
    let flag = flag.replace('_', "-");
    list.split_whitespace().any(|known| known == flag)
}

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
    (name.len() <= longest && name.chars().all(signs))
        || [NUMBERS, SETTINGS, PROMPTS, SECRETS]
            .iter()
            .any(|list| listed(list, word))
}

fn is_plain(path: &str) -> bool {
    !path.contains(char::is_whitespace) && !path.contains(['=', '?', '@', ':'])
}

/// A bare word that only begins as they do may be a host's name.
fn is_llama_program(word: &str) -> bool {
    let name = super::file_name(word);
    let is_alike = |rest| name != word && is_flag(&format!("--{rest}"), true);
    PROGRAMS.contains(&name) || name.strip_prefix("llama-").is_some_and(is_alike)
}

/// One of llama.cpp's programs behind a wrapper, or a model's file.
fn is_known_path(word: &str) -> bool {
    (is_llama_program(word) || word.ends_with(".gguf"))
        && (is_plain(word) || Path::new(word).is_file())
}

pub fn command(words: &[impl AsRef<str>], keeps_prompts: bool) -> Vec<String> {
    let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
    let is_llama = words
        .iter()
        .any(|word| is_llama_program(word) && is_known_path(word));
    let is_flag = |word| is_flag(word, is_llama);
    // Its -p and -r are counts.
    let is_bench = words
        .iter()
        .any(|word| Path::new(word).ends_with("llama-bench"));
    let keeps = |flag: &str, value: &str| match flag {
        _ if listed(SECRETS, flag) => false,
        "-p" | "-r" if is_bench && is_numbers(value) => true,
        _ if listed(PROMPTS, flag) => keeps_prompts,
        "-m" | "--model" | "-md" | "--model-draft"
            if Path::new(value).is_file() || is_llama && !value.contains("://") =>
        {
            true
        }
        _ if listed(SETTINGS, flag) => !value.contains(char::is_whitespace),
        _ => (listed(NUMBERS, flag) && is_numbers(value)) || is_known_path(value),
    };
    let shown =
        |flag, value| addresses(if keeps(flag, value) { value } else { BLANK }).into_owned();

    // A first word may set a variable, or be a title that the process gave itself.
    let is_program = |word: &&str| is_plain(word) || Path::new(word).is_file();
    let program = words
        .first()
        .map(|word| if is_program(word) { word } else { BLANK });
    let mut kept = Vec::from_iter(program.map(str::to_owned));
    let mut last_flag = "";
    for &word in words.iter().skip(1) {
        let flag = std::mem::take(&mut last_flag);
        let must_be_a_value = listed(SECRETS, flag) || listed(PROMPTS, flag);
        kept.push(match word.split_once('=') {
            _ if must_be_a_value => shown(flag, word),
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
