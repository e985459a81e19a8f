//! Which kernels changed against the others. A machine's drift slows all of them nearly alike in
//! their best steps, and so drops out of their ratios. That lets one trace a side show a small change.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tokenroof_stats::mean;

use super::profile::PhaseProfile;
use super::sums::Part;
use crate::cost::Kernel;

/// How far the ratio of two types' products wanders between runs of one build on a busy machine.
const PRODUCTS_NOISE: f64 = 0.11;
/// The same where one side of the ratio has no weights, and so is bound by other things.
const WEIGHTLESS_NOISE: f64 = 0.35;
/// Products drift by about this much of what the small operators do, which mostly wait for each other.
const DRIFT_SHARE: f64 = 0.4;
/// Stretches that hardly differ must not give a steep slope by chance.
const LEAST_SQUARES: f64 = 0.005;
const MOST_SENSITIVITY: f64 = 0.5;
/// A kernel or a yardstick with less of the time is too unsteady to tell by.
const LEAST_SHARE: f64 = 0.02;
const FEWEST_STEPS: u64 = 16;

#[derive(Clone, Debug, Serialize)]
pub struct KernelChange {
    #[serde(flatten)]
    pub kernel: Kernel,
    /// A token's.
    pub a_ms: f64,
    pub b_ms: f64,
    /// How much longer it takes in B once drift is taken out: 0.2 for a fifth. `None` if the traces
    /// are too short, or the kernel too small, to tell.
    pub relative_change: Option<f64>,
    pub relative_noise: Option<f64>,
    pub real: bool,
}

type Group<'a> = &'a dyn Fn(&Kernel) -> bool;

/// For A and for B, the kernels' best times, as means over the runs.
struct AtBest<'a> {
    means: [BTreeMap<Kernel, f64>; 2],
    runs: &'a [Vec<&'a PhaseProfile>; 2],
}

fn total(times: &BTreeMap<Kernel, f64>, group: Group) -> f64 {
    times.iter().filter(|it| group(it.0)).map(|it| it.1).sum()
}

impl<'a> AtBest<'a> {
    fn of(runs: &'a [Vec<&PhaseProfile>; 2]) -> Self {
        let means = runs.each_ref().map(|runs| {
            let mut means = BTreeMap::new();
            if runs.iter().all(|run| run.steps >= FEWEST_STEPS) {
                for (kernel, time_ns) in runs.iter().flat_map(|run| &run.at_best) {
                    *means.entry(kernel.clone()).or_default() += time_ns / runs.len() as f64;
                }
            }
            means
        });
        Self { means, runs }
    }

    /// The logarithm of B's time over A's. `None` for too small a group.
    fn change(&self, group: Group) -> Option<f64> {
        let [a, b] = self.means.each_ref().map(|times| {
            let own = total(times, group);
            (own > LEAST_SHARE * times.values().sum::<f64>()).then_some(own)
        });
        Some((b? / a?).ln())
    }

    /// How the ratio of two groups follows the time of a third from stretch to stretch, as the slope
    /// of their logarithms. A neighbour on the core slows arithmetic more than reading.
    fn sensitivity(&self, own: Group, yardstick: Group, third: Group) -> f64 {
        let (mut products, mut squares) = (0.0, LEAST_SQUARES);
        for run in self.runs.iter().flatten() {
            let point = |it| {
                (
                    total(it, third).ln(),
                    (total(it, own) / total(it, yardstick)).ln(),
                )
            };
            let points = run
                .stretches_at_best
                .iter()
                .map(point)
                .filter(|(x, y)| (x + y).is_finite());
            let middle = mean(points.clone().map(|(x, _)| x)).unwrap_or(0.0);
            for (x, y) in points {
                products += (x - middle) * y;
                squares += (x - middle).powi(2);
            }
        }
        (products / squares).clamp(-MOST_SENSITIVITY, MOST_SENSITIVITY)
    }

    /// Gives the change, its noise, and whether it is real.
    fn against_the_rest(&self, kernel: &Kernel) -> Option<(f64, f64, bool)> {
        let own = self.change(&|it| it == kernel)?;
        let other_products = |it: &Kernel| !it.is_kin(kernel) && it.shape.is_some();
        let products = self.change(&other_products);
        let weightless = |it: &Kernel| !it.is_kin(kernel) && it.shape.is_none();
        let (yardstick, third) = match products {
            Some(products) => (products, self.change(&weightless)),
            None => {
                let candidates = self.means[0].iter().filter(|it| weightless(it.0));
                let (largest, _) = candidates.max_by(|a, b| a.1.total_cmp(b.1))?;
                let rest = self.change(&|it| weightless(it) && it != largest);
                (self.change(&|it| it == largest)?, rest)
            }
        };
        let is_kin = |it: &Kernel| it.is_kin(kernel);
        let (kin, are_products) = (
            self.change(&is_kin)?,
            products.is_some() && kernel.shape.is_some(),
        );
        let uneven = third.filter(|_| are_products).map_or(0.0, |third| {
            third * self.sensitivity(&is_kin, &other_products, &weightless)
        });
        let change = own - yardstick - uneven;
        let noise = match are_products {
            // One product wanders further than the sum of all that share its code.
            true if (kin - yardstick - uneven) * change.signum() > PRODUCTS_NOISE.ln_1p() => {
                PRODUCTS_NOISE
            }
            true => 2.0 * PRODUCTS_NOISE,
            false => WEIGHTLESS_NOISE,
        };
        // One being slower looks like the other being faster, and a third group tells which.
        let drift = DRIFT_SHARE * third.unwrap_or(0.0);
        let is_the_one = (own - drift).abs() >= (yardstick - drift).abs();
        // A busy machine slows some kernels more than others, but makes none faster.
        let has_moved = own * change > 0.0;
        let is_real = is_the_one && has_moved && change.abs() > noise.ln_1p();
        Some((change.exp_m1(), noise, is_real))
    }
}

fn mean_ms(runs: &[&PhaseProfile]) -> BTreeMap<Kernel, f64> {
    let tokens: f64 = runs.iter().map(|run| run.tokens()).sum();
    let stretches = runs.iter().flat_map(|run| &run.stretches);
    let mut times = BTreeMap::new();
    for (part, nanoseconds) in stretches.flat_map(|it| &it.nanoseconds) {
        if let Part::Operator(label) = part {
            *times.entry(label.kernel()).or_default() += nanoseconds / tokens / 1e6;
        }
    }
    times
}

/// Those that changed for real come first, and then the largest changes.
pub(super) fn of(runs: &[Vec<&PhaseProfile>; 2]) -> Vec<KernelChange> {
    let (at_best, means) = (AtBest::of(runs), runs.each_ref().map(|it| mean_ms(it)));
    let kernels: BTreeSet<_> = means.iter().flat_map(BTreeMap::keys).collect();
    let change = |kernel: &Kernel| {
        let [a_ms, b_ms] = (means.each_ref()).map(|it| it.get(kernel).copied().unwrap_or(0.0));
        let relative = at_best.against_the_rest(kernel);
        KernelChange {
            kernel: kernel.clone(),
            a_ms,
            b_ms,
            relative_change: relative.map(|it| it.0),
            relative_noise: relative.map(|it| it.1),
            real: relative.is_some_and(|it| it.2),
        }
    };
    let mut changes: Vec<_> = kernels.into_iter().map(change).collect();
    changes.sort_by(|a, b| (b.b_ms - b.a_ms).abs().total_cmp(&(a.b_ms - a.a_ms).abs()));
    changes.sort_by_key(|change| !change.real);
    changes
}
