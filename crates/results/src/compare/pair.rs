//! One column against its baseline.

use std::collections::{BTreeMap, BTreeSet};

use super::{CaseId, Column, Noise, Outcome, geometric_mean};

#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    pub ratios: BTreeMap<CaseId, Ratio>,
    /// The geometric mean of the speed-ups.
    pub mean_speedup: Option<f64>,
    /// Only if every ratio has a gap, so that the two means multiply to the one above.
    pub mean_gap: Option<Gap>,
    /// The cases that one side has and the means do not.
    pub left_out: Vec<LeftOut>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    /// The baseline's time over this column's: above 1 is faster.
    pub speedup: f64,
    pub noise: Noise,
    /// Only where both sides have a roofline.
    pub gap: Option<Gap>,
}

/// The two factors of a speed-up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gap {
    /// The baseline's roofline over this column's.
    pub hardware: f64,
    /// This column's fraction of its roofline over the baseline's.
    pub software: f64,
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
    pub(super) fn of(baseline: &Column, column: &Column) -> Self {
        let cases: BTreeSet<_> = baseline.cells.keys().chain(column.cells.keys()).collect();
        let mut ratios = BTreeMap::new();
        let mut left_out = Vec::new();
        for &case in cases {
            let (before, after) = (baseline.cells.get(&case), column.cells.get(&case));
            if let Some(ratio) = before
                .zip(after)
                .and_then(|(one, other)| Ratio::of(one, other))
            {
                ratios.insert(case, ratio);
                continue;
            }
            let [baseline_failed, column_failed] =
                [before, after].map(|cell| cell.is_some_and(|cell| cell.timing.is_err()));
            left_out.push(LeftOut {
                case,
                failed: baseline_failed || column_failed,
                in_baseline: !column_failed && (baseline_failed || before.is_none()),
            });
        }
        let gaps: Option<Vec<Gap>> = ratios.values().map(|ratio| ratio.gap).collect();
        Self {
            mean_speedup: geometric_mean(ratios.values().map(|ratio| ratio.speedup)),
            mean_gap: gaps.and_then(|gaps| {
                Some(Gap {
                    hardware: geometric_mean(gaps.iter().map(|gap| gap.hardware))?,
                    software: geometric_mean(gaps.iter().map(|gap| gap.software))?,
                })
            }),
            ratios,
            left_out,
        }
    }
}

impl Ratio {
    fn of(baseline: &Outcome, other: &Outcome) -> Option<Self> {
        let (before, after) = (baseline.time()?, other.time()?);
        Some(Self {
            speedup: before.median_us / after.median_us,
            noise: after.noise_against(before),
            gap: baseline.floor.zip(other.floor).map(|(before, after)| Gap {
                hardware: before.latency_us / after.latency_us,
                software: after.fraction / before.fraction,
            }),
        })
    }
}
