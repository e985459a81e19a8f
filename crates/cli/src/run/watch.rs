//! Follows a run's steps, to say what defeats its budget and how it went.

use std::collections::{BTreeMap, BTreeSet};

use tokenroof_analysis::outliers::{LeftOut, Sieve, Sifted};
use tokenroof_report::trace::left_out;
use tokenroof_trace::{Info, Phase, Place, Step};
use tokenroof_units::size;

use crate::console;

pub(super) struct Watch {
    budget: u64,
    sieve: Sieve,
    /// The models whose first graph has been seen.
    judged: BTreeSet<u32>,
    /// By model, since a draft model's tokens are not the user's.
    generation: BTreeMap<u32, Generation>,
}

#[derive(Default)]
struct Generation {
    steps: u64,
    tokens: u64,
    nanoseconds: u64,
    disk_bytes: u64,
}

impl Watch {
    pub(super) fn new(budget: u64) -> Self {
        Self {
            budget,
            sieve: Sieve::default(),
            judged: BTreeSet::new(),
            generation: BTreeMap::new(),
        }
    }

    pub(super) fn step(&mut self, step: &Step, info: &Info) {
        let context = &info.contexts[step.context as usize];
        if step.tokens > 0 && self.judged.insert(context.model) {
            self.judge(step, info);
        }
        if let Some(sifted) = self.sieve.push(step, info) {
            self.count(&sifted, info);
        }
    }

    fn count(&mut self, sifted: &Sifted, info: &Info) {
        let step = &sifted.step;
        if step.phase == Phase::Generate && !sifted.is_outlier {
            let model = info.contexts[step.context as usize].model;
            let generation = self.generation.entry(model).or_default();
            generation.steps += 1;
            generation.tokens += u64::from(step.tokens);
            generation.nanoseconds += step.duration_ns + step.overhead_ns.unwrap_or(0);
            generation.disk_bytes += step.disk_bytes.unwrap_or(0);
        }
    }

    fn judge(&self, step: &Step, info: &Info) {
        let weights = step.graph.nodes.iter().flat_map(|node| node.weights());
        let places: BTreeMap<_, _> = weights
            .map(|(_, weight)| ((weight.model, weight.tensor), weight.place))
            .collect();
        let bytes_in = |wanted: Place| -> u64 {
            let tensors = places.iter().filter(|(_, place)| **place == wanted);
            tensors
                .map(|(&(model, tensor), _)| {
                    info.models[model as usize].tensors[tensor as usize].size
                })
                .sum()
        };
        let (mapped, copied) = (bytes_in(Place::Mapped), bytes_in(Place::Copied));
        // A model that fitted may have been repacked before another was loaded beside it.
        if copied > 0 && mapped + copied > self.budget {
            console::warn(format_args!(
                "llama.cpp holds {} of weights in memory of its own, which come on top of the budget",
                size(copied)
            ));
        }
    }

    pub(super) fn finish(mut self, info: &Info) {
        while let Some(sifted) = self.sieve.pop() {
            self.count(&sifted, info);
        }
        let outliers = LeftOut {
            start: false,
            ..self.sieve.left_out
        };
        left_out(outliers).into_iter().for_each(console::note);
        let models = self.generation.into_iter();
        let main = models.max_by_key(|(model, _)| info.models[*model as usize].weight_bytes());
        let Some((
            _,
            Generation {
                steps,
                tokens,
                nanoseconds,
                disk_bytes,
            },
        )) = main
        else {
            return;
        };
        // A step may check drafted tokens that are then thrown away.
        let unit = if steps == tokens { "token" } else { "step" };
        console::note(format_args!(
            "Generation with a budget of {}: {:.2} {unit}s a second, and {} from disk a {unit}.",
            size(self.budget),
            steps as f64 * 1e9 / nanoseconds as f64,
            size(disk_bytes / steps),
        ));
    }
}
