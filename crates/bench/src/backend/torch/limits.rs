//! The limits of the host, by whichever is faster of PyTorch's loop and ours, so that one machine
//! has one roofline.

use serde_json::json;
use tokenroof_kernels::Cpu;
use tokenroof_machine::limits::HostLimits;

use super::worker::Worker;
use crate::backend::Failure;
use crate::backend::limit::Limit;

/// A race ends early unless PyTorch leads, which it must keep up for longer than a spell of noise.
const FEWEST_TRIALS: usize = 3;
const MOST_TRIALS: usize = 24;
/// Noise alone should not give two back ends different loops.
const CLEAR_LEAD: f64 = 1.1;

pub(super) fn probe_in_torch(worker: &mut Worker, limit: Limit) -> Result<f64, Failure> {
    worker.ask(json!({ "command": "probe", "limit": limit.name() }))
}

pub(super) struct OwnLoops {
    cpu: Cpu,
    limits: HostLimits,
    /// Each limit that has had its race, and whether PyTorch's loop won.
    raced: Vec<(Limit, bool)>,
}

impl OwnLoops {
    /// A matrix peak has its race when a case first needs it.
    pub(super) fn race(cpu: Cpu, worker: &mut Worker) -> Result<Self, Failure> {
        let mut loops = Self {
            limits: HostLimits::new(&cpu)?,
            cpu,
            raced: Vec::new(),
        };
        loops.torch_wins(worker, Limit::Copy)?;
        loops.torch_wins(worker, Limit::Read)?;
        Ok(loops)
    }

    fn torch_wins(&mut self, worker: &mut Worker, limit: Limit) -> Result<bool, Failure> {
        if let Some(&(_, wins)) = self.raced.iter().find(|raced| raced.0 == limit) {
            return Ok(wins);
        }
        let (mut ours, mut theirs) = (0.0_f64, 0.0_f64);
        for trial in 1..=MOST_TRIALS {
            theirs = theirs.max(probe_in_torch(worker, limit)?);
            ours = ours.max(self.limits.probe(&self.cpu, limit.on_host()));
            if trial >= FEWEST_TRIALS && theirs <= CLEAR_LEAD * ours {
                break;
            }
        }
        let wins = theirs > CLEAR_LEAD * ours;
        if !wins {
            worker.ask::<()>(json!({ "command": "drop_probe", "limit": limit.name() }))?;
        }
        self.raced.push((limit, wins));
        Ok(wins)
    }

    pub(super) fn probe(&mut self, worker: &mut Worker, limit: Limit) -> Result<f64, Failure> {
        if limit != Limit::Vector && self.torch_wins(worker, limit)? {
            probe_in_torch(worker, limit)
        } else {
            Ok(self.limits.probe(&self.cpu, limit.on_host()))
        }
    }
}
