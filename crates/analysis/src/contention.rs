//! How much of a run's time went to waiting for a CPU.

use serde::Serialize;
use tokenroof_trace::{Cores, Happening, Step};

use crate::tallies::{grow, ratio};

/// Over the time in which the program was busy.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Contention {
    /// Those that the program may use.
    pub cpus: u32,
    /// Added up over its threads.
    pub waiting_ns: u64,
    /// Of the time in which its threads were ready to run.
    pub waiting_share: f64,
    /// How many of those CPUs other programs kept busy.
    pub cpus_of_others: f64,
    pub stolen_ns: u64,
    /// Of the time that the virtual machine asked for.
    pub stolen_share: f64,
}

/// Other programs that use less of a CPU than this do not count as having it.
pub(crate) const CASUAL_USE: f64 = 0.3;
/// The system and a client take a few per cent on a quiet machine too.
const NOTABLE_SHARE: f64 = 0.1;
/// Beyond this, a run says nothing more of its own speed.
const MOST_LOST: f64 = 0.9;

impl Contention {
    /// By how much other programs may have lengthened the run, as a share of its own time.
    pub(crate) fn slowdown_by_others(self) -> Option<f64> {
        // The threads wait for each other, so one that is held up stops at least one more.
        let lost = (2.0 * self.waiting_share).min(MOST_LOST);
        (self.cpus_of_others >= CASUAL_USE && self.waiting_share >= NOTABLE_SHARE)
            .then(|| lost / (1.0 - lost))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Tally(Cores);

impl Tally {
    pub(crate) fn add(&mut self, step: &Step) {
        for event in &step.events {
            if let Happening::Cores(cores) = event.what {
                let sum = &mut self.0;
                sum.cpus = sum.cpus.max(cores.cpus);
                grow(&mut sum.span_ns, cores.span_ns);
                grow(&mut sum.running_ns, cores.running_ns);
                grow(&mut sum.waiting_ns, cores.waiting_ns);
                grow(&mut sum.others_ns, cores.others_ns);
                grow(&mut sum.stolen_ns, cores.stolen_ns);
            }
        }
    }

    /// `None` for a trace without readings, as one of under a second may be.
    pub(crate) fn finish(&self) -> Option<Contention> {
        let sum = self.0;
        let busy_ns = sum.running_ns.saturating_add(sum.others_ns);
        Some(Contention {
            cpus: sum.cpus,
            waiting_ns: sum.waiting_ns,
            waiting_share: ratio(
                sum.waiting_ns,
                sum.waiting_ns.saturating_add(sum.running_ns),
            )?,
            cpus_of_others: ratio(sum.others_ns, sum.span_ns)?,
            stolen_ns: sum.stolen_ns,
            stolen_share: ratio(sum.stolen_ns, sum.stolen_ns.saturating_add(busy_ns))?,
        })
    }
}
