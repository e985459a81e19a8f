//! A phase's time by kernel, each against what its threads could do at best.

use std::collections::BTreeMap;

use serde::Serialize;
use tokenroof_llama::Operator;
use tokenroof_ops::dtype::Dtype;
use tokenroof_trace::{Info, Phase, ThreadSpeeds};

use super::breakdown::{Breakdown, Share};
use crate::cost::{Kernel, Label};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct KernelShare {
    #[serde(flatten)]
    pub share: Share<Kernel>,
    pub roofline: Option<Roofline>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Roofline {
    /// The least time for all its runs.
    pub time_ns: f64,
    /// That over the time it took.
    pub fraction: f64,
    pub is_arithmetic: bool,
}

/// An older trace has only the speed at which all cores read.
pub(super) fn speeds_of(threads: Option<u32>, info: &Info) -> ThreadSpeeds {
    let measured = info.end.iter().flat_map(|end| &end.speeds.by_threads);
    let own = measured.copied().find(|it| Some(it.threads) == threads);
    let uses_all = threads >= info.run.machine.physical_cores;
    own.unwrap_or(ThreadSpeeds {
        memory_bytes_per_second: info.memory_speed().filter(|_| uses_all),
        ..ThreadSpeeds::default()
    })
}

pub(super) fn of(breakdown: &Breakdown, phase: Phase, speeds: ThreadSpeeds) -> Vec<KernelShare> {
    let labels = breakdown
        .tallies
        .iter()
        .map(|(label, _)| (label.kernel(), *label));
    let labels = BTreeMap::from_iter(labels);
    let with_roofline = |share: Share<Kernel>| {
        let label = labels.get(&share.key);
        KernelShare {
            roofline: label.and_then(|label| roofline(&share, label, phase, speeds)),
            share,
        }
    };
    let shares = breakdown.ranked(Label::kernel);
    shares.into_iter().map(with_roofline).collect()
}

fn roofline(
    share: &Share<Kernel>,
    label: &Label,
    phase: Phase,
    speeds: ThreadSpeeds,
) -> Option<Roofline> {
    // A trace counts neither the arithmetic of a prompt's attention nor what small operators read.
    let attends = label.operator == Operator::FlashAttention && phase == Phase::Generate;
    let is_known = share.untimed_runs == 0 && !share.partial && label.is_on_cpu();
    let time_ns = share
        .time_ns
        .filter(|_| is_known && (attends || label.operator.is_product()))?;
    let real = |speed: Option<f64>| speed.filter(|&speed| speed >= 1.0);
    let reading = share.tally.timed_bytes as f64 / real(speeds.memory_bytes_per_second)?;
    let is_float = (label.data_type.as_deref()).is_none_or(|name| Dtype::from_name(name).is_some());
    let peak = match is_float || label.is_on_blas() {
        true => speeds.float_operations_per_second,
        false => speeds.int8_operations_per_second,
    };
    let computing = match real(peak) {
        Some(peak) => share.tally.flops / peak,
        None => (phase == Phase::Generate).then_some(0.0)?,
    };
    let least_ns =
        Some(1e9 * reading.max(computing)).filter(|&least| least > 0.0 && time_ns > 0)?;
    Some(Roofline {
        time_ns: least_ns,
        fraction: least_ns / time_ns as f64,
        is_arithmetic: computing > reading,
    })
}
