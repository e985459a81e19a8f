//! Node times as small integers: a duration with its kind in the low two bits.

use crate::Timing;

const FOLLOWS: u64 = 0;
/// The node does not start where the last one ended, so the next integer is its start.
const STARTS_AT: u64 = 1;
const FUSED: u64 = 2;
const NOT_MEASURED: u64 = 3;

pub(super) fn encode(timings: &[Timing]) -> Vec<u64> {
    let mut words = Vec::with_capacity(timings.len());
    let mut end = 0;
    for &timing in timings {
        match timing {
            Timing::Fused => words.push(FUSED),
            Timing::NotMeasured => words.push(NOT_MEASURED),
            Timing::Measured {
                start_ns,
                duration_ns,
            } => {
                if start_ns == end {
                    words.push(duration_ns << 2 | FOLLOWS);
                } else {
                    words.extend([duration_ns << 2 | STARTS_AT, start_ns]);
                }
                end = start_ns + duration_ns;
            }
        }
    }
    words
}

/// `None` if the integers are cut short, or a node ends after `step_ns`.
pub(super) fn decode(words: &[u64], step_ns: u64) -> Option<Vec<Timing>> {
    let mut timings = Vec::with_capacity(words.len());
    let mut words = words.iter();
    let mut end = 0_u64;
    while let Some(&word) = words.next() {
        timings.push(match word & 3 {
            FUSED => Timing::Fused,
            NOT_MEASURED => Timing::NotMeasured,
            kind => {
                let start_ns = if kind == FOLLOWS { end } else { *words.next()? };
                let duration_ns = word >> 2;
                end = (start_ns.checked_add(duration_ns)).filter(|&end| end <= step_ns)?;
                Timing::Measured {
                    start_ns,
                    duration_ns,
                }
            }
        });
    }
    Some(timings)
}
