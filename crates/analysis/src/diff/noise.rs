//! How large a difference chance alone could make.

use tokenroof_stats::{student_95, variance_of_mean};

/// The half-width of the 95 % interval of the difference between two means. A side with one sample
/// shows no spread.
pub(super) fn of_difference(sides: [&[f64]; 2]) -> f64 {
    let freedom = sides.iter().map(|side| side.len().saturating_sub(1)).sum();
    student_95(freedom) * sides.map(variance_of_mean).iter().sum::<f64>().sqrt()
}

/// The same for samples that did the same work one by one. What they share, such as attention's
/// growth along a prompt, is no noise; only a ratio that varies is.
pub(super) fn of_paired_difference([a, b]: [&[f64]; 2]) -> f64 {
    let ratio = b.iter().sum::<f64>() / a.iter().sum::<f64>();
    if !ratio.is_normal() {
        return of_difference([a, b]);
    }
    // At the slower side's scale, where a stall shows at its full size.
    let residual = |(a, b): (&f64, &f64)| (b - ratio * a) / ratio.min(1.0);
    let residuals: Vec<_> = a.iter().zip(b).map(residual).collect();
    let paired =
        student_95(residuals.len().saturating_sub(1)) * variance_of_mean(&residuals).sqrt();
    paired.min(of_difference([a, b]))
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn one_difference_in_twenty_between_like_samples_passes_for_real() {
        let mut random = SmallRng::seed_from_u64(1);
        for count in [3, 8, 16] {
            let mut bell = || (0..6).map(|_| random.random::<f64>()).sum::<f64>();
            let alarms = (0..4000).filter(|_| {
                let [a, b]: [Vec<_>; 2] = [(); 2].map(|()| (0..count).map(|_| bell()).collect());
                let change = (b.iter().sum::<f64>() - a.iter().sum::<f64>()) / f64::from(count);
                change.abs() > super::of_difference([&a, &b])
            });
            let alarms = alarms.count();
            assert!((150..250).contains(&alarms), "{alarms} with {count}");
        }
    }
}
