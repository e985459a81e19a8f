//! A brief reading of how fast this machine reads memory and the model's disk.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::thread;
use std::time::{Duration, Instant};

use tokenroof_bench::host;
use tokenroof_kernels::Cpu;
use tokenroof_kernels::limits::{self, Walk};
use tokenroof_trace::record::readahead_bytes;
use tokenroof_trace::{ModelTable, Speeds};

const PAGE: u64 = 4096;
const TIME_FOR_EACH: Duration = Duration::from_millis(200);
const SEQUENTIAL_BYTES: u64 = 8 << 20;
/// For a model without experts.
const SCATTERED_BYTES: u64 = 1 << 20;
const SCATTERED_READERS: u64 = 8;
/// A smaller file is read from a cache of the disk's, or in too few pieces to tell.
const MIN_FILE_BYTES: u64 = 4 * SEQUENTIAL_BYTES;

/// Takes about a second, and changes nothing in the page cache.
pub fn measure(model: Option<&ModelTable>) -> Speeds {
    Speeds {
        memory_bytes_per_second: memory(),
        ..model.map(of_disk).unwrap_or_default()
    }
}

pub fn of_disk(model: &ModelTable) -> Speeds {
    let disk = Disk::open(model);
    let disk = disk.as_ref();
    Speeds {
        memory_bytes_per_second: None,
        disk_bytes_per_second: disk.and_then(|disk| disk.read(SEQUENTIAL_BYTES, 0, 1)),
        disk_scattered_bytes_per_second: disk.and_then(Disk::scattered),
        disk_latency_ns: disk
            .and_then(|disk| Some(1e9 * PAGE as f64 / disk.read(PAGE, 1, STRIDE)?)),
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

/// A large prime, so that pieces this far apart are scattered over any file.
const STRIDE: u64 = 2_654_435_761;

struct Disk {
    /// Opened to bypass the page cache.
    file: File,
    len: u64,
    expert_bytes: u64,
}

impl Disk {
    fn open(model: &ModelTable) -> Option<Self> {
        let largest = model.files.iter().max_by_key(|file| file.len)?;
        // A file system without a disk, and so without readahead, may accept the flag and ignore it.
        readahead_bytes(&fs::metadata(&largest.path).ok()?)?;
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_DIRECT)
            .open(&largest.path)
            .ok()?;
        let len = Some(file.metadata().ok()?.len()).filter(|&len| len >= MIN_FILE_BYTES)?;
        let slices = model
            .tensors
            .iter()
            .filter_map(|tensor| tensor.size.checked_div(tensor.experts?.into()));
        let expert_bytes = slices
            .max()
            .unwrap_or(SCATTERED_BYTES)
            .clamp(PAGE, SEQUENTIAL_BYTES);
        Some(Self {
            file,
            len,
            expert_bytes: expert_bytes.next_multiple_of(PAGE),
        })
    }

    /// Bytes a second in reading piece number `first` and then every `stride`-th, round the file.
    fn read(&self, piece_bytes: u64, first: u64, stride: u64) -> Option<f64> {
        let mut buffer = vec![1; (piece_bytes + PAGE) as usize];
        let offset = buffer.as_ptr().align_offset(PAGE as usize);
        let buffer = &mut buffer[offset..][..piece_bytes as usize];
        let (pieces, start) = (self.len / piece_bytes, Instant::now());
        let mut count = 0;
        while count < pieces && start.elapsed() < TIME_FOR_EACH {
            let piece = (first + count * stride) % pieces;
            self.file.read_exact_at(buffer, piece * piece_bytes).ok()?;
            count += 1;
        }
        (count > 0).then(|| (count * piece_bytes) as f64 / start.elapsed().as_secs_f64())
    }

    fn scattered(&self) -> Option<f64> {
        let stride = STRIDE * SCATTERED_READERS;
        thread::scope(|scope| {
            let spawn =
                |reader| scope.spawn(move || self.read(self.expert_bytes, reader * STRIDE, stride));
            let readers: Vec<_> = (0..SCATTERED_READERS).map(spawn).collect();
            readers
                .into_iter()
                .map(|reader| reader.join().ok().flatten())
                .sum()
        })
    }
}
