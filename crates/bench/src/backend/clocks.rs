//! An NVIDIA GPU's clocks, and whether power or heat holds them down, from the driver's NVML.
#![allow(unsafe_code, reason = "NVML is a C library")]

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::LazyLock;

use libloading::Library;

const SUCCESS: c_int = 0;
const CORE_CLOCK: c_int = 1;
const MEMORY_CLOCK: c_int = 2;
/// The power cap, the hardware's slow-down, heat as software and as hardware see it, and the power
/// brake. Being idle and clocks that the owner has set are no throttling.
const THROTTLING: u64 = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;

type Handle = *mut c_void;

static NVML: LazyLock<Option<Library>> = LazyLock::new(|| {
    let name = if cfg!(windows) {
        "nvml.dll"
    } else {
        "libnvidia-ml.so.1"
    };
    // SAFETY: it is the vendor's library, and the type is that of its header.
    unsafe {
        let library = Library::new(name).ok()?;
        let status = library
            .get::<extern "C" fn() -> c_int>("nvmlInit_v2")
            .ok()?();
        (status == SUCCESS).then_some(library)
    }
});

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub(crate) core_mhz: u32,
    pub(crate) memory_mhz: u32,
    pub(crate) is_throttled: bool,
}

/// `uuid` is the GPU's, as digits in five groups. `None` if NVML is missing or does not know it.
pub(crate) fn read(uuid: &str) -> Option<Reading> {
    let (nvml, name) = (NVML.as_ref()?, CString::new(format!("GPU-{uuid}")).ok()?);
    let require = |status: c_int| (status == SUCCESS).then_some(());
    // SAFETY: the types are those of NVML's header.
    let (find, clock, reasons) = unsafe {
        (
            nvml.get::<extern "C" fn(*const c_char, &mut Handle) -> c_int>(
                "nvmlDeviceGetHandleByUUID",
            )
            .ok()?,
            nvml.get::<extern "C" fn(Handle, c_int, &mut u32) -> c_int>("nvmlDeviceGetClockInfo")
                .ok()?,
            nvml.get::<extern "C" fn(Handle, &mut u64) -> c_int>(
                "nvmlDeviceGetCurrentClocksThrottleReasons",
            )
            .ok()?,
        )
    };
    let (mut gpu, mut core_mhz, mut memory_mhz, mut why) = (std::ptr::null_mut(), 0, 0, 0);
    require(find(name.as_ptr(), &mut gpu))?;
    require(reasons(gpu, &mut why))?;
    require(clock(gpu, CORE_CLOCK, &mut core_mhz))?;
    require(clock(gpu, MEMORY_CLOCK, &mut memory_mhz))?;
    Some(Reading {
        core_mhz,
        memory_mhz,
        is_throttled: why & THROTTLING != 0,
    })
}
