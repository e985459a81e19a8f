//! What a traced token would have taken with every weight in memory, site by site.

use std::collections::BTreeMap;

use tokenroof_llama::Operator;
use tokenroof_trace::Step;

use super::subject::{Site, Traced, Usage};
use super::{Caveat, disk_time};
use crate::cost::Cost;

/// The steps without a wait for the disk that a mean needs.
const ENOUGH_STEPS: f64 = 8.0;

/// Sums over some generating steps.
#[derive(Clone, Default)]
struct Sums {
    steps: f64,
    tokens: f64,
    graph_seconds: f64,
    overhead_seconds: f64,
    waited_seconds: f64,
    /// The CPU's operators. The rest of the graph's time is a GPU's.
    seconds: BTreeMap<Site, f64>,
    kv_bytes: BTreeMap<Site, f64>,
}

#[derive(Clone, Default)]
pub(super) struct Timing {
    all: Sums,
    /// The steps that did not touch the disk, or whose wait for it is known and left out.
    warm: Sums,
    /// Each site's least time for a token.
    fastest: BTreeMap<Site, f64>,
}

impl Sums {
    /// `tokenroof run` waits for the disk inside the experts' products.
    fn leave_out(&mut self, waited: f64) {
        let mut experts = Vec::from_iter(&mut self.seconds);
        experts.retain(|(site, _)| matches!(site, Site::Experts(_)));
        let all: f64 = experts.iter().map(|(_, seconds)| **seconds).sum();
        self.waited_seconds = waited.min(all);
        for (_, seconds) in experts.into_iter().filter(|_| all > 0.0) {
            *seconds *= 1.0 - self.waited_seconds / all;
        }
    }

    fn merge(&mut self, other: &Self) {
        self.steps += other.steps;
        self.tokens += other.tokens;
        self.graph_seconds += other.graph_seconds;
        self.overhead_seconds += other.overhead_seconds;
        self.waited_seconds += other.waited_seconds;
        for (&site, seconds) in &other.seconds {
            *self.seconds.entry(site).or_default() += seconds;
        }
        for (&site, bytes) in &other.kv_bytes {
            *self.kv_bytes.entry(site).or_default() += bytes;
        }
    }
}

impl Timing {
    pub(super) fn add(&mut self, step: &Step, costs: &[Cost], model: u32, site_of: &[Site]) {
        let mut sums = Sums {
            steps: 1.0,
            tokens: step.tokens.into(),
            graph_seconds: step.duration_ns as f64 / 1e9,
            overhead_seconds: step.overhead_ns.unwrap_or(0) as f64 / 1e9,
            ..Sums::default()
        };
        for cost in costs {
            let nodes = cost.nodes(&step.graph);
            let mut weights = nodes.iter().flat_map(|node| node.weights());
            let weight = weights.find(|(_, weight)| weight.model == model);
            let site = match (weight, nodes[0].layer) {
                _ if cost.node == 0 && nodes[0].operator() == Operator::GetRows => Site::Input,
                (Some((_, weight)), _) => site_of[weight.tensor as usize],
                (None, Some(layer)) => Site::Layer(layer),
                (None, None) => Site::Input,
            };
            if let Some(time_ns) = cost.time_ns.filter(|_| !nodes[0].is_on_device()) {
                *sums.seconds.entry(site).or_default() += time_ns as f64 / 1e9;
            }
            if cost.kv_bytes > 0 {
                *sums.kv_bytes.entry(site).or_default() += cost.kv_bytes as f64;
            }
        }
        let for_disk = step.paged().and_then(disk_time::traced_seconds);
        sums.leave_out(for_disk.unwrap_or(0.0));
        for (&site, seconds) in &sums.seconds {
            self.note_time(site, seconds / sums.tokens);
        }
        self.all.merge(&sums);
        let is_undisturbed =
            step.disk_bytes.unwrap_or(0) == 0 && step.major_faults.unwrap_or(0) == 0;
        if is_undisturbed || for_disk.is_some() {
            self.warm.merge(&sums);
        }
    }

    fn note_time(&mut self, site: Site, seconds: f64) {
        let fastest = self.fastest.entry(site).or_insert(seconds);
        *fastest = fastest.min(seconds);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.all.merge(&other.all);
        self.warm.merge(&other.warm);
        for (&site, &seconds) in &other.fastest {
            self.note_time(site, seconds);
        }
    }

    /// Fills in the times of `sites` and `traced`, and adds the KV cache to what sites read.
    pub(super) fn share_out(
        &self,
        sites: &mut BTreeMap<Site, Usage>,
        traced: &mut Traced,
    ) -> Option<Caveat> {
        let warm = self.warm.steps >= ENOUGH_STEPS.min(self.all.steps);
        let sums = if warm { &self.warm } else { &self.all };
        for (&site, bytes) in &sums.kv_bytes {
            sites.entry(site).or_default().read_bytes += bytes / sums.tokens;
        }
        for (&site, seconds) in &sums.seconds {
            let usage = sites.entry(site).or_default();
            let seconds = match warm {
                true => seconds / sums.tokens,
                false => self.fastest[&site],
            };
            match usage.traced_on_gpu {
                true => traced.other_seconds += seconds,
                false => usage.cpu_seconds = Some(seconds),
            }
        }
        let timed = sums.waited_seconds + sums.seconds.values().sum::<f64>();
        let untimed = (sums.graph_seconds - timed).max(0.0);
        traced.other_seconds += sums.overhead_seconds / sums.tokens;
        if sites.values().any(|usage| usage.traced_on_gpu) {
            traced.gpu_seconds = untimed / sums.tokens;
        } else {
            // What a back end such as BLAS ran is shared by the bytes of the sites without a time.
            let mut lacking = Vec::from_iter(sites.values_mut());
            lacking.retain(|usage| usage.cpu_seconds.is_none() && usage.read_bytes > 0.0);
            let bytes: f64 = lacking.iter().map(|usage| usage.read_bytes).sum();
            if bytes == 0.0 {
                traced.other_seconds += untimed / sums.tokens;
            }
            for usage in lacking {
                usage.cpu_seconds = Some(untimed / sums.tokens * usage.read_bytes / bytes);
            }
        }
        let seconds = self.all.graph_seconds + self.all.overhead_seconds;
        traced.tokens_per_second = self.all.tokens / seconds;
        (!warm).then_some(Caveat::TracedFromDisk)
    }
}
