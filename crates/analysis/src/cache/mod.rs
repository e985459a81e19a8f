//! The cache simulator: what each way of choosing weights to keep would read from disk.

mod accesses;
mod belady;
mod outside;
mod replay;

use std::cmp::Reverse;

pub use accesses::{AccessLog, Items};
pub(crate) use accesses::{Requests, Use};
use belady::Belady;
pub use outside::Evictor;
use outside::Outside;
pub use replay::Loads;
use replay::{OneAtATime, replay};
use serde::{Serialize, Serializer};
use tokenroof_probe::policy::Cache;
pub use tokenroof_probe::policy::Policy;

/// All but the first keep the dense weights, and load a router's choices together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Textbook LRU over every weight, as a page cache without readahead would be.
    PlainLru,
    /// What `tokenroof run` can do.
    Online(Policy),
    /// The experts that other tokens used most are never evicted.
    HotSet,
    Belady,
}

impl Strategy {
    /// What `tokenroof run` does by default.
    pub fn of_run() -> Self {
        Self::Online(Policy::default())
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let online = Policy::ALL.into_iter().map(Self::Online);
        let keeping_dense = online.chain([Self::HotSet, Self::Belady]);
        [Self::PlainLru].into_iter().chain(keeping_dense)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PlainLru => "plain_lru",
            Self::Online(policy) => policy.name(),
            Self::HotSet => "hot_set",
            Self::Belady => "belady",
        }
    }
}

impl Serialize for Strategy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Replays runs of one model, each from an empty memory.
pub struct Simulator<'a> {
    items: &'a Items,
    runs: &'a [AccessLog],
    /// The dense items that were read, in the order of first use.
    dense: Vec<u32>,
    /// The most that one token requests of one router, which must always fit.
    expert_spare: u64,
}

impl<'a> Simulator<'a> {
    pub fn new(items: &'a Items, runs: &'a [AccessLog]) -> Self {
        let mut seen = vec![false; items.sizes.len()];
        let (mut dense, mut expert_spare) = (Vec::new(), 0);
        for step in runs.iter().flat_map(|run| &run.steps) {
            for request in step.each() {
                let first = request[0].item as usize;
                let sizes = request.iter().map(|used| items.sizes[used.item as usize]);
                let bytes = sizes.fold(0, u64::saturating_add);
                if !items.is_expert[first] {
                    if !std::mem::replace(&mut seen[first], true) {
                        dense.push(first as u32);
                    }
                } else if step.generates {
                    expert_spare = expert_spare.max(bytes / u64::from(step.tokens));
                }
            }
        }
        Self {
            items,
            runs,
            dense,
            expert_spare,
        }
    }

    /// The dense weights and one layer's experts: with less, even dense weights come from disk.
    pub fn least_budget(&self) -> u64 {
        let add = |sum: u64, &item: &u32| sum.saturating_add(self.items.sizes[item as usize]);
        self.dense.iter().fold(self.expert_spare, add)
    }

    /// For each run, what each step loads.
    pub fn replay(&self, strategy: Strategy, budget: u64) -> Vec<Vec<Loads>> {
        let sizes = &self.items.sizes;
        let replay_one = |(index, run)| match strategy {
            Strategy::PlainLru => {
                let cache = Cache::new(Policy::Lru, sizes, budget);
                replay(run, self.items, OneAtATime(cache))
            }
            Strategy::Online(policy) => replay(run, self.items, self.cache(policy, budget, &[])),
            Strategy::HotSet => self.hot_set(index, budget),
            Strategy::Belady => {
                let memory = Belady::new(run, sizes, self.pinned(budget), budget);
                replay(run, self.items, memory)
            }
        };
        self.runs.iter().enumerate().map(replay_one).collect()
    }

    /// What each step of the first run loads, with the dense weights kept as our own policies keep them.
    pub fn replay_with<E: Evictor>(
        &self,
        evictor: &mut E,
        budget: u64,
    ) -> Result<Vec<Loads>, E::Error> {
        let mut memory = Outside::new(evictor, &self.items.sizes, self.pinned(budget), budget);
        let loads = replay(&self.runs[0], self.items, &mut memory);
        memory.outcome.map(|()| loads)
    }

    fn pinned(&self, budget: u64) -> Vec<bool> {
        let cache = self.cache(Policy::Lru, budget, &[]);
        let items = 0..self.items.sizes.len() as u32;
        items.map(|item| cache.is_pinned(item)).collect()
    }

    fn cache(&self, policy: Policy, budget: u64, hot: &[u32]) -> Cache {
        let mut cache = Cache::new(policy, &self.items.sizes, budget);
        cache.pin_dense(&self.dense, hot, self.expert_spare);
        cache
    }

    /// No step is scored with a set that it helped to choose. Several runs are each scored with
    /// the set of the others, and a lone run's halves with each other's.
    fn hot_set(&self, index: usize, budget: u64) -> Vec<Loads> {
        let run = &self.runs[index];
        let with_set_of = |steps: &mut dyn Iterator<Item = &Requests>| {
            let cache = self.cache(Policy::Lru, budget, &self.hottest_first(steps));
            replay(run, self.items, cache)
        };
        if self.runs.len() > 1 {
            let others = self.runs[..index].iter().chain(&self.runs[index + 1..]);
            return with_set_of(&mut others.flat_map(|run| &run.steps));
        }
        let generating = Vec::from_iter((0..run.steps.len()).filter(|&at| run.steps[at].generates));
        let middle = generating.get(generating.len() / 2).copied().unwrap_or(0);
        let mut loads = with_set_of(&mut run.steps[middle..].iter());
        loads.truncate(middle);
        loads.extend(&with_set_of(&mut run.steps[..middle].iter())[middle..]);
        loads
    }

    fn hottest_first(&self, steps: &mut dyn Iterator<Item = &Requests>) -> Vec<u32> {
        let mut counts = vec![0_u64; self.items.sizes.len()];
        for used in steps.flat_map(Requests::generating_uses) {
            counts[used.item as usize] += u64::from(used.tokens);
        }
        // A tensor that is never read, such as one on a GPU, must not take room.
        let tensors = &self.items.tensors;
        let mut read = vec![false; tensors.last().map_or(0, |&last| last as usize + 1)];
        for used in self.runs.iter().flat_map(AccessLog::uses) {
            read[tensors[used.item as usize] as usize] = true;
        }
        let may_be_hot = |item: usize| self.items.is_expert[item] && read[tensors[item] as usize];
        let mut experts = Vec::from_iter(0..counts.len() as u32);
        experts.retain(|&item| may_be_hot(item as usize));
        experts.sort_by_key(|&item| Reverse(counts[item as usize]));
        experts
    }
}

#[cfg(test)]
mod tests;
