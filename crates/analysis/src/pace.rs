//! How a run fares under a budget. Unlike a summary, this takes no more memory as a server runs on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tokenroof_trace::{Info, Phase, Place, Step};

use crate::cache::{AccessLog, Items, Loads, Policy, Simulator, Strategy};
use crate::findings::NEAR_LIMIT;
use crate::outliers::{Counter, LeftOut, Sieve, Sifted};
use crate::plan::{Speeds, disk_time};

/// The latest steps, up to this many tokens, tell what more memory would give.
const REPLAYED_TOKENS: u64 = 1024;
const LARGER_BUDGETS: [f64; 2] = [1.25, 1.5];

#[derive(Clone, Debug, PartialEq)]
pub struct Pace {
    /// The largest model's delivered tokens, with the time of drafting them.
    pub generation: Option<Generation>,
    pub limit: Option<Limit>,
    /// Larger budgets with their steps a second. The last holds all the CPU's weights.
    pub with_more: Vec<(u64, f64)>,
    pub left_out: LeftOut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Generation {
    pub steps: u64,
    pub tokens: u64,
    pub time_ns: u64,
    pub disk_bytes: u64,
    /// That of the last step; `None` if the model was left alone.
    pub budget: Option<u64>,
    missed_bytes: u64,
    waited_ns: u64,
    /// Whether some step waited for the page cache, which cannot be told from computing.
    pub hides_waits: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub bound: Bound,
    /// The speed, as a share of what that bound alone would allow.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    Disk {
        bytes_per_second: f64,
    },
    Memory {
        bytes_per_second: f64,
    },
    Arithmetic,
    /// Of which a GPU has a part.
    Computing,
    /// The share is that of the disk's limit, and the cores' is not known.
    Untold {
        bytes_per_second: f64,
    },
}

#[derive(Clone, Default)]
pub struct Tally {
    generation: Generation,
    latest: VecDeque<Step>,
    latest_tokens: u64,
}

pub type Pacer = Sieve<BTreeMap<u32, Tally>>;

impl Counter for BTreeMap<u32, Tally> {
    fn count(&mut self, sifted: &Sifted, info: &Info) {
        let step = &sifted.step;
        if step.tokens == 0 || info.is_draft(step) {
            return;
        }
        let tally = self.entry(info.context_of(step).model).or_default();
        tally.remember(step);
        if step.phase != Phase::Generate || sifted.is_outlier {
            return;
        }
        let generation = &mut tally.generation;
        generation.steps += 1;
        generation.tokens += u64::from(sifted.tokens);
        generation.time_ns += step.call_ns() + sifted.drafting_ns;
        generation.disk_bytes += step.disk_bytes.unwrap_or(0);
        let paged = step.paged();
        generation.budget = paged.map(|paged| paged.budget);
        let missed_bytes = paged.map_or(step.disk_bytes.unwrap_or(0), |it| it.missed_bytes);
        let waited_ns = paged.and_then(|paged| paged.waited_ns);
        generation.missed_bytes += missed_bytes;
        generation.waited_ns += waited_ns.unwrap_or(0);
        generation.hides_waits |= paged.is_some() && waited_ns.is_none() && missed_bytes > 0;
    }
}

impl Pacer {
    /// `measure` gives the speeds of memory and of the disk that holds the model with this number.
    pub fn snapshot(&self, info: &Info, measure: impl FnOnce(u32) -> Speeds) -> Pace {
        let mut settled = self.settled(info);
        // No figure here includes the start.
        settled.left_out.start = false;
        let models = settled.counter.into_iter();
        let models = models.filter(|(_, tally)| tally.generation.steps > 0);
        let main = models.max_by_key(|(model, _)| info.models[*model as usize].weight_bytes());
        let mut pace = Pace {
            generation: main.as_ref().map(|(_, tally)| tally.generation),
            limit: None,
            with_more: Vec::new(),
            left_out: settled.left_out,
        };
        if let Some((model, tally)) = main
            && let Some(replay) = Replay::of(&tally, model, info)
        {
            let speeds = tally.generation.at_least_achieved(measure(model));
            pace.limit = tally.generation.limit(&replay, &speeds);
            let policy = info.run.ram_policy.as_deref().and_then(Policy::named);
            let more = replay.with_more(&tally.generation, policy.unwrap_or_default(), &speeds);
            pace.with_more = more.unwrap_or_default();
        }
        pace
    }
}

impl Tally {
    fn remember(&mut self, step: &Step) {
        self.latest.push_back(Step {
            graph: step.graph.clone(),
            context: step.context,
            phase: step.phase,
            tokens: step.tokens,
            routing: step.routing.clone(),
            ..Step::default()
        });
        self.latest_tokens += u64::from(step.tokens);
        while let Some(oldest) = (self.latest)
            .pop_front_if(|it| self.latest_tokens - u64::from(it.tokens) >= REPLAYED_TOKENS)
        {
            self.latest_tokens -= u64::from(oldest.tokens);
        }
    }
}

impl Generation {
    fn seconds(&self) -> f64 {
        self.time_ns as f64 / 1e9
    }

    fn computing_seconds(&self) -> f64 {
        self.time_ns.saturating_sub(self.waited_ns) as f64 / 1e9
    }

    /// A brief reading of the disk may fall short of what the run itself got from it.
    fn at_least_achieved(&self, speeds: Speeds) -> Speeds {
        let achieved = self.disk_bytes.max(if self.hides_waits {
            0
        } else {
            self.missed_bytes
        }) as f64
            / self.seconds();
        Speeds {
            disk_bytes_per_second: speeds.disk_bytes_per_second.map(|it| it.max(achieved)),
            ..speeds
        }
    }

    fn limit(&self, replay: &Replay, speeds: &Speeds) -> Option<Limit> {
        let limit = |bound, seconds: f64| {
            let share = (seconds / self.seconds()).min(1.0);
            Some(Limit { bound, share })
        };
        let computing = self.computing_seconds();
        if self.budget.is_some() && self.missed_bytes > 0 {
            let bytes_per_second = speeds.disk_bytes_per_second?;
            // The page cache may have held what the policy had given up.
            let bytes = if self.hides_waits {
                self.missed_bytes.min(self.disk_bytes)
            } else {
                self.missed_bytes
            };
            let reading = bytes as f64 / bytes_per_second;
            if self.hides_waits {
                return limit(Bound::Untold { bytes_per_second }, reading);
            } else if reading >= computing {
                return limit(Bound::Disk { bytes_per_second }, reading);
            }
        }
        if replay.uses_device {
            return limit(Bound::Computing, computing);
        }
        let bytes_per_second = speeds.memory_bytes_per_second?;
        match replay.bytes_a_step()? * self.steps as f64 / bytes_per_second {
            reading if reading >= NEAR_LIMIT * computing => {
                limit(Bound::Memory { bytes_per_second }, reading)
            }
            _ => limit(Bound::Arithmetic, computing),
        }
    }
}

/// The latest steps' reads of the weights that the CPU holds.
struct Replay {
    items: Items,
    runs: [AccessLog; 1],
    generating_steps: usize,
    host_bytes: u64,
    uses_device: bool,
}

impl Replay {
    fn of(tally: &Tally, model: u32, info: &Info) -> Option<Self> {
        let tensors = &info.models[model as usize].tensors;
        let (items, mut run) = (Items::of(tensors)?, AccessLog::default());
        let generating = tally.latest.iter().filter(|it| it.phase == Phase::Generate);
        // The first pass only fills the memory, which is the same work at any budget.
        let twice = tally.latest.iter().chain(generating.clone());
        twice.for_each(|step| run.add(step, info, &items));
        let last = generating.clone().next_back()?;
        let own = || last.graph.weights().filter(|it| it.model == model);
        let on_host = own().filter(|weight| weight.place != Place::Device);
        let on_host: BTreeSet<_> = on_host.map(|weight| weight.tensor).collect();
        Some(Self {
            runs: [run.only(|item| on_host.contains(&items.tensors[item as usize]))],
            generating_steps: generating.count(),
            host_bytes: on_host.iter().map(|&it| tensors[it as usize].size).sum(),
            uses_device: own().any(|weight| weight.place == Place::Device),
            items,
        })
    }

    fn bytes_a_step(&self) -> Option<f64> {
        let bytes: f64 = self.items.generating_bytes(&self.runs).iter().sum();
        Some(bytes / (2 * self.generating_steps) as f64).filter(|&bytes| bytes > 0.0)
    }

    /// The time that the disk was seen to cost shrinks as `plan` would have it shrink.
    fn with_more(
        &self,
        seen: &Generation,
        policy: Policy,
        speeds: &Speeds,
    ) -> Option<Vec<(u64, f64)>> {
        let budget = seen
            .budget
            .filter(|_| !seen.hides_waits && seen.waited_ns > 0)?;
        let computing = seen.computing_seconds() / seen.steps as f64;
        let simulator = Simulator::new(&self.items, &self.runs);
        let added = |budget| {
            let steps = simulator.replay(Strategy::Online(policy), budget).concat();
            let loads: Loads = steps.iter().rev().take(self.generating_steps).sum();
            let beside = computing * self.generating_steps as f64;
            Some(disk_time::added_seconds(loads, beside, speeds)?.expected)
        };
        let waiting = seen.seconds() / seen.steps as f64 - computing;
        let now = added(budget).filter(|&seconds| seconds > 0.0)?;
        let larger = LARGER_BUDGETS.map(|factor| (budget as f64 * factor) as u64);
        let larger = larger.into_iter().filter(|&bytes| bytes < self.host_bytes);
        let speed = |bytes| Some((bytes, (computing + waiting * added(bytes)? / now).recip()));
        let all = (self.host_bytes, computing.recip());
        larger.map(speed).chain([Some(all)]).collect()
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
