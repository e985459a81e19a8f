//! How a run fares under a budget. Unlike a summary, this takes no more memory as a server runs on.

use std::collections::BTreeMap;

use tokenroof_trace::{Info, Phase, Place, Step};

use crate::outliers::{Counter, LeftOut, Sieve, Sifted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    /// The largest model's delivered tokens, with the time of drafting them.
    pub generation: Option<Generation>,
    pub left_out: LeftOut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Generation {
    pub steps: u64,
    pub tokens: u64,
    pub time_ns: u64,
    pub disk_bytes: u64,
}

pub type Pacer = Sieve<BTreeMap<u32, Generation>>;

impl Counter for BTreeMap<u32, Generation> {
    fn count(&mut self, sifted: &Sifted, info: &Info) {
        let step = &sifted.step;
        if step.phase == Phase::Generate && !sifted.is_outlier && !info.is_draft(step) {
            let generation = self.entry(info.context_of(step).model).or_default();
            generation.steps += 1;
            generation.tokens += u64::from(sifted.tokens);
            generation.time_ns += step.call_ns() + sifted.drafting_ns;
            generation.disk_bytes += step.disk_bytes.unwrap_or(0);
        }
    }
}

impl Pacer {
    pub fn snapshot(&self, info: &Info) -> Pace {
        let mut settled = self.settled(info);
        // No figure here includes the start.
        settled.left_out.start = false;
        let models = settled.counter.into_iter();
        let main = models.max_by_key(|(model, _)| info.models[*model as usize].weight_bytes());
        Pace {
            generation: main.map(|(_, generation)| generation),
            left_out: settled.left_out,
        }
    }
}

/// The bytes of weights that llama.cpp holds in memory of its own, if they break `budget`. A model
/// that fitted may have been repacked before another was loaded beside it.
pub fn copied_past(budget: u64, step: &Step, info: &Info) -> Option<u64> {
    let weights = step.graph.weights();
    let by_tensor: BTreeMap<_, _> = weights.map(|it| ((it.model, it.tensor), it)).collect();
    let bytes_in = |place: Place| -> u64 {
        let there = by_tensor.values().filter(|weight| weight.place == place);
        there.map(|&weight| info.row_of(weight).size).sum()
    };
    let (mapped, copied) = (bytes_in(Place::Mapped), bytes_in(Place::Copied));
    (copied > 0 && mapped + copied > budget).then_some(copied)
}
