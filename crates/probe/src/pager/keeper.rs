//! Decides with the simulator's policy which weights stay, within a budget that follows the memory.

use std::mem;
use std::ops::Range;
use std::path::Path;

use super::catalogue::{Catalogue, Placed};
use super::homes::{Homes, Streaming};
use super::needs::{Sizes, Use};
use super::pressure::Allowance;
use crate::budget::Budget;
use crate::host::ggml::Ggml;
use crate::policy::{Cache, Change};
use crate::records::{Address, Paging, Trouble};

/// Guesses take at most one part in this of the arena.
const GUESS_SHARE: u64 = 3;

pub(super) struct Keeper {
    budget: Budget,
    pub(super) allowance: Allowance,
    pub(super) catalogue: Catalogue,
    pub(super) homes: Homes,
    /// `None` while all the weights that the CPU holds fit.
    cache: Option<Cache>,
    /// The items that the arena may hold without the cache counting them.
    guessed: Vec<u32>,
    /// The budget at which the dense weights would fit, if they did not when the cache was made.
    awaited_budget: Option<u64>,
    pub(super) missed_in_last_step: bool,
    /// Whether the CPU's nodes have been seen to pass the probe by.
    pub(super) lacks_node_hook: bool,
    pub(super) troubles: Vec<Trouble>,
}

impl Keeper {
    pub(super) fn new(budget: Budget) -> Self {
        Self {
            budget,
            allowance: Allowance::new(budget.bytes),
            catalogue: Catalogue::default(),
            homes: Homes::new(budget.prefetches),
            cache: None,
            guessed: Vec::new(),
            awaited_budget: None,
            missed_in_last_step: true,
            lacks_node_hook: false,
            troubles: Vec::new(),
        }
    }

    pub(super) fn forget_buffer(&mut self, buffer: Address) {
        if self.catalogue.forget_buffer(buffer) {
            *self = Self::new(self.budget);
        }
    }

    /// Memory may have been short only for a moment, as while an earlier server ended.
    pub(super) fn begin_again_if_memory_has_come(&mut self) {
        if self
            .awaited_budget
            .is_some_and(|it| it <= self.allowance.bytes())
        {
            *self = Self::new(self.budget);
        }
    }

    /// Gives whether there is anything to do in this step.
    pub(super) fn begin_step(
        &mut self,
        ggml: &'static Ggml,
        scheduler: Address,
        tokens: u32,
    ) -> bool {
        self.homes.mapped.begin_step();
        self.missed_in_last_step = mem::take(&mut self.homes.missed_bytes) > 0;
        self.take_on_new_weights(ggml, scheduler);
        let cache = self.cache.as_mut();
        cache.map(|cache| cache.begin_step(tokens)).is_some()
    }

    fn take_on_new_weights(&mut self, ggml: &'static Ggml, scheduler: Address) {
        let new = self.catalogue.locate(&mut self.homes.mapped);
        if new.is_empty() {
            return;
        }
        let sizes = Sizes::of(self.catalogue.counted());
        if self.cache.is_none() {
            let budget = self.allowance.begin();
            // As when most of the file went to a GPU. llama.cpp would have read the rest already.
            if sizes.dense + sizes.experts <= budget {
                let files = &self.homes.mapped.files;
                return (new.into_iter()).for_each(|span| files[span.file].request(span.bytes));
            }
            if sizes.dense >= budget {
                self.awaited_budget = Some(sizes.dense + sizes.dense / 8 + sizes.layer);
                self.troubles
                    .push(Trouble::TooLittle((budget, sizes.dense)));
            } else if self.budget.prefetches {
                self.begin_streaming(ggml, scheduler, budget);
            }
            self.cache = Some(Cache::new(self.budget.policy, &[], budget));
        }
        self.house_new_weights(sizes);
    }

    fn begin_streaming(&mut self, ggml: &'static Ggml, scheduler: Address, budget: u64) {
        let weights = self.catalogue.counted();
        match Streaming::begin(ggml, scheduler, weights, &self.homes.mapped, budget).transpose() {
            Ok(streaming) => self.homes.streaming = streaming,
            Err(trouble) => {
                self.lacks_node_hook = matches!(trouble, Trouble::NoNodeHook(()));
                self.troubles.push(trouble);
            }
        }
    }

    /// Those that the cache has already keep their places and their scores.
    fn house_new_weights(&mut self, sizes: Sizes) {
        let Some(cache) = &mut self.cache else { return };
        self.homes.mapped.clear_new_files();
        let mut dense = Vec::new();
        for Placed { weight, span, twin } in self.catalogue.placed() {
            let weights = &mut self.catalogue.weights;
            if weight.used == Use::Rows && self.budget.prefetches {
                self.homes.mapped.files[span.file].stop_readahead(span.bytes.clone());
            }
            if weight.used == Use::Rows || !weights[&weight.address].items.is_empty() {
                continue;
            }
            let (items, pieces) = match twin.map(|twin| &weights[&twin]) {
                Some(twin) => (twin.items.clone(), twin.pieces),
                None => self.homes.add(weight, &span, cache, &mut self.troubles),
            };
            dense.extend((weight.used == Use::Whole && twin.is_none()).then_some(items.start));
            (weights.entry(weight.address))
                .and_modify(|it| (it.items, it.pieces) = (items, pieces));
        }
        // The arena needs no room for a whole layer, so there the dense weights come first.
        let left = cache.budget().checked_sub(sizes.dense);
        let left = left.filter(|_| self.homes.streaming.is_some());
        cache.pin_dense(&dense, &[], sizes.layer.min(left.unwrap_or(u64::MAX)));
        dense.retain(|&item| cache.is_pinned(item) && self.budget.prefetches);
        self.set_budget(self.allowance.bytes());
        self.request(&dense);
    }

    pub(super) fn held_bytes(&self) -> u64 {
        self.homes.stream().map_or(0, |it| it.store().held_bytes())
    }

    /// `spare` is what the process may still take, which is negative if it has too much.
    pub(super) fn follow_memory(&mut self, spare: i64) {
        if self.cache.is_some() {
            let has_changed = self.allowance.follow(spare, self.held_bytes());
            if has_changed || self.homes.stream().is_some_and(|it| it.store().is_over()) {
                self.set_budget(self.allowance.bytes());
            }
        }
    }

    fn set_budget(&mut self, bytes: u64) {
        self.change(|cache, changes| cache.set_budget(bytes, changes));
        if let Some((stream, cache)) = self.homes.stream().zip(self.cache.as_ref()) {
            stream.store().set_capacity(cache.unpinned_budget());
        }
    }

    fn change(&mut self, work: impl FnOnce(&mut Cache, &mut dyn FnMut(Change))) {
        if let Some(cache) = &mut self.cache {
            let mut changes = Vec::new();
            work(cache, &mut |change| changes.push(change));
            self.homes.apply(&changes, cache);
        }
    }

    /// Whether no request for these items could change anything.
    pub(super) fn is_settled(&self, mut items: Range<u32>) -> bool {
        let cache = self.cache.as_ref();
        let is_kept = |item| cache.is_some_and(|it| it.is_pinned(item) && it.is_resident(item));
        items.is_empty() || self.budget.prefetches && items.all(is_kept)
    }

    pub(super) fn is_resident(&self, item: u32) -> bool {
        self.cache.as_ref().is_some_and(|it| it.is_resident(item))
    }

    /// Loads `items` in this order, and releases others to make room.
    pub(super) fn request(&mut self, items: &[u32]) {
        self.change(|cache, changes| cache.request(items, changes));
        let mut distinct = items.to_vec();
        distinct.dedup();
        let mut pieces = self.homes.pieces(&distinct).peekable();
        if let Some(stream) = self.homes.stream().filter(|_| pieces.peek().is_some()) {
            stream.store().demand(pieces);
        }
    }

    /// Keeps those of `likely` that are resident, and has the others read in this order while the
    /// disk is idle. Earlier guesses that did not come true stay only where there is room.
    pub(super) fn guess(&mut self, likely: &[u32], are_sure: bool) {
        let Some(cache) = &self.cache else { return };
        let (room, mut bytes) = (cache.unpinned_budget() / GUESS_SHARE, 0);
        let mut absent: Vec<_> = likely.to_vec();
        absent.retain(|&item| {
            let is_read = !cache.is_resident(item) && bytes + cache.bytes(item) <= room;
            bytes += if is_read { cache.bytes(item) } else { 0 };
            is_read
        });
        if !likely.is_empty() {
            self.change(|cache, changes| cache.make_room(bytes, likely, changes));
        }
        let mut kept = absent.clone();
        kept.sort_unstable();
        let mut wrong = mem::replace(&mut self.guessed, absent);
        wrong.retain(|item| kept.binary_search(item).is_err());
        if let Some((stream, cache)) = self.homes.stream().zip(self.cache.as_mut()) {
            let mut store = stream.store();
            for item in wrong.iter().filter(|_| likely.is_empty()) {
                if self.homes.pieces(&[*item]).all(|piece| store.has(piece)) {
                    cache.admit(*item);
                }
            }
            wrong.retain(|&item| !cache.is_resident(item));
            store.release(self.homes.pieces(&wrong));
            store.guess(self.homes.pieces(&self.guessed), are_sure);
        }
    }

    /// The bytes of this file that are in the arena.
    pub(super) fn held_of(&self, path: &Path) -> Option<Vec<Range<usize>>> {
        let file = (self.homes.mapped.files.iter()).position(|file| file.path == path)?;
        Some(self.homes.stream()?.store().held_of(file))
    }

    /// Why the weights of this step cannot be trusted.
    pub(super) fn failure(&self) -> Option<Trouble> {
        let files = &self.homes.mapped.files;
        let failure = self.homes.stream().and_then(|it| it.store().failure.take());
        let changed = files
            .iter()
            .find(|it| self.cache.is_some() && it.has_changed());
        let changed = changed.map(|file| Trouble::Changed(file.name()));
        changed.or(failure.map(|(file, error)| match file {
            Some(file) => Trouble::ReadFailed(files[file].fault(error)),
            None => Trouble::NoMemory(()),
        }))
    }

    pub(super) fn end_step(&mut self, waited_ns: Option<u64>) -> Option<Paging> {
        let (cache, stream) = (self.cache.as_ref()?, self.homes.stream());
        let direct_bytes = stream.map_or(0, |it| mem::take(&mut it.store().read_bytes));
        self.homes.mapped.end_step(direct_bytes, cache);
        Some(Paging {
            budget: cache.budget(),
            missed_bytes: self.homes.missed_bytes,
            waited_ns: waited_ns.filter(|_| direct_bytes > 0 || self.held_bytes() > 0),
        })
    }
}
