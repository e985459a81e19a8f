//! Our own kernels on the host.

mod kernels;
mod lap;
mod operands;

use std::time::Duration;

use tokenroof_kernels::Cpu;
use tokenroof_machine::host;
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::tensor::{Data, Tensors};
use tokenroof_results::record::Bound;

use self::lap::Lap;
use super::host_limits::{HostLimits, Limit};
use super::{Backend, Description, Failure, Form, Loaded, Options, Rotation};

const PROVIDER: &str = "tokenroof";

/// The threads and instruction set that `options` ask for.
pub fn open_cpu(options: &Options) -> Result<Cpu, Failure> {
    let cpu = options.threads.map_or_else(Cpu::new, Cpu::with_threads)?;
    let isa = options.isa.unwrap_or(cpu.isa());
    Ok(cpu.with_isa(isa)?)
}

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

pub struct CpuBackend {
    description: Description,
    cpu: Cpu,
    limits: HostLimits,
    cache_bytes: usize,
}

impl CpuBackend {
    pub fn open(options: &Options) -> Result<Self, Failure> {
        let cpu = open_cpu(options)?;
        let mut machine = crate::backend::host_limits::machine(cpu.threads());
        machine.isa = Some(cpu.isa().to_string());
        Ok(Self {
            description: Description {
                name: "cpu".to_owned(),
                device: machine.cpu.clone(),
                machine,
            },
            limits: HostLimits::new(&cpu)?,
            cache_bytes: host::cache_bytes(),
            cpu,
        })
    }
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
        let borrowed = if rotation.copies == 1 {
            case.input_bytes()
        } else {
            0.0
        };
        let packed_weights = if case.matrix_dtype() == Some(Dtype::Int8) {
            case.input_bytes()
        } else {
            0.0
        };
        rotation.bytes(case) - borrowed + rotation.copies as f64 * packed_weights
    }

    fn load<'a>(
        &'a mut self,
        case: &'a Case,
        data: &'a Data,
    ) -> Result<Box<dyn Loaded + 'a>, Failure> {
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
        Ok(self
            .limits
            .probe(self.lap.cpu, Limit::new(limit, self.case).on_host()))
    }
}
