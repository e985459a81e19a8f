//! Belady's rule, which knows the future: evict what is needed latest.

use std::collections::BinaryHeap;

use super::accesses::{AccessLog, Use};
use super::replay::Memory;

const NEVER: u32 = u32::MAX;

pub(super) struct Belady<'a> {
    sizes: &'a [u64],
    pinned: Vec<bool>,
    budget: u64,
    /// For each of the run's uses, the position of the item's next.
    next_uses: Vec<u32>,
    position: usize,
    /// When each resident item is needed next.
    needed_at: Vec<Option<u32>>,
    /// Holds outdated entries too, which `needed_at` tells apart.
    latest: BinaryHeap<(u32, u32)>,
    resident_bytes: u64,
}

impl<'a> Belady<'a> {
    pub(super) fn new(run: &AccessLog, sizes: &'a [u64], pinned: Vec<bool>, budget: u64) -> Self {
        let mut later = vec![NEVER; sizes.len()];
        let mut next_uses = vec![NEVER; run.accesses()];
        for (position, used) in (0..run.accesses()).rev().zip(run.uses().rev()) {
            next_uses[position] =
                std::mem::replace(&mut later[used.item as usize], position as u32);
        }
        Self {
            sizes,
            pinned,
            budget,
            next_uses,
            position: 0,
            needed_at: vec![None; sizes.len()],
            latest: BinaryHeap::new(),
            resident_bytes: 0,
        }
    }
}

impl Memory for Belady<'_> {
    fn request(&mut self, uses: &[Use], mut load: impl FnMut(u32)) {
        let next_uses = &self.next_uses[self.position..][..uses.len()];
        self.position += uses.len();
        for (used, &next) in uses.iter().zip(next_uses) {
            if self.needed_at[used.item as usize].replace(next).is_none() {
                self.resident_bytes += self.sizes[used.item as usize];
                load(used.item);
            }
        }
        // The request's own items have no current entry yet, so they stay.
        while self.resident_bytes > self.budget
            && let Some((next, item)) = self.latest.pop()
        {
            if self.needed_at[item as usize] == Some(next) {
                self.needed_at[item as usize] = None;
                self.resident_bytes -= self.sizes[item as usize];
            }
        }
        if self.latest.len() > 4 * self.sizes.len() {
            let is_current = |&(next, item): &_| self.needed_at[item as usize] == Some(next);
            self.latest.retain(is_current);
        }
        for (used, &next) in uses.iter().zip(next_uses) {
            if !self.pinned[used.item as usize] {
                self.latest.push((next, used.item));
            }
        }
    }
}
