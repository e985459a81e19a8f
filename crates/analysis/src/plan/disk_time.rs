//! What misses cost in time under `tokenroof run`.
//!
//! A layer cannot go on before its missing experts are in. They are requested together, so it
//! waits once for the disk's latency, and then for their bytes at the speed of scattered reads.
//! Each page must also be allocated, mapped and later released, which a read past the page cache
//! does not show. Most of that goes on during the wait, so only the longer of the two counts.

use super::{Estimate, Speeds};
use crate::cache::Loads;

const PAGE_BYTES: f64 = 4096.0;
// Both were measured in a virtual machine, where they are likely to be higher than on bare metal.
/// To request a page and release another. That goes on while the disk works, so it holds back only a fast one.
const OVERLAPPED_SECONDS_PER_PAGE: Estimate = Estimate::new(0.7e-6, 2e-6, 3e-6);
/// What the disk does not hide, such as mapping the page.
const ADDED_SECONDS_PER_PAGE: Estimate = Estimate::new(0.3e-6, 1e-6, 2.5e-6);
/// That of a solid-state disk, for a speed that was given without one.
const USUAL_LATENCY_SECONDS: f64 = 100e-6;
/// The disk's speed was measured at another time, and with other requests than these.
const DISK_DOUBT: Estimate = Estimate::new(0.8, 1.0, 1.4);

/// Whether a faster disk would change nothing but the range.
pub(super) fn outruns_page_handling(bytes_per_second: f64) -> bool {
    PAGE_BYTES / bytes_per_second < OVERLAPPED_SECONDS_PER_PAGE.expected
}

/// `None` if something is loaded and the disk's speed is not known.
pub(super) fn seconds(loads: Loads, speeds: &Speeds) -> Option<Estimate> {
    if loads.misses == 0 {
        return Some(Estimate::default());
    }
    let latency = speeds.disk_latency_seconds.unwrap_or(USUAL_LATENCY_SECONDS);
    let waiting = loads.waits as f64 * latency + loads.bytes / speeds.disk_bytes_per_second?;
    let pages = loads.bytes / PAGE_BYTES;
    Some(
        (DISK_DOUBT * waiting).max(OVERLAPPED_SECONDS_PER_PAGE * pages)
            + ADDED_SECONDS_PER_PAGE * pages,
    )
}
