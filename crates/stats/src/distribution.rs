//! The median and percentiles of any number of values, in bounded memory.

use std::collections::BTreeMap;

/// Up to this many different values are kept as they are.
const MOST_EXACT: usize = 4096;
/// Beyond that they are rounded, by a thousandth at most.
const ROUNDED_BITS: u32 = 10;

#[derive(Clone, Debug, Default)]
pub struct Distribution {
    counts: BTreeMap<u64, u64>,
    len: u64,
    most: u64,
    is_rounded: bool,
}

fn rounded(value: u64) -> u64 {
    let unit = 1 << (u64::BITS - value.leading_zeros()).saturating_sub(ROUNDED_BITS);
    value / unit * unit + unit / 2
}

impl Distribution {
    pub fn add(&mut self, value: u64) {
        (self.len, self.most) = (self.len + 1, self.most.max(value));
        let kept = if self.is_rounded {
            rounded(value)
        } else {
            value
        };
        *self.counts.entry(kept).or_default() += 1;
        if !self.is_rounded && self.counts.len() > MOST_EXACT {
            self.is_rounded = true;
            for (value, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(rounded(value)).or_default() += count;
            }
        }
    }

    /// Counted from 1.
    fn ranked(&self, rank: u64) -> Option<u64> {
        let mut seen = 0;
        let found = self.counts.iter().find(|(_, count)| {
            seen += *count;
            seen >= rank
        });
        found.map(|(&value, _)| value.min(self.most))
    }

    /// As [`median`](crate::median), rounded down.
    pub fn median(&self) -> Option<u64> {
        Some(
            self.ranked(self.len.div_ceil(2))?
                .midpoint(self.ranked(self.len / 2 + 1)?),
        )
    }

    /// As [`percentile`](crate::percentile).
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        self.ranked((self.len * percent).div_ceil(100))
    }

    /// The largest value, which is never rounded.
    pub fn most(&self) -> Option<u64> {
        (self.len > 0).then_some(self.most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = u64>) -> Distribution {
        let mut distribution = Distribution::default();
        values.into_iter().for_each(|value| distribution.add(value));
        distribution
    }

    #[test]
    fn few_values_are_exact() {
        assert_eq!(of([9, 1, 2, 4]).median(), Some(3));
        assert_eq!(of(1..=21).percentile(95), Some(20));
        assert_eq!((of([]).median(), of([]).most()), (None, None));
    }

    #[test]
    fn many_values_take_little_room_and_stay_within_a_thousandth() {
        let many = of((1..=1_000_000).map(|value| value * 1000));
        assert!(many.counts.len() < 12_000);
        assert!(many.median().unwrap().abs_diff(500_000_000) < 500_000);
        assert_eq!(many.most(), Some(1_000_000_000));
    }
}
