//! GPUs: those that are known by name, and those of this machine.

mod cards;
mod found;
mod name;
mod nvidia;
mod table;

pub use found::here;
use name::{Maker, Name};
use table::Part;

const GIB: u64 = 1 << 30;
/// Up to this much memory Metal recommends two thirds of it, and above it three quarters.
const SMALL_MAC_BYTES: u64 = 32 * GIB;
/// The firmware of these gives the GPU up to three quarters of the memory.
const STRIX_HALO: [&str; 2] = ["8050s", "8060s"];

#[derive(Clone, Debug, PartialEq)]
pub struct Gpu {
    pub name: String,
    /// All of its own memory; `None` where it shares the machine's.
    pub memory_bytes: Option<u64>,
    /// Only for one found on this machine. Of a unified one, what its driver still allows it, if
    /// the driver tells.
    pub free_bytes: Option<u64>,
    pub bytes_per_second: Option<f64>,
    /// Dense 16-bit matrix operations a second, with matrix cores if it has them.
    pub operations_per_second: Option<f64>,
    pub is_unified: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "no GPU is known as {text:?}; the nearest names are {}; for another, give --vram and \
     --gpu-speed instead",
    tokenroof_units::listed(nearest)
)]
pub struct UnknownGpu {
    pub text: String,
    pub nearest: Vec<String>,
}

/// Of the part that a driver describes so, in bytes a second.
pub fn bandwidth(description: &str, memory_bytes: u64) -> Option<f64> {
    // Mesa adds its own name, as in `AMD Radeon RX 7900 XTX (RADV NAVI31)`.
    let name = description.split(" (").next()?;
    let unified = || {
        Gpu::named(name)
            .ok()
            .filter(|it| it.is_unified)?
            .bytes_per_second
    };
    Gpu::reported(name, memory_bytes, None)
        .bytes_per_second
        .or_else(unified)
}

impl Gpu {
    /// Of a part with several forms, the usual or else the smallest. Its name says which.
    pub fn named(text: &str) -> Result<Self, UnknownGpu> {
        Self::named_in(text, None)
    }

    /// As [`Gpu::named`], in a machine with this much memory, which tells some of Apple's parts
    /// apart: an M4 Max with 128 GB is the faster one.
    pub fn named_in(text: &str, machine_memory: Option<u64>) -> Result<Self, UnknownGpu> {
        let part = table::find(text, machine_memory).ok_or_else(|| UnknownGpu {
            text: text.to_owned(),
            nearest: table::nearest(text),
        })?;
        Ok(Self::of(part))
    }

    /// What llama.cpp can have of a machine's memory on a unified part. Any other has its own.
    pub fn share_of(&self, machine_memory: u64) -> u64 {
        if !self.is_unified {
            return self.memory_bytes.unwrap_or(0);
        }
        if let Some(allowed) = self.free_bytes {
            return allowed.min(machine_memory);
        }
        let name = Name::parse(&self.name);
        let (parts, whole) = match name.maker {
            Some(Maker::Nvidia) => (1, 1),
            Some(Maker::Apple) if machine_memory <= SMALL_MAC_BYTES => (2, 3),
            Some(Maker::Apple) => (3, 4),
            _ if STRIX_HALO.contains(&&*name.model) => (3, 4),
            _ => (1, 2),
        };
        machine_memory / whole * parts
    }

    fn of(part: &Part) -> Self {
        Self {
            name: part.label.to_owned(),
            memory_bytes: part.usable_bytes,
            free_bytes: None,
            bytes_per_second: Some(part.bytes_per_second),
            operations_per_second: part.operations_per_second,
            is_unified: part.usable_bytes.is_none(),
        }
    }

    /// As a driver reports a card. The table gives its speeds only if it has a card of that name
    /// and size, so a rebuilt card or a slice of one has none.
    fn reported(name: &str, memory_bytes: u64, free_bytes: Option<u64>) -> Self {
        // AMD gives cards that differ only in size one name, such as `MI60 / MI50`.
        let mut names = name.split(" / ");
        let part = names.find_map(|name| table::find_sized(name, memory_bytes));
        Self {
            memory_bytes: Some(memory_bytes),
            free_bytes,
            ..part.map_or_else(|| Self::unlisted(name), Self::of)
        }
    }

    fn unlisted(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            memory_bytes: None,
            free_bytes: None,
            bytes_per_second: None,
            operations_per_second: None,
            is_unified: false,
        }
    }
}

pub fn known() -> impl Iterator<Item = Gpu> {
    table::parts().map(Gpu::of)
}

#[test]
fn a_drivers_description_gives_the_bandwidth_of_that_very_part() {
    assert_eq!(
        bandwidth("AMD Radeon RX 7900 XTX (RADV NAVI31)", 24 * GIB),
        Some(960e9)
    );
    assert_eq!(bandwidth("NVIDIA GeForce RTX 3060", 12 * GIB), Some(360e9));
    assert_eq!(
        bandwidth("llvmpipe (LLVM 20.1.8, 256 bits)", 24 * GIB),
        None
    );
}
