//! A memory whose victims are chosen by a policy that is not ours.

use super::accesses::Use;
use super::replay::Memory;

/// Chooses what leaves. It hears only of the items that are not pinned.
pub trait Evictor {
    type Error;

    fn begin_step(&mut self, tokens: u32) -> Result<(), Self::Error>;

    /// Items that must be in memory together, each with the number of tokens that use it.
    fn request(&mut self, uses: &[(u32, u32)]) -> Result<(), Self::Error>;

    /// An item that is in memory and not of the last request. There is one.
    fn victim(&mut self) -> Result<u32, Self::Error>;

    /// The error for a victim that is no such item.
    fn wrong_victim(&mut self, item: u32) -> Self::Error;
}

pub(super) struct Outside<'a, E: Evictor> {
    evictor: &'a mut E,
    sizes: &'a [u64],
    pinned: Vec<bool>,
    resident: Vec<bool>,
    resident_bytes: u64,
    /// The resident items that are not pinned.
    loose: usize,
    budget: u64,
    /// After an error nothing more is replayed.
    pub(super) outcome: Result<(), E::Error>,
}

impl<'a, E: Evictor> Outside<'a, E> {
    pub(super) fn new(
        evictor: &'a mut E,
        sizes: &'a [u64],
        pinned: Vec<bool>,
        budget: u64,
    ) -> Self {
        Self {
            evictor,
            sizes,
            pinned,
            resident: vec![false; sizes.len()],
            resident_bytes: 0,
            loose: 0,
            budget,
            outcome: Ok(()),
        }
    }

    fn serve(&mut self, uses: &[Use], mut load: impl FnMut(u32)) -> Result<(), E::Error> {
        let mut needed = Vec::new();
        for &Use { item, tokens } in uses {
            let is_loose = !self.pinned[item as usize];
            needed.extend(is_loose.then_some((item, tokens)));
            if !std::mem::replace(&mut self.resident[item as usize], true) {
                self.resident_bytes += self.sizes[item as usize];
                self.loose += usize::from(is_loose);
                load(item);
            }
        }
        self.evictor.request(&needed)?;
        let mut needed = Vec::from_iter(needed.into_iter().map(|(item, _)| item));
        needed.sort_unstable();
        needed.dedup();
        while self.resident_bytes > self.budget && self.loose > needed.len() {
            let victim = self.evictor.victim()?;
            let at = victim as usize;
            if self.resident.get(at) != Some(&true)
                || self.pinned[at]
                || needed.binary_search(&victim).is_ok()
            {
                return Err(self.evictor.wrong_victim(victim));
            }
            self.resident[at] = false;
            self.resident_bytes -= self.sizes[at];
            self.loose -= 1;
        }
        Ok(())
    }
}

impl<E: Evictor> Memory for &mut Outside<'_, E> {
    fn begin_step(&mut self, tokens: u32) {
        if self.outcome.is_ok() {
            self.outcome = self.evictor.begin_step(tokens);
        }
    }

    fn request(&mut self, uses: &[Use], load: impl FnMut(u32)) {
        if self.outcome.is_ok() {
            self.outcome = self.serve(uses, load);
        }
    }
}
