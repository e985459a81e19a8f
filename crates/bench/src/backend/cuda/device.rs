//! Finds the NVIDIA driver and its GPUs.
#![allow(unsafe_code)]

use cudarc::driver::{DriverError, result, sys};

use crate::backend::Failure;

pub(super) fn all() -> Result<Vec<String>, Failure> {
    // SAFETY: loads the vendor's library. Every other call would panic without it.
    if !unsafe { sys::is_culib_present() } {
        return Err(Failure(
            "the cuda back end needs the NVIDIA driver, and its library libcuda was not found; \
             install the driver, or start the container with --gpus all"
                .to_owned(),
        ));
    }
    let names = || -> Result<_, DriverError> {
        result::init()?;
        (0..result::device::get_count()?)
            .map(|number| result::device::get_name(result::device::get(number)?))
            .collect()
    };
    names().map_err(|error| {
        Failure(format!(
            "the NVIDIA driver did not start ({:?}); check that nvidia-smi lists a GPU",
            error.0
        ))
    })
}
