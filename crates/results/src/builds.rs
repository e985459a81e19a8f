//! How the builds of one run differ, case by case.

use crate::compare::{Noise, Timing};
use crate::record::Record;

/// Two processes of one build differ by up to this share, by where their memory happens to lie.
pub const LEAST_CHANGE: f64 = 0.08;

#[derive(Clone, Copy, Debug)]
pub struct BuildChange<'a> {
    /// Of the first build, and of a later one.
    pub records: [&'a Record; 2],
    /// The later one's time over the first's; `None` if the later one failed.
    pub ratio: Option<f64>,
}

impl BuildChange<'_> {
    pub fn is_slower_by(&self, share: f64) -> bool {
        self.ratio.is_none_or(|ratio| ratio > 1.0 + share)
    }
}

/// Those that are beyond the noise of both times, and larger than `least`. `cases` has each case's records.
pub fn changes(cases: &[Vec<Record>], least: f64) -> Vec<BuildChange<'_>> {
    let mut changes = Vec::new();
    for records in cases {
        for (at, later) in records.iter().enumerate() {
            let first = records[..at]
                .iter()
                .find(|first| first.is_other_build_of(later));
            let Some((first, before)) = first.and_then(|first| Some((first, Timing::of(first)?)))
            else {
                continue;
            };
            let after = Timing::of(later);
            let ratio = after.map(|after| after.median_us / before.median_us);
            let is_apart = after.is_none_or(|after| after.noise_against(before) == Noise::Beyond);
            if is_apart && ratio.is_none_or(|ratio| ratio.max(ratio.recip()) > 1.0 + least) {
                let records = [first, later];
                changes.push(BuildChange { records, ratio });
            }
        }
    }
    changes
}
