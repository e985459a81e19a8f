//! A device's limits, and where each of its results lies under them.

use serde_json::{Value, json};
use tokenroof_ops::dtype::Dtype;
use tokenroof_results::compare::Device;
use tokenroof_results::record::Bound;

use crate::bench::MedianLimit;

/// What each bound means.
pub(super) fn bounds() -> Value {
    json!([
        [
            Bound::Copy,
            "the memory's speed at reading and writing together"
        ],
        [Bound::Read, "the memory's speed at reading"],
        [Bound::Compute, "the peak of matrix products"],
        [Bound::Arithmetic, "the peak of vector multiply-adds"],
    ])
}

/// The medians that `bench` prints, unless a datasheet's limits were given.
pub(super) fn limits(device: &Device) -> Value {
    let medians = MedianLimit::all(device.all_outcomes().map(|each| &each.record));
    let limit = |name: &str, rate: f64| json!({ "name": name, "rate": rate });
    let lines = |bounds: &[Bound], unit: f64| {
        let chosen = medians.iter().filter(|it| bounds.contains(&it.bound));
        Vec::from_iter(chosen.map(|it| limit(&it.name, it.rate * unit)))
    };
    let mut memory = lines(&[Bound::Copy, Bound::Read], 1e9);
    // Results count other operations than the vector peak does, so that gets no line.
    let mut peaks = lines(&[Bound::Compute], 1e12);
    if let Some(peak) = device.peak {
        memory = vec![limit("datasheet", peak.gb_per_s * 1e9)];
        let name = format!("datasheet {}", Dtype::Int8);
        peaks.extend(peak.matrix_tera_ops_per_s.map(|it| limit(&name, it * 1e12)));
    }
    let medians = Vec::from_iter(medians.iter().map(MedianLimit::words));
    json!({ "memory": memory, "peaks": peaks, "medians": medians })
}

pub(super) fn rates(device: &Device) -> Value {
    let rates = device.all_outcomes().filter_map(|outcome| {
        let targets = outcome.timing.and(outcome.record.targets.as_ref())?;
        Some(json!({
            "case": outcome.case,
            "provider": outcome.record.provider,
            "operations_per_byte": targets.calc_mem_ratio,
            "operations_per_second": targets.tera_ops_per_s * 1e12,
            "bytes": targets.io_bytes,
            "bytes_per_second": targets.gb_per_s * 1e9,
            "roofline_fraction": outcome.floor.map(|floor| floor.fraction),
            "roofline_bound": outcome.floor.map(|floor| floor.bound),
        }))
    });
    rates.collect()
}
