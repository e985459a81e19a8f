//! Where a trace's time and bytes went, gathered in one pass over its steps.
//!
//! The field names are the keys of `tokenroof report --format json`.

mod breakdown;
mod depth;
mod experts;
mod kernels;
mod model;
mod order;
mod overlap;
mod phase;

use std::collections::BTreeMap;

pub use breakdown::Share;
pub use depth::DepthSpeed;
pub use experts::{Experts, Reuse, Router};
pub use kernels::KernelShare;
use model::ModelTally;
pub use model::{ContextSpeed, ContextUse, ModelSummary, NeverRead, Resident};
pub use order::FileOrder;
pub use overlap::{Overlap, overlaps};
pub use phase::PhaseSummary;
use serde::Serialize;
use tokenroof_llama::flags::Flags;
use tokenroof_llama::program::is_bench;
use tokenroof_llama::redact::file_name;
use tokenroof_trace::{Access, Info, Machine, Phase, Speeds, Window};

use crate::contention::{self, Contention};
use crate::cost::Costs;
use crate::outliers::{Counter, LeftOut, Sieve, Sifted};
use crate::serving::Served;
pub use crate::tallies::ratio;
use crate::tallies::{entry, grow};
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
    pub contention: Option<Contention>,
    /// The stretch that was asked for, if that is not the whole trace.
    pub window: Option<Window>,
    /// The recorder dropped the steps before this time.
    pub dropped_until_ns: Option<u64>,
    /// Those that ran a counted step, the largest first, and drafts last.
    pub models: Vec<ModelSummary>,
}

impl Summary {
    /// llama-bench feeds random tokens, whose routing says little about a text's.
    pub fn has_random_tokens(&self) -> bool {
        let mut processes = self.processes.iter();
        processes.any(|process| process.program.as_deref().is_some_and(is_bench))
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
    #[serde(skip)]
    pub(crate) command: Vec<String>,
    #[serde(skip)]
    pub(crate) flags: Option<Flags>,
}

pub type Summarizer = Sieve<Totals>;

#[derive(Clone, Default)]
pub struct Totals {
    includes_warmup: bool,
    warmup_steps: u64,
    costs: Costs,
    accesses: Vec<Access>,
    usage: Usage,
    contention: contention::Tally,
    /// By number, and whether the steps are a draft's.
    models: BTreeMap<(u32, bool), ModelTally>,
}

impl Counter for Totals {
    fn count(&mut self, sifted: &Sifted, info: &Info) {
        let step = &sifted.step;
        // `Info::loads` has these too.
        if step.phase == Phase::Load {
            return;
        }
        if step.phase == Phase::Warmup {
            self.warmup_steps += 1;
            if !self.includes_warmup {
                return;
            }
        }
        step.accesses(info, &mut self.accesses);
        self.usage.add(step, &self.accesses, info);
        let (costs, _) = self.costs.of(step, info);
        self.contention.add(step);
        let key = (info.context_of(step).model, info.is_draft(step));
        let model = self.models.entry(key).or_default();
        model.add(sifted, costs, &self.accesses, info);
    }
}

impl Summarizer {
    pub fn new(includes_warmup: bool) -> Self {
        let mut summarizer = Self::default();
        summarizer.counter.includes_warmup = includes_warmup;
        summarizer
    }

    /// Of the steps so far. `info` is the source's latest.
    pub fn snapshot(&self, info: &Info) -> Summary {
        let settled = self.settled(info);
        let (totals, end) = (settled.counter, info.end.clone().unwrap_or_default());
        let mut models = Vec::new();
        for ((number, is_draft), tally) in totals.models {
            let table = &info.models[number as usize];
            let tensors = totals.usage.tensors(number as usize, table);
            let served = match is_draft {
                true => Served::default(),
                false => settled.requests.of_model(number, info),
            };
            let mut model = tally.finish(
                (number, is_draft),
                served,
                tensors,
                totals.costs.labels(),
                info,
            );
            if settled.left_out.start || !self.has_start(info) {
                (model.first_token_ns, model.first_prompt_ns) = (None, None);
            }
            models.push(model);
        }
        models.sort_by_key(|model| (model.is_draft, std::cmp::Reverse(model.size_bytes)));
        let processes = info.processes.iter().map(|process| Build {
            pid: process.pid,
            program: process.command.first().map(|it| file_name(it).to_owned()),
            build: process.build.clone(),
            cpu_features: process.cpu_features.clone(),
            command: process.command.clone(),
            flags: process.flags.clone(),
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
            warmup_steps: totals.warmup_steps,
            includes_warmup: totals.includes_warmup,
            idle_ns: settled.gaps.idle_ns,
            left_out: settled.left_out,
            contention: totals.contention.finish(),
            window: Some(settled.requests.window).filter(|window| !window.is_whole()),
            dropped_until_ns: info.run.dropped_until_ns,
            models,
        }
    }
}

fn per_second(amount: u64, time_ns: u64) -> Option<f64> {
    ratio(amount, time_ns).map(|rate| rate * 1e9)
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
