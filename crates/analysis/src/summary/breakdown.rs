//! A phase's time and bytes by operator, component, type, layer and back end.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::{grow, per_second, ratio};
use crate::cost::{Cost, Label};

/// What one group of operators took of a phase.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Share<Key> {
    pub key: Key,
    pub runs: u64,
    /// Runs whose time could not be measured, and is in no figure here.
    pub untimed_runs: u64,
    pub time_ns: Option<u64>,
    /// Of the phase's whole time.
    pub share_of_time: Option<f64>,
    pub weight_bytes: u64,
    pub kv_bytes: u64,
    /// Whether unseen routing makes `weight_bytes` a lower bound.
    pub partial: bool,
    /// Weights and KV cache, over the runs that were timed.
    pub bytes_per_second: Option<f64>,
    /// Of the bandwidth of the memory that they read: the host's as measured, or a GPU's as its maker gives it.
    pub share_of_limit: Option<f64>,
    pub flops_per_second: Option<f64>,
    #[serde(skip)]
    pub(super) tally: Tally,
}

impl<Key> Share<Key> {
    pub(super) fn new(key: Key, tally: Tally, phase_ns: u64) -> Self {
        let time_ns = (tally.untimed_runs < tally.runs).then_some(tally.time_ns);
        let rate = per_second(tally.timed_bytes, tally.time_ns)
            .filter(|&rate| rate > 0.0 && !tally.partial);
        let flops = per_second(1, tally.time_ns).map(|rate| rate * tally.timed_flops);
        Self {
            key,
            runs: tally.runs,
            untimed_runs: tally.untimed_runs,
            time_ns,
            share_of_time: time_ns.and_then(|time_ns| ratio(time_ns, phase_ns)),
            weight_bytes: tally.weight_bytes,
            kv_bytes: tally.kv_bytes,
            partial: tally.partial,
            bytes_per_second: rate,
            share_of_limit: rate
                .filter(|_| !tally.lacks_limit)
                .map(|_| tally.reading_ns / tally.time_ns as f64),
            flops_per_second: flops.filter(|&rate| rate > 0.0),
            tally,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub(super) runs: u64,
    pub(super) untimed_runs: u64,
    pub(super) time_ns: u64,
    pub(super) weight_bytes: u64,
    pub(super) uploaded_bytes: u64,
    pub(super) kv_bytes: u64,
    pub(super) partial: bool,
    pub(super) flops: f64,
    timed_flops: f64,
    pub(super) timed_bytes: u64,
    /// What reading those takes at best.
    reading_ns: f64,
    lacks_limit: bool,
}

impl Tally {
    pub(super) fn add(&mut self, cost: &Cost) {
        self.runs += 1;
        grow(&mut self.weight_bytes, cost.weight_bytes);
        grow(&mut self.uploaded_bytes, cost.uploaded_bytes);
        grow(&mut self.kv_bytes, cost.kv_bytes);
        self.partial |= cost.partial;
        self.flops += cost.flops;
        let Some(time_ns) = cost.time_ns else {
            self.untimed_runs += 1;
            return;
        };
        grow(&mut self.time_ns, time_ns);
        self.timed_flops += cost.flops;
        let bytes = cost.weight_bytes.saturating_add(cost.kv_bytes);
        grow(&mut self.timed_bytes, bytes);
    }

    /// `limit` is the bandwidth of the memory that all its runs read.
    pub(super) fn against(self, limit: Option<f64>) -> Self {
        let limit = limit.filter(|&limit| limit >= 1.0);
        Self {
            reading_ns: limit.map_or(0.0, |limit| 1e9 * self.timed_bytes as f64 / limit),
            lacks_limit: limit.is_none() && self.timed_bytes > 0,
            ..self
        }
    }

    pub(super) fn sum<'a>(tallies: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        tallies.for_each(|tally| all.merge(tally));
        all
    }

    fn merge(&mut self, other: &Self) {
        self.runs += other.runs;
        self.untimed_runs += other.untimed_runs;
        grow(&mut self.time_ns, other.time_ns);
        grow(&mut self.weight_bytes, other.weight_bytes);
        grow(&mut self.uploaded_bytes, other.uploaded_bytes);
        grow(&mut self.kv_bytes, other.kv_bytes);
        self.partial |= other.partial;
        self.flops += other.flops;
        self.timed_flops += other.timed_flops;
        grow(&mut self.timed_bytes, other.timed_bytes);
        self.reading_ns += other.reading_ns;
        self.lacks_limit |= other.lacks_limit;
    }
}

/// A phase's tallies with their labels, ready to be grouped.
pub(super) struct Breakdown<'a> {
    pub(super) tallies: Vec<(&'a Label, Tally)>,
    pub(super) phase_ns: u64,
}

impl Breakdown<'_> {
    /// In the order of the keys.
    pub(super) fn by<Key: Ord>(&self, key: impl Fn(&Label) -> Key) -> Vec<Share<Key>> {
        let mut groups = BTreeMap::<Key, Tally>::new();
        for (label, tally) in &self.tallies {
            groups.entry(key(label)).or_default().merge(tally);
        }
        let share = |(key, tally)| Share::new(key, tally, self.phase_ns);
        groups.into_iter().map(share).collect()
    }

    /// The slowest first, or the largest where some were not timed.
    pub(super) fn ranked<Key: Ord>(&self, key: impl Fn(&Label) -> Key) -> Vec<Share<Key>> {
        let mut shares = self.by(key);
        let bytes = |share: &Share<Key>| share.weight_bytes.saturating_add(share.kv_bytes);
        let all_timed = shares
            .iter()
            .all(|it| it.time_ns.is_some() || bytes(it) == 0);
        shares.sort_by_key(|share| Reverse((share.time_ns.filter(|_| all_timed), bytes(share))));
        shares
    }
}
