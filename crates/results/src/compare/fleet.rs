//! How a job's ranks stand against each other, over all of its results.

use std::collections::{BTreeMap, BTreeSet};

use tokenroof_ops::operators::is_collective;
use tokenroof_ops::params::whole;
use tokenroof_stats::geometric_mean;

use super::outcome::{Outcome, RankTime};
use crate::record::Rank;

pub struct Fleet<'a> {
    pub world_size: usize,
    /// Those that have results, the slowest first.
    pub ranks: Vec<Standing<'a>>,
    /// The results that some of these ranks lack.
    pub incomplete: usize,
}

pub struct Standing<'a> {
    pub rank: &'a Rank,
    pub results: usize,
    pub failed: usize,
    /// The geometric mean of its times over the other ranks' median.
    pub over_others: Option<f64>,
    /// Each with that ratio, the worst first.
    pub outlier_in: Vec<(&'a Outcome, f64)>,
}

impl<'a> Fleet<'a> {
    /// `None` if the results have no ranks.
    pub(super) fn of(outcomes: impl Iterator<Item = &'a Outcome> + Clone) -> Option<Self> {
        let mut by_rank = BTreeMap::<usize, Vec<_>>::new();
        for outcome in outcomes.clone() {
            for time in &outcome.ranks {
                let of_rank = by_rank.entry(time.rank.number).or_default();
                of_rank.push((outcome, time));
            }
        }
        let numbers: Vec<u64> = by_rank.keys().map(|&number| number as u64).collect();
        let incomplete = outcomes.filter(|Outcome { record, ranks, .. }| {
            // A collective may be among the first ranks only.
            let among = record.arguments.get("world_size").and_then(whole);
            let among = among.filter(|_| is_collective(&record.op_name));
            let expected = numbers.partition_point(|&number| among.is_none_or(|end| number < end));
            record.rank.is_some() && ranks.len() < expected
        });
        let mut ranks: Vec<_> = by_rank.values().map(|times| Standing::of(times)).collect();
        let slowness = |standing: &Standing| standing.over_others.unwrap_or(0.0);
        ranks.sort_by(|one, other| slowness(other).total_cmp(&slowness(one)));
        let times = by_rank.values().flatten();
        Some(Self {
            world_size: times.map(|(_, time)| time.rank.world_size).max()?,
            incomplete: incomplete.count(),
            ranks,
        })
    }

    /// With its time over the others', if there are any.
    pub fn slowest(&self) -> Option<(&Standing<'a>, f64)> {
        let first = self.ranks.first()?;
        Some((first, first.over_others?))
    }

    /// The ranks without results, in order.
    pub fn missing(&self) -> impl Iterator<Item = usize> {
        let present: BTreeSet<_> = self.ranks.iter().map(|it| it.rank.number).collect();
        (0..self.world_size).filter(move |number| !present.contains(number))
    }
}

impl<'a> Standing<'a> {
    fn of(results: &[(&'a Outcome, &'a RankTime)]) -> Self {
        let outliers = results.iter().filter(|(_, time)| time.is_outlier);
        let mut outlier_in: Vec<_> = outliers
            .filter_map(|&(outcome, time)| Some((outcome, time.over_others?)))
            .collect();
        outlier_in.sort_by(|one, other| other.1.total_cmp(&one.1));
        let times = || results.iter().map(|(_, time)| time);
        Self {
            rank: &results[0].1.rank,
            results: results.len(),
            failed: times().filter(|time| time.timing.is_none()).count(),
            over_others: geometric_mean(times().filter_map(|time| time.over_others)),
            outlier_in,
        }
    }
}
