//! The change in the time to load, make the context and warm up. llama.cpp reads a cold file
//! whole before its first token, so that cost shows only here.

use tokenroof_trace::Phase;

use super::Aspect::{Build, Copying, Machine, Model, Placement, WeightType};
use super::profile::Start;
use super::{Aspect, Cause, Change, PhaseDifference, Profile, Tables, Times, Value, Verdict};

/// The start is timed once, so a change counts only if it is this large and doubles the time, or
/// quadruples it where no setting differs.
const NOISE_MS: f64 = 1000.0;
/// The same where the context's length differs, which its time follows closely.
const CONTEXT_NOISE_MS: f64 = 250.0;
/// The least change beyond drift, when the slower run is seen to have read the model from disk.
const EXPLAINED_NOISE_MS: f64 = 50.0;
const NOTABLE_DISK_SHARE: f64 = 0.1;
const BEAR_ON_START: [Aspect; 6] = [Model, WeightType, Placement, Copying, Build, Machine];

fn mean(runs: &[Profile], of: fn(Start) -> Option<f64>) -> Option<f64> {
    let sum: Option<f64> = runs.iter().map(|run| of(run.start?)).sum();
    Some(sum? / runs.len() as f64)
}

pub(super) fn difference(
    a: &[Profile],
    b: &[Profile],
    settings: &[Change],
    drift: f64,
) -> Option<PhaseDifference> {
    let [a_ms, b_ms] = [a, b].map(|runs| mean(runs, |start| Some(start.nanoseconds / 1e6)));
    let (a_ms, b_ms) = (a_ms?, b_ms?);
    let mut changes = settings.to_vec();
    changes.retain(|change| BEAR_ON_START.contains(&change.aspect));
    let lengths = [a, b].map(|runs| runs.first()?.phases.values().next()?.setup.context_length);
    if let [Some(a), Some(b)] = lengths
        && a != b
    {
        let [a, b] = [a, b].map(|length| Value::Text(length.to_string()));
        changes.insert(
            0,
            Change {
                aspect: Aspect::Context,
                a,
                b,
            },
        );
    }
    let mut aspects: Vec<_> = changes.iter().map(|change| change.aspect).collect();
    let factor = if aspects.is_empty() { 3.0 } else { 1.0 };
    let least_ms = if aspects.contains(&Aspect::Context) {
        CONTEXT_NOISE_MS
    } else {
        NOISE_MS
    };
    let mut noise_ms = least_ms.max(factor * a_ms.min(b_ms));
    let model_bytes = a.first()?.phases.values().next()?.setup.model_bytes;
    if let [Some(a_read), Some(b_read)] = [a, b].map(|runs| mean(runs, |start| start.disk_bytes))
        && (b_read - a_read).abs() > NOTABLE_DISK_SHARE * model_bytes
    {
        let (aspect, [a, b]) = (Aspect::Disk, [a_read, b_read].map(Value::Number));
        changes.insert(0, Change { aspect, a, b });
        if (b_read > a_read) == (b_ms > a_ms) {
            aspects.insert(0, aspect);
            noise_ms = EXPLAINED_NOISE_MS.max(drift * a_ms.min(b_ms));
        }
    }
    let times = Times::new(a_ms, b_ms, 0.0, noise_ms);
    Some(PhaseDifference {
        phase: Phase::Load,
        verdict: match times.real {
            true => Verdict::beyond_noise(!aspects.is_empty(), a.len() > 1 && b.len() > 1),
            false => Verdict::Noise,
        },
        a_tokens: 0,
        b_tokens: 0,
        times,
        changes,
        causes: vec![Cause { aspects, times }],
        tables: Tables::default(),
        by_kernel: Vec::new(),
    })
}
