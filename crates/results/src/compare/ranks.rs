//! Makes one device of a job's ranks. A step ends when its last rank does, so the slowest counts.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{CaseId, Device, Noise, Timing, geometric_mean};
use crate::ranks::shift_share;
use crate::read::{Entry, Run};
use crate::record::{Rank, Record};

/// A rank is an outlier if it takes this many times as long as the others' median, beyond noise.
const OUTLIER_FACTOR: f64 = 1.2;

/// What one rank made of one case.
#[derive(Clone, Debug, PartialEq)]
pub struct RankTime {
    pub rank: Rank,
    /// `None` if it failed.
    pub timing: Option<Timing>,
    /// Its time over the median of the other ranks'.
    pub over_others: Option<f64>,
    pub is_outlier: bool,
}

/// A job's ranks, over all of its results.
#[derive(Clone, Debug, PartialEq)]
pub struct Fleet {
    pub world_size: usize,
    /// Those that have results, the slowest first.
    pub ranks: Vec<Standing>,
    /// The results that some of these ranks lack.
    pub incomplete: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub rank: Rank,
    pub results: usize,
    pub failed: usize,
    /// The geometric mean of its times over the other ranks' median.
    pub over_others: Option<f64>,
    /// Each with the provider and that ratio, the worst first.
    pub outlier_in: Vec<(CaseId, String, f64)>,
}

pub(super) fn merge(runs: &[Run]) -> Cow<'_, [Run]> {
    let mut merged = Cow::Borrowed(runs);
    for (index, run) in runs.iter().enumerate() {
        if run.entries.iter().any(|entry| entry.record.rank.is_some()) {
            merged.to_mut()[index].entries = merge_entries(&run.entries);
        }
    }
    merged
}

/// `torch:cuda` of `torch:cuda:3`.
fn kind(backend: &str) -> &str {
    let unnumbered = backend.trim_end_matches(|digit: char| digit.is_ascii_digit());
    unnumbered.strip_suffix(':').unwrap_or(backend)
}

fn merge_entries(entries: &[Entry]) -> Vec<Entry> {
    let ranked =
        || (entries.iter()).filter_map(|entry| Some((entry.record.rank.as_ref()?, &entry.record)));
    let mut devices = HashMap::<_, BTreeSet<&str>>::new();
    for (rank, record) in ranked() {
        let of_rank = devices.entry((kind(&record.backend), rank.number));
        of_rank.or_default().insert(&record.backend);
    }
    // A rank that ran on two cards keeps them apart.
    let numbered: BTreeSet<&str> = (devices.iter())
        .filter_map(|((kind, _), backends)| (backends.len() > 1).then_some(*kind))
        .collect();
    let backend_of = |record: &Record| match kind(&record.backend) {
        kind if numbered.contains(kind) => record.backend.clone(),
        kind => kind.to_owned(),
    };

    let mut hardware = HashMap::<String, BTreeSet<&str>>::new();
    let (mut places, mut repeats) = (HashMap::new(), HashMap::<_, usize>::new());
    let mut results: Vec<(_, Vec<(&Rank, &Record)>)> = Vec::new();
    for (rank, record) in ranked() {
        let mut arguments = record.arguments.clone();
        shift_share(&mut arguments, -(rank.number as i128));
        let backend = backend_of(record);
        (hardware.entry(backend.clone()).or_default()).insert(&record.sku_name);
        let key = (&record.op_name, arguments, backend, &record.provider);
        let repeat = repeats.entry((key.clone(), rank.number)).or_default();
        *repeat += 1;
        let place = *places
            .entry((key.clone(), *repeat))
            .or_insert(results.len());
        if place == results.len() {
            results.push((key, Vec::new()));
        }
        results[place].1.push((rank, record));
    }

    let alone = (entries.iter().filter(|entry| entry.record.rank.is_none())).cloned();
    let merged = results
        .into_iter()
        .filter_map(|((_, arguments, backend, _), parts)| {
            let time = |record| Timing::of(record).map_or(f64::INFINITY, |time| time.median_us);
            let (rank, slowest) =
                (parts.iter().rev()).max_by(|one, other| time(one.1).total_cmp(&time(other.1)))?;
            let names: Vec<&str> = hardware[&backend].iter().copied().take(4).collect();
            let timings = parts
                .iter()
                .map(|(rank, record)| ((*rank).clone(), Timing::of(record)));
            Some(Entry {
                record: Record {
                    sku_name: names.join(" + "),
                    arguments,
                    backend,
                    error: (slowest.error.as_ref())
                        .map(|error| format!("rank {}: {error}", rank.number)),
                    ..(*slowest).clone()
                },
                note: None,
                ranks: judge(timings.collect()),
            })
        });
    alone.chain(merged).collect()
}

/// xpu-perf gives a collective's ranks in one record.
pub(super) fn listed(record: &Record) -> Vec<RankTime> {
    let times = (record.targets.as_ref()).map_or(&[][..], |targets| &targets.rank_latencies_us);
    let part = |(number, &median_us): (usize, &f64)| {
        let rank = Rank {
            number,
            world_size: times.len(),
            ..Rank::default()
        };
        let timing = Timing {
            median_us,
            interval_us: None,
        };
        (
            rank,
            super::stats::PLAUSIBLE_US
                .contains(&median_us)
                .then_some(timing),
        )
    };
    judge(times.iter().enumerate().map(part).collect())
}

fn judge(mut parts: Vec<(Rank, Option<Timing>)>) -> Vec<RankTime> {
    parts.sort_by_key(|(rank, _)| rank.number);
    let mut sorted: Vec<Timing> = parts.iter().filter_map(|(_, timing)| *timing).collect();
    sorted.sort_by(|one, other| one.median_us.total_cmp(&other.median_us));
    let median_without = |own: Timing| {
        let middle = sorted.len().checked_sub(2)? / 2;
        let is_before = own.median_us <= sorted[middle].median_us;
        Some(sorted[middle + usize::from(is_before)])
    };
    let time = |(rank, timing): (Rank, Option<Timing>)| {
        let pair = timing.and_then(|own| Some((own, median_without(own)?)));
        let over_others = pair.map(|(own, others)| own.median_us / others.median_us);
        RankTime {
            rank,
            timing,
            over_others,
            is_outlier: over_others.is_some_and(|ratio| ratio > OUTLIER_FACTOR)
                && pair.is_some_and(|(own, others)| own.noise_against(others) != Noise::Within),
        }
    };
    parts.into_iter().map(time).collect()
}

impl Fleet {
    /// `None` if the device's results have no ranks.
    pub(super) fn of(device: &Device) -> Option<Self> {
        let mut by_rank = BTreeMap::<usize, Vec<_>>::new();
        for (&case, outcomes) in &device.outcomes {
            for outcome in outcomes {
                for time in &outcome.ranks {
                    let of_rank = by_rank.entry(time.rank.number).or_default();
                    of_rank.push((case, &outcome.record.provider, time));
                }
            }
        }
        let numbers: Vec<usize> = by_rank.keys().copied().collect();
        let incomplete = device.all_outcomes().filter(|outcome| {
            let record = &outcome.record;
            // A collective may be among the first ranks only.
            let among = (record.arguments.get("world_size"))
                .filter(|_| tokenroof_ops::operators::is_collective(&record.op_name))
                .and_then(tokenroof_ops::params::whole);
            let expected =
                numbers.partition_point(|&number| among.is_none_or(|end| (number as u64) < end));
            record.rank.is_some() && outcome.ranks.len() < expected
        });
        let times = || by_rank.values().flatten().map(|(.., time)| time);
        let mut ranks: Vec<Standing> = by_rank.values().map(|times| Standing::of(times)).collect();
        let slowness = |standing: &Standing| standing.over_others.unwrap_or(0.0);
        ranks.sort_by(|one, other| slowness(other).total_cmp(&slowness(one)));
        Some(Self {
            world_size: times().map(|time| time.rank.world_size).max()?,
            incomplete: incomplete.count(),
            ranks,
        })
    }

    /// The ranks without results, in order.
    pub fn missing(&self) -> impl Iterator<Item = usize> {
        let present: BTreeSet<_> = self
            .ranks
            .iter()
            .map(|standing| standing.rank.number)
            .collect();
        (0..self.world_size).filter(move |number| !present.contains(number))
    }
}

impl Standing {
    fn of(times: &[(CaseId, &String, &RankTime)]) -> Self {
        let mut outlier_in: Vec<_> = (times.iter().filter(|(.., time)| time.is_outlier))
            .filter_map(|&(case, provider, time)| Some((case, provider.clone(), time.over_others?)))
            .collect();
        outlier_in.sort_by(|one, other| other.2.total_cmp(&one.2));
        Self {
            rank: times[0].2.rank.clone(),
            results: times.len(),
            failed: (times.iter().filter(|(.., time)| time.timing.is_none())).count(),
            over_others: geometric_mean(times.iter().filter_map(|(.., time)| time.over_others)),
            outlier_in,
        }
    }
}
