//! Our own kernels on the host.

use std::time::{Duration, Instant};

use memmap2::MmapMut;
use tokenroof_kernels::Cpu;
use tokenroof_machine::host;
use tokenroof_ops::case::Case;
use tokenroof_ops::dtype::Dtype;
use tokenroof_ops::kernel::{Kernel, Operands};
use tokenroof_ops::tensor::{Data, Tensor, Tensors, allocate, copy_bytes};
use tokenroof_results::record::Bound;

use super::host_limits::{HostLimits, Limit};
use super::{Backend, Description, Failure, Form, Loaded, Options, Rotation};

const PROVIDER: &str = "tokenroof";
const CACHE_LINE: usize = 64;

/// The threads and instruction set that `options` ask for.
pub fn open_cpu(options: &Options) -> Result<Cpu, Failure> {
    let cpu = options.threads.map_or_else(Cpu::new, Cpu::with_threads)?;
    let isa = options.isa.unwrap_or(cpu.isa());
    Ok(cpu.with_isa(isa)?)
}

/// Runs the case once from `data`, with no rotation and no clock.
pub fn run_once(cpu: &Cpu, case: &Case, data: &Data) -> Result<Tensors, Failure> {
    Lap::new(
        cpu,
        case,
        data,
        Rotation {
            copies: 1,
            lead_in: 0,
        },
    )?
    .outputs()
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
        Vec::from_iter(case.problem.has_cpu_kernel().then(|| PROVIDER.to_owned()))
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
        let Rotation { copies, lead_in } = self.lap.rotation;
        Ok(self.lap.run(copies, lead_in)? / self.lap.rotation.timed_runs() as u32)
    }

    fn probe(&mut self, limit: Bound) -> Result<f64, Failure> {
        Ok(self
            .limits
            .probe(self.lap.cpu, Limit::new(limit, self.case).on_host()))
    }
}

/// Every copy of one tensor, each starting on a cache line.
struct Copies<'a> {
    original: &'a Tensor,
    memory: MmapMut,
}

impl<'a> Copies<'a> {
    fn new(original: &'a Tensor, count: usize) -> Result<Self, Failure> {
        let memory = allocate(count * Self::stride(original)).map_err(Failure::no_memory)?;
        let mut copies = Self { original, memory };
        copies
            .each()
            .for_each(|copy| copy_bytes(copy, original.bytes()));
        Ok(copies)
    }

    fn stride(original: &Tensor) -> usize {
        original.bytes().len().next_multiple_of(CACHE_LINE)
    }

    fn each(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let len = self.original.bytes().len();
        self.memory
            .chunks_mut(Self::stride(self.original))
            .map(move |copy| &mut copy[..len])
    }
}

/// A case's copies, and the kernel for each.
struct Lap<'a> {
    cpu: &'a Cpu,
    rotation: Rotation,
    /// With one copy these are empty, and the originals serve.
    inputs: Vec<Copies<'a>>,
    outputs: Vec<Copies<'a>>,
    kernels: Vec<Kernel<'a>>,
}

impl<'a> Lap<'a> {
    fn new(
        cpu: &'a Cpu,
        case: &'a Case,
        data: &'a Data,
        rotation: Rotation,
    ) -> Result<Self, Failure> {
        if !case.problem.has_cpu_kernel() {
            return Err(Failure(
                "we have no CPU kernel for this type; use a PyTorch back end".to_owned(),
            ));
        }
        let copy = |tensors: &'a Tensors, count| {
            tensors
                .0
                .iter()
                .map(|tensor| Copies::new(tensor, count))
                .collect::<Result<_, _>>()
        };
        Ok(Self {
            cpu,
            rotation,
            inputs: copy(
                &data.inputs,
                if rotation.copies == 1 {
                    0
                } else {
                    rotation.copies
                },
            )?,
            outputs: copy(&data.outputs, rotation.copies)?,
            kernels: (0..rotation.copies)
                .map(|_| case.problem.cpu_kernel(cpu, &data.inputs))
                .collect::<Result<_, _>>()?,
        })
    }

    /// Runs on the first `runs` copies, and returns the time of those from `timed_from` on.
    fn run(&mut self, runs: usize, timed_from: usize) -> Result<Duration, Failure> {
        let mut operands: Vec<Operands> = (0..runs)
            .map(|_| Operands {
                inputs: Vec::new(),
                outputs: Vec::new(),
            })
            .collect();
        for input in &mut self.inputs {
            let original = input.original;
            let copies = input.each().map(|copy| &*copy).chain([original.bytes()]);
            operands
                .iter_mut()
                .zip(copies)
                .for_each(|(operands, copy)| operands.inputs.push((original.name, copy)));
        }
        for output in &mut self.outputs {
            let name = output.original.name;
            operands
                .iter_mut()
                .zip(output.each())
                .for_each(|(operands, copy)| operands.outputs.push((name, copy)));
        }
        let mut start = Instant::now();
        for (run, (kernel, operands)) in self.kernels.iter().zip(&mut operands).enumerate() {
            if run == timed_from {
                start = Instant::now();
            }
            kernel(self.cpu, operands)?;
        }
        Ok(start.elapsed())
    }

    fn outputs(&mut self) -> Result<Tensors, Failure> {
        for output in &mut self.outputs {
            let original = output.original.bytes();
            copy_bytes(&mut output.memory[..original.len()], original);
        }
        self.run(1, 0)?;
        let results = self.outputs.iter().map(|output| {
            let mut result = output.original.blank().map_err(Failure::no_memory)?;
            copy_bytes(
                result.bytes_mut(),
                &output.memory[..output.original.bytes().len()],
            );
            Ok(result)
        });
        results.collect::<Result<_, _>>().map(Tensors)
    }
}
