//! Traces, pages and Markdown hold no prompt, key or host name, also in what they compress.

use std::fs::{self, File};
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tokenroof_trace::{Reader, Source};

use crate::support::{Home, Run};
use crate::{home, llama, shell};

/// In every secret of these tests.
const MARKER: &str = "zebra";
const SECRETS: &str = "-sys zebra-system --hf-token hf_zebra --in-prefix --zebra";

/// With all that it holds as gzip in Base64.
fn page(home: &Home, name: &str) -> String {
    let mut text = fs::read_to_string(home.path(name)).unwrap();
    for word in text
        .clone()
        .split('"')
        .filter(|word| word.starts_with("H4sI"))
    {
        let (packed, mut bytes) = (BASE64_STANDARD.decode(word).unwrap(), Vec::new());
        GzDecoder::new(&packed[..]).read_to_end(&mut bytes).unwrap();
        text = text.replace(word, &String::from_utf8_lossy(&bytes));
    }
    text
}

/// All of it, and the number of token ids in it.
fn trace(home: &Home, name: &str) -> (String, usize) {
    let mut reader = Reader::new(name, File::open(home.path(name)).unwrap()).unwrap();
    let steps: Vec<_> = std::iter::from_fn(|| reader.next_step().unwrap()).collect();
    let ids = steps.iter().flat_map(|step| &step.rows).count();
    (format!("{:?}{steps:?}", reader.info()), ids)
}

#[test]
#[ignore = "needs llama.cpp; scripts/test runs it"]
fn no_page_and_no_default_trace_has_a_prompt_a_key_or_the_environment() {
    let script = format!(
        r#"set -e
        export LLAMA_API_KEY=zebra-key HF_TOKEN=hf_zebra OTHER=zebra
        $T trace --no-speeds -o plain -- $LLAMA -n 4 -p 'a zebra' {SECRETS}
        $T run --ram 2MB --no-speeds -o wrapped -- env KEY=zebra sh -c "$LLAMA -n 4 -p zebra"
        $T trace --no-speeds --record-tokens -o a -- $LLAMA -n 4 -p 'a zebra' {SECRETS}
        $T trace --no-speeds --record-tokens -o b -- $LLAMA -n 4 -p zebras -sys zebra
        $T report a b plain --html report.html
        $T diff a b --html diff.html
        $T plan a --ram 50% --html traced.html
        $T plan a --ram 50% --html given.html -- KEY=zebra llama-server --api-key zebra \
          --host zebra --rpc zebra:50052 -ot 'exps=RPC0[zebra:50052]' -mu https://zebra/m.gguf > terminal
        printf '%s\n' '#!/bin/sh' 'case "$*" in *-ctk*) echo "error: $*" >&2; exit 1;; esac' \
          'exec {} "$@"' > llama-failing
        chmod +x llama-failing
        $T plan --try --rounds 3 --html trial.html -- ./llama-failing ${{LLAMA#* }} -n 2 -p zebra >> terminal"#,
        llama::program("llama-completion").display()
    );
    let home = home(1);
    Run::of(&mut shell(&home, &script)).succeeds();
    for name in ["report", "diff", "traced", "given", "trial"] {
        assert!(
            !page(&home, &format!("{name}.html")).contains(MARKER),
            "{name}"
        );
    }
    for name in ["plain", "wrapped"] {
        let (text, ids) = trace(&home, name);
        assert!(!text.contains(MARKER) && ids == 0, "{name}");
    }
    // The secrets were there to be leaked.
    let (recorded, ids) = trace(&home, "a");
    assert!(recorded.contains("zebra-system") && !recorded.contains("hf_zebra") && ids > 0);
    let terminal = fs::read_to_string(home.path("terminal")).unwrap();
    assert!(terminal.contains("--api-key zebra") && terminal.contains("after \"error:"));
    assert!(page(&home, "given.html").contains("--api-key '\\u003comitted>'"));
}

#[test]
fn a_job_s_page_and_markdown_number_its_hosts() {
    let line = include_str!("../fixtures/results-v1.jsonl")
        .lines()
        .next()
        .unwrap();
    let ranks = (0..3).map(|number| {
        let mut record: Value = serde_json::from_str(line).unwrap();
        let host = format!("zebra{}.lab.test", number / 2);
        record["rank"] = json!({ "number": number, "world_size": 3, "local": 0, "host": host });
        let mut failed = record.clone();
        failed["provider"] = "other".into();
        failed["targets"].take();
        failed["error"] = "zebra1 lost zebra-login:29500 at 10.1.2.3 in /home/zebra/a.py".into();
        record["spread"].take();
        record["targets"]["latency(us)"] = (100 + number / 2 * 900).into();
        format!("{record}\n{failed}\n")
    });
    let home = home(1).file("job.jsonl", ranks.collect::<String>());
    assert!(
        home.run("compare job.jsonl")
            .out
            .contains("rank 2 on zebra1.lab.test")
    );
    let markdown = home
        .run("compare job.jsonl --format markdown --html p.html")
        .succeeds()
        .out;
    let page = page(&home, "p.html");
    for shared in [&markdown, &page] {
        assert!(!shared.contains(MARKER) && !shared.contains("10.1.2.3"));
        assert!(shared.contains("host 2 lost"));
    }
    assert!(page.contains("rank 2 on host 2 is an outlier") && page.contains(r#""host":"host 1""#));
}
