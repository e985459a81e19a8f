//! Keeps caches from flattering a small case: each run of a sample has tensors of its own.

use tokenroof_ops::case::Case;

/// A lap moves this many times the cache's size, if `MOST_COPIES` allow.
const CACHES_PER_LAP: f64 = 4.0;
const LONGER_ON_GPU: usize = 4;
const MOST_COPIES: f64 = 256.0;
/// Bounds the memory of a case that touches little of its tensors, though not below two copies.
const MOST_BYTES: f64 = (1_u64 << 30) as f64;

/// A lap runs once on each copy in turn, and times all but the first `lead_in` runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rotation {
    pub(super) copies: usize,
    /// These runs wake threads, warm the code, and fill the cache with lines that have yet to be
    /// written back, as any earlier operator would have.
    pub(super) lead_in: usize,
}

impl Rotation {
    pub(super) fn new(case: &Case, cache_bytes: usize) -> Self {
        let (work, cache) = (case.work(), cache_bytes as f64);
        let wanted = (CACHES_PER_LAP * cache / (work.read_bytes + work.write_bytes)).ceil();
        let affordable = MOST_BYTES.max(2.0 * CACHES_PER_LAP * cache)
            / (case.input_bytes() + case.output_bytes());
        Self::of(wanted.min(affordable.clamp(2.0, MOST_COPIES)).max(1.0) as usize)
    }

    /// It keeps a copy to lead in with.
    pub(super) fn at_most(self, copies: usize) -> Self {
        Self::of(self.copies.min(copies.max(2)))
    }

    fn of(copies: usize) -> Self {
        Self {
            copies,
            lead_in: (copies + 1) / 3,
        }
    }

    /// A longer lap: a GPU goes through its cache in microseconds, and its events take a few.
    pub(super) fn on_gpu(case: &Case, cache_bytes: usize) -> Self {
        Self::new(case, LONGER_ON_GPU * cache_bytes)
    }

    pub(super) fn timed_runs(self) -> usize {
        self.copies - self.lead_in
    }

    /// The memory that all copies take.
    pub(super) fn bytes(self, case: &Case) -> f64 {
        self.copies as f64 * (case.input_bytes() + case.output_bytes())
    }
}

#[cfg(test)]
mod tests {
    use tokenroof_ops::selection::select;

    use super::*;

    fn rotation(operator: &str, setting: &str) -> (usize, usize) {
        let selection = select(&[operator.to_owned()], &[setting.parse().unwrap()]).unwrap();
        let rotation = Rotation::new(&selection.cases[0], 32 << 20);
        (rotation.copies, rotation.lead_in)
    }

    #[test]
    fn a_lap_outgrows_the_cache_within_bounded_memory() {
        assert_eq!(rotation("cos", "batch_size=131072"), (1, 0));
        assert_eq!(rotation("cos", "batch_size=16384"), (2, 1));
        assert_eq!(rotation("cos", "batch_size=1024"), (32, 11));
        assert_eq!(rotation("cos", "batch_size=1"), (256, 85));
        assert_eq!(rotation("gather", "dst_batch_size=1"), (31, 10));
    }
}
