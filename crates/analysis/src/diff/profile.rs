//! One trace's time, cut into parts that add up and into stretches that show its noise.

use std::collections::{BTreeMap, HashMap};

use tokenroof_trace::{Info, Phase, Step, Window};

use super::setup::Setup;
use super::sums::{Stretch, Sums, merged};
use crate::by_model::ByModel;
use crate::contention::{self, Contention};
use crate::cost::{Costs, Kernel, Label};
use crate::notices::{self, Notice};
use crate::outliers::{Counter, LeftOut, Sieve, Sifted};
use crate::serving::Served;

/// A phase keeps between half this many stretches and this many.
const MAX_STRETCHES: usize = 16;
/// A longer pause within a generation, unless the token itself is slow, is not the model's.
const IDLE_NS: u64 = 2_000_000_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "{0}: the trace has no prompt and no generated token, and `diff` compares only language models; record a run that reaches one, or choose a window that has one"
)]
pub struct Empty(String);

#[derive(Clone, Debug)]
pub(crate) struct PhaseProfile {
    pub(crate) setup: Setup,
    pub(super) stretches: Vec<Stretch>,
    /// Those that `at_best` rests on.
    pub(super) steps: u64,
    /// Each kernel's nanoseconds a token at its best.
    pub(super) at_best: BTreeMap<Kernel, f64>,
    /// The same within each stretch.
    pub(super) stretches_at_best: Vec<BTreeMap<Kernel, f64>>,
}

/// Loading the model, making its context and warming it up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    pub(super) nanoseconds: f64,
    pub(super) disk_bytes: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Profile {
    pub(super) location: String,
    pub(crate) phases: BTreeMap<Phase, PhaseProfile>,
    pub(super) start: Option<Start>,
    pub(super) served: Served,
    pub(super) window: Window,
    pub(super) notices: Vec<Notice>,
    pub(super) left_out: LeftOut,
    pub(super) slowdown_by_others: Option<f64>,
}

pub type Profiler = Sieve<Profiled>;

#[derive(Clone, Default)]
pub struct Profiled {
    costs: Costs,
    contention: contention::Tally,
    models: ByModel<Gathered>,
    /// When each context's last step ended.
    ends: HashMap<u32, u64>,
}

#[derive(Clone, Default)]
struct Gathered {
    phases: BTreeMap<Phase, Stretches>,
    /// When the last warm-up before the first token ended.
    warm_ns: u64,
    warm_up_disk_bytes: f64,
}

#[derive(Clone, Default)]
struct Stretches {
    sums: Vec<Sums>,
    /// Each stretch is two to this power steps long.
    doublings: u32,
    /// The first of the steps with most tokens.
    sample: Step,
}

impl Stretches {
    fn current(&mut self) -> &mut Sums {
        // A step that only tried a draft has delivered nothing.
        let is_full = |last: &Sums| last.steps >= 1 << self.doublings && last.tokens > 0.0;
        if self.sums.last().is_none_or(is_full) {
            if self.sums.len() == MAX_STRETCHES {
                self.sums = self.sums.chunks(2).map(merged).collect();
                self.doublings += 1;
            }
            self.sums.push(Sums::default());
        }
        let last = self.sums.len() - 1;
        &mut self.sums[last]
    }

    fn finish(mut self, labels: &[Label], info: &Info) -> PhaseProfile {
        // A short last stretch would pass for noise.
        if let [.., full, rest] = &mut self.sums[..]
            && rest.tokens < full.tokens / 2.0
        {
            full.merge(rest);
            self.sums.pop();
        }
        let all = merged(&self.sums);
        let paces = all.warm_paces(labels, info);
        let stretches = self.sums.iter().map(|sums| sums.parts(labels, &paces));
        PhaseProfile {
            setup: Setup::of(&self.sample, &all, info),
            stretches: stretches.collect(),
            steps: all.own_steps,
            at_best: all.at_best(labels),
            stretches_at_best: self.sums.iter().map(|sums| sums.at_best(labels)).collect(),
        }
    }
}

impl Counter for Profiled {
    fn count(&mut self, sifted: &Sifted, info: &Info) {
        let step = &sifted.step;
        self.contention.add(step);
        if sifted.is_outlier || step.stop.is_some() {
            // The delay lies between the steps of every other context too.
            self.ends.clear();
        }
        if sifted.is_outlier || step.phase == Phase::Load || step.tokens == 0 {
            return;
        }
        let last_end = self.ends.insert(step.context, step.end_ns());
        let gathered = self.models.of(step, info);
        if step.phase == Phase::Warmup {
            if gathered.phases.is_empty() {
                gathered.warm_ns = step.end_ns();
                gathered.warm_up_disk_bytes += step.disk_bytes.unwrap_or(0) as f64;
            }
            return;
        }
        // What comes before a prompt is the wait for it.
        let pause = last_end.filter(|_| matches!(step.phase, Phase::Generate | Phase::Mixed));
        let drafts_ns = sifted.drafting_ns.saturating_add(sifted.draft_prompt_ns);
        let pause = pause.map(|end| step.time_ns.saturating_sub(end).saturating_sub(drafts_ns));
        let idle_ns = sifted.gap_ns.map_or(0, |_| IDLE_NS);
        let pause = pause.filter(|&pause| pause < idle_ns.max(10 * step.duration_ns));
        let overhead_ns = step.overhead_ns.unwrap_or(0);
        let between_ns = pause.unwrap_or(0).saturating_sub(overhead_ns);
        let stretches = gathered.phases.entry(step.phase).or_default();
        if step.tokens > stretches.sample.tokens {
            stretches.sample = step.clone();
        }
        let (costs, labels) = self.costs.of(step, info);
        let sums = stretches.current();
        sums.add(sifted, costs, labels.len(), between_ns);
    }
}

impl Profiler {
    /// Of the steps so far. Only the largest model is profiled, and a draft's time is one part.
    pub fn snapshot(&self, location: &str, info: &Info) -> Result<Profile, Empty> {
        let Self {
            counter,
            left_out,
            requests,
            ..
        } = &self.settled(info);
        let main = counter.models.main(info);
        let main = main.filter(|(_, gathered)| !gathered.phases.is_empty());
        let (model, gathered) = main.ok_or_else(|| Empty(location.to_owned()))?;
        let load = info.loads.iter().find(|load| load.model as usize == model);
        let context = info.contexts.iter().find(|it| it.model as usize == model);
        let ready_ns = gathered
            .warm_ns
            .max(context.and_then(|it| it.made_ns).unwrap_or(0));
        let labels = counter.costs.labels();
        let phases = gathered.phases.iter();
        let phases = phases.map(|(&phase, all)| (phase, all.clone().finish(labels, info)));
        Ok(Profile {
            location: location.to_owned(),
            start: load
                .filter(|_| !left_out.start && self.has_start(info))
                .map(|load| Start {
                    nanoseconds: ready_ns.saturating_sub(load.time_ns).max(load.duration_ns) as f64,
                    disk_bytes: load
                        .disk_bytes
                        .map(|bytes| bytes as f64 + gathered.warm_up_disk_bytes),
                }),
            phases: phases.collect(),
            served: requests.of_model(model as u32, info),
            window: requests.window,
            notices: notices::of(info),
            left_out: *left_out,
            slowdown_by_others: counter
                .contention
                .finish()
                .and_then(Contention::slowdown_by_others),
        })
    }
}

impl Profile {
    pub fn is_same_run(&self, other: &Self) -> bool {
        let times = |run: &Self| Vec::from_iter(run.phases.values().map(PhaseProfile::seconds));
        times(self) == times(other)
    }
}

impl PhaseProfile {
    pub(crate) fn tokens(&self) -> f64 {
        self.stretches.iter().map(|stretch| stretch.tokens).sum()
    }

    pub(crate) fn seconds(&self) -> f64 {
        let parts = self.stretches.iter().flat_map(|it| &it.nanoseconds);
        parts.map(|part| part.1).sum::<f64>() / 1e9
    }
}
