//! One column against its baseline.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokenroof_stats::geometric_mean;

use super::{CaseId, Noise, Outcome};

pub(super) type Cells = BTreeMap<CaseId, Arc<Outcome>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    pub ratios: BTreeMap<CaseId, Ratio>,
    /// The geometric mean. It is split only if every ratio is, so that its factors multiply.
    pub mean: Option<Ratio>,
    /// The cases that one side has and the means do not.
    pub left_out: Vec<LeftOut>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    /// The baseline's time over this column's: above 1 is faster.
    pub speedup: f64,
    pub noise: Noise,
    /// The baseline's roofline over this column's, where both have one.
    pub hardware: Option<f64>,
    /// This column's fraction of its roofline over the baseline's: the rest of the speed-up.
    pub software: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeftOut {
    pub case: CaseId,
    /// Whether it failed, as against not being there.
    pub failed: bool,
    /// Whether the baseline is the side without a time.
    pub in_baseline: bool,
}

impl Pair {
    pub(super) fn of(baseline: &Cells, column: &Cells) -> Self {
        let cases: BTreeSet<_> = baseline.keys().chain(column.keys()).collect();
        let mut ratios = BTreeMap::new();
        let mut left_out = Vec::new();
        for &case in cases {
            let (before, after) = (baseline.get(&case), column.get(&case));
            if let Some(ratio) = before.and_then(|before| Ratio::of(before, after?)) {
                ratios.insert(case, ratio);
                continue;
            }
            let [baseline_failed, column_failed] =
                [before, after].map(|cell| cell.is_some_and(|cell| cell.timing.is_none()));
            left_out.push(LeftOut {
                case,
                failed: baseline_failed || column_failed,
                in_baseline: !column_failed && (baseline_failed || before.is_none()),
            });
        }
        let mean = |part: fn(&Ratio) -> Option<f64>| {
            geometric_mean(ratios.values().map(part).collect::<Option<Vec<_>>>()?)
        };
        Self {
            mean: mean(|ratio| Some(ratio.speedup)).map(|speedup| Ratio {
                speedup,
                noise: Noise::Unknown,
                hardware: mean(|ratio| ratio.hardware),
                software: mean(|ratio| ratio.software),
            }),
            ratios,
            left_out,
        }
    }
}

impl Ratio {
    fn of(baseline: &Outcome, other: &Outcome) -> Option<Self> {
        let (before, after) = (baseline.timing?, other.timing?);
        let floors = baseline.floor.zip(other.floor);
        Some(Self {
            speedup: before.median_us / after.median_us,
            noise: after.noise_against(before),
            hardware: floors.map(|(before, after)| before.latency_us / after.latency_us),
            software: floors.map(|(before, after)| after.fraction / before.fraction),
        })
    }
}
