//! Our own kernels on the host.

mod kernels;
mod lap;
mod operands;

use std::collections::BTreeMap;
use std::time::Duration;

use tokenroof_kernels::Cpu;
use tokenroof_machine::host;
use tokenroof_machine::limits::HostLimits;
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::tensor::{Data, Tensors};
use tokenroof_results::record::{Bound, Description};

use self::lap::Lap;
use super::limit::Limit;
use super::{
    Backend, DeviceKind, Failure, Family, Form, Loaded, Loading, Numbering, Opened, Options,
    PROVIDER, Rotation, Target,
};

pub(super) const FAMILY: Family = Family {
    kinds: &[DeviceKind {
        name: "cpu",
        is_host: true,
        numbering: Numbering::Never,
        visibility: &[],
    }],
    survey: |_| vec![Ok(Vec::new())],
    open,
};

/// Runs the case once from `data`, with no rotation and no clock.
pub fn run_once(cpu: &Cpu, case: &Case, data: &Data) -> Result<Tensors, Failure> {
    let once = Rotation {
        copies: 1,
        lead_in: 0,
    };
    Lap::new(cpu, case, data, once)?.outputs()
}

pub fn has_kernel(case: &Case) -> bool {
    kernels::find(case).is_some()
}

struct CpuBackend {
    description: Description,
    cpu: Cpu,
    limits: HostLimits,
    cache_bytes: usize,
}

fn open(target: Target, options: &Options) -> Opened {
    let cpu = options.cpu()?;
    let isa = Some(cpu.isa().to_string());
    Ok(Box::new(CpuBackend {
        description: target.describe("", cpu.threads(), isa, BTreeMap::new()),
        limits: HostLimits::new(&cpu)?,
        cache_bytes: host::cache_bytes(),
        cpu,
    }))
}

impl Backend for CpuBackend {
    fn description(&self) -> &Description {
        &self.description
    }

    fn providers(&self, case: &Case) -> Vec<String> {
        Vec::from_iter(has_kernel(case).then(|| PROVIDER.to_owned()))
    }

    fn host_bytes(&self, case: &Case) -> f64 {
        let rotation = Rotation::new(case, self.cache_bytes);
        let mut bytes = rotation.bytes(case);
        if rotation.copies == 1 {
            // The original inputs serve.
            bytes -= case.input_bytes();
        }
        if case.matrix_dtype() == Some(Dtype::Int8) {
            // Each copy has its weights packed too.
            bytes += rotation.copies as f64 * case.input_bytes();
        }
        bytes
    }

    fn load<'a>(&'a mut self, case: &'a Case, data: &'a Data) -> Loading<'a> {
        let lap = Lap::new(&self.cpu, case, data, Rotation::new(case, self.cache_bytes))?;
        Ok(Box::new(LoadedCase {
            lap,
            limits: &mut self.limits,
            case,
        }))
    }
}

struct LoadedCase<'a> {
    lap: Lap<'a>,
    limits: &'a mut HostLimits,
    case: &'a Case,
}

impl Loaded for LoadedCase<'_> {
    fn forms(&self) -> Vec<Form> {
        vec![Form {
            provider: PROVIDER.to_owned(),
            name: None,
            precision: Dtype::Float32,
            timer: "host clock".to_owned(),
            mode: "native".to_owned(),
        }]
    }

    fn outputs(&mut self, _: usize) -> Result<Tensors, Failure> {
        self.lap.outputs()
    }

    fn sample(&mut self, _: usize) -> Result<Duration, Failure> {
        self.lap.sample()
    }

    fn probe(&mut self, limit: Bound) -> Result<f64, Failure> {
        let limit = Limit::new(limit, self.case).on_host();
        Ok(self.limits.probe(self.lap.cpu, limit))
    }
}
