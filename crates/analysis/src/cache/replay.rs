//! Counts what a memory loads over a run.

use tokenroof_probe::policy::{Cache, Change};

use super::accesses::{AccessLog, Use};

/// Something that holds items within a budget.
pub(super) trait Memory {
    fn begin_step(&mut self, _tokens: u32) {}

    fn request(&mut self, uses: &[Use], load: impl FnMut(u32));
}

impl Memory for Cache {
    fn begin_step(&mut self, tokens: u32) {
        Cache::begin_step(self, tokens);
    }

    #[inline]
    fn request(&mut self, uses: &[Use], mut load: impl FnMut(u32)) {
        let uses = uses.iter().map(|used| (used.item, used.tokens));
        self.request_counted(uses, |change| {
            if let Change::Load(item) = change {
                load(item);
            }
        });
    }
}

/// A cache that is not told which items are wanted together.
pub(super) struct OneAtATime(pub(super) Cache);

impl Memory for OneAtATime {
    #[inline]
    fn request(&mut self, uses: &[Use], mut load: impl FnMut(u32)) {
        for used in uses.chunks(1) {
            Memory::request(&mut self.0, used, &mut load);
        }
    }
}

/// What some steps had to load.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Loads {
    /// 0 for a step that does not generate.
    pub generated_tokens: u64,
    pub misses: u64,
    pub bytes: f64,
    /// The requests that missed at all. Each stops the model until the disk answers.
    pub waits: u64,
}

impl<'a> std::iter::Sum<&'a Self> for Loads {
    fn sum<I: Iterator<Item = &'a Self>>(steps: I) -> Self {
        steps.fold(Self::default(), |all, step| Self {
            generated_tokens: all.generated_tokens + step.generated_tokens,
            misses: all.misses + step.misses,
            bytes: all.bytes + step.bytes,
            waits: all.waits + step.waits,
        })
    }
}

/// One entry for each step.
pub(super) fn replay(run: &AccessLog, sizes: &[u64], mut memory: impl Memory) -> Vec<Loads> {
    let steps = run.steps.iter().map(|step| {
        memory.begin_step(step.tokens);
        let (mut misses, mut bytes, mut waits) = (0, 0_u64, 0);
        for request in step.each() {
            let before = misses;
            memory.request(request, |item| {
                misses += 1;
                bytes = bytes.saturating_add(sizes[item as usize]);
            });
            waits += u64::from(misses > before);
        }
        Loads {
            generated_tokens: u64::from(step.generates) * u64::from(step.tokens),
            misses,
            bytes: bytes as f64,
            waits,
        }
    });
    steps.collect()
}
