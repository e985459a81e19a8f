//! Internal to tokenroof, with no stable API: the library preloaded into llama.cpp.
//!
//! The probe appends raw [`records`] to a spool file for each process. The launcher interprets them.
#![doc(hidden)]

pub mod budget;
pub mod cache;
pub mod marks;
#[cfg(supported)]
pub mod preload;
pub mod records;
pub mod spool;
#[cfg(target_os = "linux")]
#[cfg_attr(not(supported), allow(dead_code, reason = "only the probe writes"))]
pub mod tails;
pub mod wire;

/// The probe as a shared library. It is empty on a platform that the probe does not support.
#[cfg(not(preload))]
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe.so"));
