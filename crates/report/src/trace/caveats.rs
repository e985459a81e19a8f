//! What a reader has to know before trusting a summary's figures.

use std::collections::{BTreeMap, BTreeSet};

use tokenroof_analysis::notices::Notice;
use tokenroof_analysis::outliers::LeftOut;
use tokenroof_analysis::summary::{PhaseSummary, Summary};
use tokenroof_trace::{Timer, Window};
use tokenroof_units::{counted, duration, listed};

use super::serving::unseen_queue;

const NO_STEPS: &str = "The trace has no steps: the command ended before it evaluated a token.";
const NONE_IN_WINDOW: &str = "No step begins in this window; times count from the command's start.";
const NO_END: &str =
    "The trace has no end, so it may lack steps, and the machine's limits were not measured.";
const PARTIAL: &str =
    "Some routing was not seen, so bytes marked > are lower bounds and have no bandwidth.";
const RANDOM_TOKENS: &str = "llama-bench feeds random tokens, which route differently from text.";

/// Why there is nothing to show, the trace's own notices, and then what the summary shows.
pub fn caveats(summary: &Summary) -> Vec<String> {
    let mut caveats = Vec::new();
    let phases = || summary.models.iter().flat_map(|model| &model.phases);
    if summary.models.is_empty() {
        let steps = counted(summary.warmup_steps, "step");
        caveats.push(match summary.warmup_steps {
            0 if summary.window.is_some() => NONE_IN_WINDOW.into(),
            0 => NO_STEPS.into(),
            _ => format!("The trace has only warm-up ({steps}); add --warmup to count it."),
        });
    }
    caveats.extend(summary.window.map(|it| sentence(&window(it))));
    caveats.extend(
        summary
            .dropped_until_ns
            .map(|it| sentence(&notice(&Notice::DroppedUntil(it)))),
    );
    caveats.extend(summary.notices.iter().map(|notice| sentence(notice)));
    caveats.extend((!summary.complete).then(|| NO_END.into()));
    caveats.extend(left_out(summary.left_out));
    if let Some(signal) = summary.signal {
        caveats.push(format!("The command was ended by signal {signal}."));
    }
    if let Some(code) = summary.exit_code.filter(|&code| code != 0) {
        caveats.push(format!("The command exited with status {code}."));
    }
    let backends = phases().flat_map(|phase| &phase.by_backend);
    let untimed = backends.filter(|backend| backend.time_ns.is_none());
    let untimed: BTreeSet<_> = untimed.map(|backend| backend.key.clone()).collect();
    let untimed = listed(&Vec::from_iter(untimed));
    if !untimed.is_empty() {
        caveats.push(format!(
            "Operator times on {untimed} are not measured; steps and bytes are."
        ));
    }
    caveats.extend(timers(phases()));
    caveats.extend(phases().any(|it| it.partial).then(|| PARTIAL.into()));
    for model in &summary.models {
        caveats.extend(model.serving.as_ref().and_then(unseen_queue));
        if let Some(count @ 1..) = model.speculation.map(|it| it.unchecked_drafts) {
            caveats.push(format!(
                "The trace does not say what became of the last draft of {}, so it counts as rejected.",
                counted(count, "request")
            ));
        }
    }
    if summary.has_random_tokens() && summary.models.iter().any(|it| it.experts.is_some()) {
        caveats.push(RANDOM_TOKENS.into());
    }
    caveats
}

/// The caveats, and that warm-up is left out, which JSON says by keys of its own.
pub(crate) fn notes(summary: &Summary) -> Vec<String> {
    let mut notes = caveats(summary);
    if summary.warmup_steps > 0 && !summary.includes_warmup && !summary.models.is_empty() {
        let steps = counted(summary.warmup_steps, "step");
        notes.push(format!(
            "Warm-up ({steps}) is left out; --warmup counts it."
        ));
    }
    notes
}

/// How each back end was timed, where that was not by the host's clock in every step.
fn timers<'a>(phases: impl Iterator<Item = &'a PhaseSummary>) -> Vec<String> {
    let mut steps = BTreeMap::<&str, BTreeMap<Timer, u64>>::new();
    for (backend, counts) in phases.flat_map(|phase| &phase.timers) {
        for (&timer, count) in counts {
            *steps.entry(backend).or_default().entry(timer).or_default() += count;
        }
    }
    let describe = |(backend, counts): (&str, BTreeMap<Timer, u64>)| {
        let ways = counts.into_iter().map(|(timer, count)| {
            let way = match timer {
                Timer::Clock => "read from the host's clock",
                Timer::Timestamps => "taken from the device's timestamps",
                Timer::Segments => "taken by running a few at a time",
                Timer::Carried => "scaled from such samples",
            };
            format!("{way} in {}", counted(count, "step"))
        });
        format!(
            "Operator times on {backend} were {}.",
            listed(&Vec::from_iter(ways))
        )
    };
    steps.into_iter().map(describe).collect()
}

pub fn left_out(left_out: LeftOut) -> Option<String> {
    let steps = counted(left_out.steps, "step");
    let time = duration(left_out.time_ns as f64);
    let parts = [
        (left_out.steps > 0).then(|| format!("{steps} ({time})")),
        left_out.start.then(|| "the time to start".to_owned()),
    ];
    let parts = listed(&Vec::from_iter(parts.into_iter().flatten()));
    (!left_out.is_empty())
        .then(|| format!("The run was paused or stalled, so the figures leave out {parts}."))
}

pub fn notice(notice: &Notice) -> String {
    match notice {
        Notice::Stored(text) => text.clone(),
        Notice::CutOff => "the recording was cut off, so its last steps may be missing".into(),
        Notice::DroppedUntil(time_ns) => format!(
            "the first {} were dropped to keep the trace within --max-size",
            duration(*time_ns as f64)
        ),
    }
}

pub(crate) fn window(window: Window) -> String {
    let from = duration(window.from_ns as f64);
    let to = window
        .to_ns
        .map_or("the end".into(), |time_ns| duration(time_ns as f64));
    format!("only the steps and the requests that began from {from} to {to} are counted")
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
