//! Which kernels changed against the others. A machine's drift slows all of them nearly alike, and
//! so drops out of their ratios, which lets one trace a side show a small change.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tokenroof_stats::median;

use super::noise;
use super::profile::PhaseProfile;
use super::sums::Part;
use crate::cost::Kernel;

/// How far the ratio of two kernels wanders between runs of one build on a busy machine.
const RATIO_DRIFT: f64 = 0.09;
/// A kernel or a yardstick with less of the time is too unsteady to tell by.
const LEAST_SHARE: f64 = 0.02;
const FEWEST_STRETCHES: usize = 4;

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

/// Each kernel's nanoseconds in each stretch of one side.
struct Side {
    stretches: Vec<BTreeMap<Kernel, f64>>,
    tokens: f64,
}

impl Side {
    fn of(runs: &[&PhaseProfile]) -> Self {
        let stretches = runs.iter().flat_map(|run| &run.stretches).map(|stretch| {
            let mut times = BTreeMap::new();
            for (part, nanoseconds) in &stretch.nanoseconds {
                if let Part::Operator(label) = part {
                    *times.entry(label.kernel()).or_default() += nanoseconds;
                }
            }
            times
        });
        Self {
            stretches: stretches.collect(),
            tokens: runs.iter().map(|run| run.tokens()).sum(),
        }
    }

    fn times(&self, belongs: &dyn Fn(&Kernel) -> bool) -> Vec<f64> {
        let sum =
            |times: &BTreeMap<_, f64>| times.iter().filter(|it| belongs(it.0)).map(|it| it.1).sum();
        self.stretches.iter().map(sum).collect()
    }

    fn total(&self, belongs: &dyn Fn(&Kernel) -> bool) -> f64 {
        self.times(belongs).iter().sum()
    }
}

struct Sides([Side; 2]);

impl Sides {
    fn is_notable(&self, belongs: &dyn Fn(&Kernel) -> bool) -> bool {
        let is_notable = |side: &Side| side.total(belongs) > LEAST_SHARE * side.total(&|_| true);
        self.0.iter().all(is_notable)
    }

    /// The change in the time of `own` over that of `yardstick`, and its 95 % interval.
    fn change(
        &self,
        own: &dyn Fn(&Kernel) -> bool,
        yardstick: &dyn Fn(&Kernel) -> bool,
    ) -> Option<(f64, f64)> {
        (self.is_notable(own) && self.is_notable(yardstick)).then_some(())?;
        let [a, b] = self.0.each_ref().map(|side| {
            let pairs = side.times(own).into_iter().zip(side.times(yardstick));
            let ratios = pairs.map(|(own, other)| (own / other).ln());
            Vec::from_iter(ratios.filter(|ratio| ratio.is_finite()))
        });
        (a.len().min(b.len()) >= FEWEST_STRETCHES).then_some(())?;
        let change = median(b.iter().copied())? - median(a.iter().copied())?;
        Some((change.exp_m1(), noise::of_difference([&a, &b])))
    }

    /// Products are bound by much the same things, so one type's are held against the others'.
    fn against_the_rest(&self, kernel: &Kernel) -> Option<(f64, f64, bool)> {
        let (own, kin) = (|it: &Kernel| it == kernel, |it: &Kernel| it.is_kin(kernel));
        let peers = |it: &Kernel| it.shape.is_some() && !kin(it);
        let bystanders = |it: &Kernel| it.shape.is_none() && !kin(it);
        let Some((change, spread)) = self.change(&own, &peers).filter(|_| kernel.shape.is_some())
        else {
            // Against less like operators it takes more to believe in a change.
            let (change, spread) = self.change(&own, &bystanders)?;
            let noise = spread.hypot(2.0 * RATIO_DRIFT);
            return Some((change, noise, change.ln_1p().abs() > noise));
        };
        // One type being slower looks like the other being faster, and the bystanders tell which.
        let moved = |kernels: &dyn Fn(&Kernel) -> bool| {
            Some(self.change(kernels, &bystanders)?.0.ln_1p().abs())
        };
        let is_the_one = moved(&kin) >= moved(&peers);
        let noise = spread.hypot(RATIO_DRIFT);
        Some((change, noise, is_the_one && change.ln_1p().abs() > noise))
    }
}

/// Those that changed for real come first, and then the largest changes.
pub(super) fn of(runs: &[Vec<&PhaseProfile>; 2]) -> Vec<KernelChange> {
    let sides = Sides(runs.each_ref().map(|runs| Side::of(runs)));
    let stretches = sides.0.iter().flat_map(|side| &side.stretches);
    let kernels: BTreeSet<_> = stretches.flat_map(BTreeMap::keys).collect();
    let change = |kernel: &Kernel| {
        let [a_ms, b_ms] =
            (sides.0.each_ref()).map(|side| side.total(&|it| it == kernel) / side.tokens / 1e6);
        let relative = sides.against_the_rest(kernel);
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
