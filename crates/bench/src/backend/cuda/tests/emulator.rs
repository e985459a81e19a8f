//! Builds and loads the stand-in for libcuda and NVRTC, which runs kernels on the CPU.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, iter};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::backend::Failure;
use crate::backend::cuda::CudaBackend;

pub(super) const HOPPER: usize = 0;
pub(super) const AMPERE: usize = 1;
pub(super) const TURING: usize = 2;

/// cudarc asks the loader for this name first, and so gets the library that already has it.
const NAME: &str = "libcuda.so";

static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let cuda = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/backend/cuda");
    let (sources, compiler) = (
        cuda.join("tests/emulator"),
        env::var("CXX").unwrap_or("c++".to_owned()),
    );
    let for_kernels = format!(
        "{compiler} -std=c++17 -w -pipe -shared -fPIC -nostartfiles -nodefaultlibs -fvisibility=hidden \
         -fno-exceptions -fno-strict-aliasing -fsanitize=alignment,bounds,shift,signed-integer-overflow \
         -fsanitize-undefined-trap-on-error -I '{}' -include '{}' -x c++ - -lm",
        cuda.join("kernels").display(),
        sources.join("prelude.hpp").display()
    );
    let folder = tempfile::tempdir().unwrap();
    let built = Command::new(compiler)
        .args([
            "-std=c++17",
            "-O1",
            "-Wall",
            "-Wextra",
            "-shared",
            "-fPIC",
            "-U_FORTIFY_SOURCE",
        ])
        .args([
            format!("-DKERNEL_COMPILER={for_kernels:?}"),
            format!("-Wl,-soname,{NAME}"),
        ])
        .args(
            [
                "barriers.cpp",
                "driver.cpp",
                "instructions.cpp",
                "nvrtc.cpp",
                "threads.cpp",
            ]
            .map(|file| sources.join(file)),
        )
        .args(["-ldl", "-o", NAME])
        .current_dir(&folder)
        .status();
    assert!(built.expect("a C++ compiler is installed").success());
    // SAFETY: our own library. It is global so that kernels find the functions that they call.
    unsafe { Library::open(Some(folder.path().join(NAME)), RTLD_NOW | RTLD_GLOBAL) }.unwrap()
});

/// Puts the emulator in the driver's place, and gives the place to find its NVRTC.
pub(super) fn install() -> impl Iterator<Item = PathBuf> {
    LazyLock::force(&LIBRARY);
    iter::once(NAME.into())
}

pub(super) fn open(number: usize) -> Result<CudaBackend, Failure> {
    CudaBackend::open(super::target(number), install())
}

/// Sets what this thread's driver says its version is, and what starting it returns.
pub(super) fn set_driver(version: i32, status: i32) {
    // SAFETY: the type is that in driver.cpp.
    unsafe { LIBRARY.get::<extern "C" fn(i32, i32)>("emulate_driver") }.unwrap()(version, status);
}

/// This thread's count of `multiply_adds` or of live `allocations`.
pub(super) fn count(what: &str) -> u64 {
    // SAFETY: the type is that in driver.cpp.
    unsafe { LIBRARY.get::<extern "C" fn() -> u64>(format!("emulated_{what}").as_str()) }.unwrap()()
}
