//! Which experts are hot, and how much of one token's routing the next reuses.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use tokenroof_trace::{Extent, Info, Phase, Step};

use super::{ratio, sum};
use crate::routing::by_token;

/// The part of a router's experts that counts as hot.
const HOT_SHARE: f64 = 0.25;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Experts {
    /// Over all routers.
    pub count: u64,
    pub choices: u64,
    /// `None` unless every choice was seen.
    pub never_chosen: Option<u64>,
    /// The part of the choices that went to each router's hottest quarter.
    pub hot_share: Option<f64>,
    /// What `hot_share` would be if all experts were chosen equally often.
    pub even_share: Option<f64>,
    /// Runs of a router whose choices were seen only in part, or not at all.
    pub incomplete_routings: u64,
    pub reuse: Vec<Reuse>,
    pub routers: Vec<Router>,
}

/// How many of a token's experts the token before it, in the same sequence, had chosen too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Reuse {
    pub phase: Phase,
    pub choices: u64,
    pub reused: u64,
    pub share: f64,
    /// The share if every token chose at random.
    pub chance: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Router {
    pub layer: Option<u32>,
    /// Over all the tensors that an expert has a slice of.
    pub expert_bytes: u64,
    /// Tokens whose routing was seen. The last layer routes fewer.
    pub tokens: u64,
    /// How many of them chose each expert.
    pub counts: Vec<u64>,
}

impl Router {
    /// The hottest quarter. Ties go to the lower number.
    pub fn hot(&self) -> Vec<usize> {
        let mut experts: Vec<_> = (0..self.counts.len()).collect();
        experts.sort_by_key(|&expert| Reverse(self.counts[expert]));
        experts.truncate((self.counts.len() as f64 * HOT_SHARE).ceil() as usize);
        experts
    }

    pub(super) fn choices_of(&self, experts: &[usize]) -> u64 {
        experts.iter().map(|&expert| self.counts[expert]).sum()
    }
}

#[derive(Clone, Default)]
pub(super) struct ExpertTally {
    /// By layer, and by place among that layer's routers.
    routers: BTreeMap<(Option<u32>, u32), RouterTally>,
    reuse: BTreeMap<Phase, Reuse>,
    incomplete: u64,
    /// Only the first choices of some token were kept, which would look like skew.
    cuts_choices: bool,
    /// Stands in for positions, in each context whose batches were not seen.
    step_counts: HashMap<u32, u32>,
}

#[derive(Clone)]
struct RouterTally {
    router: Router,
    /// By context and sequence.
    latest: BTreeMap<(u32, u32), Choice>,
}

#[derive(Clone, Default)]
struct Choice {
    position: u32,
    /// In ascending order.
    experts: Vec<u32>,
}

impl ExpertTally {
    pub(super) fn add(&mut self, step: &Step, info: &Info) {
        let step_count = self.step_counts.entry(step.context).or_default();
        *step_count = step_count.wrapping_add(1);
        let lone_token = (step.tokens == 1 && step.phase == Phase::Generate).then_some(*step_count);
        let reuse = self.reuse.entry(step.phase).or_default();
        let mut key = None;
        for (index, routing) in (0..).zip(&step.routing) {
            let place = match key {
                Some((layer, place)) if layer == routing.layer => place + 1,
                _ => 0,
            };
            let entry = self.routers.entry(*key.insert((routing.layer, place)));
            let tally = entry.or_insert_with(|| RouterTally::new(step, index, info));
            self.incomplete += u64::from(!routing.complete);
            for (token, experts) in by_token(step, routing) {
                tally.count(experts);
                let is_whole = experts.len() == routing.per_token as usize;
                self.cuts_choices |= !is_whole;
                let whose = match token.and_then(|token| step.batch.get(token as usize)) {
                    Some(token) => Some((token.sequence, token.position)),
                    None => lone_token.map(|position| (0, position)),
                };
                if let Some((sequence, position)) = whose.filter(|_| is_whole) {
                    tally.follow((step.context, sequence), position, experts, reuse);
                }
            }
        }
    }

    pub(super) fn finish(self) -> Option<Experts> {
        let routers: Vec<_> = self.routers.into_values().map(|it| it.router).collect();
        let counts = || routers.iter().flat_map(|router| &router.counts);
        let choices = sum(counts().copied());
        let hot = routers.iter().map(|it| it.choices_of(&it.hot()));
        let reuse = self.reuse.into_iter().filter_map(|(phase, reuse)| {
            Some(Reuse {
                phase,
                share: ratio(reuse.reused, reuse.choices)?,
                chance: reuse.chance / reuse.choices as f64,
                ..reuse
            })
        });
        (!routers.is_empty()).then_some(Experts {
            count: counts().count() as u64,
            choices,
            never_chosen: (self.incomplete == 0)
                .then(|| counts().filter(|&&count| count == 0).count() as u64),
            hot_share: ratio(sum(hot), choices).filter(|_| !self.cuts_choices),
            even_share: even_share(&routers),
            incomplete_routings: self.incomplete,
            reuse: reuse.collect(),
            routers,
        })
    }
}

/// The hot experts' part of all experts, which rounding may put above a quarter.
fn even_share(routers: &[Router]) -> Option<f64> {
    let hot = sum(routers.iter().map(|router| router.hot().len() as u64));
    let all = sum(routers.iter().map(|router| router.counts.len() as u64));
    ratio(hot, all)
}

impl RouterTally {
    fn new(step: &Step, routing: u32, info: &Info) -> Self {
        let mut router = Router {
            layer: step.routing[routing as usize].layer,
            ..Router::default()
        };
        let nodes = step.graph.nodes.iter();
        let nodes = nodes.filter(|node| node.routing == Some(routing));
        for (_, weight) in nodes.flat_map(|node| node.weights()) {
            let tensor = info.row_of(weight);
            if let (Extent::Experts, Some(experts)) = (weight.extent, tensor.experts) {
                super::grow(&mut router.expert_bytes, tensor.slice_bytes());
                router.counts.resize(experts as usize, 0);
            }
        }
        let latest = BTreeMap::new();
        Self { router, latest }
    }

    fn count(&mut self, experts: &[u32]) {
        self.router.tokens += 1;
        for &expert in experts {
            *super::entry(&mut self.router.counts, expert as usize) += 1;
        }
    }

    fn follow(&mut self, sequence: (u32, u32), position: u32, experts: &[u32], reuse: &mut Reuse) {
        let latest = self.latest.entry(sequence).or_default();
        if !latest.experts.is_empty() && latest.position.checked_add(1) == Some(position) {
            let is_reused = |expert: &&u32| latest.experts.binary_search(expert).is_ok();
            reuse.choices += experts.len() as u64;
            reuse.reused += experts.iter().filter(is_reused).count() as u64;
            let pairs = experts.len() as f64 * latest.experts.len() as f64;
            reuse.chance += pairs / self.router.counts.len() as f64;
        }
        latest.position = position;
        experts.clone_into(&mut latest.experts);
        latest.experts.sort_unstable();
    }
}
