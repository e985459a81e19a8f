//! What one provider made of one case.

use tokenroof_ops::case::{Case, Work};
use tokenroof_ops::check::Status;
use tokenroof_ops::dtype::Dtype;

use super::ranks::{self, RankTime};
use super::stats::{PLAUSIBLE_US, Timing};
use crate::read::Entry;
use crate::record::{Bound, Limits, Record, Traffic};

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub record: Record,
    /// What a table had in brackets after the figure.
    pub note: Option<String>,
    /// The time, or why there is none.
    pub timing: Result<Timing, String>,
    pub floor: Option<Floor>,
    /// In order. Empty unless a job measured it.
    pub ranks: Vec<RankTime>,
}

/// A case's roofline: the least time that the device's limits allow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Floor {
    pub latency_us: f64,
    /// That time over the measured one.
    pub fraction: f64,
    pub bound: Bound,
    /// Whether the limit that sets it was given, not measured.
    pub from_datasheet: bool,
}

/// A device's limits as its maker states them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peak {
    pub gb_per_s: f64,
    pub matrix_tera_ops_per_s: Option<f64>,
}

impl Outcome {
    pub(super) fn of(entry: &Entry) -> Self {
        let record = &entry.record;
        let mut outcome = Self {
            record: record.clone(),
            note: entry.note.clone(),
            timing: Timing::of(record).ok_or_else(|| failure(record)),
            floor: None,
            ranks: if entry.ranks.is_empty() {
                ranks::listed(record)
            } else {
                entry.ranks.clone()
            },
        };
        if let Some(roofline) = &record.roofline {
            outcome.floor = outcome.floor_at(roofline.latency_us, roofline.bound, false);
        }
        outcome
    }

    pub fn time(&self) -> Option<Timing> {
        self.timing.as_ref().ok().copied()
    }

    /// Of a collective that has a time.
    pub fn traffic(&self) -> Option<Traffic> {
        self.time().and(self.record.targets.as_ref()?.traffic)
    }

    /// A rank that failed counts as the slowest.
    pub fn slowest_rank(&self) -> Option<usize> {
        let time = |rank: &RankTime| rank.timing.map_or(f64::INFINITY, |time| time.median_us);
        let slowest =
            (self.ranks.iter().rev()).max_by(|one, other| time(one).total_cmp(&time(other)));
        Some(slowest?.rank.number)
    }

    pub fn outlier_ranks(&self) -> impl Iterator<Item = usize> {
        (self.ranks.iter().filter(|time| time.is_outlier)).map(|time| time.rank.number)
    }

    pub fn reduced_precision(&self) -> Option<&str> {
        self.record.method.as_ref()?.reduced_precision.as_deref()
    }

    /// Whether the time cap came before the median settled.
    pub fn is_unsettled(&self) -> bool {
        (self.record.spread.as_ref()).is_some_and(|spread| !spread.stable)
    }

    /// The time above the roofline.
    pub fn win_back_us(&self) -> Option<f64> {
        Some((self.time()?.median_us - self.floor?.latency_us).max(0.0))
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
        let given = (peak.matrix_tera_ops_per_s)
            .filter(|_| matrix_dtype.is_none_or(|dtype| dtype == Dtype::Int8));
        let limits = Limits {
            copy_gb_per_s: peak.gb_per_s,
            read_gb_per_s: peak.gb_per_s,
            matrix_tera_ops_per_s: given.or_else(|| measured?.matrix_tera_ops_per_s),
            matrix_dtype,
        };
        // Bandwidth alone says little of a matrix product.
        if definition.is_some_and(Case::is_matrix_product) && limits.matrix_tera_ops_per_s.is_none()
        {
            return None;
        }
        let (latency_us, bound) = limits.roofline(work);
        let from_datasheet = bound != Bound::Compute || given.is_some();
        self.floor_at(latency_us, bound, from_datasheet)
    }

    fn floor_at(&self, latency_us: f64, bound: Bound, from_datasheet: bool) -> Option<Floor> {
        PLAUSIBLE_US.contains(&latency_us).then_some(Floor {
            latency_us,
            fraction: latency_us / self.time()?.median_us,
            bound,
            from_datasheet,
        })
    }
}

fn failure(record: &Record) -> String {
    match (&record.error, &record.check, &record.targets) {
        (Some(error), ..) => error.clone(),
        (_, Some(check), _) if check.status == Status::Fail => "its output was wrong".into(),
        (.., Some(targets)) => format!("its time is given as {:?} us", targets.latency_us),
        _ => "it has no time".into(),
    }
}
