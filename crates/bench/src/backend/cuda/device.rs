//! Finds the NVIDIA driver and its GPUs.
#![allow(unsafe_code)]

use std::fmt;

use cudarc::driver::sys::{CUdevice, CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{DriverError, result, sys};

use crate::backend::Failure;

/// Ampere. The kernels need its asynchronous copies, bf16 conversions and int8 shapes.
pub(super) const OLDEST_CAPABILITY: u32 = 80;
pub(super) const OLDEST_CUDA: Version = Version(12, 0);

/// Of CUDA: major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(pub(super) u32, pub(super) u32);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Device {
    pub(super) handle: CUdevice,
    pub(super) name: String,
    pub(super) uuid: String,
    /// The newest CUDA that the driver supports.
    pub(super) driver: Version,
    /// 90 for compute capability 9.0.
    pub(super) capability: u32,
    pub(super) multiprocessors: usize,
    pub(super) clock_khz: usize,
    pub(super) l2_bytes: usize,
    /// The most shared memory that a block may ask for.
    pub(super) shared_bytes: usize,
}

/// At least one, in the driver's order.
pub(super) fn all() -> Result<Vec<Device>, Failure> {
    let driver = start_driver()?;
    let count = result::device::get_count().map_err(cannot_start)?;
    if count == 0 {
        return Err(cannot_start(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)));
    }
    let devices = (0..count).map(|number| describe(number, driver));
    devices.collect::<Result<_, _>>().map_err(cannot_start)
}

fn start_driver() -> Result<Version, Failure> {
    // SAFETY: loads the vendor's library. Every other call would panic without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(Failure(
            "the cuda back end needs the NVIDIA driver, and its library libcuda was not found; \
             install the driver, or start the container with --gpus all"
                .to_owned(),
        ));
    }
    result::init().map_err(cannot_start)?;
    let mut number = 0;
    // SAFETY: the driver writes one integer.
    unsafe { sys::cuDriverGetVersion(&raw mut number) }
        .result()
        .map_err(cannot_start)?;
    let version = Version(number as u32 / 1000, number as u32 % 1000 / 10);
    // An older driver also lacks functions, whose first use would panic.
    if version < OLDEST_CUDA {
        return Err(Failure(format!(
            "the NVIDIA driver supports CUDA {version}, and the cuda back end needs {OLDEST_CUDA}; \
             install driver 525 or later"
        )));
    }
    Ok(version)
}

fn cannot_start(DriverError(error): DriverError) -> Failure {
    Failure(match error {
        CUresult::CUDA_ERROR_NO_DEVICE => "the NVIDIA driver finds no GPU; check that nvidia-smi \
             lists one and that CUDA_VISIBLE_DEVICES does not hide it"
            .to_owned(),
        CUresult::CUDA_ERROR_STUB_LIBRARY => "the libcuda that was found is the toolkit's stub, \
             not the NVIDIA driver; take the stubs folder out of LD_LIBRARY_PATH"
            .to_owned(),
        _ => format!("the NVIDIA driver did not start ({error:?}); check that nvidia-smi works"),
    })
}

fn describe(number: i32, driver: Version) -> Result<Device, DriverError> {
    let handle = result::device::get(number)?;
    let get = |attribute| {
        // SAFETY: the handle is the driver's own.
        unsafe { result::device::get_attribute(handle, attribute) }.map(|value| value as usize)
    };
    let major = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let digits = result::device::get_uuid(handle)?
        .bytes
        .map(|byte| format!("{byte:02x}"));
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| digits[group].concat());
    Ok(Device {
        handle,
        uuid: groups.join("-"),
        name: result::device::get_name(handle)?,
        driver,
        capability: (10 * major + minor) as u32,
        multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        clock_khz: get(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
        l2_bytes: get(Attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?,
        shared_bytes: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
    })
}
