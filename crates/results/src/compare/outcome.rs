//! What one provider made of one case.

use serde::Serialize;
use tokenroof_ops::case::{Case, Work};
use tokenroof_ops::dtype::Dtype;

use self::LimitSource::{Datasheet, Measured};
use super::timing::{Noise, PLAUSIBLE_US, Timing, slowness};
use super::{CaseId, IMPLAUSIBLE_FRACTION};
use crate::record::{Bound, Limits, Rank, Record, Traffic};

/// A rank is an outlier if it takes this many times as long as the others' median, beyond noise.
const OUTLIER_FACTOR: f64 = 1.2;

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub case: CaseId,
    /// In a job, that of the slowest rank.
    pub record: Record,
    /// What a table had in brackets after the figure.
    pub note: Option<String>,
    /// `None` if it failed.
    pub timing: Option<Timing>,
    pub floor: Option<Floor>,
    /// In order. Empty unless a job measured it.
    pub ranks: Vec<RankTime>,
}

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

/// A case's roofline: the least time that the device's limits allow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Floor {
    pub latency_us: f64,
    /// That time over the measured one.
    pub fraction: f64,
    pub bound: Bound,
    pub source: LimitSource,
}

/// Where the limit that sets a roofline came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LimitSource {
    Measured,
    Datasheet,
}

/// A device's limits as its maker states them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peak {
    pub gb_per_s: f64,
    pub matrix_tera_ops_per_s: Option<f64>,
}

impl Outcome {
    /// Its `case` is set when the runs are joined.
    pub(super) fn new(
        record: Record,
        note: Option<String>,
        ranks: Vec<(Rank, Option<Timing>)>,
    ) -> Self {
        let (timing, roofline) = (Timing::of(&record), record.roofline.as_ref());
        Self {
            case: 0,
            note,
            timing,
            floor: roofline.and_then(|it| Floor::under(timing?, it.latency_us, it.bound, Measured)),
            ranks: RankTime::judge(ranks),
            record,
        }
    }

    pub fn median_us(&self) -> Option<f64> {
        Some(self.timing?.median_us)
    }

    /// Of a collective that has a time.
    pub fn traffic(&self) -> Option<Traffic> {
        self.timing.and(self.record.targets.as_ref()?.traffic)
    }

    pub fn slowest_rank(&self) -> Option<usize> {
        let ranks = self.ranks.iter().rev();
        let slowest = ranks.max_by(|a, b| slowness(a.timing).total_cmp(&slowness(b.timing)));
        Some(slowest?.rank.number)
    }

    /// Whether the time cap came before the median settled.
    pub fn is_unsettled(&self) -> bool {
        matches!(&self.record.spread, Some(spread) if !spread.stable)
    }

    /// The time above the roofline.
    pub fn win_back_us(&self) -> Option<f64> {
        Some((self.median_us()? - self.floor?.latency_us).max(0.0))
    }

    pub(super) fn beats_roofline(&self) -> bool {
        matches!(self.floor, Some(floor) if floor.fraction > IMPLAUSIBLE_FRACTION)
    }

    /// The work as we count it. Other tools count some operators' bytes differently.
    pub(super) fn work(&self) -> Option<Work> {
        let work = self.record.targets.as_ref()?.work();
        (self.record.format_version > 0 && work.read_bytes + work.write_bytes > 0.0).then_some(work)
    }

    pub(super) fn measured_limits(&self) -> Option<Limits> {
        Some(self.record.roofline.as_ref()?.limits)
    }

    /// The roofline under `peak`, with the measured matrix peak if none was given.
    pub(super) fn datasheet_floor(&self, peak: Peak, definition: Option<&Case>) -> Option<Floor> {
        if self.traffic().is_some() {
            // The links bound a collective, not the memory.
            return None;
        }
        let work = self.work().or(definition.map(Case::work))?;
        let measured = self.measured_limits();
        // A datasheet's peak is taken to be for int8.
        let matrix_dtype = definition.and_then(Case::matrix_dtype);
        let is_int8 = matrix_dtype.is_none_or(|dtype| dtype == Dtype::Int8);
        let given = peak.matrix_tera_ops_per_s.filter(|_| is_int8);
        let limits = Limits {
            copy_gb_per_s: peak.gb_per_s,
            read_gb_per_s: peak.gb_per_s,
            matrix_tera_ops_per_s: given.or_else(|| measured?.matrix_tera_ops_per_s),
            matrix_dtype,
            vector_tera_ops_per_s: None,
        };
        // Bandwidth alone says little of a matrix product.
        if definition.is_some_and(Case::is_matrix_product) && limits.matrix_tera_ops_per_s.is_none()
        {
            return None;
        }
        let (latency_us, bound) = limits.roofline(work);
        let is_given = bound != Bound::Compute || given.is_some();
        let source = if is_given { Datasheet } else { Measured };
        Floor::under(self.timing?, latency_us, bound, source)
    }
}

impl Floor {
    fn under(timing: Timing, latency_us: f64, bound: Bound, source: LimitSource) -> Option<Self> {
        PLAUSIBLE_US.contains(&latency_us).then_some(Self {
            latency_us,
            fraction: latency_us / timing.median_us,
            bound,
            source,
        })
    }
}

impl RankTime {
    fn judge(mut ranks: Vec<(Rank, Option<Timing>)>) -> Vec<Self> {
        ranks.sort_by_key(|(rank, _)| rank.number);
        let mut sorted: Vec<Timing> = ranks.iter().filter_map(|(_, timing)| *timing).collect();
        sorted.sort_by(|one, other| one.median_us.total_cmp(&other.median_us));
        // The lower of two middles, since the noise rule needs a real rank's interval.
        let median_without = |own: Timing| {
            let middle = sorted.len().checked_sub(2)? / 2;
            let is_before = own.median_us <= sorted[middle].median_us;
            Some(sorted[middle + usize::from(is_before)])
        };
        let time = |(rank, timing): (Rank, Option<Timing>)| {
            let pair = timing.and_then(|own| Some((own, median_without(own)?)));
            let over_others = pair.map(|(own, others)| own.median_us / others.median_us);
            Self {
                rank,
                timing,
                over_others,
                is_outlier: over_others.is_some_and(|ratio| ratio > OUTLIER_FACTOR)
                    && pair.is_some_and(|(own, others)| own.noise_against(others) != Noise::Within),
            }
        };
        ranks.into_iter().map(time).collect()
    }
}
