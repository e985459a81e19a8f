//! The sentences of a difference between runs.

use tokenroof_analysis::diff::{
    Aspect, Cause, Change, Difference, PhaseDifference, RowName, Times, Value, Verdict,
};
use tokenroof_trace::Phase;
use tokenroof_units::{bytes, duration, factor, listed, number, percent};

use crate::figures::activity;
use crate::trace::{left_out, notice, window};

/// Types or back ends with less of the weights go unnamed.
const NAMED_SHARE: f64 = 0.02;

pub(crate) fn aspect(aspect: Aspect) -> &'static str {
    match aspect {
        Aspect::Model => "the model",
        Aspect::WeightType => "weight types",
        Aspect::Placement => "placement",
        Aspect::Threads => "threads",
        Aspect::FlashAttention => "flash attention",
        Aspect::KvType => "the KV cache's type",
        Aspect::Depth => "position in the context",
        Aspect::Batch => "tokens in a step",
        Aspect::Speculation => "drafted tokens in a step",
        Aspect::Context => "the context's length",
        Aspect::Disk => "reading from disk",
        Aspect::Copying => "repacking or copying of weights",
        Aspect::Fusion => "fused operators",
        Aspect::CpuFeatures => "the build's CPU features",
        Aspect::Build => "the build",
        Aspect::Library => "a changed library",
        Aspect::Machine => "the machine",
        Aspect::Command => "the command",
        Aspect::BetweenSteps => "time between steps",
    }
}

pub(crate) fn value(aspect: Aspect, value: &Value) -> String {
    match value {
        Value::Text(text) if text.is_empty() => "none".to_owned(),
        Value::Text(text) => text.clone(),
        Value::Number(amount) if aspect == Aspect::Disk => bytes(*amount),
        Value::Number(amount) if *amount >= 10.0 => format!("{amount:.0}"),
        Value::Number(amount) => format!("{amount:.1}"),
        Value::Shares(shares) => {
            let total: f64 = shares.iter().map(|share| share.1 as f64).sum();
            let named = shares
                .iter()
                .map(|it| (&it.0, it.1 as f64 / total.max(1.0)));
            let named: Vec<_> = named.filter(|it| it.1 >= NAMED_SHARE).collect();
            let parts = named.iter().map(|it| format!("{} {}", percent(it.1), it.0));
            match named[..] {
                [(name, _)] => name.clone(),
                _ => Vec::from_iter(parts).join(", "),
            }
        }
    }
}

pub(super) fn change(change: &Change, phase: Phase) -> String {
    let [a, b] = [&change.a, &change.b].map(|side| value(change.aspect, side));
    let is_rate = change.aspect == Aspect::Disk && phase != Phase::Load;
    let each = if is_rate { ", for each token" } else { "" };
    format!("{} (A: {a}; B: {b}{each})", aspect(change.aspect))
}

pub(super) fn cause_name(cause: &Cause) -> String {
    match &cause.aspects[..] {
        [] => "no recorded setting".to_owned(),
        aspects => Vec::from_iter(aspects.iter().map(|&it| aspect(it))).join(" or "),
    }
}

pub(crate) fn row_name(name: &RowName) -> String {
    match name {
        RowName::Named(name) => name.clone(),
        RowName::Layer(layer) => layer.to_string(),
        RowName::OutsideLayers => "(outside the layers)".to_owned(),
        RowName::Disk => "(waiting for the disk)".to_owned(),
        RowName::Uploads => "(uploading weights)".to_owned(),
        RowName::Waiting => "(between CPU and GPU)".to_owned(),
        RowName::Untimed => "(in the graph, not timed)".to_owned(),
        RowName::Overhead => "(preparing the graph)".to_owned(),
        RowName::Drafting => "(drafting)".to_owned(),
        RowName::BetweenSteps => "(between steps)".to_owned(),
    }
}

pub(crate) fn subject(phase: Phase) -> &'static str {
    match phase {
        Phase::Load => "start-up",
        _ => activity(phase),
    }
}

fn time(ms: f64) -> String {
    duration(ms.abs() * 1e6)
}

/// Such as `1.85x slower in generation, 40.1 ms a token against 21.7 ms`.
fn comparison(phase: &PhaseDifference) -> String {
    let Times { a_ms, b_ms, .. } = phase.times;
    let direction = if b_ms > a_ms { "slower" } else { "faster" };
    let ratio = a_ms.max(b_ms) / a_ms.min(b_ms);
    let amount = match ratio {
        _ if a_ms == b_ms => "as fast".to_owned(),
        _ if !ratio.is_finite() => direction.to_owned(),
        ..1.5 => format!("{} {direction}", percent(ratio - 1.0)),
        _ => format!("{} {direction}", factor(ratio)),
    };
    let is_start = phase.phase == Phase::Load;
    let each = if is_start { "" } else { " a token" };
    let (subject, a, b) = (subject(phase.phase), time(a_ms), time(b_ms));
    format!("{amount} in {subject}, {b}{each} against {a}")
}

fn explanation(cause: &Cause, phase: &PhaseDifference) -> String {
    let described = cause.aspects.iter().map(|&it| match phase.change(it) {
        Some(found) => change(found, phase.phase),
        None => aspect(it).to_owned(),
    });
    let mut text = described.collect::<Vec<_>>().join(", or ");
    if phase.phase != Phase::Load {
        let change_ms = cause.times.change_ms;
        let verb = if change_ms > 0.0 { "adds" } else { "saves" };
        text += &format!(", which {verb} {}", time(change_ms));
    }
    text
}

pub(crate) fn verdict(phase: &PhaseDifference) -> String {
    let comparison = comparison(phase);
    let named = phase.causes.iter().filter(|it| !it.aspects.is_empty());
    match phase.verdict {
        Verdict::Noise => {
            let noise = time(phase.times.noise_ms);
            let Times { a_ms, b_ms, .. } = phase.times;
            let lead = match a_ms.max(b_ms) / a_ms.min(b_ms) {
                1.5.. => "Too noisy to tell",
                _ => "No real change",
            };
            let mut text = format!("{lead}: B is {comparison}, and noise alone can make {noise}.");
            // A cold file that cost little here may cost more on another disk.
            if let Some(disk) = phase.change(Aspect::Disk) {
                text += &format!(" They do differ in {}.", change(disk, phase.phase));
            }
            text
        }
        Verdict::Unconfirmed if phase.changes.is_empty() || phase.phase == Phase::Load => format!(
            "Unconfirmed: {} Repeat both runs to tell.",
            causes(&comparison, phase)
        ),
        Verdict::Unconfirmed => {
            let suspect = named.take(1).map(|cause| explanation(cause, phase));
            format!(
                "B is {comparison}, but drift from run to run could do that too. The suspect is {}.",
                suspect.collect::<String>()
            )
        }
        Verdict::Real => causes(&comparison, phase),
    }
}

fn causes(comparison: &str, phase: &PhaseDifference) -> String {
    let mut text = format!("B is {comparison}.");
    if let Some(kernels) = super::kernels::sentence(phase) {
        let changed = super::kernels::change_of_code(phase);
        text += &format!(" {kernels}");
        text.extend(changed.map(|it| format!(" What differs is {}.", change(it, phase.phase))));
        if phase.real_causes().next().is_none() {
            return text;
        }
    }
    for (index, cause) in phase.real_causes().enumerate() {
        text += &match (cause.aspects.is_empty(), index) {
            (true, 0) => " No recorded setting explains it. Suspect the machine's state: \
                other load, heat or power saving."
                .to_owned(),
            (true, _) => format!(
                " Another {} follows from no recorded setting.",
                time(cause.times.change_ms)
            ),
            (false, 0) => format!(" The cause is {}.", explanation(cause, phase)),
            (false, _) => format!(" Next comes {}.", explanation(cause, phase)),
        };
    }
    let row = phase.tables.by_component.iter().find(|row| row.times.real);
    let first = phase.real_causes().next();
    let explained = first.is_some_and(|cause| !cause.aspects.is_empty());
    if explained && !phase.times.real {
        text += " That part is beyond noise, though the total alone is not.";
    } else if let Some(row) = row.filter(|_| !phase.times.real) {
        let name = row_name(&row.name);
        let [a, b] = [row.times.a_ms, row.times.b_ms].map(time);
        text += &format!(" The total alone could be noise, but {name} went from {a} to {b}.");
    }
    text
}

pub(crate) fn caveats(difference: &Difference) -> Vec<String> {
    let notices = difference.notices.iter().map(notice);
    let mut caveats: Vec<_> = notices.map(|it| format!("A trace says: {it}")).collect();
    for (side, slowdown) in ["A", "B"].into_iter().zip(difference.slowdown_by_others) {
        caveats.extend(slowdown.map(|it| {
            format!(
                "{side} shared its CPUs with other programs, which may have made it up to {} slower. Record it again on an idle machine.",
                factor(1.0 + it)
            )
        }));
    }
    for (side, outliers) in ["A", "B"].into_iter().zip(difference.left_out) {
        caveats.extend(left_out(outliers).map(|text| format!("{side}: {text}")));
    }
    if difference.requests.as_ref().is_some_and(|it| !it.same_load) {
        caveats.push("The servers had different loads, so their requests' figures may differ for that alone.".to_owned());
    }
    let windows = ["A", "B"].into_iter().zip(difference.windows);
    let windows = windows.filter(|(_, it)| !it.is_whole());
    caveats.extend(windows.map(|(side, it)| format!("In {side}, {}.", window(it))));
    if !difference.unmatched_phases.is_empty() {
        let phases = difference.unmatched_phases.iter();
        let phases: Vec<_> = phases.map(|&it| activity(it).to_owned()).collect();
        caveats.push(format!("Only one side has {}.", listed(&phases)));
    }
    let mut phases = difference.phases_with_tokens();
    let general =
        |cause: &Cause| cause.aspects.contains(&Aspect::Threads) || cause.aspects.len() > 1;
    let settings = |phase: &PhaseDifference| {
        let causes = phase.real_causes();
        let causes = causes.filter(|it| it.aspects != [Aspect::BetweenSteps]);
        causes.map(|cause| cause.aspects.len()).sum::<usize>()
    };
    if phases.any(|phase| settings(phase) > 1 && phase.causes.iter().any(general)) {
        caveats.push(
            "Several settings bear on the same operators, and one pair of runs cannot tell them \
             apart. Change one at a time."
                .to_owned(),
        );
    }
    caveats.push(match difference.assumed_drift {
        Some(drift) => format!(
            "One pair of traces cannot show how much runs differ by chance, so {}% is allowed for \
             that (--drift), or twice as much if no setting differs. To measure it, record both again in \
             turns and add --also-a and --also-b.",
            number(drift * 100.0).trim_end_matches(".0")
        ),
        None => format!(
            "Noise was measured from {} runs of A and {} of B. That holds if they ran in turns.",
            difference.a.len(),
            difference.b.len()
        ),
    });
    caveats
}
