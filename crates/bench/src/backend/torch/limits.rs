//! The limits of the host, by whichever is faster of PyTorch's loop and ours, so that one machine
//! has one roofline.

use serde_json::json;
use tokenroof_kernels::Cpu;

use super::worker::Worker;
use crate::backend::Failure;
use crate::backend::host_limits::HostLimits;
use crate::record::Bound;

/// A race ends early unless PyTorch leads, which it must keep up for longer than a spell of noise.
const FEWEST_TRIALS: usize = 3;
const MOST_TRIALS: usize = 24;
/// Noise alone should not give two back ends different loops.
const CLEAR_LEAD: f64 = 1.1;

pub(super) fn probe_in_torch(worker: &mut Worker, limit: Bound) -> Result<f64, Failure> {
    worker.ask(json!({ "command": "probe", "limit": limit }))
}

pub(super) struct OwnLoops {
    cpu: Cpu,
    limits: HostLimits,
    /// Where PyTorch's loop is faster.
    beaten: Vec<Bound>,
}

impl OwnLoops {
    pub(super) fn race(cpu: Cpu, worker: &mut Worker) -> Result<Self, Failure> {
        let (mut limits, mut beaten) = (HostLimits::new(&cpu)?, Vec::new());
        for limit in [Bound::Copy, Bound::Read, Bound::Compute] {
            let (mut ours, mut theirs) = (0.0_f64, 0.0_f64);
            for trial in 1..=MOST_TRIALS {
                theirs = theirs.max(probe_in_torch(worker, limit)?);
                ours = ours.max(limits.probe(&cpu, limit));
                if trial >= FEWEST_TRIALS && theirs <= CLEAR_LEAD * ours {
                    break;
                }
            }
            if theirs > CLEAR_LEAD * ours {
                beaten.push(limit);
            } else {
                worker.ask::<()>(json!({ "command": "drop_probe", "limit": limit }))?;
            }
        }
        Ok(Self {
            cpu,
            limits,
            beaten,
        })
    }

    /// `None` where PyTorch should measure.
    pub(super) fn probe(&mut self, limit: Bound) -> Option<f64> {
        (!self.beaten.contains(&limit)).then(|| self.limits.probe(&self.cpu, limit))
    }
}
