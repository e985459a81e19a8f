//! How the builds of one run differ, case by case.

use indexmap::IndexSet;
use tokenroof_stats::{median, median_interval};

use crate::compare::{Noise, Timing};
use crate::record::Record;

/// Two processes of one build differ by up to this share, by where their memory happens to lie.
pub const LEAST_CHANGE: f64 = 0.08;

#[derive(Clone, Copy, Debug)]
pub struct BuildChange<'a> {
    /// The first build's result.
    pub first: &'a Record,
    /// The name of a later build.
    pub later: &'a str,
    /// Its time over the first's; `None` if it failed the case, or lacks it.
    pub ratio: Option<f64>,
}

impl BuildChange<'_> {
    pub fn is_slower_by(&self, share: f64) -> bool {
        self.ratio.is_none_or(|ratio| ratio > 1.0 + share)
    }
}

/// Those that are beyond the noise of both times, and larger than `least`. `cases` has each case's records.
pub fn changes<'a>(cases: &'a [Vec<Record>], least: f64) -> Vec<BuildChange<'a>> {
    // The builds are in the order of the call in a case that all of them have.
    let builds_in = |records: &'a Vec<Record>| {
        IndexSet::<_>::from_iter(records.iter().filter_map(Record::build))
    };
    let fullest = cases.iter().map(builds_in).max_by_key(IndexSet::len);
    let builds = Vec::from_iter(fullest.unwrap_or_default());
    let Some((&first_build, later_builds)) = builds.split_first() else {
        return Vec::new();
    };
    let layout = |record: &'a Record, build| {
        let layout = record
            .provider
            .strip_prefix(build)
            .filter(|_| record.build() == Some(build));
        Some((layout?, &record.backend))
    };
    let change = |records: &'a [Record], first: &'a Record, later: &'a str| {
        let wanted = layout(first, first_build).filter(|_| Timing::of(first).is_some())?;
        let after = records.iter().find(|it| layout(it, later) == Some(wanted));
        let (ratio, is_apart) = after.and_then(|after| against(after, first)).unzip();
        let is_apart = is_apart.unwrap_or(true);
        let is_large = ratio.is_none_or(|ratio| ratio.max(ratio.recip()) > 1.0 + least);
        (is_apart && is_large).then_some(BuildChange {
            first,
            later,
            ratio,
        })
    };
    let mut changes = Vec::new();
    for records in cases {
        for first in records {
            changes.extend(
                later_builds
                    .iter()
                    .filter_map(|later| change(records, first, later)),
            );
        }
    }
    changes
}

/// The ratio of the times, and whether it is beyond noise. Samples of one turn met the machine in
/// the same state, so their ratios are far steadier than they are.
fn against(later: &Record, first: &Record) -> Option<(f64, bool)> {
    let (after, before) = (Timing::of(later)?, Timing::of(first)?);
    let turns = [later, first].map(|it| it.spread.iter().flat_map(|spread| &spread.by_turn_us));
    let [later_turns, first_turns] = turns;
    let ratios = Vec::from_iter(
        later_turns
            .zip(first_turns)
            .map(|(after, before)| after / before),
    );
    let paired = median(ratios.iter().copied()).zip(median_interval(&ratios));
    Some(match paired {
        Some((ratio, (low, high))) => (ratio, !(low..=high).contains(&1.0)),
        // A resumed run has only the stored intervals.
        None => (
            after.median_us / before.median_us,
            after.noise_against(before) == Noise::Beyond,
        ),
    })
}
