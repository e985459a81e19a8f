//! Times reads of a model's file, past the page cache.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapMut};
use rustix::fs::OFlags;

use crate::{field, text};

/// For each reading that predictions do not rest on.
const BRIEFLY: Duration = Duration::from_millis(200);
const PAGE: u64 = 4096;
const SEQUENTIAL_BYTES: u64 = 8 << 20;
const SCATTERED_READERS: u64 = 8;
/// A smaller file is read from a cache of the disk's, or in too few pieces to tell.
const MIN_FILE_BYTES: u64 = 4 * SEQUENTIAL_BYTES;
/// A large prime, so that pieces this far apart are scattered over any file.
const STRIDE: u64 = 2_654_435_761;

/// The disk that holds a file. A reading is `None` if it cannot be taken past the cache.
pub struct Disk<'a> {
    path: &'a Path,
    len: u64,
}

/// It goes round a buffer of huge pages, as `tokenroof run` does. A virtual disk is slower into
/// small pages, and faster into memory that is still in a cache.
struct Reader {
    file: File,
    buffer: MmapMut,
    next: usize,
}

impl<'a> Disk<'a> {
    pub fn holding(path: &'a Path) -> Option<Self> {
        let len = fs::metadata(path).ok()?.len();
        (len >= MIN_FILE_BYTES).then_some(Self { path, len })
    }

    pub fn sequential_bytes_per_second(&self) -> Option<f64> {
        let once_through = 0..self.len / SEQUENTIAL_BYTES;
        self.speed(SEQUENTIAL_BYTES, [once_through], BRIEFLY)
    }

    /// With several readers, each of about `piece_bytes` at a time.
    pub fn scattered_bytes_per_second(&self, piece_bytes: u64, time: Duration) -> Option<f64> {
        let bytes = piece_bytes.clamp(PAGE, SEQUENTIAL_BYTES);
        let readers = (0..SCATTERED_READERS).map(|first| scattered(first, SCATTERED_READERS));
        self.speed(bytes.next_multiple_of(PAGE), readers, time)
    }

    /// Of one page.
    pub fn latency_ns(&self) -> Option<f64> {
        let speed = self.speed(PAGE, [scattered(0, 1)], BRIEFLY)?;
        Some(1e9 * PAGE as f64 / speed)
    }

    /// Bytes a second, with a thread for each list of pieces, which are counted round the file.
    fn speed(
        &self,
        piece_bytes: u64,
        lists: impl IntoIterator<Item = impl Iterator<Item = u64> + Send>,
        time: Duration,
    ) -> Option<f64> {
        let with_reader = |list| {
            let file = File::options()
                .read(true)
                .custom_flags(OFlags::DIRECT.bits() as i32)
                .open(self.path)
                .ok()?;
            let mut buffer = MmapMut::map_anon(SEQUENTIAL_BYTES as usize).ok()?;
            let _ = buffer.advise(Advice::HugePage);
            buffer.fill(1);
            Some((
                list,
                Reader {
                    file,
                    buffer,
                    next: 0,
                },
            ))
        };
        let mut readers: Vec<_> = lists.into_iter().map(with_reader).collect::<Option<_>>()?;
        // With a clock each, a reader that starts late would count time in which it was alone.
        let (before, start) = (bytes_from_disk()?, Instant::now());
        let bytes: Option<usize> = thread::scope(|scope| {
            let mut threads = Vec::new();
            for (list, reader) in &mut readers {
                let in_time = list.take_while(|_| start.elapsed() < time);
                let offsets = in_time.map(|number| number % (self.len / piece_bytes) * piece_bytes);
                let reads = offsets.map(move |offset| reader.read(piece_bytes as usize, offset));
                threads.push(
                    thread::Builder::new().spawn_scoped(scope, || reads.sum::<Option<usize>>()),
                );
            }
            threads.into_iter().map(|it| it.ok()?.join().ok()?).sum()
        });
        let (bytes, seconds) = (bytes? as f64, start.elapsed().as_secs_f64());
        // A file system may accept O_DIRECT and still answer from memory.
        let from_disk = (bytes_from_disk()? - before) as f64;
        (from_disk > 0.9 * bytes).then_some(bytes / seconds)
    }
}

fn scattered(first: u64, step: u64) -> impl Iterator<Item = u64> {
    (first..).step_by(step as usize).map(|turn| turn * STRIDE)
}

/// As the kernel counts them for this process.
fn bytes_from_disk() -> Option<u64> {
    field(&text("/proc/self/io"), "read_bytes:")
}

impl Reader {
    fn read(&mut self, bytes: usize, offset: u64) -> Option<usize> {
        let start = Some(self.next).filter(|next| next + bytes <= self.buffer.len());
        let start = start.unwrap_or(0);
        self.next = start + bytes;
        (self
            .file
            .read_at(&mut self.buffer[start..self.next], offset))
        .ok()
    }
}
