//! Our own kernels on an NVIDIA GPU. The driver and the compiler are loaded when asked for.

mod device;

use super::Failure;

/// The names of `cuda:0`, `cuda:1` and so on, or why there are none.
pub fn list() -> Result<Vec<String>, Failure> {
    device::all()
}
