//! Our own kernels on an NVIDIA GPU. The driver and the compiler are loaded when asked for.
//!
//! `plans` says what to launch for a case, `nvrtc` compiles it from `kernels/` with the shape
//! built in, and `loaded` runs and times it through `driver`.

mod compiler;
mod device;
mod driver;
mod gpu;
mod limits;
mod loaded;
mod nvrtc;
mod plans;
mod program;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::path::PathBuf;

use tokenroof_ops::case::Case;
use tokenroof_ops::operators;
use tokenroof_ops::tensor::Data;

use self::compiler::Compiler;
use self::gpu::Gpu;
use self::limits::DeviceLimits;
use self::loaded::LoadedCase;
use super::torch::Settings;
use super::{Backend, Description, Failure, Loaded, Options};

const PROVIDER: &str = "tokenroof";

/// The names of `cuda:0`, `cuda:1` and so on, or why the back end can run on none.
pub fn list(python: &Settings) -> Result<Vec<String>, Failure> {
    let devices = device::all()?;
    let mut compilers = devices
        .iter()
        .map(|device| Compiler::choose(device, compiler::libraries(python)));
    if let Some(Err(failure)) = compilers.next()
        && !compilers.any(|compiler| compiler.is_ok())
    {
        return Err(failure);
    }
    Ok(devices.into_iter().map(|device| device.name).collect())
}

/// The GPU's number, if `name` is `cuda` or `cuda:N`.
pub(super) fn parse_name(name: &str) -> Option<usize> {
    match name.to_ascii_lowercase().strip_prefix("cuda")? {
        "" => Some(0),
        rest => rest.strip_prefix(':')?.parse().ok(),
    }
}

pub struct CudaBackend {
    description: Description,
    gpu: Gpu,
    limits: DeviceLimits,
}

impl CudaBackend {
    pub fn open(number: usize, options: &Options) -> Result<Self, Failure> {
        Self::open_with(number, compiler::libraries(&options.torch))
    }

    /// `libraries` are the places to look for NVRTC.
    fn open_with(number: usize, libraries: impl Iterator<Item = PathBuf>) -> Result<Self, Failure> {
        let devices = device::all()?;
        let device = devices.get(number).cloned().ok_or_else(|| {
            let names: Vec<String> = (0..)
                .zip(&devices)
                .map(|(number, device)| format!("cuda:{number} ({})", device.name))
                .collect();
            Failure(format!(
                "there is no cuda:{number}; choose from {}",
                names.join(", ")
            ))
        })?;
        let compiler = Compiler::choose(&device, libraries)?;
        let mut machine = crate::backend::host_limits::machine(1);
        machine.isa = Some(compiler.target.to_string());
        let versions = [
            ("cuda_driver", device.driver),
            ("nvrtc", compiler.nvrtc.version),
        ];
        machine
            .versions
            .extend(versions.map(|(name, version)| (name.to_owned(), version.to_string())));
        let gpu = Gpu::open(device, compiler)?;
        Ok(Self {
            description: Description {
                name: format!("cuda:{number}"),
                device: gpu.device.name.clone(),
                machine,
            },
            limits: DeviceLimits::new(&gpu)?,
            gpu,
        })
    }
}

impl Backend for CudaBackend {
    fn description(&self) -> &Description {
        &self.description
    }

    fn providers(&self, case: &Case) -> Vec<String> {
        let has_kernel = operators::STANDARD
            .iter()
            .any(|known| known.name == case.operator.name);
        Vec::from_iter(has_kernel.then(|| PROVIDER.to_owned()))
    }

    fn host_bytes(&self, _: &Case) -> f64 {
        0.0
    }

    fn load<'a>(
        &'a mut self,
        case: &'a Case,
        data: &'a Data,
    ) -> Result<Box<dyn Loaded + 'a>, Failure> {
        let plan = plans::plan(case, &self.gpu.hardware())?;
        Ok(Box::new(LoadedCase::new(
            &mut self.gpu,
            &mut self.limits,
            case,
            data,
            plan,
        )?))
    }
}
