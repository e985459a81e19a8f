//! Finds a request's arrival among the prompts that were tokenised, by its length.

use std::collections::VecDeque;

/// Far more than a server's threads can have in its queue.
const MOST_ARRIVALS: usize = 1024;

/// Lengths and times, the oldest first.
#[derive(Clone, Default)]
pub(super) struct Arrivals(VecDeque<(u64, u64)>);

impl Arrivals {
    pub(super) fn add(&mut self, tokens: u32, time_ns: u64) {
        if self.0.len() == MOST_ARRIVALS {
            self.0.pop_front();
        }
        self.0.push_back((tokens.into(), time_ns));
    }

    /// A text that was refused or only counted never begins.
    pub(super) fn forget_before(&mut self, time_ns: u64) {
        self.0.retain(|arrival| arrival.1 >= time_ns);
    }

    pub(super) fn count_before(&self, time_ns: u64) -> usize {
        self.0.iter().filter(|arrival| arrival.1 <= time_ns).count()
    }

    /// The arrival of a request that began at `began_ns`, on a server that had run nothing since
    /// `idle_ns`. The queue is served in order, but one that was empty holds only the latest.
    pub(super) fn take(&mut self, tokens: u64, began_ns: u64, idle_ns: u64) -> Option<u64> {
        let fits = |arrival: &(u64, u64)| arrival.0 == tokens && arrival.1 <= began_ns;
        let fresh = self.0.iter().rposition(|it| fits(it) && it.1 >= idle_ns);
        let place = fresh.or_else(|| self.0.iter().position(fits))?;
        self.0.remove(place).map(|arrival| arrival.1)
    }
}
