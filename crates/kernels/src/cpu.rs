//! The threads that kernels run on, and how work is shared among them.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use fearless_simd::Level;

use crate::error::{Result, require};
use crate::queues::Queues;
use crate::simd::memory;
use crate::{Error, Isa};

/// Waking a thread costs about as long as moving this many bytes, so less is not shared.
const BYTES_PER_THREAD: usize = 512 << 10;
const MIN_TASK_BYTES: usize = 128 << 10;
/// Enough tasks that a thread which starts late or is interrupted delays the end but little.
const TASKS_PER_THREAD: usize = 32;
/// How long the caller spins for the last task before it sleeps, which adds a wake-up.
const SPIN: Duration = Duration::from_micros(500);

/// A number of threads and an instruction set. Every kernel is one of its methods.
#[derive(Debug)]
pub struct Cpu {
    isa: Isa,
    level: Level,
    /// All threads but the calling one, which works too.
    helpers: Option<rayon::ThreadPool>,
}

impl Cpu {
    /// All cores that this process may use, and the fastest instruction set.
    pub fn new() -> Result<Self> {
        Self::with_threads(std::thread::available_parallelism().map_or(1, NonZeroUsize::get))
    }

    /// `threads` threads, the calling one among them, and the fastest instruction set.
    pub fn with_threads(threads: usize) -> Result<Self> {
        require(threads > 0, "threads", "be at least 1")?;
        let helpers = (threads > 1)
            .then(|| {
                rayon::ThreadPoolBuilder::new()
                    .num_threads(threads - 1)
                    .build()
            })
            .transpose()
            .map_err(|error| Error::Threads(error.to_string()))?;
        Self {
            isa: Isa::Scalar,
            level: Level::fallback(),
            helpers,
        }
        .with_isa(Isa::supported()[0])
    }

    /// The same threads with another instruction set.
    pub fn with_isa(self, isa: Isa) -> Result<Self> {
        let level = isa.level().ok_or(Error::Unsupported(isa))?;
        Ok(Self { isa, level, ..self })
    }

    /// The most threads that a kernel uses. Small jobs use fewer.
    pub fn threads(&self) -> usize {
        1 + self
            .helpers
            .as_ref()
            .map_or(0, rayon::ThreadPool::current_num_threads)
    }

    /// The instruction set in use.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    pub(crate) fn level(&self) -> Level {
        self.level
    }

    /// The threads worth waking for a job that takes as long as moving `bytes`.
    pub(crate) fn threads_for(&self, bytes: usize) -> usize {
        (bytes / BYTES_PER_THREAD).clamp(1, self.threads())
    }

    /// Plans a job of `rows` rows, each of which takes as long as moving `row_bytes`.
    pub(crate) fn split(&self, rows: usize, row_bytes: usize) -> Split {
        let threads = self
            .threads_for(rows.saturating_mul(row_bytes))
            .min(rows.max(1));
        let tasks = if threads == 1 {
            1
        } else {
            threads * TASKS_PER_THREAD
        };
        let fewest_rows = MIN_TASK_BYTES.div_ceil(row_bytes.max(1));
        Split {
            threads,
            rows: rows.div_ceil(tasks).max(fewest_rows).min(rows.max(1)),
        }
    }

    /// Calls `worker` once on each of `threads` threads. Each task goes to one of the calls.
    /// They start on equal runs of neighbouring tasks, the first runs being the longer.
    pub(crate) fn share<Task: Send>(
        &self,
        threads: usize,
        mut tasks: impl Iterator<Item = Task>,
        worker: impl Fn(&mut dyn Iterator<Item = Task>) + Sync,
    ) {
        let work = |tasks: &mut dyn Iterator<Item = Task>| {
            let _fence = memory::FenceOnDrop;
            worker(tasks);
        };
        let Some(helpers) = self.helpers.as_ref().filter(|_| threads > 1) else {
            return work(&mut tasks);
        };
        let queues = Queues::new(tasks, threads);
        Self::on_threads(helpers, threads, &|thread| {
            work(&mut std::iter::from_fn(|| queues.next(thread)))
        });
    }

    fn on_threads(helpers: &rayon::ThreadPool, threads: usize, work: &(dyn Fn(usize) + Sync)) {
        let busy = &AtomicUsize::new(threads - 1);
        helpers.in_place_scope(|scope| {
            for thread in 1..threads {
                scope.spawn(move |_| {
                    work(thread);
                    busy.fetch_sub(1, Ordering::Relaxed);
                });
            }
            work(0);
            let idle_since = Instant::now();
            while busy.load(Ordering::Relaxed) > 0 && idle_since.elapsed() < SPIN {
                std::thread::yield_now();
            }
        });
    }
}

/// How a job is cut into tasks.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub(crate) threads: usize,
    /// Rows in a task.
    pub(crate) rows: usize,
}

/// `0..len` in pieces of `step`.
pub(crate) fn ranges(
    len: usize,
    step: usize,
) -> impl Iterator<Item = std::ops::Range<usize>> + Clone {
    (0..len)
        .step_by(step)
        .map(move |start| start..len.min(start + step))
}
