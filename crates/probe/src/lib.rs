//! Internal to tokenroof, with no stable API: the library preloaded into llama.cpp.
//!
//! The probe appends raw [`records`] to a spool file for each process. The launcher interprets them.
//!
//! `hooks` and what they call are compiled only into that library, and for tests. A hook must always
//! pass its call on. It holds nothing that needs dropping across that call, so that a C++ exception
//! unwinds through it without meeting our unwinder.
#![doc(hidden)]
#![cfg_attr(
    any(preload, test),
    allow(unsafe_code, reason = "the probe is all foreign calls")
)]

pub mod budget;
pub mod marks;
pub mod memory;
pub mod policy;
pub mod records;
pub mod spool;
#[cfg(target_os = "linux")]
#[cfg_attr(not(preload), allow(dead_code, reason = "only the probe writes"))]
pub mod tails;
pub mod wire;

#[cfg(all(supported, any(preload, test)))]
pub mod hooks;
#[cfg(all(supported, any(preload, test)))]
mod host;
#[cfg(all(supported, any(preload, test)))]
mod observe;
#[cfg(all(supported, any(preload, test)))]
pub mod pager;

/// The probe as a shared library. It is empty on a platform that the probe does not support.
#[cfg(not(preload))]
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe.so"));
