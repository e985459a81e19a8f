//! Makes one result of a job's ranks. A step ends when its last rank does, so the slowest counts.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;

use super::Outcome;
use super::timing::{PLAUSIBLE_US, Timing, slowness};
use crate::ranks::shift_share;
use crate::read::Entry;
use crate::record::{Rank, Record};

pub(super) fn outcomes(entries: Vec<Entry>) -> Vec<Outcome> {
    let (mut outcomes, mut ranked) = (Vec::new(), Vec::new());
    for Entry { record, note } in entries {
        if let Some(rank) = record.rank.clone() {
            ranked.push((rank, record));
        } else {
            let ranks = listed(&record);
            outcomes.push(Outcome::new(record, note, ranks));
        }
    }
    drop_card_numbers(&mut ranked);
    outcomes.extend(merge(&ranked));
    outcomes
}

/// xpu-perf gives a collective's ranks in one record.
fn listed(record: &Record) -> Vec<(Rank, Option<Timing>)> {
    let times = record.targets.iter().flat_map(|it| &it.rank_latencies_us);
    let world_size = times.clone().count();
    let part = |(number, &median_us): (usize, &f64)| {
        let rank = Rank {
            number,
            world_size,
            ..Rank::default()
        };
        let timing = Timing {
            median_us,
            interval_us: None,
        };
        (rank, PLAUSIBLE_US.contains(&median_us).then_some(timing))
    };
    times.enumerate().map(part).collect()
}

/// Makes `torch:cuda` of `torch:cuda:3`, unless a rank ran on two cards, which stay apart.
fn drop_card_numbers(ranked: &mut [(Rank, Record)]) {
    let family = |backend: &str| {
        let unnumbered = backend.trim_end_matches(|digit: char| digit.is_ascii_digit());
        unnumbered.strip_suffix(':').unwrap_or(backend).to_owned()
    };
    let (mut first_cards, mut numbered) = (HashMap::new(), HashSet::new());
    for (rank, Record { backend, .. }) in &*ranked {
        let first = first_cards.entry((family(backend), rank.number));
        if *first.or_insert(backend) != backend {
            numbered.insert(family(backend));
        }
    }
    for (_, Record { backend, .. }) in ranked {
        if !numbered.contains(&family(backend)) {
            *backend = family(backend);
        }
    }
}

fn merge(ranked: &[(Rank, Record)]) -> impl Iterator<Item = Outcome> {
    let mut hardware = HashMap::<_, BTreeSet<&str>>::new();
    let mut repeats = HashMap::<_, usize>::new();
    let mut results = IndexMap::<_, Vec<_>>::new();
    for (rank, record) in ranked {
        let names = hardware.entry(&record.backend).or_default();
        names.insert(&record.sku_name);
        let mut share = record.arguments.clone();
        shift_share(&mut share, -(rank.number as i128));
        let key = (share, &record.op_name, &record.backend, &record.provider);
        let repeat = repeats.entry((key.clone(), rank.number)).or_default();
        *repeat += 1;
        let parts = results.entry((key, *repeat)).or_default();
        parts.push((rank, record, Timing::of(record)));
    }
    results.into_iter().filter_map(move |((key, _), parts)| {
        let from_last = parts.iter().rev();
        let &(_, slowest, _) = from_last.max_by(|a, b| slowness(a.2).total_cmp(&slowness(b.2)))?;
        let names = hardware[&slowest.backend].iter().copied();
        let record = Record {
            sku_name: Vec::from_iter(names.take(4)).join(" + "),
            arguments: key.0,
            ..slowest.clone()
        };
        let ranks = parts.iter().map(|&(rank, _, time)| (rank.clone(), time));
        Some(Outcome::new(record, None, ranks.collect()))
    })
}
