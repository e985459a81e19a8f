//! Where a trace's time and bytes went, gathered in one pass over its steps.
//!
//! The field names are the keys of `tokenroof report --format json`.

mod breakdown;
mod disk;
mod experts;
mod model;
mod order;
mod overlap;
mod phase;

use std::collections::BTreeMap;

pub use breakdown::Share;
pub use disk::Resident;
pub use experts::{Experts, HOT_SHARE, Reuse, Router};
use model::ModelTally;
pub use model::{ContextSpeed, ModelSummary, NeverRead};
pub use order::FileOrder;
pub use overlap::{Overlap, overlaps};
pub use phase::PhaseSummary;
use serde::Serialize;
use tokenroof_trace::{Access, Info, Machine, Phase, Speeds, Step};

use crate::cost::Costs;
use crate::outliers::{LeftOut, Sieve, Sifted};
use crate::usage::Usage;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub recorder: String,
    pub command: Vec<String>,
    pub machine: Machine,
    pub limits: Speeds,
    pub processes: Vec<Build>,
    pub cold: bool,
    pub ram_budget: Option<u64>,
    /// Whether the trace has its end, which a killed recorder never writes.
    pub complete: bool,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub notices: Vec<String>,
    pub warmup_steps: u64,
    pub includes_warmup: bool,
    /// Time between steps that no generation waited for: between requests or tests.
    pub idle_ns: u64,
    pub left_out: LeftOut,
    /// Those that ran a counted step, the largest first: a main model before its draft.
    pub models: Vec<ModelSummary>,
}

impl Summary {
    /// llama-bench feeds random tokens, whose routing says little about a text's.
    pub fn has_random_tokens(&self) -> bool {
        (self.processes.iter()).any(|process| process.program.as_deref() == Some("llama-bench"))
    }
}

/// A process, and the llama.cpp that it ran.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Build {
    pub pid: u32,
    /// The program's file name.
    pub program: Option<String>,
    pub build: Option<String>,
    pub cpu_features: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Summarizer {
    includes_warmup: bool,
    warmup_steps: u64,
    costs: Costs,
    accesses: Vec<Access>,
    usage: Usage,
    sieve: Sieve,
    models: BTreeMap<u32, ModelTally>,
}

impl Summarizer {
    pub fn new(includes_warmup: bool) -> Self {
        Self {
            includes_warmup,
            ..Self::default()
        }
    }

    /// Takes every step of one trace, in order, warm-up included.
    pub fn add(&mut self, step: &Step, info: &Info) {
        if let Some(sifted) = self.sieve.push(step, info) {
            self.count(&sifted, info);
        }
    }

    fn count(&mut self, sifted: &Sifted, info: &Info) {
        let step = &sifted.step;
        // `Info::loads` has these too.
        if step.phase == Phase::Load {
            return;
        }
        let context = &info.contexts[step.context as usize];
        if step.phase == Phase::Warmup {
            self.warmup_steps += 1;
            if !self.includes_warmup {
                return;
            }
        }
        step.accesses(info, &mut self.accesses);
        self.usage.add(step, &self.accesses, info);
        let (costs, _) = self.costs.of(step, info);
        let model = self.models.entry(context.model).or_default();
        model.add(sifted, costs, &self.accesses, info);
    }

    /// `info` is the source's after its last step.
    pub fn finish(mut self, info: &Info) -> Summary {
        while let Some(sifted) = self.sieve.pop() {
            self.count(&sifted, info);
        }
        let end = info.end.clone().unwrap_or_default();
        let labels = self.costs.labels();
        let mut models: Vec<_> = (self.models.into_iter())
            .map(|(number, tally)| {
                let tensors = (self.usage).tensors(number as usize, &info.models[number as usize]);
                tally.finish(number, tensors, labels, &end.speeds, info)
            })
            .collect();
        for model in models.iter_mut().filter(|_| self.sieve.left_out.start) {
            (model.first_token_ns, model.first_prompt_ns) = (None, None);
        }
        models.sort_by_key(|model| std::cmp::Reverse(model.size_bytes));
        let processes = info.processes.iter().map(|process| Build {
            pid: process.pid,
            program: (process.command.first())
                .and_then(|path| path.rsplit('/').next().map(str::to_owned)),
            build: process.build.clone(),
            cpu_features: process.cpu_features.clone(),
        });
        Summary {
            recorder: info.run.recorder.clone(),
            command: info.run.command.clone(),
            machine: info.run.machine.clone(),
            limits: end.speeds,
            processes: processes.collect(),
            cold: info.run.cold,
            ram_budget: info.run.ram_budget,
            complete: info.end.is_some(),
            exit_code: end.exit_code,
            signal: end.signal,
            notices: info.notices.clone(),
            warmup_steps: self.warmup_steps,
            includes_warmup: self.includes_warmup,
            idle_ns: self.sieve.gaps.idle_ns,
            left_out: self.sieve.left_out,
            models,
        }
    }
}

/// `None` if there is nothing to divide by.
pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn per_second(amount: u64, time_ns: u64) -> Option<f64> {
    ratio(amount, time_ns).map(|rate| rate * 1e9)
}

/// Sums stop at the largest number, which only a forged trace reaches.
fn grow(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}

/// A total of which no part was measured stays `None`.
fn grow_measured(total: &mut Option<u64>, amount: Option<u64>) {
    if let Some(amount) = amount {
        grow(total.get_or_insert(0), amount);
    }
}

fn sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}
