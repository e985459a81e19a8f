//! Speed against the position in the context.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tokenroof_trace::Phase;

use super::{grow, per_second};
use crate::outliers::Sifted;

/// The first stretch of positions. Each later one is as long as all before it.
const FIRST_STRETCH: u64 = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DepthSpeed {
    pub phase: Phase,
    /// The sequences in a step.
    pub sequences: u32,
    /// The steps' last positions lie from here up to, but not at, `to`.
    pub from: u64,
    pub to: u64,
    pub tokens: u64,
    pub time_ns: u64,
    /// For one of the sequences.
    pub tokens_per_second: Option<f64>,
}

#[derive(Clone, Default)]
pub(super) struct DepthTally(BTreeMap<(Phase, u32, u64), DepthSpeed>);

impl DepthTally {
    pub(super) fn add(&mut self, sifted: &Sifted) {
        let step = &sifted.step;
        if step.batch.is_empty() || !matches!(step.phase, Phase::Prompt | Phase::Generate) {
            return;
        }
        let positions = step.batch.iter().map(|token| u64::from(token.position));
        let to = (positions.max().unwrap_or(0) + 1)
            .next_power_of_two()
            .max(FIRST_STRETCH);
        let sequences = match step.phase {
            Phase::Generate => {
                BTreeSet::from_iter(step.batch.iter().map(|it| it.sequence)).len() as u32
            }
            _ => 1,
        };
        let speed = self.0.entry((step.phase, sequences, to)).or_default();
        (speed.phase, speed.sequences, speed.to) = (step.phase, sequences, to);
        grow(&mut speed.tokens, sifted.tokens.into());
        grow(&mut speed.time_ns, step.call_ns() + sifted.drafting_ns);
    }

    pub(super) fn finish(self) -> Vec<DepthSpeed> {
        let finish = |speed: DepthSpeed| DepthSpeed {
            from: if speed.to == FIRST_STRETCH {
                0
            } else {
                speed.to / 2
            },
            tokens_per_second: per_second(speed.tokens, speed.time_ns)
                .map(|all| all / f64::from(speed.sequences)),
            ..speed
        };
        self.0.into_values().map(finish).collect()
    }
}
