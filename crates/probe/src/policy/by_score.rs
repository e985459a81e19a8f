//! Items in the order of how often they were used.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

/// Keeps scores well inside the range of the `f32` that orders them.
const RESCALE_ABOVE: f64 = 1e20;

pub(super) struct ByScore {
    scores: Vec<f64>,
    /// Scores only grow, so a use leaves the heap alone, and an entry is brought up to date when
    /// it reaches the top.
    heap: BinaryHeap<Reverse<u64>>,
    half_life: Option<f64>,
    /// Old uses fade because this grows. It moves by the step, not by the use, so that a layer
    /// does not look colder for being next in the cycle.
    scale: f64,
    /// What a use adds to a score.
    gain: f64,
}

/// The bits of a positive float sort as the float does.
fn key(score: f64, item: u32) -> Reverse<u64> {
    Reverse(u64::from((score as f32).to_bits()) << 32 | u64::from(item))
}

impl ByScore {
    pub(super) fn new(half_life: Option<f64>) -> Self {
        Self {
            scores: Vec::new(),
            heap: BinaryHeap::new(),
            half_life,
            scale: 1.0,
            gain: 1.0,
        }
    }

    pub(super) fn grow(&mut self, items: usize) {
        self.scores.resize(items, 0.0);
    }

    /// A long prompt counts as one half-life of tokens. In full, it would outweigh the text that
    /// follows it for too long.
    pub(super) fn begin_step(&mut self, tokens: u32) {
        let Some(half_life) = self.half_life else {
            return;
        };
        let tokens = f64::from(tokens.max(1));
        let counted = tokens.min(half_life);
        self.scale *= (counted / half_life).exp2();
        if self.scale > RESCALE_ABOVE {
            let scale = std::mem::replace(&mut self.scale, 1.0);
            self.scores.iter_mut().for_each(|score| *score /= scale);
            let mut entries = std::mem::take(&mut self.heap).into_vec();
            for entry in &mut entries {
                let item = entry.0 as u32;
                *entry = key(self.scores[item as usize], item);
            }
            self.heap = entries.into();
        }
        self.gain = self.scale * counted / tokens;
    }

    #[inline]
    pub(super) fn touch(&mut self, item: u32, tokens: u32) {
        self.scores[item as usize] += self.gain * f64::from(tokens);
    }

    #[inline]
    pub(super) fn insert(&mut self, item: u32) {
        self.heap.push(key(self.scores[item as usize], item));
    }

    /// Removes the lowest that is not in use. Lower ones move to `set_aside`, to be inserted again.
    #[inline]
    pub(super) fn pop(
        &mut self,
        in_use: impl Fn(u32) -> bool,
        set_aside: &mut Vec<u32>,
    ) -> Option<u32> {
        loop {
            let mut top = self.heap.peek_mut()?;
            let item = top.0 as u32;
            let current = key(self.scores[item as usize], item);
            if *top != current {
                *top = current;
                continue;
            }
            PeekMut::pop(top);
            if !in_use(item) {
                return Some(item);
            }
            set_aside.push(item);
        }
    }
}
