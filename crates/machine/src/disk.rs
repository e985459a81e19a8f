//! Times reads of a model's file, past the page cache.

use std::fs::{self, File};
use std::io::{IoSliceMut, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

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

/// The bytes of one read, and where they land.
#[derive(Clone, Copy)]
enum Piece {
    Whole(u64),
    /// In pages that are not neighbours in memory, as the page cache's may not be. A virtual disk
    /// can be five times as fast into one stretch, and a plain buffer is a chance mix of both.
    Paged(u64),
}

/// The disk that holds a file. A reading is `None` if it cannot be taken past the cache.
pub struct Disk<'a> {
    path: &'a Path,
    len: u64,
}

struct Reader {
    file: File,
    buffer: Vec<u8>,
}

impl<'a> Disk<'a> {
    pub fn holding(path: &'a Path) -> Option<Self> {
        let len = fs::metadata(path).ok()?.len();
        (len >= MIN_FILE_BYTES).then_some(Self { path, len })
    }

    pub fn sequential_bytes_per_second(&self) -> Option<f64> {
        let once_through = 0..self.len / SEQUENTIAL_BYTES;
        self.speed(Piece::Whole(SEQUENTIAL_BYTES), [once_through], BRIEFLY)
    }

    /// With several readers, each of about `piece_bytes` at a time.
    pub fn scattered_bytes_per_second(&self, piece_bytes: u64, time: Duration) -> Option<f64> {
        let bytes = piece_bytes.clamp(PAGE, SEQUENTIAL_BYTES);
        let readers = (0..SCATTERED_READERS).map(|first| scattered(first, SCATTERED_READERS));
        self.speed(Piece::Paged(bytes.next_multiple_of(PAGE)), readers, time)
    }

    /// Of one page.
    pub fn latency_ns(&self) -> Option<f64> {
        let speed = self.speed(Piece::Whole(PAGE), [scattered(0, 1)], BRIEFLY)?;
        Some(1e9 * PAGE as f64 / speed)
    }

    /// Bytes a second, with a thread for each list of pieces, which are counted round the file.
    fn speed(
        &self,
        piece: Piece,
        lists: impl IntoIterator<Item = impl Iterator<Item = u64> + Send>,
        time: Duration,
    ) -> Option<f64> {
        let (piece_bytes, spread) = match piece {
            Piece::Whole(bytes) => (bytes, 1),
            Piece::Paged(bytes) => (bytes, 2),
        };
        let with_reader = |list| {
            let file = File::options()
                .read(true)
                .custom_flags(OFlags::DIRECT.bits() as i32)
                .open(self.path)
                .ok()?;
            let (mut buffer, len) = (Vec::new(), (spread * piece_bytes + PAGE) as usize);
            buffer.try_reserve_exact(len).ok()?;
            buffer.resize(len, 1);
            Some((list, Reader { file, buffer }))
        };
        let mut readers: Vec<_> = lists.into_iter().map(with_reader).collect::<Option<_>>()?;
        // With a clock each, a reader that starts late would count time in which it was alone.
        let (before, start) = (bytes_from_disk()?, Instant::now());
        let bytes: Option<usize> = thread::scope(|scope| {
            let mut threads = Vec::new();
            for (list, reader) in &mut readers {
                let in_time = list.take_while(|_| start.elapsed() < time);
                let offsets = in_time.map(|number| number % (self.len / piece_bytes) * piece_bytes);
                let reads = offsets.map(move |offset| reader.read(piece, offset));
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
    /// Gives the bytes read, which are fewer if the piece has more pages than one call takes.
    fn read(&mut self, piece: Piece, offset: u64) -> Option<usize> {
        let aligned = self.buffer.as_ptr().align_offset(PAGE as usize);
        let buffer = &mut self.buffer[aligned..];
        self.file.seek(SeekFrom::Start(offset)).ok()?;
        match piece {
            Piece::Whole(bytes) => self.file.read(&mut buffer[..bytes as usize]).ok(),
            Piece::Paged(bytes) => {
                let pages = buffer[..2 * bytes as usize]
                    .chunks_mut(PAGE as usize)
                    .step_by(2);
                let mut pages: Vec<_> = pages.map(IoSliceMut::new).collect();
                self.file.read_vectored(&mut pages).ok()
            }
        }
    }
}
