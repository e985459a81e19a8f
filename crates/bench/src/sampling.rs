//! When to stop sampling, and what the samples say. It sees only numbers.

use std::time::Duration;

use tokenroof_results::record::{Clocks, Spread};

use crate::backend::clocks::Reading;

/// With fewer, no pair of samples brackets the median with 95 % confidence.
const FEWEST_SAMPLES: usize = 6;
const FEWEST_STABLE_SAMPLES: usize = 12;
/// A median is stable once its interval reaches no further from it than this share.
const STABLE_WITHIN: f64 = 0.02;
/// Shared machines change speed in spells, which a shorter look would take for stability.
const SHORTEST_LOOK: Duration = Duration::from_millis(750);

/// Times in microseconds, or rates.
#[derive(Clone, Debug, Default)]
pub(crate) struct Samples {
    by_turn: Vec<f64>,
    /// Those of a throttled GPU, which count only if there are too few others.
    throttled: Vec<f64>,
    clocks: Vec<Reading>,
}

impl Samples {
    pub(crate) fn push(&mut self, sample: f64) {
        self.by_turn.push(sample);
    }

    /// With the GPU's clocks as it ended, if they could be read.
    pub(crate) fn push_with(&mut self, sample: f64, clocks: Option<Reading>) {
        match clocks.is_some_and(|it| it.is_throttled) {
            true => self.throttled.push(sample),
            false => self.push(sample),
        }
        self.clocks.extend(clocks);
    }

    fn counts_throttled(&self) -> bool {
        self.by_turn.len() < FEWEST_SAMPLES && !self.throttled.is_empty()
    }

    fn counted(&self) -> Vec<f64> {
        let throttled = self.throttled.iter().filter(|_| self.counts_throttled());
        self.by_turn.iter().chain(throttled).copied().collect()
    }

    pub(crate) fn clocks(&self) -> Option<Clocks> {
        let counted = self
            .clocks
            .iter()
            .filter(|it| !it.is_throttled || self.counts_throttled());
        let middle = |of: fn(&Reading) -> u32| {
            tokenroof_stats::median(counted.clone().map(|it| of(it).into()))
        };
        Some(Clocks {
            core_mhz: middle(|it| it.core_mhz)?,
            memory_mhz: middle(|it| it.memory_mhz)?,
            throttled_samples: self.throttled.len(),
            includes_throttled: self.counts_throttled(),
        })
    }

    /// `None` without samples.
    pub(crate) fn median(&self) -> Option<f64> {
        tokenroof_stats::median(self.counted())
    }

    pub(crate) fn spread(&self) -> Option<Spread> {
        let counted = self.counted();
        let (median, count) = (self.median()?, counted.len());
        let (low, high) = tokenroof_stats::median_interval(&counted)?;
        let reach = (median - low).max(high - median);
        Some(Spread {
            samples: count,
            min_us: counted.iter().copied().fold(low, f64::min),
            by_turn_us: counted,
            median_low_us: low,
            median_high_us: high,
            stable: count >= FEWEST_STABLE_SAMPLES && reach <= STABLE_WITHIN * median,
        })
    }

    /// Whether sampling that has gone on for `elapsed`, of at most `cap`, has enough of these.
    pub(crate) fn suffice(&self, elapsed: Duration, cap: Duration) -> bool {
        self.spread().is_some_and(|spread| {
            (spread.stable && elapsed >= SHORTEST_LOOK && !self.counts_throttled())
                || (spread.samples >= FEWEST_SAMPLES && elapsed >= cap)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(values: impl IntoIterator<Item = f64>) -> Samples {
        let mut samples = Samples::default();
        values.into_iter().for_each(|value| samples.push(value));
        samples
    }

    #[test]
    fn intervals_have_the_ranks_of_the_sign_test() {
        for (count, low, high) in [
            (6, 1.0, 6.0),
            (10, 2.0, 9.0),
            (20, 6.0, 15.0),
            (100, 40.0, 61.0),
            (10_000, 4902.0, 5099.0),
        ] {
            let spread = samples((1..=count).rev().map(f64::from)).spread().unwrap();
            assert_eq!((spread.median_low_us, spread.median_high_us), (low, high));
        }
    }

    #[test]
    fn the_median_is_the_middle_or_between_the_two_middles() {
        assert_eq!(samples([9.0, 1.0, 2.0]).median(), Some(2.0));
        assert_eq!(samples([9.0, 1.0, 2.0, 4.0]).median(), Some(3.0));
        assert_eq!(samples([]).median(), None);
    }

    #[test]
    fn throttled_samples_count_only_while_there_are_too_few_others() {
        let reading = |core_mhz, is_throttled| {
            Some(Reading {
                core_mhz,
                memory_mhz: 3000,
                is_throttled,
            })
        };
        let state = |it: &Samples| {
            (
                it.median(),
                it.clocks().map(|it| (it.core_mhz, it.includes_throttled)),
            )
        };
        let mut samples = Samples::default();
        (0..20).for_each(|_| samples.push_with(200.0, reading(900, true)));
        assert_eq!(state(&samples), (Some(200.0), Some((900.0, true))));
        assert!(!samples.suffice(Duration::from_secs(1), Duration::from_secs(3)));
        (0..6).for_each(|_| samples.push_with(100.0, reading(1800, false)));
        assert_eq!(state(&samples), (Some(100.0), Some((1800.0, false))));
    }

    #[test]
    fn steady_samples_stop_early_and_noisy_ones_at_the_cap() {
        let (second, cap) = (Duration::from_secs(1), Duration::from_secs(3));
        let steady = samples((0..12).map(|at| if at == 0 { 900.0 } else { 100.0 }));
        assert!(steady.suffice(second, cap));
        assert!(!steady.suffice(second / 10, cap));
        let noisy = samples((0..12).map(|at| 100.0 + 10.0 * f64::from(at)));
        assert!(!noisy.suffice(second, cap));
        assert!(noisy.suffice(cap, cap) && !noisy.spread().unwrap().stable);
        assert!(!samples([100.0; 5]).suffice(cap, cap));
    }
}
