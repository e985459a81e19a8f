//! A measured time, and the noise rule.

use serde::Serialize;

use crate::record::Record;

/// Times outside this range are no measurement, and their ratios could overflow.
pub(super) const PLAUSIBLE_US: std::ops::RangeInclusive<f64> = 1e-6..=1e15;

/// A median time, with its 95 % interval where that is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub median_us: f64,
    pub interval_us: Option<(f64, f64)>,
}

/// Where the difference of two timings lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Noise {
    /// The intervals overlap.
    Within,
    Beyond,
    /// One of them has no interval.
    Unknown,
}

impl Timing {
    /// `None` for a case that failed. An interval that does not hold its median is dropped.
    pub fn of(record: &Record) -> Option<Self> {
        let median_us = record.targets.as_ref()?.latency_us;
        if record.is_wrong() || record.error.is_some() || !PLAUSIBLE_US.contains(&median_us) {
            return None;
        }
        let spread = record.spread.as_ref();
        let interval_us = spread
            .map(|spread| (spread.median_low_us, spread.median_high_us))
            .filter(|&(low, high)| (low..=high).contains(&median_us));
        Some(Self {
            median_us,
            interval_us,
        })
    }

    /// The fastest by the upper end of its interval, so that a wild time cannot win by luck.
    pub fn fastest<T>(
        items: impl IntoIterator<Item = T>,
        timing: impl Fn(&T) -> Option<Self>,
    ) -> Option<T> {
        let at_most = |it: Self| it.interval_us.map_or(it.median_us, |(_, high)| high);
        let key = |item: &T| timing(item).map_or(f64::INFINITY, at_most);
        items.into_iter().min_by(|a, b| key(a).total_cmp(&key(b)))
    }

    /// The longer side of the interval, as a share of the median.
    pub fn relative_error(self) -> Option<f64> {
        let (low, high) = self.interval_us?;
        Some((self.median_us - low).max(high - self.median_us) / self.median_us)
    }

    pub fn noise_against(self, other: Self) -> Noise {
        let span = |it: Self| it.interval_us.unwrap_or((it.median_us, it.median_us));
        let ((low, high), (other_low, other_high)) = (span(self), span(other));
        let known = [self, other].map(|timing| timing.interval_us.is_some());
        if known != [false; 2] && low <= other_high && other_low <= high {
            Noise::Within
        } else if known == [true; 2] {
            Noise::Beyond
        } else {
            Noise::Unknown
        }
    }
}

/// For ordering: what failed is the slowest.
pub(super) fn slowness(timing: Option<Timing>) -> f64 {
    timing.map_or(f64::INFINITY, |timing| timing.median_us)
}
