//! A case's copies in host memory, and the runs over them.

use std::time::{Duration, Instant};

use memmap2::MmapMut;
use tokenroof_kernels::{Cpu, PackedWeights};
use tokenroof_ops::case::Case;
use tokenroof_ops::tensor::{Data, Tensor, Tensors, allocate, copy_bytes};

use super::kernels;
use super::operands::{Kernel, Operands};
use crate::backend::{Failure, Rotation};

const CACHE_LINE: usize = 64;

/// Every copy of one tensor, each starting on a cache line.
struct Copies<'a> {
    original: &'a Tensor,
    memory: MmapMut,
}

impl<'a> Copies<'a> {
    fn of_each(tensors: &'a Tensors, count: usize) -> Result<Vec<Self>, Failure> {
        let copy = |original| {
            let memory = allocate(count * Self::stride(original)).map_err(Failure::no_memory)?;
            let mut copies = Self { original, memory };
            for copy in copies.each() {
                copy_bytes(copy, original.bytes());
            }
            Ok(copies)
        };
        tensors.0.iter().map(copy).collect()
    }

    fn stride(original: &Tensor) -> usize {
        original.bytes().len().next_multiple_of(CACHE_LINE)
    }

    fn each(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let len = self.original.bytes().len();
        let copies = self.memory.chunks_mut(Self::stride(self.original));
        copies.map(move |copy| &mut copy[..len])
    }

    fn first(&mut self) -> &mut [u8] {
        &mut self.memory[..self.original.bytes().len()]
    }
}

pub(super) struct Lap<'a> {
    pub(super) cpu: &'a Cpu,
    rotation: Rotation,
    kernel: Kernel,
    /// With one copy these are empty, and the originals serve.
    inputs: Vec<Copies<'a>>,
    outputs: Vec<Copies<'a>>,
    /// For each copy.
    packed: Vec<Option<PackedWeights>>,
}

impl<'a> Lap<'a> {
    pub(super) fn new(
        cpu: &'a Cpu,
        case: &Case,
        data: &'a Data,
        rotation: Rotation,
    ) -> Result<Self, Failure> {
        let lacking = "we have no CPU kernel for this case; use a PyTorch back end";
        let copies = rotation.copies;
        let packed = (0..copies).map(|_| kernels::pack(cpu, case, &data.inputs));
        Ok(Self {
            cpu,
            rotation,
            kernel: kernels::find(case).ok_or_else(|| Failure(lacking.to_owned()))?,
            inputs: Copies::of_each(&data.inputs, if copies == 1 { 0 } else { copies })?,
            outputs: Copies::of_each(&data.outputs, copies)?,
            packed: packed.collect::<Result<_, _>>()?,
        })
    }

    /// Runs on the first `runs` copies, and returns the time of those from `timed_from` on.
    fn run(&mut self, runs: usize, timed_from: usize) -> Result<Duration, Failure> {
        let copies = self.packed[..runs].iter().map(|packed| Operands {
            packed: packed.as_ref(),
            ..Operands::default()
        });
        let mut operands: Vec<Operands> = copies.collect();
        for input in &mut self.inputs {
            let original = input.original;
            let copies = input.each().map(|copy| &*copy).chain([original.bytes()]);
            for (operands, copy) in operands.iter_mut().zip(copies) {
                operands.inputs.push((original.name, copy));
            }
        }
        for output in &mut self.outputs {
            let name = output.original.name;
            for (operands, copy) in operands.iter_mut().zip(output.each()) {
                operands.outputs.push((name, copy));
            }
        }
        let mut start = Instant::now();
        for (run, operands) in operands.iter_mut().enumerate() {
            if run == timed_from {
                start = Instant::now();
            }
            (self.kernel)(self.cpu, operands)?;
        }
        Ok(start.elapsed())
    }

    pub(super) fn sample(&mut self) -> Result<Duration, Failure> {
        let rotation = self.rotation;
        Ok(self.run(rotation.copies, rotation.lead_in)? / rotation.timed_runs() as u32)
    }

    pub(super) fn outputs(&mut self) -> Result<Tensors, Failure> {
        for output in &mut self.outputs {
            let original = output.original;
            copy_bytes(output.first(), original.bytes());
        }
        self.run(1, 0)?;
        let results = self.outputs.iter_mut().map(|output| {
            let mut result = output.original.blank().map_err(Failure::no_memory)?;
            copy_bytes(result.bytes_mut(), output.first());
            Ok(result)
        });
        results.collect::<Result<_, _>>().map(Tensors)
    }
}
