//! What a reader has to know before trusting a summary's figures.

use std::collections::BTreeSet;

use tokenroof_analysis::outliers::LeftOut;
use tokenroof_analysis::summary::Summary;
use tokenroof_trace::Phase;
use tokenroof_units::{counted, duration, listed};

/// Why there is nothing to show, the trace's own notices, and then what the summary shows.
pub fn caveats(summary: &Summary) -> Vec<String> {
    let mut caveats = Vec::new();
    let mut say = |holds: bool, caveat: &str| caveats.extend(holds.then(|| caveat.to_owned()));
    let phases = || summary.models.iter().flat_map(|model| &model.phases);
    if summary.models.is_empty() {
        say(
            summary.warmup_steps == 0,
            "The trace has no steps: the command ended before it evaluated a token.",
        );
        let steps = counted(summary.warmup_steps, "step");
        say(
            summary.warmup_steps > 0,
            &format!("The trace has only warm-up ({steps}); add --warmup to count it."),
        );
    }
    for notice in &summary.notices {
        say(true, &sentence(notice));
    }
    say(
        !summary.complete,
        "The trace has no end, so it may lack steps, and the machine's limits were not measured.",
    );
    if let Some(text) = left_out(summary.left_out) {
        say(true, &text);
    }
    if let Some(signal) = summary.signal {
        say(true, &format!("The command was ended by signal {signal}."));
    }
    if let Some(code) = summary.exit_code {
        say(
            code != 0,
            &format!("The command exited with status {code}."),
        );
    }
    let untimed: BTreeSet<_> = (phases().flat_map(|phase| &phase.by_backend))
        .filter(|backend| backend.time_ns.is_none())
        .map(|backend| backend.key.clone())
        .collect();
    let untimed = listed(&Vec::from_iter(untimed));
    say(
        !untimed.is_empty(),
        &format!("Operator times on {untimed} are not measured; steps and bytes are."),
    );
    say(
        phases().any(|phase| phase.partial),
        "Some routing was not seen, so bytes marked > are lower bounds and have no bandwidth.",
    );
    say(
        summary
            .models
            .iter()
            .filter(|model| model.phase(Phase::Generate).is_some())
            .count()
            > 1,
        "Each model's tokens are those that it evaluated. With a draft model they include \
         rejected ones, so text appears more slowly than either figure.",
    );
    say(
        summary.has_random_tokens() && summary.models.iter().any(|model| model.experts.is_some()),
        "llama-bench feeds random tokens, which route differently from text.",
    );
    caveats
}

pub fn left_out(left_out: LeftOut) -> Option<String> {
    let (steps, time) = (
        counted(left_out.steps, "step"),
        duration(left_out.time_ns as f64),
    );
    let parts = [
        (left_out.steps > 0).then(|| format!("{steps} ({time})")),
        left_out.start.then(|| "the time to start".to_owned()),
    ];
    let parts = listed(&Vec::from_iter(parts.into_iter().flatten()));
    (!left_out.is_empty())
        .then(|| format!("The run was paused or stalled, so the figures leave out {parts}."))
}

/// Notices are worded as messages are: in lower case, without a full stop.
fn sentence(notice: &str) -> String {
    let first_word = notice.split(' ').next().unwrap_or_default();
    let mut sentence = notice.to_owned();
    let is_plain = first_word.bytes().all(|byte| byte.is_ascii_lowercase());
    if let Some(first) = sentence.get_mut(..1).filter(|_| is_plain) {
        first.make_ascii_uppercase();
    }
    if !sentence.ends_with('.') {
        sentence.push('.');
    }
    sentence
}
