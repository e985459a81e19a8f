//! One phase's change in time, split into rows that add up to it.

use std::hash::Hash;

use indexmap::IndexMap;
use serde::Serialize;

use super::noise;
use super::profile::PhaseProfile;
use super::sums::Part;

/// What one stall of the machine can add to a run.
const HICCUP_MS: f64 = 50.0;
/// A side with fewer stretches shows too little of its own spread, and gets twice the drift.
const ENOUGH_STRETCHES: usize = 4;
/// What repeated runs may still share by chance.
pub(super) const LEAST_DRIFT: f64 = 0.02;

/// Milliseconds a token, or for the start, a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Times {
    pub a_ms: f64,
    pub b_ms: f64,
    pub change_ms: f64,
    /// The change that the spread within the traces could make.
    pub spread_ms: f64,
    /// The same, with drift from run to run.
    pub noise_ms: f64,
    /// Whether the change is beyond `noise_ms`.
    pub real: bool,
}

impl Times {
    pub(super) fn new(a_ms: f64, b_ms: f64, spread_ms: f64, noise_ms: f64) -> Self {
        Self {
            a_ms,
            b_ms,
            change_ms: b_ms - a_ms,
            spread_ms,
            noise_ms,
            real: (b_ms - a_ms).abs() > noise_ms,
        }
    }
}

/// The runs of both sides.
pub(super) struct Sides<'a> {
    pub(super) runs: [Vec<&'a PhaseProfile>; 2],
    pub(super) drift: f64,
}

/// A row's nanoseconds in each sample of one side.
#[derive(Clone, Default)]
struct Samples {
    steady: Vec<f64>,
    /// The disk's time comes in bursts, which are its nature and not noise.
    disk: f64,
}

impl Sides<'_> {
    /// Then whole runs are the samples, and drift is measured.
    pub(super) fn repeated(&self) -> bool {
        self.runs.iter().all(|runs| runs.len() > 1)
    }

    pub(super) fn tokens(&self) -> [f64; 2] {
        [0, 1].map(|side| self.runs[side].iter().map(|run| run.tokens()).sum())
    }

    /// Rows in the order of their first appearance.
    pub(super) fn rows<K: Eq + Hash>(&self, key: impl Fn(&Part) -> K) -> Vec<(K, Times)> {
        let mut rows = IndexMap::<K, [Samples; 2]>::new();

        let mut tokens = [Vec::new(), Vec::new()];
        for (side, runs) in self.runs.iter().enumerate() {
            for (index, stretch) in runs.iter().flat_map(|run| run.stretches.iter().enumerate()) {
                if index == 0 || !self.repeated() {
                    tokens[side].push(0.0);
                }
                let sample = tokens[side].len() - 1;
                tokens[side][sample] += stretch.tokens;
                for (part, nanoseconds) in &stretch.nanoseconds {
                    let samples = &mut rows.entry(key(part)).or_default()[side];

                    samples.steady.resize(sample + 1, 0.0);
                    match part {
                        Part::Disk if !self.repeated() => samples.disk += nanoseconds,
                        _ => samples.steady[sample] += nanoseconds,
                    }
                }
            }
        }
        let times = |(key, samples)| (key, self.times(samples, &tokens));
        rows.into_iter().map(times).collect()
    }

    fn times(&self, mut samples: [Samples; 2], tokens: &[Vec<f64>; 2]) -> Times {
        let totals = self.tokens();
        let [a_ms, b_ms] = [0, 1].map(|side| {
            let Samples { steady, disk } = &mut samples[side];
            let mean = (steady.iter().sum::<f64>() + *disk) / totals[side] / 1e6;
            steady.resize(tokens[side].len(), 0.0);
            for (time, tokens) in steady.iter_mut().zip(&tokens[side]) {
                *time /= tokens * 1e6;
            }
            mean
        });
        let sides = samples.each_ref().map(|side| &side.steady[..]);
        let spread_ms = match tokens[0] == tokens[1] && !self.repeated() {
            true => noise::of_paired_difference(sides),
            false => noise::of_difference(sides),
        };
        let few = tokens.iter().any(|side| side.len() < ENOUGH_STRETCHES);
        let (drift, hiccup_ms) = match self.repeated() {
            true => (LEAST_DRIFT.min(self.drift), 0.0),
            false if few => (2.0 * self.drift, HICCUP_MS / totals[0].min(totals[1])),
            false => (self.drift, 0.0),
        };
        let noise_ms = spread_ms.hypot(drift * a_ms.min(b_ms)).max(hiccup_ms);
        Times::new(a_ms, b_ms, spread_ms, noise_ms)
    }
}
