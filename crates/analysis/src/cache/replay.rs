//! Counts what a memory loads over a run.

use tokenroof_probe::policy::{Cache, Change};

use super::accesses::{AccessLog, Items, Use};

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
    /// The requests for experts, and the sum of the squares of the bytes that each missed.
    pub routers: u64,
    pub squared_bytes: f64,
}

impl<'a> std::iter::Sum<&'a Self> for Loads {
    fn sum<I: Iterator<Item = &'a Self>>(steps: I) -> Self {
        steps.fold(Self::default(), |all, step| Self {
            generated_tokens: all.generated_tokens + step.generated_tokens,
            misses: all.misses + step.misses,
            bytes: all.bytes + step.bytes,
            waits: all.waits + step.waits,
            routers: all.routers + step.routers,
            squared_bytes: all.squared_bytes + step.squared_bytes,
        })
    }
}

/// One entry for each step.
pub(super) fn replay(run: &AccessLog, items: &Items, mut memory: impl Memory) -> Vec<Loads> {
    let steps = run.steps.iter().map(|step| {
        memory.begin_step(step.tokens);
        let mut loads = Loads {
            generated_tokens: u64::from(step.generates) * u64::from(step.tokens),
            ..Loads::default()
        };
        for request in step.each() {
            let (before, mut bytes) = (loads.misses, 0.0);
            memory.request(request, |item| {
                loads.misses += 1;
                bytes += items.sizes[item as usize] as f64;
            });
            loads.waits += u64::from(loads.misses > before);
            loads.bytes += bytes;
            if items.is_expert[request[0].item as usize] {
                loads.routers += 1;
                loads.squared_bytes += bytes * bytes;
            }
        }
        loads
    });
    steps.collect()
}
