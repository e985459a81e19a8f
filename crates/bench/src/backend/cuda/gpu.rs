//! An open GPU, which turns launches into calls.

use std::collections::HashMap;
use std::rc::Rc;

use super::compiler::Compiler;
use super::device::Device;
use super::driver::{BoundKernel, Buffer, Context, Kernel};
use super::plans::Hardware;
use super::program::Launch;
use crate::backend::Failure;

/// Device memory, by the names that launches use.
pub(super) type Buffers = HashMap<&'static str, Rc<Buffer>>;

pub(super) struct Gpu {
    pub(super) device: Device,
    pub(super) context: Rc<Context>,
    compiler: Compiler,
    kernels: HashMap<Launch, Rc<Kernel>>,
}

impl Gpu {
    pub(super) fn open(device: Device, compiler: Compiler) -> Result<Self, Failure> {
        Ok(Self {
            context: Context::open(&device)?,
            device,
            compiler,
            kernels: HashMap::new(),
        })
    }

    pub(super) fn hardware(&self) -> Hardware {
        Hardware::new(&self.device, self.compiler.target)
    }

    pub(super) fn allocate(&self, bytes: usize, fill: u8) -> Result<Rc<Buffer>, Failure> {
        Buffer::filled(&self.context, bytes, fill).map(Rc::new)
    }

    /// Compiles what is new.
    pub(super) fn calls(
        &mut self,
        launches: &[Launch],
        buffers: &Buffers,
    ) -> Result<Vec<BoundKernel>, Failure> {
        let call = |launch: &Launch| {
            if !self.kernels.contains_key(launch) {
                let Compiler { nvrtc, target } = &self.compiler;
                let image = nvrtc.compile(&launch.program, *target, &[])?.image;
                let kernel = Kernel::load(&self.context, launch, &image)?;
                self.kernels.insert(launch.clone(), Rc::new(kernel));
            }
            let named = launch.buffers.iter().map(|name| buffers[name].clone());
            Ok(BoundKernel {
                kernel: self.kernels[launch].clone(),
                buffers: named.collect(),
            })
        };
        launches.iter().map(call).collect()
    }
}
