//! What misses add to a token's time under `tokenroof run`.
//!
//! The disk reads while the cores compute, but a layer cannot end before its experts are in. So
//! each layer takes the longer of the two, and the layers' misses are uneven.

use std::f64::consts::FRAC_2_PI;

use tokenroof_trace::Paged;

use super::{Estimate, Speeds};
use crate::cache::Loads;

// These were measured in a virtual machine, where they are likely to be higher than on bare metal.
/// The bytes read for each that the simulator misses. Some guesses are wrong, and blocks lose room.
const READ_PER_MISSED: f64 = 1.1;
/// What the cores lose to starting and ending reads.
const CORE_SECONDS_PER_MISS: f64 = 8e-6;
const CORE_SECONDS_PER_BYTE: f64 = 0.01e-9;
/// A layer waits once for its certain reads, and once for its guesses.
const LATENCIES_PER_WAIT: f64 = 2.0;
/// That of a solid-state disk, for a speed that was given without one.
const USUAL_LATENCY_SECONDS: f64 = 100e-6;
/// The disk's speed was measured at another time, and with other requests than these.
const DISK_DOUBT: Estimate = Estimate::new(0.8, 1.0, 1.4);

/// `beside_seconds` is the computing that reads can go on beside, in the same steps as `loads`.
/// `None` if something is loaded and the disk's speed is not known.
pub(crate) fn added_seconds(
    loads: Loads,
    beside_seconds: f64,
    speeds: &Speeds,
) -> Option<Estimate> {
    if loads.misses == 0 {
        return Some(Estimate::default());
    }
    let rate = speeds.disk_bytes_per_second?;
    let reading =
        LATENCIES_PER_WAIT * latencies(loads, speeds) + READ_PER_MISSED * loads.bytes / rate;
    let variance = loads.routers as f64 * loads.squared_bytes - loads.bytes.powi(2);
    let spread = READ_PER_MISSED * variance.max(0.0).sqrt() / rate;
    let lost = loads.misses as f64 * CORE_SECONDS_PER_MISS + loads.bytes * CORE_SECONDS_PER_BYTE;
    let added = |doubt: f64| {
        // The mean of the positive part of a nearly normal difference.
        let excess = doubt * reading - beside_seconds - lost;
        lost + (excess + (excess.powi(2) + FRAC_2_PI * (doubt * spread).powi(2)).sqrt()) / 2.0
    };
    Some(Estimate::new(
        added(DISK_DOUBT.low),
        added(1.0),
        added(DISK_DOUBT.high),
    ))
}

/// What the disk added to a traced step: the wait, and the cores' part in reading.
pub(super) fn traced_seconds(paged: Paged) -> Option<f64> {
    Some(paged.waited_ns? as f64 / 1e9 + paged.missed_bytes as f64 * CORE_SECONDS_PER_BYTE)
}

/// What misses add where not even the dense weights fit. Then all go through the page cache, and
/// nothing is read ahead.
pub(super) fn paged_seconds(loads: Loads, speeds: &Speeds) -> Option<Estimate> {
    const SECONDS_PER_PAGE: Estimate = Estimate::new(0.3e-6, 1e-6, 2.5e-6);
    const PAGE_BYTES: f64 = 4096.0;
    if loads.misses == 0 {
        return Some(Estimate::default());
    }
    let waiting = latencies(loads, speeds) + loads.bytes / speeds.disk_bytes_per_second?;
    Some(DISK_DOUBT * waiting + SECONDS_PER_PAGE * (loads.bytes / PAGE_BYTES))
}

fn latencies(loads: Loads, speeds: &Speeds) -> f64 {
    loads.waits as f64 * speeds.disk_latency_seconds.unwrap_or(USUAL_LATENCY_SECONDS)
}
