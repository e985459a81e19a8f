//! The weights left on the host, replayed at one budget or many.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;

use super::placement::Placement;
use super::subject::Site;
use super::{Estimate, Speeds, Subject, disk_time};
use crate::cache::{AccessLog, Items, Loads, Simulator, Strategy};

const CURVE_POINTS: u64 = 20;
/// The stretches of text whose differences give the range of a miss rate.
const STRETCHES: usize = 4;

#[derive(Clone, Debug, Serialize)]
pub struct Curve {
    pub policy: Strategy,
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    pub ram_bytes: u64,
    /// In all the steps, prompts included.
    pub total_misses: u64,
    pub total_disk_bytes: f64,
    /// For one generated token, like those below.
    pub misses_per_token: f64,
    pub disk_bytes_per_token: f64,
    /// The share of the token's weights that comes from disk.
    pub miss_ratio: f64,
    /// Predicted, if a router's choices are requested together. `None` for plain LRU.
    pub tokens_per_second: Option<f64>,
    /// Whether this is enough for `tokenroof run`.
    #[serde(skip)]
    pub can_run: bool,
}

pub(super) struct Host<'a> {
    items: &'a Items,
    runs: Vec<AccessLog>,
    weight_bytes: u64,
    read_bytes: f64,
    speeds: Speeds,
    compute_seconds: Option<Estimate>,
    /// The output layer's share of a token's reads. No expert can be foretold meanwhile.
    output_share: f64,
}

pub(super) fn tokens_per_second(
    compute: Option<Estimate>,
    disk: Option<Estimate>,
) -> Option<Estimate> {
    Some((compute? + disk?).inverse()).filter(|speed| speed.high.is_finite())
}

fn generating(steps: &[Loads]) -> Vec<Loads> {
    let generating = steps.iter().filter(|step| step.generated_tokens > 0);
    generating.copied().collect()
}

impl<'a> Host<'a> {
    pub(super) fn new(
        subject: &'a Subject,
        placement: &Placement,
        speeds: Speeds,
        compute_seconds: Option<Estimate>,
    ) -> Self {
        let on_host = BTreeMap::from_iter(placement.on_host(subject));
        let weight_bytes = on_host.values().map(|usage| usage.weight_bytes).sum();
        let on_host = Vec::from_iter(subject.site_of.iter().map(|it| on_host.contains_key(it)));
        let items = &subject.items;
        let keep = |item: u32| on_host[items.tensors[item as usize] as usize];
        let runs: Vec<_> = subject.runs().iter().map(|run| run.only(keep)).collect();
        let read_by = |site| {
            subject
                .sites
                .get(site)
                .map_or(0.0, |usage| usage.read_bytes)
        };
        let all_read: f64 = subject.sites.keys().map(read_by).sum();
        Self {
            output_share: read_by(&Site::Output) / all_read.max(1.0),
            items,
            read_bytes: items.generating_bytes(&runs).iter().sum(),
            runs,
            weight_bytes,
            speeds,
            compute_seconds,
        }
    }

    fn simulator(&self) -> Simulator<'_> {
        Simulator::new(self.items, &self.runs)
    }

    pub(super) fn least_budget(&self) -> u64 {
        self.simulator().least_budget()
    }

    pub(super) fn all_budgets(&self) -> Vec<u64> {
        let budgets = (1..=CURVE_POINTS).map(|part| self.weight_bytes * part / CURVE_POINTS);
        budgets.filter(|&budget| budget > 0).collect()
    }

    /// The bytes and the seconds that the disk adds to a generated token under `tokenroof run`.
    pub(super) fn disk(&self, budget: u64) -> (Estimate, Option<Estimate>) {
        // Then llama.cpp reads the whole file at its start.
        if budget >= self.weight_bytes {
            return (Estimate::default(), Some(Estimate::default()));
        }
        let simulator = self.simulator();
        let runs = simulator.replay(Strategy::of_run(), budget);
        let mut stretches: Vec<Loads> = Vec::new();
        for steps in runs.iter().map(|steps| generating(steps)) {
            let length = steps.len().div_ceil(STRETCHES.div_ceil(runs.len())).max(1);
            stretches.extend(steps.chunks(length).map(|it| it.iter().sum::<Loads>()));
        }
        let all: Loads = stretches.iter().sum();
        let per_token = |loads: &Loads| loads.bytes / loads.generated_tokens as f64;
        let bytes = Estimate::among(per_token(&all), stretches.iter().map(per_token));
        let relative = bytes * bytes.expected.max(1.0).recip();
        let seconds = self.seconds(all, budget >= simulator.least_budget());
        (bytes, seconds.map(|seconds| seconds * relative))
    }

    /// What it adds to `seconds` of a prompt that `bytes` are read a layer ahead.
    pub(super) fn streaming_seconds(
        &self,
        bytes: f64,
        seconds: Option<Estimate>,
    ) -> Option<Estimate> {
        let loads = Loads {
            bytes,
            misses: u64::from(bytes > 0.0),
            ..Loads::default()
        };
        disk_time::added_seconds(loads, seconds?.expected, &self.speeds)
    }

    fn seconds(&self, loads: Loads, dense_fits: bool) -> Option<Estimate> {
        let tokens = loads.generated_tokens as f64;
        let computing = self.compute_seconds.map_or(0.0, |it| it.expected * tokens);
        let beside = computing * (1.0 - self.output_share);
        let seconds = match dense_fits {
            true => disk_time::added_seconds(loads, beside, &self.speeds),
            false => disk_time::paged_seconds(loads, &self.speeds),
        };
        Some(seconds? * tokens.recip())
    }

    pub(super) fn curves(&self, budgets: &[u64]) -> Vec<Curve> {
        let simulator = self.simulator();
        let point = |policy, ram_bytes| {
            let steps = simulator.replay(policy, ram_bytes).concat();
            let total: Loads = steps.iter().sum();
            let mut loads: Loads = generating(&steps).iter().sum();
            let tokens = loads.generated_tokens as f64;
            if ram_bytes >= self.weight_bytes {
                (loads.misses, loads.bytes) = (0, 0.0);
            }
            let can_run = ram_bytes >= simulator.least_budget();
            let seconds = self.seconds(loads, can_run);
            let speed = tokens_per_second(self.compute_seconds, seconds);
            let speed = speed.filter(|_| policy != Strategy::PlainLru);
            Point {
                ram_bytes,
                total_misses: total.misses,
                total_disk_bytes: total.bytes,
                misses_per_token: loads.misses as f64 / tokens,
                disk_bytes_per_token: loads.bytes / tokens,
                miss_ratio: loads.bytes / self.read_bytes.max(1.0),
                tokens_per_second: speed.map(|speed| speed.expected),
                can_run,
            }
        };
        let curve = |policy| Curve {
            policy,
            points: budgets.par_iter().map(|&ram| point(policy, ram)).collect(),
        };
        Strategy::all().map(curve).collect()
    }
}
