//! How much of a machine's memories llama.cpp can have.

use super::footprint::Sides;
use super::{Gpu, GpuMemory, Options, Subject};

/// For a GPU's driver and its kernels.
pub(super) const GPU_RESERVE: Reserve = Reserve(512 << 20);
/// The same and a desktop, of a card's whole memory. llama.cpp's own `--fit` leaves as much.
const CARD_RESERVE: Reserve = Reserve(1 << 30);
/// For the system and llama.cpp's code.
pub(super) const HOST_RESERVE: Reserve = Reserve(tokenroof_probe::memory::MOST_RESERVED);

/// What llama.cpp's buffers cannot have of a memory: a tenth, up to this many bytes.
pub(super) struct Reserve(u64);

impl Reserve {
    fn usable(self, memory: u64) -> u64 {
        memory - self.0.min(memory / 10)
    }

    /// The least memory of which `bytes` are usable.
    pub(super) fn memory_for(self, bytes: u64) -> u64 {
        bytes.saturating_add(self.0.min(bytes.div_ceil(9)))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Room<'a> {
    /// The machine's whole memory. `None` if only that for weights was given, or nothing tells.
    pub(super) memory: Option<u64>,
    ram: Option<u64>,
    pub(super) gpus: &'a [Gpu],
}

impl<'a> Room<'a> {
    pub(super) fn of(subject: &Subject, options: &'a Options) -> Self {
        let traced = subject.traced_machine().into_iter();
        let traced = traced.flat_map(|machine| [machine.memory_bytes, machine.memory_limit_bytes]);
        let known = traced.chain([options.memory_here]).flatten().min();
        Self {
            memory: options.memory.or(known.filter(|_| options.ram.is_none())),
            ram: options.ram,
            gpus: options.gpus.as_deref().unwrap_or_default(),
        }
    }

    pub(super) fn is_unified(&self) -> bool {
        self.gpus
            .iter()
            .any(|gpu| gpu.memory_kind == GpuMemory::Unified)
    }

    pub(super) fn holds_on_gpu(&self, index: usize, sides: &Sides) -> bool {
        let gpu = &self.gpus[index];
        let room = match gpu.memory_kind {
            GpuMemory::Free => GPU_RESERVE.usable(gpu.memory_bytes),
            GpuMemory::Whole => CARD_RESERVE.usable(gpu.memory_bytes),
            GpuMemory::Unified if self.left(sides).is_none() => 0,
            GpuMemory::Unified => GPU_RESERVE.usable(gpu.memory_bytes),
        };
        sides.gpus[index].total_bytes <= room
    }

    pub(super) fn holds_on_gpus(&self, sides: &Sides) -> bool {
        (0..self.gpus.len()).all(|index| self.holds_on_gpu(index, sides))
    }

    /// What the machine's memory holds beside the CPU's weights.
    pub(super) fn beside_weights(&self, sides: &Sides) -> u64 {
        let gpus = self.gpus.iter().zip(&sides.gpus);
        let shared = gpus.filter(|(gpu, _)| gpu.memory_kind == GpuMemory::Unified);
        let bytes = shared.map(|(_, side)| side.total_bytes);
        bytes.fold(sides.host.buffer_bytes(), u64::saturating_add)
    }

    /// For the CPU's weights and saved prompts. `None` if not even the buffers fit.
    pub(super) fn left(&self, sides: &Sides) -> Option<u64> {
        let usable = |memory| {
            HOST_RESERVE
                .usable(memory)
                .checked_sub(self.beside_weights(sides))
        };
        self.memory.map_or(Some(u64::MAX), usable)
    }

    /// For the CPU's weights.
    pub(super) fn ram(&self, sides: &Sides) -> u64 {
        let left = self.left(sides).unwrap_or(0);
        match (self.ram, self.memory) {
            (Some(ram), _) => ram.min(left),
            (None, Some(_)) => left,
            (None, None) => sides.host.weight_bytes,
        }
    }

    pub(super) fn holds_on_host(&self, sides: &Sides) -> bool {
        self.left(sides).is_some() && sides.host.weight_bytes <= self.ram(sides)
    }
}
