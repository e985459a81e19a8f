//! Deals a job's tasks to threads.
//!
//! Each thread starts with a run of neighbouring tasks, so that what it and the processor prefetch
//! past the end of one task is the start of its next. One that runs out takes half of another's rest.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// On cache lines of its own.
#[repr(align(128))]
struct Queue<Task>(Mutex<VecDeque<Task>>);

pub(crate) struct Queues<Task>(Vec<Queue<Task>>);

impl<Task> Queues<Task> {
    pub(crate) fn new(tasks: impl Iterator<Item = Task>, threads: usize) -> Self {
        let mut tasks = Vec::from_iter(tasks).into_iter();
        let run = |sharing: usize| {
            let len = tasks.len().div_ceil(sharing);
            Queue(Mutex::new(tasks.by_ref().take(len).collect()))
        };
        Self((1..=threads).rev().map(run).collect())
    }

    /// `None` once every task has been taken, or is on its way to another thread's queue.
    pub(crate) fn next(&self, thread: usize) -> Option<Task> {
        let own = self.lock(thread).pop_front();
        own.or_else(|| {
            let others = (thread + 1..self.0.len()).chain(0..thread);
            let mut halves = others.map(|other| {
                let mut rest = self.lock(other);
                let kept = rest.len() / 2;
                rest.split_off(kept)
            });
            let mut taken = halves.find(|half| !half.is_empty())?;
            let first = taken.pop_front();
            *self.lock(thread) = taken;
            first
        })
    }

    fn lock(&self, thread: usize) -> MutexGuard<'_, VecDeque<Task>> {
        self.0[thread]
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn threads_start_on_runs_of_their_own() {
        let queues = Queues::new(0..10, 3);
        let taken = [0, 1, 2, 0, 1, 2].map(|thread| queues.next(thread).unwrap());
        assert_eq!(taken, [0, 4, 7, 1, 5, 8]);
    }

    #[test]
    fn each_task_is_dealt_once_in_any_order_of_asking() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..500 {
            let (len, threads) = (random.random_range(0..70), random.random_range(1..9));
            let (queues, awake) = (
                Queues::new(0..len, threads),
                random.random_range(1..=threads),
            );
            let mut dealt = Vec::from_iter(std::iter::from_fn(|| {
                queues.next(random.random_range(0..awake))
            }));
            dealt.sort_unstable();
            assert_eq!(dealt, Vec::from_iter(0..len));
        }
    }
}
