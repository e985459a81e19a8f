//! How two runs' kernels differ, and the gate that judges them.

use tokenroof_analysis::diff::{Aspect, Change, KernelChange, PhaseDifference};
use tokenroof_units::{decimals, listed, percent};

use crate::figures::{by_how_much, kernel_name};

const MOST_NAMED: usize = 3;
const BRIEF_ROWS: usize = 8;
pub(crate) const HEADER: [&str; 6] = [
    "Kernel",
    "Mean A",
    "Mean B",
    "At best, against others",
    "Noise",
    "",
];

pub(super) fn change_of_code(phase: &PhaseDifference) -> Option<&Change> {
    phase
        .change(Aspect::Library)
        .or(phase.change(Aspect::Build))
}

/// `None` if no kernel changed.
pub(super) fn sentence(phase: &PhaseDifference) -> Option<String> {
    let changed = phase.by_kernel.iter().filter(|it| it.real).take(MOST_NAMED);
    let describe = |it: &KernelChange| {
        Some(format!(
            "{} is {}",
            kernel_name(&it.kernel),
            by_how_much(it.relative_change?)
        ))
    };
    let changed: Vec<_> = changed.filter_map(describe).collect();
    (!changed.is_empty()).then(|| format!("Against the other kernels, {}.", listed(&changed)))
}

pub(crate) fn rows(phase: &PhaseDifference, everything: bool) -> Vec<Vec<String>> {
    let digits = decimals(phase.times.a_ms.min(phase.times.b_ms), 4).min(4);
    let row = |it: &KernelChange| {
        vec![
            kernel_name(&it.kernel),
            format!("{:.digits$}", it.a_ms),
            format!("{:.digits$}", it.b_ms),
            it.relative_change
                .map_or("-".to_owned(), |change| format!("{:+.0}%", 100.0 * change)),
            it.relative_noise
                .map_or(String::new(), |noise| format!("±{}", percent(noise))),
            if it.real { "*" } else { "" }.to_owned(),
        ]
    };
    let shown = phase
        .by_kernel
        .iter()
        .take(if everything { usize::MAX } else { BRIEF_ROWS });
    shown.map(row).collect()
}
