//! An even sample of a stream of unknown length, in bounded memory.

use serde::Serialize;

/// Keeps the items whose ordinal is a multiple of `stride`, which doubles while they weigh too much.
#[derive(Clone, Debug, Serialize)]
pub struct Sample<T> {
    pub stride: u64,
    pub items: Vec<T>,
    /// Each item's ordinal and weight.
    #[serde(skip)]
    tags: Vec<(u64, usize)>,
    #[serde(skip)]
    weight: usize,
    #[serde(skip)]
    budget: usize,
}

impl<T> Sample<T> {
    pub(super) fn new(budget: usize) -> Self {
        Self {
            stride: 1,
            items: Vec::new(),
            tags: Vec::new(),
            weight: 0,
            budget,
        }
    }

    /// `make` gives the item and its weight, and is called only if it is to be kept. Items with
    /// the ordinal 0 are always kept.
    pub(super) fn offer(&mut self, ordinal: u64, make: impl FnOnce() -> (T, usize)) {
        if !ordinal.is_multiple_of(self.stride) {
            return;
        }
        let (item, weight) = make();
        self.items.push(item);
        self.tags.push((ordinal, weight));
        self.weight += weight;
        while self.weight > self.budget && self.tags.iter().any(|&(ordinal, _)| ordinal > 0) {
            self.stride *= 2;
            let stays = |&(ordinal, _): &(u64, usize)| ordinal.is_multiple_of(self.stride);
            let mut tags = self.tags.iter();
            self.items.retain(|_| tags.next().is_some_and(stays));
            self.tags.retain(stays);
            self.weight = self.tags.iter().map(|(_, weight)| weight).sum();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stream_is_thinned_evenly_to_the_budget() {
        let mut sample = Sample::new(10);
        (0..100).for_each(|ordinal| sample.offer(ordinal, || (ordinal, 2)));
        assert_eq!((sample.stride, sample.items), (32, vec![0, 32, 64, 96]));
    }

    #[test]
    fn the_first_item_stays_however_heavy() {
        let mut sample = Sample::new(10);
        (0..9).for_each(|ordinal| sample.offer(ordinal, || (ordinal, 11)));
        assert_eq!(sample.items, [0]);
    }
}
