//! A brief reading of how fast this machine reads memory and the model's disk.

use std::thread;
use std::time::Instant;

use tokenroof_bench::host;
use tokenroof_kernels::Cpu;
use tokenroof_kernels::limits::{self, Walk};
use tokenroof_trace::{ModelTable, Speeds};

use super::disk_speed;

/// Takes about a second, and changes nothing in the page cache.
pub(super) fn measure(model: Option<&ModelTable>) -> Speeds {
    let disk = model.map(|model| disk_speed::measure(model, disk_speed::BRIEFLY));
    Speeds {
        memory_bytes_per_second: memory(),
        ..disk.unwrap_or_default()
    }
}

/// The best of a few passes over a buffer several times the caches' size, by `bench`'s loops.
fn memory() -> Option<f64> {
    let (cache, free) = (host::cache_bytes(), host::free_bytes()? as usize);
    let len = (8 * cache).min(free / 4);
    if len < 2 * cache {
        return None;
    }
    let cpu = Cpu::new().ok()?;
    // Pages that were never written all map to one page of zeros.
    let mut buffer = vec![0; len + limits::PAGE];
    let start = buffer.as_ptr().align_offset(limits::PAGE);
    let buffer = &mut buffer[start..][..len / limits::PAGE * limits::PAGE];
    let share = len.div_ceil(cpu.threads());
    thread::scope(|scope| {
        buffer
            .chunks_mut(share)
            .for_each(|piece| drop(scope.spawn(|| piece.fill(1))))
    });
    let pass = |walk| {
        let start = Instant::now();
        limits::read(&cpu, walk, buffer);
        buffer.len() as f64 / start.elapsed().as_secs_f64()
    };
    Walk::ALL.repeat(3).into_iter().map(pass).reduce(f64::max)
}
