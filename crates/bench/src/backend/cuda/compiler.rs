//! Finds an NVRTC that suits both the driver and the GPU.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, iter};

use super::device::{Device, OLDEST_CAPABILITY, OLDEST_CUDA, Version};
use super::nvrtc::{Nvrtc, Target};
use crate::backend::Failure;
use crate::backend::torch::Settings;

const LIBRARIES: &[&str] = if cfg!(windows) {
    &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]
} else {
    &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"]
};
/// Where a toolkit, a conda environment or a wheel keeps its libraries.
const LIBRARY_FOLDERS: [&str; 5] = ["lib64", "lib", "bin", "bin/x64", "bin/x86_64"];
const WHEELS: [&str; 2] = ["nvidia/cu13", "nvidia/cuda_nvrtc"];
const PRINT_IMPORT_PATH: &str = r"import sys; print(*sys.path, sep='\n')";

pub(super) struct Compiler {
    pub(super) nvrtc: Nvrtc,
    pub(super) target: Target,
}

impl Compiler {
    /// The first of `libraries` that makes machine code for the device, or else PTX.
    pub(super) fn choose(
        device: &Device,
        libraries: impl Iterator<Item = PathBuf>,
    ) -> Result<Self, Failure> {
        if device.capability < OLDEST_CAPABILITY {
            return Err(Failure(format!(
                "the cuda back end needs compute capability 8.0 or later, and {} has {}; use --backend torch:cuda",
                device.name,
                Version(device.capability / 10, device.capability % 10)
            )));
        }
        let (mut fallback, mut refusal) = (None, None);
        for path in libraries {
            let opened = match Nvrtc::open(&path) {
                Ok(nvrtc) => target(nvrtc.version, &nvrtc.capabilities, device)
                    .map(|target| Self { nvrtc, target }),
                Err(_) if path.is_file() => Err("cannot be loaded".to_owned()),
                Err(_) => continue,
            };
            match opened {
                Ok(compiler) if matches!(compiler.target, Target::Native(_)) => {
                    return Ok(compiler);
                }
                Ok(compiler) => fallback = fallback.or(Some(compiler)),
                Err(why) => refusal = refusal.or(Some(format!("{} {why}", path.display()))),
            }
        }
        fallback.ok_or_else(|| {
            let wheel = match device.driver {
                Version(12, minor) => format!("nvidia-cuda-nvrtc-cu12<12.{}", minor + 1),
                _ => "nvidia-cuda-nvrtc<14".to_owned(),
            };
            Failure(format!(
                "the cuda back end needs NVRTC, NVIDIA's run-time compiler, and {}; run pip install \"{wheel}\", or set CUDA_HOME to a CUDA toolkit",
                refusal.unwrap_or("none was found".to_owned())
            ))
        })
    }
}

/// What a compiler should make for the device, or why it is of no use.
fn target(version: Version, capabilities: &[u32], device: &Device) -> Result<Target, String> {
    let too_new = || {
        format!(
            "is version {version}, newer than the driver's CUDA {}",
            device.driver
        )
    };
    if version < OLDEST_CUDA {
        return Err(format!("is version {version}, older than {OLDEST_CUDA}"));
    }
    // A driver loads the machine code of its major version, but PTX only up to its minor one.
    if version.0 > device.driver.0 {
        return Err(too_new());
    }
    let range = OLDEST_CAPABILITY..=device.capability;
    let usable = capabilities.iter().filter(|known| range.contains(known));
    match usable.max().copied() {
        Some(own) if own == device.capability => Ok(Target::Native(own)),
        Some(_) if version > device.driver => Err(too_new()),
        Some(older) => Ok(Target::Portable(older)),
        None => Err(format!("cannot compile for {}", device.name)),
    }
}

/// Where NVRTC may be, the user's own choice first. Python is only asked if it comes to that.
pub(super) fn libraries(python: &Settings) -> impl Iterator<Item = PathBuf> {
    let from_variables = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(folder_in);
    let usual = folder_in("CONDA_PREFIX")
        .into_iter()
        .chain(["/usr/local/cuda".into(), "/opt/cuda".into()]);
    from_variables
        .flat_map(libraries_under)
        .chain(LIBRARIES.iter().map(PathBuf::from))
        .chain(usual.flat_map(libraries_under))
        .chain(iter::once(python).flat_map(wheel_libraries))
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn libraries_under(root: PathBuf) -> impl Iterator<Item = PathBuf> {
    LIBRARY_FOLDERS
        .map(|folder| root.join(folder))
        .into_iter()
        .flat_map(|folder| LIBRARIES.iter().map(move |name| folder.join(name)))
        .filter(|path| path.is_file())
}

/// Those that pip installed for the Python that the torch back ends would use.
pub(super) fn wheel_libraries(python: &Settings) -> Vec<PathBuf> {
    let Ok(interpreter) = python.interpreter() else {
        return Vec::new();
    };
    let import_path = Command::new(interpreter)
        .args(["-X", "utf8", "-c", PRINT_IMPORT_PATH])
        .stdin(Stdio::null())
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    String::from_utf8_lossy(&import_path)
        .lines()
        .map(Path::new)
        // The first entry is the working directory, which is no place to load code from.
        .filter(|folder| folder.is_absolute())
        .flat_map(|folder| WHEELS.map(|wheel| folder.join(wheel)))
        .flat_map(libraries_under)
        .collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::backend::cuda::tests::device;

    #[test]
    fn the_target_suits_the_compiler_the_driver_and_the_gpu() {
        let choose = |nvrtc, driver, capability| {
            let device = Device {
                driver,
                ..device(capability)
            };
            target(nvrtc, &[75, 80, 86, 89, 90], &device).map(|target| target.to_string())
        };
        let (old, new) = (Version(12, 1), Version(12, 8));
        assert_eq!(choose(new, old, 86).unwrap(), "sm_86");
        assert_eq!(choose(old, Version(13, 0), 90).unwrap(), "sm_90a");
        assert_eq!(choose(old, new, 120).unwrap(), "compute_90");
        assert!(
            choose(new, old, 120)
                .unwrap_err()
                .contains("newer than the driver's CUDA 12.1")
        );
        assert!(
            choose(Version(13, 0), new, 80)
                .unwrap_err()
                .contains("13.0, newer")
        );
        assert!(
            choose(Version(11, 8), new, 80)
                .unwrap_err()
                .contains("older than 12.0")
        );
    }
}
