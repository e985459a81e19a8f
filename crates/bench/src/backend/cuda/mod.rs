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
use tokenroof_ops::tensor::Data;
use tokenroof_results::record::Description;

use self::compiler::Compiler;
use self::gpu::Gpu;
use self::limits::DeviceLimits;
use self::loaded::LoadedCase;
use super::torch::Settings;
use super::{
    Backend, DeviceKind, Failure, Family, Found, GPU_VISIBILITY, Loading, Numbering, PROVIDER,
    Target,
};

pub(super) const FAMILY: Family = Family {
    kinds: &[DeviceKind {
        name: "cuda",
        is_host: false,
        numbering: Numbering::Always,
        visibility: GPU_VISIBILITY,
    }],
    survey: |options| vec![survey(&options.torch)],
    open: |target, options| {
        let libraries = compiler::libraries(&options.torch);
        Ok(Box::new(CudaBackend::open(target, libraries)?))
    },
};

/// The names of `cuda:0`, `cuda:1` and so on, or why the back end can run on none.
fn survey(python: &Settings) -> Found {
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

struct CudaBackend {
    description: Description,
    gpu: Gpu,
    limits: DeviceLimits,
}

impl CudaBackend {
    /// `libraries` are the places to look for NVRTC.
    fn open(target: Target, libraries: impl Iterator<Item = PathBuf>) -> Result<Self, Failure> {
        let number = target.number.unwrap_or(0) as usize;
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
        let isa = Some(compiler.target.to_string());
        let versions = [
            ("cuda_driver", device.driver),
            ("nvrtc", compiler.nvrtc.version),
        ]
        .map(|(name, version)| (name.to_owned(), version.to_string()));
        let gpu = Gpu::open(device, compiler)?;
        Ok(Self {
            description: target.describe(&gpu.device.name, 1, isa, versions.into()),
            limits: DeviceLimits::new(&gpu)?,
            gpu,
        })
    }
}

impl Backend for CudaBackend {
    fn description(&self) -> &Description {
        &self.description
    }

    fn gpu_uuid(&self) -> Option<&str> {
        Some(&self.gpu.device.uuid)
    }

    fn providers(&self, case: &Case) -> Vec<String> {
        Vec::from_iter(plans::find(case).map(|_| PROVIDER.to_owned()))
    }

    fn host_bytes(&self, _: &Case) -> f64 {
        0.0
    }

    fn load<'a>(&'a mut self, case: &'a Case, data: &'a Data) -> Loading<'a> {
        let plan = plans::plan(case, &self.gpu.hardware())?;
        let loaded = LoadedCase::new(&mut self.gpu, &mut self.limits, case, data, plan)?;
        Ok(Box::new(loaded))
    }
}
