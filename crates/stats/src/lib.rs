//! Internal to tokenroof, with no stable API: the one definition of each statistic.
#![doc(hidden)]

mod distribution;

pub use distribution::Distribution;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// `None` if there are no values.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values: Vec<f64> = values.into_iter().collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The middle value, or the mean of the two in the middle. `None` if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len().checked_sub(1)?;
    Some(sorted[last / 2].midpoint(sorted[last.div_ceil(2)]))
}

/// The 95 % interval of the median. With fewer than six values it is their range.
pub fn median_interval(values: &[f64]) -> Option<(f64, f64)> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let outside = samples_outside_interval(sorted.len());
    Some((*sorted.get(outside)?, sorted[sorted.len() - 1 - outside]))
}

/// How many samples lie below the 95 % interval of the median, and as many above. Each falls
/// below the true median as a coin falls heads, whatever the distribution.
fn samples_outside_interval(count: usize) -> usize {
    let mut log_chance = -(count as f64) * std::f64::consts::LN_2;
    let mut tail = 0.0;
    for below in 0..count {
        tail += log_chance.exp();
        if tail > 0.025 {
            return below.saturating_sub(1);
        }
        log_chance += ((count - below) as f64 / (below + 1) as f64).ln();
    }
    0
}

/// The least value that at least `percent` in a hundred do not exceed. It reorders `values`.
pub fn percentile<T: Ord + Copy>(values: &mut [T], percent: usize) -> Option<T> {
    let rank = (values.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(*values.select_nth_unstable(rank).1)
}

/// Student's t for 95%, two-sided. It is 0 with no degree of freedom, where no spread shows.
pub fn student_95(freedom: usize) -> f64 {
    StudentsT::new(0.0, 1.0, freedom as f64).map_or(0.0, |t| t.inverse_cdf(0.975))
}

/// The square of the standard error, which is 0 for one sample.
pub fn variance_of_mean(samples: &[f64]) -> f64 {
    let count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / count;
    let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
    squares / (count - 1.0).max(1.0) / count
}

/// `None` if there are no ratios.
pub fn geometric_mean(ratios: impl IntoIterator<Item = f64>) -> Option<f64> {
    let logarithms: Vec<f64> = ratios.into_iter().map(f64::ln).collect();
    let count = logarithms.len() as f64;
    (count > 0.0).then(|| f64::exp(logarithms.iter().sum::<f64>() / count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_is_as_in_the_tables() {
        for (freedom, expected) in [(0, 0.0), (1, 12.706), (5, 2.571), (30, 2.042)] {
            assert!((student_95(freedom) - expected).abs() < 1e-3, "{freedom}");
        }
    }

    #[test]
    fn a_percentile_is_one_of_the_values() {
        let mut values = Vec::from_iter((1..=21).rev());
        assert_eq!(percentile(&mut values, 95), Some(20));
        assert_eq!(percentile(&mut values[..0], 95), None);
    }

    #[test]
    fn the_median_is_the_middle_or_between_the_two_middles() {
        assert_eq!(median([9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median([9.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!(median([]), None);
    }
}
