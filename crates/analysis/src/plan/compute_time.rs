//! What a token costs in time once its weights are in memory.

use super::placement::{Placement, Side};
use super::subject::{Site, Subject, Usage};
use super::{Estimate, Speeds};

/// A measured time, as it may come out in another run.
const RUN_TO_RUN: Estimate = Estimate::new(0.85, 1.0, 1.2);
/// Time over that of merely reading the bytes, where no trace has timed the work.
const CPU_OVER_READING: Estimate = Estimate::new(1.05, 1.5, 2.5);
const GPU_OVER_READING: Estimate = Estimate::new(1.1, 1.6, 3.0);
/// Launching one layer's kernels, which does not shrink with the weights.
const GPU_LAYER_SECONDS: Estimate = Estimate::new(30e-6, 80e-6, 200e-6);
/// Handing a token from the GPU to the CPU and back.
const HAND_OVER_SECONDS: Estimate = Estimate::new(20e-6, 60e-6, 200e-6);

/// Time on mapped weights over that on repacked ones, as measured with AVX2 on Q4_K_M.
pub(super) const MAPPED_OVER_REPACKED: Estimate = Estimate::new(1.0, 1.09, 1.3);

/// The CPU's share. `None` if that needs the speed of memory, and it is not known.
pub(super) fn host_seconds(
    subject: &Subject,
    placement: Placement,
    speeds: &Speeds,
) -> Option<Estimate> {
    let traced = subject.traced.as_ref();
    let traced_speed = subject.speeds().memory_bytes_per_second;
    let speed = speeds.memory_bytes_per_second;
    let seconds = |usage: &Usage| match (usage.cpu_seconds, traced_speed, speed) {
        (Some(seconds), Some(old), Some(new)) => {
            Some(at_other_speed(seconds, usage.read_bytes, old, new) * RUN_TO_RUN)
        }
        (Some(seconds), ..) => Some(RUN_TO_RUN * seconds),
        _ if usage.read_bytes == 0.0 => Some(Estimate::default()),
        _ => Some(CPU_OVER_READING * (usage.read_bytes / speed?)),
    };
    let on_host = placement.sites(subject, Side::Host);
    let operators: Option<Estimate> = on_host.map(|(_, usage)| seconds(usage)).sum();
    Some(operators? + RUN_TO_RUN * traced.map_or(0.0, |traced| traced.other_seconds))
}

/// Reading takes its time from the new memory, and the rest is as traced. The range runs from
/// work that follows memory entirely to work that the cores alone hold back.
fn at_other_speed(seconds: f64, bytes: f64, old: f64, new: f64) -> Estimate {
    let reading = (bytes / old).min(seconds);
    let new_reading = reading * old / new;
    let extremes = [seconds * old / new, seconds.max(new_reading)];
    Estimate::among(seconds - reading + new_reading, extremes)
}

/// The GPU's share. `None` if it has one, and nothing tells its speed.
pub(super) fn gpu_seconds(
    subject: &Subject,
    placement: Placement,
    speeds: &Speeds,
) -> Option<Estimate> {
    let on_gpu = |placement: Placement| placement.sites(subject, Side::Gpu);
    let bytes_under = |placement| on_gpu(placement).map(|(_, usage)| usage.read_bytes).sum();
    let (bytes, traced_bytes): (f64, f64) =
        (bytes_under(placement), bytes_under(Placement::Traced));
    if bytes == 0.0 {
        return Some(Estimate::default());
    }
    let Some(speed) = speeds.gpu_bytes_per_second else {
        let seconds = subject.traced.as_ref()?.gpu_seconds;
        let scaled = || Estimate::among(seconds * bytes / traced_bytes, [seconds]) * RUN_TO_RUN;
        return (traced_bytes > 0.0).then(scaled);
    };
    let (mut layers, mut hand_overs) = (0.0, 1.0);
    for (&site, _) in on_gpu(placement) {
        if let Site::Layer(layer) = site {
            layers += 1.0;
            let experts = subject.sites.get_key_value(&Site::Experts(layer));
            if experts.is_some_and(|(&site, usage)| placement.side(site, usage) == Side::Host) {
                hand_overs += 1.0;
            }
        }
    }
    let fixed = GPU_LAYER_SECONDS * layers + HAND_OVER_SECONDS * hand_overs;
    Some(GPU_OVER_READING * (bytes / speed) + fixed)
}
